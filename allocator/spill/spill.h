#pragma once

#include <optional>
#include <unordered_map>

#include "arena/segment_arena.h"
#include "spill/host_budget.h"
#include "spill/planner.h"

namespace snug {

// One device's blocks in pinned host memory, which its kernels read directly.
class Spill {
 public:
  // Throws `ConfigError` if the device cannot use such memory.
  Spill(Card& card, HostBudget& budget);

  SegmentArena& arena() { return arena_; }

  // Only while this is true do the three calls below have to be made.
  bool is_active() const { return planner_ || arena_.reserved(); }
  bool wants(Bytes size);
  void allocated(const Extent& block);
  void freed(const Extent& block);

  // A request found the card full, with `largest` the most that it could still have served.
  void note_overflow(Bytes largest);
  // Null if the budget has no room. May let go of the lock to wait for some.
  Extent* allocate(Bytes size, Stream stream);

 private:
  Extent* place(Lane& lane, Bytes size);
  Bytes card_bytes();
  Bytes live() const { return Bytes(card_.ledger.rest.spilled_bytes.current); }

  Card& card_;
  HostBudget& budget_;
  SegmentArena arena_;
  std::optional<SpillPlanner> planner_;
  std::unordered_map<const Extent*, SpillPlanner::Position> births_;
  Bytes loss_;  // card memory that large blocks could not use when it was full
  bool loss_is_stale_ = false;
  Bytes peak_;
  std::size_t quiet_ = 0;  // large requests since a block last came to or left the host
  std::size_t patience_ = 32;
  bool logged_ = false;
};

}  // namespace snug
