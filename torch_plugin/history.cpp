#include "history.h"

#include <c10/util/ScopeExit.h>

namespace snug::pytorch {
namespace {

History::Action action_of(Event::Kind kind) {
  switch (kind) {
    case Event::Kind::kAlloc:
      return History::Action::ALLOC;
    case Event::Kind::kFreeRequested:
      return History::Action::FREE_REQUESTED;
    case Event::Kind::kFreeCompleted:
      return History::Action::FREE_COMPLETED;
    case Event::Kind::kSegmentAlloc:
      return History::Action::SEGMENT_ALLOC;
    case Event::Kind::kSegmentFree:
      return History::Action::SEGMENT_FREE;
    case Event::Kind::kSegmentMap:
      return History::Action::SEGMENT_MAP;
    case Event::Kind::kSegmentUnmap:
      return History::Action::SEGMENT_UNMAP;
    case Event::Kind::kSnapshot:
      break;
  }
  return History::Action::SNAPSHOT;
}

template <typename Entry>
void keep_newest(std::deque<Entry>& entries, std::size_t count) {
  while (entries.size() > count) entries.pop_front();
}

// Where the trace goes when this thread's snapshot is taken.
thread_local History::Trace* wanted_trace = nullptr;

}  // namespace

History::Labels& History::labels() {
  // Tensors in other thread-local objects are freed after this one would have been destroyed.
  static thread_local Labels* labels = nullptr;
  static thread_local const struct Owner {
    ~Owner() { delete std::exchange(labels, nullptr); }
  } owner;
  if (labels == nullptr) labels = new Labels;
  return *labels;
}

void History::configure(const Settings& settings, bool clear) {
  TORCH_CHECK(settings.when == caching::RecordContext::NEVER || settings.recorder,
              "Recording stacks needs a context recorder");
  decltype(skipped_) skipped;
  for (const std::string& action : settings.skipped_actions) {
    skipped.set(c10::CachingDeviceAllocator::parseTraceEntryAction(action));
  }

  const std::lock_guard configuring(configure_mutex_);
  recorder_ = settings.recorder;
  when_ = settings.enabled ? settings.when : caching::RecordContext::NEVER;
  {
    const std::lock_guard lock(mutex_);
    recording_.set_open(settings.enabled);
    skipped_ = skipped;
    max_entries_ = std::max<std::size_t>(settings.max_entries, 1);
    const std::size_t kept = settings.enabled && !clear ? max_entries_ : 0;
    for (auto& trace : traces_) keep_newest(trace, kept);
    keep_newest(annotations_, kept);
  }
  update_listener();
}

void History::attach(caching::AllocatorTraceTracker tracker) {
  const std::lock_guard configuring(configure_mutex_);
  Trackers& extended = tracker_lists_.emplace_back(*trackers_);
  extended.push_back(std::move(tracker));
  trackers_ = &extended;
  update_listener();
}

void History::update_listener() {
  if (!is_recording() && trackers_.load()->empty()) return core_.set_listener({});
  core_.set_listener([this](const Event& event) {
    record(action_of(event.kind), reinterpret_cast<std::size_t>(event.address), event.size,
           event.stream, event.pool, event.context);
  });
}

Context History::gather(caching::RecordContext level) const {
  const caching::CreateContextFn recorder = recorder_;
  return recorder && when_ >= level ? recorder() : nullptr;
}

void History::record(Action action, std::size_t address, std::size_t size, Stream stream,
                     PoolId pool, const Context& context) {
  const Labels& own = labels();
  caching::TraceEntry entry(action, static_cast<DeviceIndex>(stream.device()), address, size,
                            stream.handle(), to_torch(pool), c10::getApproximateTime(),
                            when_ >= caching::RecordContext::ALLOC ? to_torch(context) : nullptr,
                            own.compile_contexts.empty() ? "N/A" : own.compile_contexts.back(),
                            own.user_metadata);
  for (const auto& tracker : *trackers_) tracker(entry);

  const std::lock_guard lock(mutex_);
  auto& trace = traces_[stream.device()];
  if (action == Action::SNAPSHOT && wanted_trace) wanted_trace->assign(trace.begin(), trace.end());
  if (!is_recording() || skipped_[action]) return;
  trace.push_back(std::move(entry));
  keep_newest(trace, max_entries_);
}

void History::annotate(DeviceIndex device,
                       const std::vector<std::pair<std::string, std::string>>& notes) {
  c10::CachingDeviceAllocator::AnnotationEntry entry(device, c10::getApproximateTime());
  for (const auto& [name, value] : notes) entry.recordUserMetadata(name, value);
  const std::lock_guard lock(mutex_);
  annotations_.push_back(std::move(entry));
  keep_newest(annotations_, max_entries_);
}

std::vector<SegmentInfo> History::snapshot(int device, std::optional<PoolId> pool, Trace* trace) {
  wanted_trace = trace;
  const auto done = c10::make_scope_exit([] { wanted_trace = nullptr; });
  return core_.snapshot(device, pool);
}

void History::finish(caching::SnapshotInfo& snapshot) {
  {
    const std::lock_guard lock(mutex_);
    snapshot.external_annotations.assign(annotations_.begin(), annotations_.end());
  }
  const auto to_nanoseconds = clock_.makeConverter();
  const auto date = [&](auto& entries) {
    for (auto& entry : entries) entry.time_.t_ = to_nanoseconds(entry.time_.approx_t_) / 1000;
  };
  date(snapshot.external_annotations);
  for (Trace& trace : snapshot.device_traces) date(trace);
}

}  // namespace snug::pytorch
