// The PyTorch plugin, for LibTorch programs. Link the CMake target snug::torch.
#pragma once

#include "snug/allocator.h"
#include "snug/export.h"
#include "snug/options.h"

namespace snug::pytorch {

// Makes snugalloc PyTorch's CUDA allocator, as `SNUG_ALLOC_CONF` does when the library loads. Call
// it before anything uses CUDA; until then a later call replaces the options. Throws `ConfigError`.
SNUG_API void enable(const Options& options = {});

// Whether PyTorch's CUDA memory comes from snugalloc.
SNUG_API bool is_active();

// The allocator behind PyTorch's tensors, for its statistics. Throws `Error` unless active.
SNUG_API Allocator& allocator();

// While one lives, its thread's new tensors are `cudaMalloc` memory, for RDMA or legacy IPC.
class SNUG_API PlainSegments {
 public:
  PlainSegments();
  ~PlainSegments();
  PlainSegments(const PlainSegments&) = delete;
  PlainSegments& operator=(const PlainSegments&) = delete;
};

}  // namespace snug::pytorch
