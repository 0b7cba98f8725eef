#include "host_allocations.h"

#include <cstdlib>
#include <new>

namespace {

thread_local std::size_t calls_of_new = 0;

void* counted(std::size_t size, std::align_val_t alignment = std::align_val_t{16}) {
  ++calls_of_new;
  void* memory = nullptr;
  if (posix_memalign(&memory, static_cast<std::size_t>(alignment), size) != 0) std::abort();
  return memory;
}

}  // namespace

std::size_t snug::model::host_allocations() { return calls_of_new; }

void* operator new(std::size_t size) { return counted(size); }
void* operator new(std::size_t size, const std::nothrow_t&) noexcept { return counted(size); }
void* operator new(std::size_t size, std::align_val_t unit) { return counted(size, unit); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { std::free(memory); }
