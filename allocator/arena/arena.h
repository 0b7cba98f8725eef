#pragma once

#include <functional>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "arena/lane.h"
#include "arena/policy.h"
#include "card/card.h"

namespace snug {

// Memory of one pool and one kind, cut into blocks for any number of streams. This class places
// blocks in what the arena already has; subclasses get memory and give it back.
//
// Blocks come out with their lane set; the caller sets their state.
class Arena {
 public:
  using State = Extent::State;

  // How hard to avoid taking more memory.
  enum class Thrift { kEasy, kStrict };

  Arena(Card& card, PoolId pool, SegmentKind kind, policy::Slabs slabs);
  virtual ~Arena() = default;
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  PoolId pool() const { return pool_; }
  SegmentKind kind() const { return kind_; }
  Bytes reserved() const { return reserved_; }
  // The part of that in slabs and small blocks.
  Bytes reserved_small() const { return small_; }

  // For views, ever.
  std::size_t mappings_made() const { return mappings_made_; }

  Lane& lane_for(Stream stream) {
    return current_ && current_->stream == stream ? *current_ : switch_lane(stream);
  }

  // --- Placing, from the cheapest way to the dearest. Each returns null if it cannot. ---

  // The best-fitting hole, in constant time.
  Extent* take(Lane& lane, Bytes size) {
    if (size > slabs_.largest_block) return take_large(lane, size);
    if (Extent* block = lane.small.take_cached(size)) return block;
    Extent* hole = lane.small.holes.best_fit(size);
    return hole ? tiling_.carve(lane.small.holes, hole, 0_B, size) : nullptr;
  }
  // Also a new slab, adjacent holes, or a cached view. Makes no driver call.
  Extent* reuse(Lane& lane, Bytes size);
  // Also growth, or a new view.
  Extent* extend(Lane& lane, Bytes size, Thrift thrift);
  // Exactly `address`, if `lane` may use it.
  Extent* take_at(Lane& lane, Address address, Bytes size);

  void give(Extent* block) {
    if (!block->in_slab) return give_large(block);
    if (!block->lane->small.cache(block)) give_small(block);
  }

  // --- Moving memory between streams; see Note [Fences] ---

  // Whether another stream has allocated lately.
  bool is_contended() const;
  // The epoch that must pass before `lane` may use every hole; zero if it already may.
  Epoch last_rival_free(const Lane& lane) const;
  // Opens to `lane` the holes whose epoch has passed. Returns whether there were any.
  bool clear_passed(Lane& lane);

  // Note [Held lanes]
  // A graph may go on writing to a block from before its capture after the block is freed: PyTorch
  // frees cuBLAS workspaces so. Its own allocator gets away with it, since the bytes stay with the
  // idle capture stream until the card is full. No fence covers a later replay, so while graphs
  // live, a side stream that had blocks during a capture keeps its holes. A full card takes them
  // only by unmapping their chunks, as PyTorch does, so that a stale replay faults.
  void hold_side_lanes();
  void release_lanes();

  // --- Giving back ---

  // Turns empty slabs back into holes, and returns whether there were any. That waits until memory
  // is short, since a step whose slabs stay put lays its blocks out the same way each time.
  bool flush();
  // Starts to give back at least `wanted` bytes that hold no block, or all there are, and returns
  // how many. They leave `reserved` once a fence has passed.
  virtual Bytes retire_idle(Bytes wanted) = 0;
  virtual Bytes idle_bytes() const = 0;
  // The largest request that `lane` could get if `room` more bytes can be had.
  virtual Bytes largest_available(const Lane& lane, Bytes room) const;

  // --- Inspection, in inspect_arena.cpp ---

  // Visits everything that is or could hold a user's block: slabs as their contents, stitched
  // blocks as their heads.
  void for_each_leaf(const std::function<void(const Extent&)>& visit) const;
  void append_segments(std::vector<SegmentInfo>& segments) const;
  SegmentInfo segment_of(const Extent& block) const;
  BlockInfo describe(const Extent& extent) const;
  virtual void check_invariants() const;

 protected:
  struct Region : Span {
    Region(Extent* whole, std::uint64_t serial) : Span(whole), serial(serial) {}
    virtual ~Region() = default;
    const std::uint64_t serial;
  };

  // `for_slab` tells a slab's carrier from a block of the same size.
  virtual Extent* acquire(Lane& lane, Bytes size, bool for_slab, Thrift thrift) = 0;
  virtual Extent* reuse_view(Lane& /*lane*/, Bytes /*size*/, Thrift /*thrift*/) { return nullptr; }
  virtual void unstitch(Extent* /*head*/) {}
  virtual void for_each_head(const std::function<void(const Extent&)>& /*visit*/) const {}

