// Cutting and joining the extents of a span. `Holes` is the bins type, which tells slabs from
// indexed spans.
#pragma once

#include <algorithm>
#include <type_traits>

#include "base/recycler.h"
#include "layout/bins.h"
#include "layout/span.h"

namespace snug {

class Tiling {
 public:
  using State = Extent::State;

  Extent* make(Address address, Bytes size, State state) {
    Extent* extent = nodes_.take();
    *extent = {};
    extent->address = address;
    extent->size = size;
    extent->state = state;
    return extent;
  }

  void drop(Extent* extent) { nodes_.give(extent); }

  // Keeps `size` in `extent` and returns the rest, in the same state. Neither may be in a bin.
  template <class Holes = LargeBins>
  Extent* split(Extent* extent, Bytes size) {
    Extent* rest = nodes_.take();
    rest->address = extent->address + size;
    rest->size = extent->size - size;
    rest->prev = extent;
    rest->next = extent->next;
    rest->freed_in = extent->freed_in;
    rest->lane = extent->lane;
    rest->span = extent->span;
    rest->state = extent->state;
    rest->in_slab = !kIndexed<Holes>;
    if (extent->next) extent->next->prev = rest;
    extent->next = rest;
    extent->size = size;
    if constexpr (kIndexed<Holes>) rest->span->note_start(rest);
    return rest;
  }

  // Swallows the extent that follows. Neither may be in a bin.
  template <class Holes = LargeBins>
  void join_next(Extent* extent) {
    Extent* gone = extent->next;
    if constexpr (kIndexed<Holes>) gone->span->forget_start(gone);
    extent->size += gone->size;
    extent->next = gone->next;
    if (gone->next) gone->next->prev = extent;
    nodes_.give(gone);
  }

  // Cuts `size` out of `hole`, `skip` from its start. The caller gives the result its state.
  template <class Holes>
  Extent* carve(Holes& holes, Extent* hole, Bytes skip, Bytes size) {
    holes.remove(hole);
    if (skip) {
      Extent* before = hole;
      hole = split<Holes>(before, skip);
      holes.insert(before);
    }
    if (hole->size > size) holes.insert(split<Holes>(hole, size));
    return hole;
  }

  // Makes `extent` a hole of its lane, merged with that lane's holes on either side. The merged
  // hole has the latest of their epochs; it is returned, not yet in a bin.
  template <class Holes>
  Extent* coalesce(Holes& holes, Extent* extent, Epoch epoch) {
    const auto joins = [lane = extent->lane](const Extent* other) {
      return other && other->is(State::kHole) && other->lane == lane;
    };
    if (Extent* after = extent->next; joins(after)) {
      epoch = std::max(epoch, after->freed_in);
      holes.remove(after);
      join_next<Holes>(extent);
    }
    if (Extent* before = extent->prev; joins(before)) {
      epoch = std::max(epoch, before->freed_in);
      holes.remove(before);
      join_next<Holes>(before);
      extent = before;
    }
    extent->state = State::kHole;
    extent->freed_in = epoch;
    return extent;
  }

 private:
  template <class Holes>
  static constexpr bool kIndexed = std::is_same_v<Holes, LargeBins>;

  Recycler<Extent> nodes_;
};

}  // namespace snug
