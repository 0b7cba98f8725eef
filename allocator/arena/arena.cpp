#include "arena/arena.h"

#include <algorithm>
#include <atomic>

namespace snug {
namespace {

// A stream counts as a rival for this many allocations after its last.
constexpr std::int64_t kRivalry = 2048;
constexpr std::size_t kSpareLanes = 64;
constexpr int kMostSpanTries = 64;

}  // namespace

Arena::Arena(Card& card, PoolId pool, SegmentKind kind, policy::Slabs slabs)
    : card_(card),
      pool_(pool),
      kind_(kind),
      slabs_(slabs),
      clear_(this, Stream::lasting(card.driver.device())) {}

std::uint64_t Arena::next_serial() {
  static std::atomic<std::uint64_t> serial = 0;
  return serial++;
}

Lane& Arena::switch_lane(Stream stream) {
  if (current_) contended_until_ = card_.ledger.blocks_ever() + kRivalry;
  if (const auto found = lanes_.find(stream); found != lanes_.end()) {
    current_ = found->second.get();
    if (mappings_made_ > 0) pool_holes(*current_);
    return *current_;
  }
  if (lanes_.size() >= lanes_before_pruning_) {  // streams may come and go for ever
    flush();
    current_ = nullptr;
    std::erase_if(lanes_, [](const auto& entry) {
      const Lane& lane = *entry.second;
      return lane.blocks == 0 && lane.waiters == 0 && lane.holes.empty();
    });
    lanes_before_pruning_ = 2 * lanes_.size() + kSpareLanes;
  }
  auto lane = std::make_unique<Lane>(this, stream);
  return *(current_ = lanes_.emplace(stream, std::move(lane)).first->second.get());
}

void Arena::pool_holes(Lane& lane) {
  const Bytes clock = card_.ledger.bytes_ever();
  Fences& fences = card_.fences;
  const Bytes live = card_.ledger.live_bytes();
  trough_ = std::exchange(trough_at_, reserved_) == reserved_ ? std::min(trough_, live) : live;
  if (clock < next_lull_ || !policy::is_lull(live, trough_, reserved_)) return;
  if (!card_.may_fence_for(lane.stream)) return;
  card_.collect_frees();
  const Epoch now = fences.now();
  fences.hurry(now);
  // A busy device would only be polled in vain.
  next_lull_ = clock + (fences.has_passed(now) ? policy::kAllocatedBetweenLulls : reserved_);
  clear_passed(lane);
}

Extent* Arena::reuse(Lane& lane, Bytes size) {
  if (size > slabs_.largest_block) return reuse_large(lane, size);
  unstack(lane);
  if (Extent* block = take(lane, size)) return block;
  if (!cuts_slabs()) return nullptr;
  return fill_slab(lane, reuse_large(lane, slabs_.size), size);
}

Extent* Arena::reuse_large(Lane& lane, Bytes size) {
  if (Extent* block = take_large(lane, size)) return block;
  if (!clear_.holes.empty()) {
    Run best{};
    int tries = 0;
    lane.holes.for_each([&](const Extent* hole) {
      const Run run = run_around(&lane, hole);
      if (run.size() >= size && suits(*run.span, size) && (!best.span || run.size() < best.size()))
        best = run;
      return ++tries < kMostSpanTries;
    });
    if (best.span) return own(lane, claim(*best.span, best.begin, size));
  }
  return reuse_view(lane, size, Thrift::kEasy);
}

Extent* Arena::extend(Lane& lane, Bytes size, Thrift thrift) {
  if (size > slabs_.largest_block) return acquire(lane, size, false, thrift);
  if (Extent* block = fill_slab(lane, acquire(lane, slabs_.size, true, thrift), size)) return block;
  return thrift == Thrift::kStrict ? reuse_large(lane, size) : nullptr;  // any sliver will do
}

Extent* Arena::take_at(Lane& lane, Address address, Bytes size) {
  flush();
  auto region = regions_.upper_bound(address);
  if (region == regions_.begin() || address >= (--region)->second->end()) return nullptr;
  Extent* extent = region->second->extent_at(address);
  if (extent->is(State::kSlab) && extent->lane == &lane) {
    Extent* hole = extent->slab->extent_at(address);
    if (!hole->is(State::kHole) || address + size > hole->end()) return nullptr;
    return tiling_.carve(lane.small.holes, hole, address - hole->address, size);
  }
  if (!may_use(&lane, extent) || address + size > run_around(&lane, extent).end) return nullptr;
  return own(lane, claim(*region->second, address, size));
}

Extent* Arena::fill_slab(Lane& lane, Extent* carrier, Bytes size) {
  if (!carrier) return nullptr;
  Extent* whole = tiling_.make(carrier->address, carrier->size, State::kHole);
  whole->lane = &lane;
  whole->in_slab = true;
  auto slab = std::make_unique<Slab>(whole, carrier);
  carrier->state = State::kSlab;
  carrier->slab = slab.get();
  cut_slabs_.emplace(carrier->slab, std::move(slab));
  small_ += carrier->size - if_small(carrier->size);  // `own` has counted a small one
  SmallBins& holes = lane.small.holes;
  holes.insert(whole);
  return tiling_.carve(holes, whole, 0_B, size);
}

void Arena::give_small(Extent* block) {
  SmallBins& holes = block->lane->small.holes;
  holes.insert(tiling_.coalesce(holes, block, Epoch{}));
}

void Arena::dissolve(Extent* whole) {
  const auto* slab = static_cast<const Slab*>(whole->span);
  Extent* carrier = slab->carrier;
  whole->lane->small.holes.remove(whole);
  tiling_.drop(whole);
  cut_slabs_.erase(slab);
  small_ -= carrier->size - if_small(carrier->size);
  give_large(carrier);
}

void Arena::unstack(Lane& lane) {
  lane.small.drain([&](Extent* block) { give_small(block); });
}

bool Arena::flush() {
  const std::size_t slabs = cut_slabs_.size();
  for (const auto& [stream, lane] : lanes_) {
    unstack(*lane);
    while (Extent* whole = cuts_slabs() ? lane->small.holes.best_fit(slabs_.size) : nullptr) {
      dissolve(whole);
    }
  }
  return cut_slabs_.size() < slabs;
}

bool Arena::is_contended() const { return card_.ledger.blocks_ever() < contended_until_; }

Epoch Arena::last_rival_free(const Lane& lane) const {
  Epoch last{};
  for (const auto& [stream, rival] : lanes_) {
    if (rival.get() == &lane || rival->holes.empty() || rival->held) continue;
    last = std::max(last, rival->last_free);
  }
  return last;
}

bool Arena::clear_passed(Lane& lane) {
  // A stream that has the arena to itself takes the holes over, so that its frees merge with them.
  const bool alone = !is_contended();
  bool any = false;
  const bool fence_passed = std::exchange(cleared_, card_.fences.passed()) != cleared_;
  for (const auto& [stream, other] : lanes_) {
    if ((alone && other.get() == &lane) || other->held) continue;
    if (fence_passed || card_.fences.has_passed(other->last_free)) {
      any |= move_passed(*other, clear_);
    }
  }
  if (alone) any |= move_passed(clear_, lane);
  return any;
}

void Arena::hold_side_lanes() {
  for (const auto& [stream, lane] : lanes_) lane->held |= stream.handle() && lane->blocks > 0;
}

void Arena::release_lanes() {
  for (const auto& [stream, lane] : lanes_) lane->held = false;
  cleared_ = {};
}

bool Arena::move_passed(Lane& from, Lane& to) {
  bool any = false;
  from.holes.for_each([&](Extent* hole) {
    if (card_.fences.has_passed(hole->freed_in)) {
      from.holes.remove(hole);
      make_hole(to, hole, Epoch{});
      any = true;
    }
    return true;
  });
  return any;
}

Run Arena::run_around(const Lane* lane, const Extent* hole) const {
  const Extent* first = hole;
  while (may_use(lane, first->prev)) first = first->prev;
  while (may_use(lane, hole->next)) hole = hole->next;
  return {hole->span, first->address, hole->end()};
}

std::vector<Run> Arena::runs(const Lane* lane, std::size_t most) const {
  std::vector<Run> found;
  const auto gather = [&](const Lane& from) {
    std::size_t left = most;
    from.holes.for_each([&](const Extent* hole) {
      found.push_back(run_around(lane, hole));
      return --left > 0;
    });
  };
  gather(clear_);
  if (lane) {
    gather(*lane);
  } else {
    for (const auto& [stream, each] : lanes_) gather(*each);
  }
  std::ranges::sort(found, {}, &Run::begin);
  const auto same = [](const Run& a, const Run& b) { return a.begin == b.begin; };
  found.erase(std::unique(found.begin(), found.end(), same), found.end());
  return found;
}

Extent* Arena::claim(Span& span, Address address, Bytes size) {
  Extent* hole = span.extent_at(address);
  Extent* extent = tiling_.carve(hole->lane->holes, hole, address - hole->address,
                                 std::min(size, hole->end() - address));
  while (extent->size < size) {
    hole = extent->next;
    tiling_.carve(hole->lane->holes, hole, 0_B, std::min(hole->size, size - extent->size));
    tiling_.join_next(extent);
  }
  return extent;
}

Bytes Arena::largest_available(const Lane& lane, Bytes room) const {
  for (const Run& run : runs(&lane, 1)) room = std::max(room, run.size());
  return room;
}

}  // namespace snug
