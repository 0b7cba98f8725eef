// The little CUDA that tests need to act as a program on the simulated GPU.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "snug/allocator.h"
#include "snug_sim/control.h"

// Throws `Mismatch`, so that the model serves GoogleTest, the soak program and the fuzzer alike.
#define MODEL_CHECK(condition) \
  ((condition) ? void() : ::snug::model::mismatch(#condition, __FILE_NAME__, __LINE__))
#define MODEL_CUDA(call) MODEL_CHECK((call) == CUDA_SUCCESS)

namespace snug::model {

inline constexpr std::size_t kKiB = 1024;
inline constexpr std::size_t kMiB = 1024 * kKiB;
inline constexpr std::size_t kGiB = 1024 * kMiB;
inline constexpr std::size_t kDriverPage = 2 * kMiB;

constexpr std::size_t whole_pages(std::size_t size) {
  return (size + kDriverPage - 1) / kDriverPage * kDriverPage;
}

inline std::uint64_t bits(const void* pointer) { return reinterpret_cast<std::uint64_t>(pointer); }

struct Mismatch : std::logic_error {
  using std::logic_error::logic_error;
};

[[noreturn]] void mismatch(const std::string& what, const char* file, int line);

// A new machine with these settings of snug_sim/control.h.
void reset_gpu(const std::string& settings);
void use_device(int device);
// Non-blocking.
CUstream create_stream(int device);
// Makes `later` wait for the work queued on `earlier` so far.
void order_after(Stream later, Stream earlier);

// The physical memory behind a range, all of which `device` must be able to reach.
std::vector<snug_sim_piece> pieces_of(int device, const void* address, std::size_t size);

// Hands out `cuMemAlloc` memory.
Supplier card_supplier(int device);

// No rule of the driver was broken, and once all streams are destroyed, nothing is left in it.
void check_driver_is_clean();

}  // namespace snug::model
