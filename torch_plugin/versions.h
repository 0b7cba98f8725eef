// What depends on the PyTorch version; versions.cpp is the only file that tests it.
#pragma once

#include <functional>

#include "c10_types.h"
#include "snug/options.h"

namespace snug::pytorch {

class TorchAllocator;

// Completes `TorchAllocator` with this version's methods.
TorchAllocator& make_allocator(const Options& options, caching::CUDAAllocator& native);

// Throws `ConfigError` if the PyTorch in this process is visibly not the one of the build.
void check_loaded_version();

// The share of a card beyond which `throw_on_cudamalloc_oom` rejects requests; 1 if it is off.
double rejection_fraction();

// Whether this is the filter of a scope that PyTorch may fail to close after a failed capture.
bool may_be_left_open(const std::function<bool(cudaStream_t)>& filter);

// NCCL registers a pool's segments in this order.
void set_creation_order(caching::SegmentInfo& segment, std::uint64_t serial);

}  // namespace snug::pytorch
