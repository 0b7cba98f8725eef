#pragma once

#include <memory>

#include "arena/segment_arena.h"
#include "arena/virtual_arena.h"

namespace snug {

// The default pool, or a private one. Each of its two arenas is made on first use.
struct Pool {
  Arena& arena(Card& card, bool plain) {
    if (!plain && !unsplit && !supplier && card.has_virtual_memory) {
      if (!homes) homes = std::make_unique<VirtualArena>(card, id);
      return *homes;
    }
    if (!segments) {
      segments = std::make_unique<SegmentArena>(
          card, id, supplier ? supplied_source(card, supplier) : plain_source(card));
    }
    return *segments;
  }

  template <class Visit>
  void for_each_arena(Visit visit) const {
    if (homes) visit(static_cast<Arena&>(*homes));
    if (segments) visit(static_cast<Arena&>(*segments));
  }

  Bytes reserved_small() const {
    return (homes ? homes->reserved_small() : 0_B) + (segments ? segments->reserved_small() : 0_B);
  }

  bool is_default() const { return id == PoolId{}; }
  bool is_released() const { return !is_default() && references == 0; }
  // A replay bypasses the allocator, so even what a graph's pool has free must stay where it is.
  // A supplier's owner may have registered or unmapped its segments, and counts on keeping them.
  bool may_shrink_for(const Pool& asker) const {
    return references == 0 || (!holds_addresses && (!supplier || this == &asker));
  }

  PoolId id;
  int references = 0;
  int waiters = 0;  // requests that have let go of the lock
  bool lends = false;
  bool unsplit = false;
  bool holds_addresses = false;  // for a graph or a checkpoint
  std::shared_ptr<Supplier> supplier;
  std::unique_ptr<VirtualArena> homes;
  std::unique_ptr<SegmentArena> segments;
};

}  // namespace snug
