#include "streams.h"

namespace snug::pytorch {

Stream StreamTable::identify(int device, cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy) return Stream::lasting(device);
  {
    const std::lock_guard lock(mutex_);
    if (const auto own = pool_streams_.find(handle); own != pool_streams_.end()) return own->second;
    unknown_handles_.insert(handle);
  }
  return {device, handle};
}

[[gnu::noinline]] Stream StreamTable::identify_unlisted(c10::cuda::CUDAStream stream) {
  const DeviceIndex device = stream.device_index();
  const auto id = static_cast<std::uint64_t>(stream.id());
  cudaStream_t handle = stream.stream();
  if (id % 2 == 0 || id >= by_id_.size()) return identify(device, handle);

  const std::lock_guard lock(mutex_);
  // A pool stream that was first met as a bare handle keeps the identity that it got then.
  const Stream identity =
      unknown_handles_.contains(handle) ? Stream(device, handle) : Stream::lasting(device, handle);
  const Stream& listed = pool_streams_.try_emplace(handle, identity).first->second;
  by_id_[id].store(&listed, std::memory_order_release);
  return listed;
}

}  // namespace snug::pytorch
