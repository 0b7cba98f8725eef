#include "snug/stream.h"

#include "driver/cuda_api.h"

namespace snug {
namespace {

// The id, folded so that a `Stream` fits two registers. Two streams are confused only if they share
// a handle and four billion others were created between them.
std::uint32_t serial_of(CUstream handle) {
  constexpr std::uint32_t kCapturing = 1;
  if (capturing(handle)) return kCapturing;  // asking for the id would invalidate the capture
  unsigned long long id = 0;
  SNUG_CUDA(cuStreamGetId, handle, &id);
  return static_cast<std::uint32_t>(kCapturing + 1 + id % (UINT32_MAX - kCapturing));
}

}  // namespace

Stream::Stream(int device, CUstream handle) : handle_(handle), device_(device) {
  if (handle == CU_STREAM_LEGACY) handle_ = nullptr;
  if (handle_) serial_ = serial_of(handle);
}

}  // namespace snug
