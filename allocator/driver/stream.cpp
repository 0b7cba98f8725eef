#include "snug/stream.h"

#include "driver/cuda_api.h"
#include "driver/driver.h"

namespace snug {
namespace {

// The id, folded so that a `Stream` fits two registers. Two streams are confused only if they share
// a handle and four billion others were created between them.
std::uint32_t folded_id(CUstream handle) {
  constexpr std::uint32_t kCapturing = 1;
  if (capturing(handle)) return kCapturing;  // asking for the id would invalidate the capture
  unsigned long long id = 0;
  SNUG_CUDA(cuStreamGetId, handle, &id);
  return static_cast<std::uint32_t>(kCapturing + 1 + id % (UINT32_MAX - kCapturing));
}

}  // namespace

std::uint32_t Driver::serial_of(CUstream stream) {
  const DriverScope scope(context_);
  return folded_id(stream);
}

Stream::Stream(int device, CUstream handle) : handle_(handle), device_(device) {
  if (handle == CU_STREAM_LEGACY) handle_ = nullptr;
  if (!handle_) return;
  // Only that handle depends on the current context, and the thread may have none or another.
  serial_ = handle == CU_STREAM_PER_THREAD ? Driver(device).serial_of(handle) : folded_id(handle);
}

}  // namespace snug
