#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "c10_types.h"
#include "snug/stream.h"

namespace snug::pytorch {

// Gives each stream of one device the same `Stream`, whether PyTorch names it by id or by handle.
// PyTorch never destroys its own streams; any other may go. See Note [Stream identity].
class StreamTable {
 public:
  Stream identify(c10::cuda::CUDAStream stream) {
    const auto id = static_cast<std::uint64_t>(stream.id());
    if (id == 0) return Stream::lasting(stream.device_index());
    if (id < by_id_.size()) {
      if (const Stream* known = by_id_[id].load(std::memory_order_acquire)) return *known;
    }
    return identify_unlisted(stream);
  }

  Stream identify(int device, cudaStream_t handle);

 private:
  Stream identify_unlisted(c10::cuda::CUDAStream stream);

  // The ids of PyTorch's pool streams are odd and have ten bits. Any other id is a handle.
  std::array<std::atomic<const Stream*>, 1024> by_id_{};

  std::mutex mutex_;
  std::unordered_map<cudaStream_t, Stream> pool_streams_;
  std::unordered_set<cudaStream_t> unknown_handles_;
};

}  // namespace snug::pytorch
