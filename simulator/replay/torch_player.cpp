// snug_replay_torch: replays a trace through PyTorch's allocator interface, as tensors use it.
// `PYTORCH_CUDA_ALLOC_CONF` configures PyTorch's allocator; a preloaded plugin replaces it.
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/cuda/PeerToPeerAccess.h>

#include <stdexcept>

#include "snug_replay/engine.h"
#include "snug_replay/program.h"

namespace c10::cuda::_internal {
// Exported but in no header. libtorch_cuda calls it at load, and this program does without that.
void setHasPrimaryContext(bool (*answer)(DeviceIndex));
}  // namespace c10::cuda::_internal

namespace snug::replay {
namespace {

class TorchPlayer final : public Player {
 public:
  explicit TorchPlayer(const Setup& setup) : blocks_(setup.slots) {
    if (setup.spill) throw std::runtime_error("only snug_replay can search for a spill budget");
    c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex) { return true; });
    allocator_.init(c10::cuda::device_count());
    c10::cuda::detail::init_p2p_access_cache(c10::cuda::device_count());
    for (CUstream_st* handle : setup.streams) {
      streams_.push_back(handle ? c10::cuda::getStreamFromExternal(handle, 0)
                                : c10::cuda::getDefaultCUDAStream(0));
    }
  }

  bool allocate(const Op& op) {
    if (op.stream != current_stream_) {
      current_stream_ = op.stream;
      c10::cuda::setCurrentCUDAStream(streams_[op.stream]);
    }
    try {
      blocks_[op.slot] = allocator_.allocate(op.bytes);
      return true;
    } catch (const c10::OutOfMemoryError&) {
      return false;
    }
  }
  void free(const Op& op) { blocks_[op.slot].clear(); }
  void record_stream(const Op& op) {
    allocator_.recordStream(blocks_[op.slot], streams_[op.stream]);
  }
  void trim() { allocator_.emptyCache({0, 0}); }

  bool play(std::span<const Op> ops) override { return replay::play(*this, ops); }
  const void* address(std::uint32_t slot) const override { return blocks_[slot].get(); }
  std::vector<AddressRange> segments() override {
    std::vector<AddressRange> ranges;
    for (const auto& segment : allocator_.snapshot().segments) {
      ranges.push_back({reinterpret_cast<const void*>(segment.address), segment.total_size});
    }
    return ranges;
  }

 private:
  c10::cuda::CUDACachingAllocator::CUDAAllocator& allocator_ =
      *c10::cuda::CUDACachingAllocator::get();
  std::vector<c10::DataPtr> blocks_;
  std::vector<c10::cuda::CUDAStream> streams_;
  std::uint16_t current_stream_ = 0;
};

}  // namespace
}  // namespace snug::replay

int main(int argc, char** argv) {
  using namespace snug::replay;
  return run_program(argc, argv,
                     [](const Setup& setup) { return std::make_unique<TorchPlayer>(setup); });
}
