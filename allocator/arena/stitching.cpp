// The part of `VirtualArena` that serves a request which no single hole fits.
#include <algorithm>

#include "arena/virtual_arena.h"

namespace snug {
namespace {

// Bounds the work of a miss, until the card is full. A small request needs few pieces.
std::size_t holes_to_search(Bytes size) {
  return std::clamp<std::size_t>(size / 256_KiB, 64, 2048);
}

}  // namespace

Extent* VirtualArena::acquire(Lane& lane, Bytes size, bool for_slab, Thrift thrift) {
  const bool strict = thrift == Thrift::kStrict;
  const auto gather = [&] {
    std::vector<Run> free = runs(&lane, strict ? SIZE_MAX : holes_to_search(size));
    std::erase_if(free, [&](const Run& run) { return !strict && !suits(*run.span, size); });
    return free;
  };
  const auto take_whole = [&](const std::vector<Run>& free) -> Extent* {
    const auto run = std::ranges::find_if(free, [&](const Run& run) { return run.size() >= size; });
    return run == free.end() ? nullptr : own(lane, claim(*run->span, run->begin, size));
  };
  std::vector<Run> free = gather();
  if (Extent* block = take_whole(free)) return block;
  if (Extent* block = strict ? reuse_view(lane, size, thrift) : nullptr) return block;

  const Room room = card_.room();
  StitchParts parts = stitches_ ? parts_of(free) : StitchParts();
  const Bytes missing = round_up(excess(size, parts.capacity()), kPage);
  const Bytes growth = round_up(excess(size, free_at(front_for(size), lane)), kPage);
  peak_live_ =
      std::max(peak_live_, card_.ledger.live_bytes() + card_.ledger.pending_bytes() + size);
  const policy::Choice choice{growth, card_.ledger.reserved_bytes(), peak_live_, room,
                              mappings_made_};
  const bool in_place = growth <= missing || (!strict && policy::prefers_growth(choice));
  if ((in_place || missing) && flush()) {
    Extent* block = reuse_view(lane, size, thrift);
    return block ? block : acquire(lane, size, for_slab, thrift);
  }
  if (missing && !strict && size < smallest_huge_ && trade_coarse(lane, missing)) {
    return acquire(lane, size, for_slab, thrift);
  }
  if (in_place) {
    Extent* block = grow_in_place(lane, size, room.available);
    if (block || !stitches_) return block;
  }

  if (missing) {
    if (!grow(lane, missing, size, room.available)) return nullptr;
    free = gather();
    if (Extent* block = take_whole(free)) return block;
    parts = parts_of(free);
    if (parts.capacity() < size) return nullptr;
  }
  const StitchPlan plan = parts.plan(size);
  View* view = views_->create(plan.chunks);
  if (!view) return grow_in_place(lane, size, card_.room().available);
  mappings_made_ += plan.chunks.size();
  return stitch(lane, *view, plan.offset, size);
}

StitchParts VirtualArena::parts_of(const std::vector<Run>& runs) {
  StitchParts parts;
  for (const Run& run : runs) {
    for_each_chunk(run, [&](auto... part) { parts.add(part...); });
  }
  return parts;
}

Bytes VirtualArena::largest_available(const Lane& lane, Bytes room) const {
  const Bytes stitched =
      stitches_ ? parts_of(runs(&lane, holes_to_search(kUnlimited))).capacity() : 0_B;
  const bool is_large = room + stitched > kLargestSmall;  // a small block may need a whole slab
  return std::max(Arena::largest_available(lane, room), is_large ? room + stitched : 0_B);
}

// The oldest view that serves is taken. A new view then changes no choice made before it was
// needed, so a repeating step settles.
Extent* VirtualArena::reuse_view(Lane& lane, Bytes size, Thrift thrift) {
  for (const auto& view : views_->views()) {
    if (view->size < size || !view->whole) continue;
    if (view->coarse && size < smallest_huge_ && thrift == Thrift::kEasy) continue;
    if (const auto offset = find_in(*view, lane, size)) {
      ++card_.ledger.rest.num_view_hits;
      return stitch(lane, *view, *offset, size);
    }
  }
  return nullptr;
}

// Looks only across the seams between stretches; what lies within one is an ordinary hole.
std::optional<Bytes> VirtualArena::find_in(const View& view, const Lane& lane, Bytes size) const {
  Bytes begin;  // of the free bytes that reach up to the next stretch
  for (const View::Stretch& stretch : view.stretches) {
    const Address end = stretch.home + stretch.size;
    const Extent* first = stretch.span->extent_at(stretch.home);
    const Address free_end =
        may_use(&lane, first) ? std::min(end, run_around(&lane, first).end) : stretch.home;
    if (stretch.offset + (free_end - stretch.home) >= begin + size) return begin;
    if (free_end == end) continue;

    if (stretch.offset + (free_end - stretch.home) + size > view.size) break;
    const Extent* last = stretch.span->extent_at(end - 1_B);
    const Address free_begin = may_use(&lane, last) ? run_around(&lane, last).begin : end;
    begin = stretch.offset + (free_begin - stretch.home);
    if (begin + size > view.size) break;
  }
  return std::nullopt;
}

Extent* VirtualArena::stitch(Lane& lane, View& view, Bytes offset, Bytes size) {
  Extent* head = tiling_.make(view.base + offset, size, State::kBlock);
  head->view = &view;
  Extent** link = &head->next;
  auto stretch = std::ranges::upper_bound(view.stretches, offset, {}, &View::Stretch::offset) - 1;
  for (const Bytes end = offset + size; offset < end; ++stretch) {
    const Bytes piece_end = std::min(end, stretch->offset + stretch->size);
    Extent* piece =
        claim(*stretch->span, stretch->home + (offset - stretch->offset), piece_end - offset);
    piece->state = State::kPiece;
    piece->lane = nullptr;
    *std::exchange(link, &piece->link_next) = piece;
    offset = piece_end;
  }
  *link = nullptr;
  views_->add_block(view, own(lane, head));
  report_stitch(*head, true);
  return head;
}

void VirtualArena::unstitch(Extent* head) {
  report_stitch(*head, false);
  for (Extent* piece = head->next; piece;) {
    make_hole(*head->lane, std::exchange(piece, piece->link_next), card_.fences.now());
  }
  views_->remove_block(*head->view, head);
  tiling_.drop(head);
}

// Told as a move of segments, so that a history replays to what a snapshot shows.
void VirtualArena::report_stitch(const Extent& head, bool made) const {
  change(card_.ledger.rest.stitched_bytes, made ? plus(head.size) : minus(head.size));
  if (!card_.desk.listener) return;
  const auto report = [&](const Extent& extent, bool mapped) {
    card_.report(mapped ? Event::Kind::kSegmentMap : Event::Kind::kSegmentUnmap, extent.address,
                 extent.size, head.lane->stream, pool());
  };
  if (!made) report(head, false);
  for (const Extent* piece = head.next; piece; piece = piece->link_next) report(*piece, !made);
  if (made) report(head, true);
}

void VirtualArena::for_each_head(const std::function<void(const Extent&)>& visit) const {
  for (const auto& view : views_->views()) {
    for (const Extent* head : view->heads) visit(*head);
  }
}

}  // namespace snug
