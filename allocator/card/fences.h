#pragma once

#include <deque>
#include <functional>

#include "base/spin_lock.h"
#include "card/event_pool.h"
#include "card/ledger.h"

namespace snug {

// Note [Fences]
// A freed block may still be in use by queued work. Its own stream can reuse it at once. Any other
// use (another stream, an unmap, a release) must wait until a fence that was recorded after the
// free has passed. A fence covers the whole context, not only the block's stream: PyTorch never
// moves memory between streams without a device sync, and programs that read a tensor on a second
// stream lean on that. A free notes the current epoch, and recording a fence ends that epoch.
//
// Note [Captures]
// A context event or a device sync invalidates every open capture in the context, and an unmap may.
// So while one is open, nothing here calls the driver and no epoch passes.
class Fences {
 public:
  // Without `use_events`, epochs pass only in `wait_for`, by a device sync.
  Fences(Driver& driver, SpinLock& lock, Ledger& ledger, bool use_events);

  Epoch now() const { return now_; }
  Epoch passed() const { return passed_; }
  bool has_passed(Epoch epoch) const { return epoch <= passed_; }
  bool uses_events() const { return use_events_; }
  bool can_record() const { return use_events_ && !capturing(); }

  bool capturing() const { return captures_ > 0; }
  void begin_capture();
  void end_capture();

  // Makes sure, if it can, that a fence follows `epoch`.
  void cover(Epoch epoch);
  void poll();
  // Covers `epoch`, and polls for about as long as an idle device needs to pass a fence.
  void hurry(Epoch epoch);
  // Both let go of the lock while they wait, and do nothing in a capture.
  void wait_for(Epoch epoch);
  void wait_for_oldest() { wait_for(queue_.empty() ? now_ : queue_.front().epoch); }

  // Runs `action`, which must not throw, once everything queued so far has finished.
  void afterwards(std::function<void()> action) { actions_.push_back({now_, std::move(action)}); }
  bool has_actions() const { return !actions_.empty(); }
  bool can_advance_actions() const { return has_actions() && can_record(); }
  // Does what it can, without waiting, to let them run.
  void advance_actions();
  // For when the device is known to be idle.
  void pass_all();

  // Records a fence on another device, unless a capture is open there.
  static bool record_on(Driver& other, CUevent_st* event);

 private:
  struct Fence {
    Epoch epoch;
    DeviceEvent event;
  };
  struct Action {
    Epoch epoch;
    std::function<void()> run;
  };

  void count_captures(int change);
  bool covers(Epoch epoch) const;
  void record();
  Epoch end_epoch();
  void pass(Epoch epoch);

  Epoch now_{1};
  Epoch passed_{0};
  Driver& driver_;
  SpinLock& lock_;
  Ledger& ledger_;
  const bool use_events_;
  int captures_ = 0;
  int syncs_ = 0;
  EventPool events_;
  std::deque<Fence> queue_;
  std::deque<Action> actions_;
};

}  // namespace snug
