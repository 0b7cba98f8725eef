// The parts of `Arena` that only read: snapshots and invariants.
#include "arena/arena.h"

namespace snug {

bool Arena::is_small(const Extent& outer) const {
  const bool is_block = outer.is(State::kBlock) || outer.is(State::kPending);
  return outer.is(State::kSlab) || (is_block && if_small(outer.size));
}

void Arena::for_each_leaf(const std::function<void(const Extent&)>& visit) const {
  const auto open = [&](const Extent& extent) {
    if (extent.is(State::kSlab)) {
      for (const Extent* inner = extent.slab->first; inner; inner = inner->next) visit(*inner);
    } else if (!extent.is(State::kPiece) && !extent.is(State::kVacant)) {
      visit(extent);
    }
  };
  for (const auto& [base, region] : regions_) {
    for (const Extent* extent = region->first; extent; extent = extent->next) open(*extent);
  }
  for_each_head(open);
}

BlockInfo Arena::describe(const Extent& extent) const {
  BlockInfo info{extent.address.pointer(), extent.size.count};
  info.stream = (extent.lane ? extent.lane : &clear_)->stream;
  info.pool = pool_;
  if (extent.is(State::kBlock) || extent.is(State::kPending)) {
    info.state = extent.is(State::kBlock) ? BlockState::kAllocated : BlockState::kPendingFree;
    info.requested = extent.requested.count;
    if (extent.notes) info.context = extent.notes->context;
  }
  return info;
}

SegmentInfo Arena::begin_segment(const Extent& extent) const {
  SegmentInfo segment{extent.address.pointer()};
  segment.kind = extent.span ? kind_ : SegmentKind::kView;
  segment.small = is_small(extent);
  segment.stream = describe(extent).stream;
  segment.pool = pool_;
  if (extent.span) segment.serial = static_cast<const Region*>(extent.span)->serial;
  return segment;
}

void Arena::append_blocks(SegmentInfo& segment, const Extent& extent) const {
  if (extent.is(State::kSlab)) {
    for (const Extent* inner = extent.slab->first; inner; inner = inner->next) {
      append_blocks(segment, *inner);
    }
    return;
  }
  segment.size += extent.size.count;
  BlockInfo block = describe(extent);
  std::vector<BlockInfo>& blocks = segment.blocks;
  const bool is_free = block.state == BlockState::kFree;
  if (is_free && !blocks.empty() && blocks.back().state == BlockState::kFree) {
    blocks.back().size += block.size;
  } else {
    blocks.push_back(std::move(block));
  }
}

// A home run is shown in parts, since a segment has one stream and is either small or large.
void Arena::append_segments(std::vector<SegmentInfo>& segments) const {
  for (const auto& [base, region] : regions_) {
    bool open = false;
    for (const Extent* extent = region->first; extent; extent = extent->next) {
      if (extent->is(State::kVacant) || extent->is(State::kPiece)) {
        open = false;
        continue;
      }
      if (open && cuts_slabs()) {
        const bool same_stream = !extent->lane || extent->lane == &clear_ ||
                                 extent->lane->stream == segments.back().stream;
        open = same_stream && segments.back().small == is_small(*extent);
      }
      if (!std::exchange(open, true)) segments.push_back(begin_segment(*extent));
      append_blocks(segments.back(), *extent);
    }
  }
  for_each_head(
      [&](const Extent& head) { append_blocks(segments.emplace_back(begin_segment(head)), head); });
}

SegmentInfo Arena::segment_of(const Extent& block) const {
  const Extent* outer = block.in_slab ? static_cast<const Slab*>(block.span)->carrier : &block;
  const bool whole_span = outer->span && !cuts_slabs();
  SegmentInfo segment = begin_segment(whole_span ? *outer->span->first : *outer);
  segment.size = (whole_span ? outer->span->size : outer->size).count;
  return segment;
}

void Arena::check_invariants() const {
  std::size_t listed = clear_.holes.check_invariants(&clear_);
  std::unordered_map<const Lane*, std::size_t> blocks;
  for (const auto& [stream, lane] : lanes_) {
    SNUG_INVARIANT(lane->stream == stream && lane->arena == this);
    listed += lane->holes.check_invariants(lane.get()) + lane->small.check_invariants(lane.get());
    blocks[lane.get()] = lane->blocks;
  }

  std::size_t slabs = 0;
  Bytes small;
  const auto check_outer = [&](const Extent& extent) {
    SNUG_INVARIANT(!extent.in_slab && !extent.is(State::kCached));
    if (is_small(extent)) small += extent.size;
    if (extent.is(State::kSlab)) {
      const Slab& slab = *extent.slab;
      SNUG_INVARIANT(cut_slabs_.contains(&slab) && slab.carrier == &extent);
      SNUG_INVARIANT(slab.base == extent.address && slab.size == extent.size);
      slab.check_invariants();
      for (const Extent* inner = slab.first; inner; inner = inner->next) {
        SNUG_INVARIANT(inner->in_slab && inner->lane == extent.lane);
      }
      ++slabs;
    }
    if (extent.is(State::kSlab) || extent.is(State::kBlock) || extent.is(State::kPending)) {
      SNUG_INVARIANT(blocks[extent.lane]-- > 0);
    }
  };
  for (const auto& [base, region] : regions_) {
    region->check_invariants();
    for (const Extent* extent = region->first; extent; extent = extent->next) check_outer(*extent);
  }
  for_each_head(check_outer);
  for (const auto& [lane, left] : blocks) SNUG_INVARIANT(left == 0);

  Bytes total;
  for_each_leaf([&](const Extent& leaf) {
    total += leaf.size;
    if (leaf.is(State::kHole) || leaf.is(State::kCached)) --listed;
    if (!leaf.is(State::kHole)) return;
    SNUG_INVARIANT(!(leaf.next && leaf.next->is(State::kHole) && leaf.next->lane == leaf.lane));
    SNUG_INVARIANT(leaf.in_slab || leaf.freed_in <= leaf.lane->last_free);
  });
  SNUG_INVARIANT(listed == 0 && slabs == cut_slabs_.size() && total == reserved_);
  SNUG_INVARIANT(small == small_);
}

}  // namespace snug
