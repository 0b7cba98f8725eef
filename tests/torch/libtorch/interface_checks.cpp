// Checks the parts of the allocator interface that only C++ reaches, under whichever allocator is
// in place, and prints what kind of memory that one gives. It names nothing of snugalloc.
#include <c10/cuda/CUDACachingAllocator.h>

#include <algorithm>
#include <cstdio>
#include <vector>

namespace {

namespace caching = c10::cuda::CUDACachingAllocator;
using caching::TraceEntry;

constexpr std::size_t kMiB = 1 << 20;

// NCCL registers and deregisters buffers on these entries, with history off.
void check_trace_tracker() {
  static std::vector<TraceEntry> entries;
  caching::attachAllocatorTraceTracker([](const TraceEntry& entry) { entries.push_back(entry); });
  c10::CachingAllocator::setAllocatorSettings("expandable_segments:False");

  const c10::MempoolId_t pool{0, 7};
  caching::beginAllocateToPool(0, pool, [](cudaStream_t) { return true; });
  void* block = caching::raw_alloc(30 * kMiB);
  caching::endAllocateToPool(0, pool);
  std::size_t size = 0;
  const auto base = reinterpret_cast<std::size_t>(caching::getBaseAllocation(block, &size));
  caching::raw_delete(block);
  caching::releasePool(0, pool);
  caching::emptyCache(pool);

  TORCH_CHECK(size >= 30 * kMiB);
  for (const auto action : {TraceEntry::SEGMENT_ALLOC, TraceEntry::SEGMENT_FREE}) {
    TORCH_CHECK(std::ranges::count(entries, action, &TraceEntry::action_) == 1);
    const TraceEntry& entry = *std::ranges::find(entries, action, &TraceEntry::action_);
    TORCH_CHECK(entry.addr_ == base && entry.size_ == size);
    TORCH_CHECK(entry.device_ == 0 && entry.mempool_ == pool);
  }
}

// cuDNN drops the plans that need more than this, and must be able to have what it is told.
void check_cache_info() {
  caching::raw_delete(caching::raw_alloc(256 * kMiB));
  std::size_t largest = 0;
  caching::cacheInfo(0, &largest);
  std::size_t free = 0;
  std::size_t total = 0;
  C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
  TORCH_CHECK(free * 0.9 <= largest && largest <= total);
  caching::raw_delete(caching::raw_alloc(largest / 10 * 9));
  caching::emptyCache();
}

void check_clone() {
  const int original = 42;
  const c10::DataPtr block = caching::get()->allocate(sizeof original);
  C10_CUDA_CHECK(cudaMemcpy(block.get(), &original, sizeof original, cudaMemcpyHostToDevice));
  const c10::DataPtr clone = caching::get()->clone(block.get(), sizeof original);
  int copied = 0;
  C10_CUDA_CHECK(cudaMemcpy(&copied, clone.get(), sizeof copied, cudaMemcpyDeviceToHost));
  TORCH_CHECK(copied == original && clone.get_deleter() == caching::get()->raw_deleter());
}

}  // namespace

int main() {
  caching::init(1);  // libtorch_cuda would do this

  TORCH_CHECK(c10::GetAllocator(c10::kCUDA) == caching::get());
  // Freed after `main`, when a plugin that had been destroyed would crash.
  static const c10::DataPtr survivor = caching::get()->allocate(1);
  std::puts(caching::getExpandableSegmentSizes(0).empty() ? "plain" : "virtual");
  check_clone();
  check_cache_info();
  check_trace_tracker();
}
