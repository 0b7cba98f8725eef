#include "jemalloc/device_arena.h"

#include <cuda.h>
#include <jemalloc/jemalloc.h>

#include <algorithm>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

namespace snug::bench::jemalloc {
namespace {

constexpr std::size_t kPage = std::size_t{2} << 20;
constexpr std::size_t kAddresses = std::size_t{4} << 40;
constexpr std::size_t kAlignment = 512;

void check(int status, const std::string& what) {
  if (status != 0) throw std::runtime_error(what + " failed with " + std::to_string(status));
}

class DeviceRange {
 public:
  DeviceRange() {
    check(cuInit(0), "cuInit");
    check(cuMemAddressReserve(&base_, kAddresses, kPage, 0, 0), "cuMemAddressReserve");
  }

  void* take(std::size_t size, std::size_t alignment) {
    const std::lock_guard lock(mutex_);
    const CUdeviceptr start = (base_ + taken_ + alignment - 1) / alignment * alignment;
    if (start + size > base_ + kAddresses) return nullptr;
    taken_ = start + size - base_;
    return reinterpret_cast<void*>(start);
  }

  bool commit(const void* start, std::size_t size) {
    const std::lock_guard lock(mutex_);
    const std::size_t offset = reinterpret_cast<CUdeviceptr>(start) - base_;
    for (std::size_t page = offset / kPage; page * kPage < offset + size; ++page) {
      if (!mapped_[page] && !map(base_ + page * kPage)) return false;
      mapped_[page] = true;
    }
    return true;
  }

 private:
  static bool map(CUdeviceptr address) {
    const CUmemLocation device{CU_MEM_LOCATION_TYPE_DEVICE, 0};
    const CUmemAllocationProp kind{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = device};
    const CUmemAccessDesc access{device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle = 0;
    return cuMemCreate(&handle, kPage, &kind, 0) == CUDA_SUCCESS &&
           cuMemMap(address, kPage, 0, handle, 0) == CUDA_SUCCESS &&
           cuMemSetAccess(address, kPage, &access, 1) == CUDA_SUCCESS;
  }

  std::mutex mutex_;
  CUdeviceptr base_ = 0;
  std::size_t taken_ = 0;
  std::vector<bool> mapped_ = std::vector<bool>(kAddresses / kPage);
};

DeviceRange& range() {
  static DeviceRange range;
  return range;
}

// A hook that returns a bool returns false for success.
extent_hooks_t hooks{
    .alloc = [](extent_hooks_t*, void* wanted, std::size_t size, std::size_t alignment, bool*,
                bool* commit, unsigned) -> void* {
      void* start = wanted ? nullptr : range().take(size, alignment);
      return start && (!*commit || range().commit(start, size)) ? start : nullptr;
    },
    .commit = [](extent_hooks_t*, void* start, std::size_t, std::size_t offset, std::size_t size,
                 unsigned) { return !range().commit(static_cast<char*>(start) + offset, size); },
    .split = [](extent_hooks_t*, void*, std::size_t, std::size_t, std::size_t, bool,
                unsigned) { return false; },
    .merge = [](extent_hooks_t*, void*, std::size_t, void*, std::size_t, bool,
                unsigned) { return false; },
};

unsigned create(const char* name, void* argument = nullptr, std::size_t argument_size = 0) {
  unsigned index = 0;
  std::size_t size = sizeof index;
  check(mallctl(name, &index, &size, argument, argument_size), name);
  return index;
}

unsigned create_arena() {
  range();  // so that a failure is thrown here, and not through jemalloc's frames
  // jemalloc's `arena_config_t`. The host cannot write metadata to device memory.
  struct {
    extent_hooks_t* extent_hooks = &hooks;
    bool metadata_use_hooks = false;
  } config;
  const unsigned arena = create("experimental.arenas_create_ext", &config, sizeof config);
  const std::string decay = "arena." + std::to_string(arena) + ".dirty_decay_ms";
  ssize_t never = -1;
  check(mallctl(decay.c_str(), nullptr, nullptr, &never, sizeof never), decay);
  return arena;
}

int flags() {
  static const unsigned arena = create_arena();
  thread_local const int flags =
      MALLOCX_ARENA(arena) | MALLOCX_TCACHE(create("tcache.create")) | MALLOCX_ALIGN(kAlignment);
  return flags;
}

}  // namespace

void* allocate(std::size_t size) { return mallocx(std::max(size, kAlignment), flags()); }

void free(void* block) { dallocx(block, flags()); }

}  // namespace snug::bench::jemalloc
