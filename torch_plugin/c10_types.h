// Short names for PyTorch's allocator types, and conversions to ours.
#pragma once

#include <c10/cuda/CUDACachingAllocator.h>

#include "snug/allocator.h"

namespace snug::pytorch {

namespace caching = c10::cuda::CUDACachingAllocator;
using c10::DeviceIndex;
using c10::MempoolId_t;
// Inside a class derived from PyTorch's, plain `Allocator` is the base class.
using Core = snug::Allocator;

inline PoolId to_snug(MempoolId_t pool) { return {pool.first, pool.second}; }
inline MempoolId_t to_torch(PoolId pool) { return {pool.first, pool.second}; }

// Every context in the plugin's allocator came from PyTorch's recorder.
inline std::shared_ptr<c10::GatheredContext> to_torch(const Context& context) {
  return std::static_pointer_cast<c10::GatheredContext>(context);
}

inline c10::Device cuda_device(int index) { return {c10::kCUDA, static_cast<DeviceIndex>(index)}; }

}  // namespace snug::pytorch
