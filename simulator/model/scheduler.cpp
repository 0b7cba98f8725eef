#include "model/scheduler.h"

#include <algorithm>
#include <utility>

namespace snug::sim {
namespace {

// A program that only polls must still see its work finish.
constexpr uint64_t kPollsPerTick = 256;

bool reached(const Point& point) { return point.stream->completed >= point.position; }
bool reached_all(const Marker& marker) { return std::ranges::all_of(marker.points, reached); }

Marker end_of(const StreamPtr& stream) {
  Marker marker{{}, stream->clock};
  if (!stream->queue.empty()) marker.points.push_back({stream, stream->issued()});
  return marker;
}

}  // namespace

Scheduler::Scheduler(const Settings& settings, Totals& totals, Judge& judge, std::mutex& mutex)
    : settings_(settings), totals_(totals), judge_(judge), mutex_(mutex) {
  reseed();
  for (int device = 0; std::cmp_less(device, settings.devices); ++device) {
    contexts_[device].legacy = std::make_shared<Stream>(Stream{legacy_stream_id(device), device});
    contexts_[device].recorder = std::make_shared<Stream>(Stream{0, device});
  }
}

Scheduler::~Scheduler() {
  // Streams that wait for each other own each other.
  for (const StreamPtr& stream : watched_) stream->queue.clear();
}

StreamPtr Scheduler::create_stream(int device, bool blocking) {
  auto stream = std::make_shared<Stream>(Stream{++last_stream_id_, device, blocking});
  if (blocking) contexts_[device].blocking.push_back(stream);
  blocking_count_ += blocking;
  return stream;
}

void Scheduler::destroy_stream(const StreamPtr& stream) {
  if (stream->blocking) {
    order_after(legacy_stream(stream->device), end_of(stream));
    blocking_count_ -= std::erase(contexts_[stream->device].blocking, stream);
  }
  if (stream->slot) judge_.return_slot(*stream->slot);
}

uint64_t Scheduler::draw_due() {
  return now_ + (settings_.lag_seed != 0 ? random_() % (settings_.lag + 1) : settings_.lag);
}

void Scheduler::watch(const StreamPtr& stream) {
  if (!std::exchange(stream->watched, true)) watched_.push_back(stream);
}

void Scheduler::enqueue(const StreamPtr& stream, Stream::Operation operation) {
  if (!stream->watched && operation.due <= now_ && operation.after.empty()) {
    if (operation.effect) operation.effect();
    return;
  }
  stream->queue.push_back(std::move(operation));
  watch(stream);
}

void Scheduler::order_after(const StreamPtr& stream, const Marker& marker) {
  stream->clock.join(marker.clock);
  contexts_[stream->device].clock.join(marker.clock);
  if (!reached_all(marker)) enqueue(stream, {now_, false, marker.points});
}

void Scheduler::apply_implicit_order(const StreamPtr& stream) {
  const Context& context = contexts_[stream->device];
  if (stream->blocking) order_after(stream, end_of(context.legacy));
  if (stream != context.legacy) return;
  for (const StreamPtr& other : context.blocking) order_after(stream, end_of(other));
}

Epoch Scheduler::next_epoch(Stream& stream) {
  if (!stream.slot) stream.slot = judge_.take_slot(stream.id);
  const Epoch epoch = judge_.next_epoch(*stream.slot);
  stream.clock.add(epoch);
  contexts_[stream.device].clock.add(epoch);
  return epoch;
}

void Scheduler::launch(const StreamPtr& stream, std::function<void()> effect) {
  tick(1);
  enqueue(stream, {draw_due(), true, {}, std::move(effect)});
}

Marker Scheduler::record(const StreamPtr& stream) {
  apply_implicit_order(stream);
  enqueue(stream, {draw_due()});
  return end_of(stream);
}

Marker Scheduler::record_context(int device) {
  // A stream that is not running counts as busy, even with nothing queued.
  for (const StreamPtr& stream : watched_) {
    if (stream->device == device && stream->queue.empty()) stream->queue.push_back({now_});
  }
  enqueue(contexts_[device].recorder, {draw_due()});
  return context_tail(device);
}

void Scheduler::wait(const StreamPtr& stream, const Marker& marker) {
  apply_implicit_order(stream);
  order_after(stream, marker);
}

Marker Scheduler::tail(const StreamPtr& stream) {
  if (is_legacy(*stream)) apply_implicit_order(stream);
  return end_of(stream);
}

Marker Scheduler::context_tail(int device) const {
  Marker marker{{}, contexts_[device].clock};
  for (const StreamPtr& stream : watched_) {
    if (stream->device == device) marker.points.push_back({stream, stream->issued()});
  }
  return marker;
}

bool Scheduler::query(const Marker& marker) {
  if (!reached_all(marker)) {
    // Ever larger strides, so that a host which spins does not spin for long.
    if (++idle_polls_ % kPollsPerTick == 0) {
      const uint64_t polls = idle_polls_;
      tick(polls / kPollsPerTick);
      idle_polls_ = polls;
    }
    return false;
  }
  judge_.host_saw(marker.clock);
  return true;
}

void Scheduler::synchronize(const Marker& marker) {
  totals_.blocked_waits += !reached_all(marker);
  finish(marker);
  judge_.host_saw(marker.clock);
}

void Scheduler::finish(const Marker& marker) {
  ++stalled_threads_;
  moved_.wait(mutex_, [&] { return reach(marker.points, Push::kHostWait); });
  --stalled_threads_;
  run_due_work();
}

bool Scheduler::reach(const std::vector<Point>& points, Push push) {
  return std::ranges::all_of(
      points, [&](const Point& point) { return reach(*point.stream, point.position, push); });
}

bool Scheduler::reach(Stream& stream, uint64_t position, Push push) {
  while (stream.completed < position) {
    const Stream::Operation& next = stream.queue.front();
    if (push == Push::kTime && (stream.state != Stream::State::kRunning || next.due > now_)) {
      return false;
    }
    if (push == Push::kHostWait && stream.state == Stream::State::kStalled) return false;
    if (!reach(next.after, push)) return false;
    if (next.effect) next.effect();
    stream.queue.pop_front();
    ++stream.completed;
  }
  return true;
}

void Scheduler::run_due_work() {
  std::erase_if(watched_, [&](const StreamPtr& stream) {
    const bool empty = reach(*stream, stream->issued(), Push::kTime);
    stream->watched = !empty || stream->state != Stream::State::kRunning;
    return !stream->watched;
  });
  if (stalled_threads_ != 0) moved_.notify_all();
}

void Scheduler::tick(uint64_t ticks) {
  now_ += ticks;
  idle_polls_ = 0;
  run_due_work();
}

void Scheduler::advance(const StreamPtr& stream, uint64_t count) {
  uint64_t position = stream->completed;
  for (const Stream::Operation& operation : stream->queue) {
    if (count == 0 && (operation.is_work || !operation.after.empty())) break;
    count -= operation.is_work;
    ++position;
  }
  reach(*stream, position, Push::kTest);
  run_due_work();
}

void Scheduler::drain() {
  for (const StreamPtr& stream : watched_) reach(*stream, stream->issued(), Push::kTest);
  run_due_work();
}

void Scheduler::set_state(const StreamPtr& stream, Stream::State state) {
  stream->state = state;
  watch(stream);
  run_due_work();
}

uint64_t Scheduler::queued_operations() const {
  uint64_t count = 0;
  for (const StreamPtr& stream : watched_) count += stream->queue.size();
  return count;
}

}  // namespace snug::sim
