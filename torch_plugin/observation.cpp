// The methods of TorchAllocator that serve statistics, snapshots, the profiler and observers.
#include "plain_policy.h"
#include "reports.h"
#include "source_line.h"
#include "torch_allocator.h"
#include "versions.h"
#include "viewer.h"

namespace snug::pytorch {

void TorchAllocator::resetAccumulatedStats(DeviceIndex device) {
  core_.reset_accumulated_stats(checked(device));
}

void TorchAllocator::resetPeakStats(DeviceIndex device) { core_.reset_peak_stats(checked(device)); }

caching::SnapshotInfo TorchAllocator::snapshot(MempoolId_t pool, bool include_traces) {
  caching::SnapshotInfo result{};
  // PyTorch's allocator holds no memory, but knows which settings this version reports.
  result.config_metadata = native_.snapshot({}, false).config_metadata;

  const auto only = pool == MempoolId_t{} ? std::nullopt : std::optional(to_snug(pool));
  for (int device = 0; device < device_count_; ++device) {
    History::Trace* trace = include_traces ? &result.device_traces.emplace_back() : nullptr;
    std::vector<SegmentInfo> segments = history_.snapshot(device, only, trace);
    if (trace && !trace->empty()) segments = join_size_classes(std::move(segments));
    for (const SegmentInfo& segment : segments) {
      set_creation_order(result.segments.emplace_back(to_torch(segment, device)), segment.serial);
    }
  }
  if (include_traces) {
    history_.finish(result);
    split_map_entries(result);
  }
  return result;
}

std::vector<caching::StreamSegmentSize> TorchAllocator::getExpandableSegmentSizes(
    DeviceIndex device) {
  std::vector<caching::StreamSegmentSize> sizes;
  for (const SegmentInfo& segment : core_.snapshot(checked(device))) {
    if (is_virtual(segment))
      sizes.emplace_back(segment.stream.handle(), segment.small, segment.size);
  }
  return sizes;
}

void* TorchAllocator::getBaseAllocation(void* block, std::size_t* size) {
  const SegmentInfo segment = core_.segment_of(block);
  TORCH_CHECK(!is_virtual(segment),
              "This tensor is virtual memory, which has no base allocation. Create it inside "
              "snugalloc.plain_segments(), or set SNUG_ALLOC_CONF=segments:plain.");
  if (size != nullptr) *size = segment.size;
  return segment.address;
}

void TorchAllocator::recordHistory(bool enabled, caching::CreateContextFn recorder,
                                   std::size_t max_entries, caching::RecordContext when, bool clear,
                                   const std::vector<std::string>& skipped_actions) {
  history_.configure({enabled, recorder, max_entries, when, skipped_actions}, clear);
}

void TorchAllocator::recordAnnotation(
    const std::vector<std::pair<std::string, std::string>>& notes) {
  if (isHistoryEnabled()) history_.annotate(current_device(), notes);
}

void TorchAllocator::pushCompileContext(std::string& context) {
  if (isHistoryEnabled()) History::labels().compile_contexts.push_back(context);
}

void TorchAllocator::popCompileContext() {
  auto& contexts = History::labels().compile_contexts;
  if (!contexts.empty()) contexts.pop_back();
}

void TorchAllocator::setUserMetadata(const std::string& metadata) {
  History::labels().user_metadata = metadata;
}

std::string TorchAllocator::getUserMetadata() { return History::labels().user_metadata; }

void TorchAllocator::attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) {
  // NCCL attaches one, and its variable may have been set since `init`.
  plain_policy::read_environment();
  history_.attach(std::move(tracker));
}

void TorchAllocator::report_to_profiler(void* block, std::int64_t change, int device) {
  const Usage usage = core_.usage(device);
  c10::reportMemoryUsageToProfiler(block, change, usage.allocated, usage.reserved,
                                   cuda_device(device));
}

void TorchAllocator::attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) {
  const std::lock_guard lock(mutex_);
  observers_.push_back(std::move(observer));
}

void TorchAllocator::notify_observers(const Diagnosis& diagnosis) {
  for (const auto& observer : locked_copy(observers_)) {
    observer(diagnosis.device, diagnosis.request, diagnosis.limit, diagnosis.free);
  }
}

[[gnu::noinline]] void TorchAllocator::raise_out_of_memory(const Diagnosis& diagnosis,
                                                           Stream stream,
                                                           const Placement& placement) {
  history_.record(History::Action::OOM, diagnosis.free, diagnosis.request, stream, placement.pool,
                  placement.context);
  const Usage usage = core_.usage(diagnosis.device);
  c10::reportOutOfMemoryToProfiler(static_cast<std::int64_t>(diagnosis.request), usage.allocated,
                                   usage.reserved, cuda_device(diagnosis.device));
  notify_observers(diagnosis);
  C10_THROW_ERROR(OutOfMemoryError, describe(diagnosis, source_line));
}

}  // namespace snug::pytorch
