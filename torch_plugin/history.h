#pragma once

#include <atomic>
#include <bitset>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "c10_types.h"
#include "detour.h"
#include "snug/allocator.h"

namespace snug::pytorch {

// Turns the allocator's events into PyTorch's trace entries, for snapshots and for trackers.
class History {
 public:
  using Action = caching::TraceEntry::Action;
  using Trace = std::vector<caching::TraceEntry>;

  struct Settings {
    bool enabled = false;
    caching::CreateContextFn recorder = nullptr;
    std::size_t max_entries = 1;
    caching::RecordContext when = caching::RecordContext::NEVER;
    std::vector<std::string> skipped_actions;
  };

  // Both belong to the calling thread, and go into its entries.
  struct Labels {
    std::vector<std::string> compile_contexts;
    std::string user_metadata;
  };
  static Labels& labels();

  explicit History(Core& core) : core_(core) {}

  void configure(const Settings& settings, bool clear);
  void attach(caching::AllocatorTraceTracker tracker);
  bool is_recording() const { return recording_.is_open(); }

  // The caller's stack, if stacks are kept at `level`. Call it unlocked: it may take the GIL.
  Context gather(caching::RecordContext level) const;

  void record(Action action, std::size_t address, std::size_t size, Stream stream, PoolId pool,
              const Context& context);
  void annotate(DeviceIndex device, const std::vector<std::pair<std::string, std::string>>& notes);

  // Unless `trace` is null, it gets the entries that lead to exactly the segments returned.
  std::vector<SegmentInfo> snapshot(int device, std::optional<PoolId> pool, Trace* trace);
  // Adds the annotations, and turns the times of those and of the traces into microseconds.
  void finish(caching::SnapshotInfo& snapshot);

 private:
  using Trackers = std::vector<caching::AllocatorTraceTracker>;

  void update_listener();

  Core& core_;
  c10::ApproximateClockToUnixTimeConverter clock_;

  // Taken before the allocator's locks, whereas `mutex_` is taken under them.
  std::mutex configure_mutex_;
  Detour recording_;
  std::atomic<caching::CreateContextFn> recorder_ = nullptr;
  std::atomic<caching::RecordContext> when_ = caching::RecordContext::NEVER;
  // Read with no lock, so a list is never changed or freed once published.
  std::deque<Trackers> tracker_lists_{1};
  std::atomic<const Trackers*> trackers_ = &tracker_lists_.back();

  std::mutex mutex_;
  std::size_t max_entries_ = 1;
  std::bitset<32> skipped_;
  std::array<std::deque<caching::TraceEntry>, Core::kMaxDevices> traces_;
  std::deque<c10::CachingDeviceAllocator::AnnotationEntry> annotations_;
};

}  // namespace snug::pytorch