  Extent* take_large(Lane& lane, Bytes size) {
    Extent* hole = best_fit(lane, size);
    if (!clear_.holes.empty()) [[unlikely]] {
      Extent* other = best_fit(clear_, size);
      if (other && (!hole || other->size < hole->size)) hole = other;
    }
    if (!hole) [[unlikely]]
      return nullptr;
    const Bytes skip = policy::offset_in_hole(size, hole->size);
    return own(lane, tiling_.carve(hole->lane->holes, hole, skip, size));
  }

  // See Note [Coarse chunks].
  bool suits(const Span& span, Bytes size) const { return !span.coarse || size >= smallest_huge_; }
  Extent* best_fit(const Lane& lane, Bytes size) const {
    Extent* hole = lane.holes.best_fit(size);
    while (hole && !suits(*hole->span, size)) hole = lane.holes.best_fit(hole->size + kGrain);
    return hole;
  }

  // A null `lane` stands for one that may use every hole.
  bool may_use(const Lane* lane, const Extent* extent) const {
    return extent && extent->is(State::kHole) &&
           (extent->lane == lane || extent->lane == &clear_ || !lane);
  }
  Run run_around(const Lane* lane, const Extent* hole) const;
  // The runs around the `most` largest holes of each lane that counts, in address order.
  std::vector<Run> runs(const Lane* lane, std::size_t most) const;
  // One extent over a range of adjacent holes, whatever their lanes.
  Extent* claim(Span& span, Address address, Bytes size);
  Extent* own(Lane& lane, Extent* block) {
    block->lane = &lane;
    ++lane.blocks;
    small_ += if_small(block->size);
    return block;
  }
  void make_hole(Lane& lane, Extent* extent, Epoch epoch) {
    extent->lane = &lane;
    lane.holes.insert(tiling_.coalesce(lane.holes, extent, epoch));
  }
  Extent* fill_slab(Lane& lane, Extent* carrier, Bytes size);
  // Turns an empty slab, given as its one hole, back into a hole.
  void dissolve(Extent* whole);
  static std::uint64_t next_serial();

  Card& card_;
  Tiling tiling_;
  Bytes reserved_;
  Bytes smallest_huge_ = kUnlimited;
  std::size_t mappings_made_ = 0;
  std::map<Address, std::unique_ptr<Region>> regions_;

 private:
  struct StreamHash {
    std::size_t operator()(Stream stream) const { return std::hash<void*>{}(stream.handle()); }
  };

  Bytes if_small(Bytes size) const { return size <= largest_small_ ? size : 0_B; }

  void give_large(Extent* block) {
    Lane& lane = *block->lane;
    --lane.blocks;
    small_ -= if_small(block->size);
    lane.last_free = card_.fences.now();
    if (!block->span) [[unlikely]]
      return unstitch(block);
    make_hole(lane, block, lane.last_free);
  }

  void give_small(Extent* block);
  void unstack(Lane& lane);
  Extent* reuse_large(Lane& lane, Bytes size);
  Lane& switch_lane(Stream stream);
  void pool_holes(Lane& lane);
  bool move_passed(Lane& from, Lane& to);
  // Slabs of a segment arena are whole segments, which snapshots must show as they were made.
  bool cuts_slabs() const { return kind_ == SegmentKind::kHome; }
  bool is_small(const Extent& outer) const;
  void append_blocks(SegmentInfo& segment, const Extent& extent) const;
  SegmentInfo begin_segment(const Extent& extent) const;

  const PoolId pool_;
  const SegmentKind kind_;
  const policy::Slabs slabs_;
  // Up to this size a block outside slabs counts as small, unless it lies in a large segment.
  const Bytes largest_small_ = cuts_slabs() ? kLargestSmall : 0_B;
  Bytes small_;
  Lane* current_ = nullptr;
  Lane clear_;  // holes that any stream may use
  std::unordered_map<Stream, std::unique_ptr<Lane>, StreamHash> lanes_;
  std::size_t lanes_before_pruning_ = 0;
  std::int64_t contended_until_ = 0;
  Bytes trough_;     // the least live at a change of stream,
  Bytes trough_at_;  // since this much was reserved
  Bytes next_lull_;  // on the clock of `Ledger::bytes_ever`
  Epoch cleared_{};
  std::unordered_map<const Slab*, std::unique_ptr<Slab>> cut_slabs_;
};

}  // namespace snug
