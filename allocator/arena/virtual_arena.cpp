#include "arena/virtual_arena.h"

#include <algorithm>
#include <atomic>

#include "base/scope_exit.h"

namespace snug {
namespace {

// A process has about 128 TiB of addresses for the host and all devices, and may have thousands of
// pools. Beyond this much, an arena reserves only for the growth at hand.
constexpr Bytes kAmpleAddresses = 1_GiB * 16384;
std::atomic<std::size_t> process_addresses = 0;

bool stitches(const Card& card, PoolId pool) { return card.options.stitching && pool == PoolId{}; }

}  // namespace

VirtualArena::VirtualArena(Card& card, PoolId pool)
    : Arena(card, pool, SegmentKind::kHome,
            stitches(card, pool) ? policy::kStitchedSlabs : policy::kWholeSlabs),
      stitches_(stitches(card, pool)),
      views_(card) {
  if (stitches_ && card.fences.uses_events()) smallest_huge_ = policy::smallest_huge(card.total);
}

VirtualArena::~VirtualArena() {
  views_.reset();
  for (auto& [id, chunk] : chunks_) {
    card_.mapper.unmap(chunk.home, chunk.size);
    card_.driver.release(chunk.handle);
  }
  for (const auto& [base, region] : regions_) {
    card_.driver.unreserve(base, region->size);
    process_addresses -= region->size.count;
  }
}

Bytes VirtualArena::free_at(const Front& front, const Lane& lane) const {
  if (!front.home || front.next == front.home->base) return 0_B;
  const Extent* last = front.home->extent_at(front.next - 1_B);
  return may_use(&lane, last) ? front.next - run_around(&lane, last).begin : 0_B;
}

Extent* VirtualArena::grow_in_place(Lane& lane, Bytes size, Bytes available) {
  Front& front = front_for(size);
  const auto missing = [&] { return round_up(excess(size, free_at(front, lane)), kPage); };
  if (missing() > available) return nullptr;
  if (missing() > front.left() && !move(front, round_up(size, kPage))) return nullptr;
  const Address begin = front.next - free_at(front, lane);
  if (!grow(lane, missing(), size, available)) return nullptr;
  return own(lane, claim(*front.home, begin, size));
}

bool VirtualArena::grow(Lane& lane, Bytes missing, Bytes request, Bytes available) {
  Front& front = front_for(request);
  if (!missing) return true;
  if (missing > available) return false;
  if (missing > front.left() && !move(front, missing)) return false;

  std::vector<Mapping> mappings;
  ScopeExit roll_back([&] {
    for (const Mapping& mapping : mappings) card_.driver.release(mapping.handle);
  });
  const std::size_t spare = card_.mapper.spare();
  for (Bytes grown; grown < missing; grown += mappings.back().size) {
    const policy::Growth growth{request,
                                missing - grown,
                                card_.ledger.reserved_bytes() + grown,
                                available - grown,
                                spare - std::min(spare, mappings.size()),
                                front.home->coarse};
    const Bytes size = std::min(policy::chunk_size(growth), front.left() - grown);
    const auto handle = card_.driver.create(size);
    if (!handle) return false;
    mappings.push_back({*handle, size});
  }
  if (!card_.mapper.map(front.next, mappings)) return false;
  roll_back.dismiss();
  add_chunks(front, lane, mappings);
  return true;
}

void VirtualArena::add_chunks(Front& front, Lane& lane, std::span<const Mapping> mappings) {
  Home& home = *front.home;
  const Address begin = front.next;
  for (const auto [handle, size] : mappings) {
    const std::uint64_t id = next_serial();
    Chunk* chunk = &chunks_.emplace(id, Chunk{&home, front.next, size, handle, id}).first->second;
    home.chunks.resize(std::max(home.chunks.size(), (chunk->end() - home.base) / kPage));
    std::fill_n(&home.chunk_at(front.next), size / kPage, chunk);
    front.next += size;
    card_.reserve(pool(), plus(size));
  }
  const Bytes grown = front.next - begin;
  reserved_ += grown;
  if (home.coarse) reserved_with_coarse_ = reserved_;
  card_.report(Event::Kind::kSegmentMap, begin, grown, lane.stream, pool());

  home.index_through(front.next);
  Extent* extent = home.extent_at(begin);
  if (extent->address < begin) extent = tiling_.split(extent, begin - extent->address);
  if (extent->size > grown) tiling_.split(extent, grown);
  make_hole(lane, extent, Epoch{});
}

// To the widest gap if that holds `size`, or else to a new range.
bool VirtualArena::move(Front& front, Bytes size) {
  const bool coarse = &front == &fronts_[1];
  Extent* gap = nullptr;
  for (const auto& [base, region] : regions_) {
    if (region->coarse != coarse) continue;
    for (Extent* extent = region->first; extent; extent = extent->next) {
      if (extent->is(State::kVacant) && (!gap || extent->size > gap->size)) gap = extent;
    }
  }
  if (!gap || gap->size < size) {
    const Bytes ample = round_up(card_.total * (stitches_ ? 2 : 1), kPage);
    const bool short_of_addresses = Bytes(process_addresses) > kAmpleAddresses;
    Bytes range = std::max(size, short_of_addresses ? (reserved_ + size) * 2 : ample);
    std::optional<Address> base;
    while (!(base = card_.driver.reserve(range))) {
      if (range == size) return false;
      range = std::max(size, round_down(range / 4, kPage));
    }
    process_addresses += range.count;
    gap = tiling_.make(*base, range, State::kVacant);
    regions_.emplace(*base, std::make_unique<Home>(gap, next_serial()));
    gap->span->coarse = coarse;
  }
  const Front previous =
      std::exchange(front, {static_cast<Home*>(gap->span), gap->address, gap->end()});
  if (previous.home) drop_if_empty(*previous.home);
  return true;
}

std::vector<Chunk*> VirtualArena::idle_chunks() const {
  std::vector<Chunk*> idle;
  for (const Run& run : runs(nullptr, SIZE_MAX)) {
    for_each_chunk(run, [&](Chunk* chunk, Address begin, Address end) {
      if (end - begin == chunk->size) idle.push_back(chunk);
    });
  }
  return idle;
}

Bytes VirtualArena::idle_bytes() const {
  Bytes idle;
  for (const Chunk* chunk : idle_chunks()) idle += chunk->size;
  return idle;
}

Bytes VirtualArena::retire_idle(Bytes wanted) {
  flush();
  std::vector<Chunk*> idle = idle_chunks();
  Bytes retired;
  for (; !idle.empty() && retired < wanted; idle.pop_back()) {
    retired += idle.back()->size;
    retire(idle.back());
  }
  views_->shrink(wanted == kUnlimited ? 0 : SIZE_MAX);
  if (idle.empty()) peak_live_ = 0_B;
  return retired;
}

void VirtualArena::retire(Chunk* chunk) {
  Extent* extent = claim(*chunk->span, chunk->home, chunk->size);
  extent->state = State::kRetired;
  extent->lane = nullptr;
  views_->disown(*chunk);
  card_.fences.afterwards([this, chunk] { release(*chunk); });
}

// See Note [Coarse chunks]. Never waits, and returns whether the room is there already.
bool VirtualArena::trade_coarse(const Lane& lane, Bytes missing) {
  Fences& fences = card_.fences;
  if (!fronts_[1].home || reserved_ + missing <= reserved_with_coarse_) return false;
  if (fences.has_actions() || card_.graphs_alive || !card_.may_fence_for(lane.stream)) return false;
  const Bytes wanted = policy::coarse_to_trade(missing, card_.total);
  Bytes retired;
  for (auto idle = idle_chunks(); !idle.empty() && retired < wanted; idle.pop_back()) {
    if (!idle.back()->span->coarse) continue;
    retired += idle.back()->size;
    retire(idle.back());
  }
  if (!retired) return false;
  views_->shrink(SIZE_MAX);
  fences.hurry(fences.now());
  return !fences.has_actions();
}

void VirtualArena::release(Chunk& chunk) {
  card_.report(Event::Kind::kSegmentUnmap, chunk.home, chunk.size,
               Stream::lasting(card_.driver.device()), pool());
  views_->unmap_chunk(chunk);
  card_.mapper.unmap(chunk.home, chunk.size);
  card_.driver.release(chunk.handle);
  card_.reserve(pool(), minus(chunk.size));
  reserved_ -= chunk.size;

  Home& home = *static_cast<Home*>(chunk.span);
  std::fill_n(&home.chunk_at(chunk.home), chunk.size / kPage, nullptr);
  vacate(home.extent_at(chunk.home));
  chunks_.erase(std::uint64_t{chunk.id});
  drop_if_empty(home);
}

void VirtualArena::vacate(Extent* extent) {
  extent->state = State::kVacant;
  if (extent->next && extent->next->is(State::kVacant)) tiling_.join_next(extent);
  if (extent->prev && extent->prev->is(State::kVacant)) tiling_.join_next(extent->prev);
}

void VirtualArena::drop_if_empty(Home& home) {
  if (&home == fronts_[home.coarse].home || !home.first->is(State::kVacant) || home.first->next)
    return;
  card_.driver.unreserve(home.base, home.size);
  process_addresses -= home.size.count;
  tiling_.drop(home.first);
  regions_.erase(Address(home.base));
}

void VirtualArena::grant(int device) {
  for (const auto& [id, chunk] : chunks_) card_.mapper.grant(chunk.home, chunk.size, device);
  views_->grant(device);
}

StitchPlan VirtualArena::chunks_of(const Extent& block) {
  const Extent* outer = block.in_slab ? static_cast<const Slab*>(block.span)->carrier : &block;
  StitchPlan found;
  const auto add = [&](Chunk* chunk, Address begin, Address /*end*/) {
    if (found.chunks.empty()) found.offset = begin - chunk->home + (block.address - outer->address);
    found.chunks.push_back(chunk);
  };
  if (outer->span) {
    for_each_chunk({outer->span, outer->address, outer->end()}, add);
  } else {
    for (const Extent* piece = outer->next; piece; piece = piece->link_next) {
      for_each_chunk({piece->span, piece->address, piece->end()}, add);
    }
  }
  return found;
}

const Chunk* VirtualArena::find_chunk(std::uint64_t id) const {
  const auto found = chunks_.find(id);
  return found == chunks_.end() ? nullptr : &found->second;
}

void VirtualArena::check_invariants() const {
  Arena::check_invariants();
  views_->check_invariants();
  Bytes in_chunks;
  for (const auto& [id, chunk] : chunks_) in_chunks += chunk.size;
  Bytes mapped;
  for (const auto& [base, region] : regions_) {
    for (const Extent* extent = region->first; extent; extent = extent->next) {
      if (extent->is(State::kVacant)) continue;
      for_each_chunk({region.get(), extent->address, extent->end()},
                     [&](const Chunk* chunk, Address begin, Address end) {
                       SNUG_INVARIANT(chunk->span == extent->span && chunk->home <= begin);
                       mapped += end - begin;
                     });
    }
  }
  SNUG_INVARIANT(in_chunks == reserved_ && mapped == reserved_);
  for (const Front& front : fronts_) {
    if (!front.left()) continue;
    const Extent* ahead = front.home->extent_at(front.next);
    SNUG_INVARIANT(ahead->is(State::kVacant) && ahead->end() >= front.end);
  }
}

}  // namespace snug
