// Decides whether accesses are ordered, by vector clocks.
//
// [Order is what the program proved] An access is judged when it is queued, against the order that
// streams, events and host waits establish. When the work happens to run plays no part, so a race
// is found even when the simulated device keeps up with the host.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/settings.h"
#include "model/totals.h"

namespace snug::sim {

// One judged operation. Serials grow across all slots; 0 is no operation.
struct Epoch {
  uint32_t slot = 0;
  uint64_t serial = 0;
};

// For each slot, the latest operation known to come earlier.
class VectorClock {
 public:
  void add(Epoch epoch) {
    if (serials_.size() <= epoch.slot) serials_.resize(epoch.slot + 1);
    serials_[epoch.slot] = std::max(serials_[epoch.slot], epoch.serial);
  }
  void join(const VectorClock& other) {
    for (uint32_t slot = other.serials_.size(); slot-- > 0;) add({slot, other.serials_[slot]});
  }
  bool covers(Epoch epoch) const {
    return epoch.serial <= (epoch.slot < serials_.size() ? serials_[epoch.slot] : 0);
  }
  std::optional<Epoch> first_outside(const VectorClock& other) const {
    for (uint32_t slot = 0; slot < serials_.size(); ++slot) {
      if (const Epoch epoch{slot, serials_[slot]}; !other.covers(epoch)) return epoch;
    }
    return std::nullopt;
  }

 private:
  std::vector<uint64_t> serials_;
};

// The accesses to one physical allocation that a later one could still race with.
class AccessLog {
 public:
  struct Access {
    uint64_t begin;
    uint64_t end;
    bool writes;
    Epoch epoch;
  };

  // Notes `access`, and returns an earlier one that conflicts with it and that neither clock
  // covers.
  std::optional<Access> add(const Access& access, const VectorClock& stream,
                            const VectorClock& host);

 private:
  struct Span {
    uint64_t end;
    Epoch write;
    std::vector<Epoch> reads;
  };

  void split_at(uint64_t offset);
  void forget_covered(const VectorClock& host);

  std::map<uint64_t, Span> spans_;
  size_t size_after_forgetting_ = 0;
};

class Judge {
 public:
  Judge(const Settings& settings, Totals& totals) : settings_(settings), totals_(totals) {}

  bool tracks() const { return settings_.judge != kJudgeOff; }

  // Aborts or counts, as the settings say.
  void report(const std::string& violation);
  const std::string& last_violation() const { return last_violation_; }

  // A stream takes a slot at its first judged access, which keeps the clocks short.
  uint32_t take_slot(uint64_t stream_id);
  void return_slot(uint32_t slot) { returned_.push_back(slot); }
  Epoch next_epoch(uint32_t slot) { return {slot, slots_[slot].latest = ++serial_}; }
  std::string stream_of(Epoch epoch) const;

  // What the host has seen finish. All threads share it, since their own locks are invisible here.
  const VectorClock& host() const { return host_; }
  void host_saw(const VectorClock& clock) { host_.join(clock); }

 private:
  struct Slot {
    uint64_t stream_id;
    uint64_t latest;
  };

  const Settings& settings_;
  Totals& totals_;
  VectorClock host_;
  std::vector<Slot> slots_;
  std::vector<uint32_t> returned_;
  uint64_t serial_ = 0;
  std::string last_violation_;
};

}  // namespace snug::sim
