#include "card/fences.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "base/scope_exit.h"
#include "snug/allocator.h"

namespace snug {
namespace {

constexpr std::size_t kMostOutstanding = 64;
constexpr int kHurriedPolls = 24;

// What other devices, which do not hold its lock, know of a device's captures.
struct OpenCaptures {
  std::mutex mutex;
  int count = 0;
};
std::array<OpenCaptures, Allocator::kMaxDevices> open_captures;

}  // namespace

Fences::Fences(Driver& driver, SpinLock& lock, Ledger& ledger, bool use_events)
    : driver_(driver),
      lock_(lock),
      ledger_(ledger),
      use_events_(use_events && driver.has_context_events()),
      events_(driver) {}

void Fences::count_captures(int change) {
  captures_ += change;
  OpenCaptures& open = open_captures.at(driver_.device());
  const std::lock_guard lock(open.mutex);
  open.count += change;
}

bool Fences::record_on(Driver& other, CUevent_st* event) {
  OpenCaptures& open = open_captures.at(other.device());
  const std::lock_guard lock(open.mutex);
  if (open.count == 0) other.record_context(event);
  return open.count == 0;
}

void Fences::begin_capture() {
  count_captures(+1);
  while (syncs_ > 0) {
    const Unlocked unlocked(lock_);
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

void Fences::end_capture() {
  if (!capturing()) throw Error("snugalloc: end_capture without a begin_capture");
  count_captures(-1);
}

bool Fences::covers(Epoch epoch) const {
  return has_passed(epoch) || (!queue_.empty() && queue_.back().epoch >= epoch);
}

void Fences::cover(Epoch epoch) {
  if (!can_record() || covers(epoch)) return;
  if (queue_.size() >= kMostOutstanding) poll();
  if (queue_.size() < kMostOutstanding) record();
}

void Fences::record() {
  DeviceEvent event = events_.take();
  driver_.record_context(event.get());
  queue_.push_back({end_epoch(), std::move(event)});
  ++ledger_.rest.num_fences;
}

Epoch Fences::end_epoch() {
  return std::exchange(now_, Epoch{static_cast<std::uint64_t>(now_) + 1});
}

void Fences::poll() {
  while (!capturing() && !queue_.empty() && driver_.has_passed(queue_.front().event.get())) {
    pass(queue_.front().epoch);
  }
}

void Fences::hurry(Epoch epoch) {
  cover(epoch);
  for (int tries = 0; tries < kHurriedPolls && !has_passed(epoch); ++tries) poll();
}

void Fences::advance_actions() {
  if (actions_.empty()) return;
  cover(actions_.back().epoch);
  poll();
}

void Fences::wait_for(Epoch epoch) {
  if (capturing() || has_passed(epoch)) return;
  if (use_events_) {
    if (!covers(epoch)) record();
    const Fence fence = *std::ranges::lower_bound(queue_, epoch, {}, &Fence::epoch);
    epoch = fence.epoch;
    const Unlocked unlocked(lock_);
    driver_.wait(fence.event.get());
  } else {
    epoch = end_epoch();
    ++ledger_.rest.num_sync_all_streams;
    ++syncs_;
    const ScopeExit done([&] { --syncs_; });
    const Unlocked unlocked(lock_);
    driver_.synchronize();
  }
  pass(epoch);
}

void Fences::pass_all() {
  count_captures(-captures_);
  pass(end_epoch());
}

void Fences::pass(Epoch epoch) {
  if (capturing()) return;  // one began while this thread waited
  passed_ = std::max(passed_, epoch);
  for (; !queue_.empty() && has_passed(queue_.front().epoch); queue_.pop_front()) {
    events_.give(std::move(queue_.front().event));
  }
  for (; !actions_.empty() && has_passed(actions_.front().epoch); actions_.pop_front()) {
    actions_.front().run();
  }
}

}  // namespace snug
