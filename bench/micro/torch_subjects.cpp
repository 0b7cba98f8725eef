// snug_micro_torch: the cases through LibTorch, on whichever allocator the environment selects.
#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>

#include "micro/cases.h"

namespace snug::bench {
namespace {

namespace caching = c10::cuda::CUDACachingAllocator;

class Torch {
 public:
  Torch() {
    at::globalContext().lazyInitDevice(at::kCUDA);
    streams_.push_back(c10::cuda::getDefaultCUDAStream());
    while (streams_.size() < kStreams) streams_.push_back(c10::cuda::getStreamFromPool());
  }

  void trim() { caching::emptyCache(); }
  void use_stream(std::size_t index) { c10::cuda::setCurrentCUDAStream(streams_[index]); }
  void record_history(bool on) {
    // Stacks cost the same under every allocator, and would hide the difference.
    if (on == recording_) return;
    caching::recordHistory(on, [] { return std::shared_ptr<c10::GatheredContext>(); },
                           kHistoryEntries, {}, true, {});
    recording_ = on;
  }

 protected:
  std::vector<c10::cuda::CUDAStream> streams_;

 private:
  static constexpr std::size_t kHistoryEntries = 100000;
  static inline bool recording_ = false;
};

struct Interface : Torch {
  using Block = c10::DataPtr;
  Block allocate(std::size_t size) { return caching::get()->allocate(size); }
  void free(Block& block) { block.clear(); }
  void record_stream(const Block& block, std::size_t index) {
    caching::recordStream(block, streams_[index]);
  }
};

struct Empty : Torch {
  using Block = at::Tensor;
  Block allocate(std::size_t size) {
    return at::empty({static_cast<std::int64_t>(size)}, at::device(at::kCUDA).dtype(at::kByte));
  }
  void free(Block& block) { block.reset(); }
  void record_stream(const Block& block, std::size_t index) {
    block.record_stream(streams_[index]);
  }
};

}  // namespace
}  // namespace snug::bench

int main(int argc, char** argv) {
  using namespace snug::bench;
  register_cases<Interface>("c10");
  register_cases<Empty>("at::empty");
  return run_cases(argc, argv);
}
