#pragma once

#include <cstdint>

#include "snug/export.h"

// What both `cudaStream_t` and `CUstream` point to.
struct CUstream_st;

namespace snug {

// Names a CUDA stream of a device's primary context. Cheap to copy: make it once and keep it.
//
// Note [Stream identity]
// CUDA hands a destroyed stream's handle to the next stream at once, even while the old one's work
// still runs, and any use of a dead handle is undefined. So a stream that may be destroyed is known
// by the driver's unique id, and frees that wait on it use a fence instead of its handle.
class Stream {
 public:
  // Any stream, `cudaStreamPerThread` included. It may be destroyed at any time.
  SNUG_API Stream(int device, CUstream_st* handle);

  // A stream that outlives the allocator, such as the default stream. Asks the driver nothing.
  static constexpr Stream lasting(int device, CUstream_st* handle = nullptr) {
    return {device, handle, 0};
  }

  constexpr int device() const { return device_; }
  constexpr CUstream_st* handle() const { return handle_; }
  constexpr bool is_lasting() const { return serial_ == 0; }
  friend constexpr bool operator==(const Stream&, const Stream&) = default;

 private:
  constexpr Stream(int device, CUstream_st* handle, std::uint32_t serial)
      : handle_(handle), device_(device), serial_(serial) {}

  CUstream_st* handle_;
  int device_;
  std::uint32_t serial_ = 0;
};

}  // namespace snug
