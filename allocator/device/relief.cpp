// The part of `Device` that finds memory on a full card, and gives memory back.
#include <thread>

#include "device/device.h"
#include "device/diagnosis.h"

namespace snug {
namespace {

// Other threads may take what a round of waiting gained, or free more meanwhile.
constexpr int kMostRounds = 8;
// A job that keeps taking its headroom back needs it, and should not pay for mapping every step.
constexpr int kMostHandBacks = 3;
// A job that seldom stitches is never held up for the sake of it.
constexpr std::size_t kMappingsBeforePolling = 1024;
constexpr std::size_t kPollsPerYield = 256;

}  // namespace

// A host that runs ahead of the device fills the card with frees that have yet to complete.
// Stitching the scraps between them would need new views for ever, since no two steps leave the
// same scraps. So it polls for a while first. It must not block: the device may be waiting, in a
// collective, for work that this thread has yet to queue.
Extent* Device::await_reuse(const Request& request) {
  const auto& [pool, lane, size] = request;
  Arena& arena = *lane.arena;
  Fences& fences = card_->fences;
  const auto rivals = [&] { return arena.last_rival_free(request.lane); };
  const auto in_flight = [&] { return !pending_->empty() || !fences.has_passed(rivals()); };
  const auto progress = [&] { return std::pair(pending_->waits(), fences.passed()); };
  if (arena.mappings_made() < kMappingsBeforePolling || !in_flight()) return nullptr;
  if (desk_.ledger.live_bytes() + size > arena.reserved() || size <= card_->room().spare ||
      !card_->may_fence_for(lane.stream)) {
    return nullptr;
  }

  for (std::size_t polls = 1; in_flight() && !fences.capturing(); ++polls) {
    if (polls > patience_) {
      patience_ = std::max(patience_ / 2, kPollsPerYield);
      break;
    }
    const auto before = progress();
    if (polls % kPollsPerYield == 0) (Unlocked(desk_.lock), std::this_thread::yield());
    pending_->poll();
    if (pending_->empty()) fences.cover(rivals());
    fences.poll();
    if (progress() == before) continue;
    arena.clear_passed(lane);
    if (Extent* block = arena.reuse(lane, size)) {
      patience_ = std::min(patience_ * 2, kMostPatience);
      return block;
    }
  }
  return nullptr;
}

// From the cheapest remedy to the dearest.
Extent* Device::serve_when_full(const Request& request) {
  Fences& fences = card_->fences;
  Extent* block = nullptr;
  const auto served = [&] {
    // A supplier's segment is back on the card only once its errand has run.
    while (!(block = serve(request, Thrift::kStrict)) && !desk_.errands.empty()) run_errands();
    return block != nullptr;
  };
  const auto rivals_hold_memory = [&] {
    return request.pool.is_default() &&
           !fences.has_passed(request.lane.arena->last_rival_free(request.lane));
  };
  if (served()) return block;
  if (commons_.reclaimer) {
    const bool freed = (Unlocked(desk_.lock), commons_.reclaimer());
    if (freed && served()) return block;
  }
  if (Extent* loan = borrow(request)) return loan;
  if (fences.capturing() || is_hopeless(request.size)) return nullptr;

  ++desk_.ledger.rest.num_alloc_retries;
  for (int round = 0; round < kMostRounds; ++round) {
    for (std::size_t left = pending_->waits(); left > 0 && pending_->wait_for_oldest(); --left) {
      if (served()) return block;
    }
    if (!rivals_hold_memory()) retire_for(request);
    if (!rivals_hold_memory() && !fences.has_actions()) break;
    for (const Epoch last = fences.now(); !fences.has_passed(last) && !fences.capturing();) {
      fences.wait_for_oldest();
      drop_dead_pools();
      if (served()) return block;
    }
  }
  return served() ? block : borrow(request);
}

bool Device::is_hopeless(Bytes size) {
  const Ledger& ledger = desk_.ledger;
  const Bytes on_card = ledger.live_bytes() - Bytes(ledger.rest.spilled_bytes.current);
  return on_card + size > ledger.reserved_bytes() + card_->room().available;
}

Extent* Device::borrow(const Request& request) {
  if (!request.pool.is_default()) return nullptr;
  const bool needs_plain = request.lane.arena->kind() == SegmentKind::kPlain;
  Extent* block = nullptr;
  for (const auto& [id, pool] : pools_) {
    if (!pool.lends || pool.holds_addresses || pool.unsplit) continue;
    pool.for_each_arena([&](Arena& arena) {
      if (block || (needs_plain && arena.kind() == SegmentKind::kHome)) return;
      Lane& lane = arena.lane_for(request.lane.stream);
      block = arena.reuse(lane, request.size);
    });
  }
  return block;
}

void Device::retire_for(const Request& request) {
  Arena* const own = request.lane.arena;
  const Bytes wanted = round_up(request.size, kPage) + card_->overdrawn();
  Bytes retired;
  const auto retire = [&](const Pool& pool) {
    pool.for_each_arena([&](Arena& arena) {
      if (&arena == own || !pool.may_shrink_for(request.pool)) return;
      retired += arena.retire_idle(pool.is_released() ? kUnlimited : excess(wanted, retired));
    });
  };
  for (const auto& [id, pool] : pools_) {
    if (pool.is_released()) retire(pool);
  }
  retire(default_pool_);
  for (const auto& [id, pool] : pools_) retire(pool);
  if (retired || !request.pool.may_shrink_for(request.pool)) return;

  // What cannot be stitched can still be given back and had again in one piece.
  own->flush();
  if (own->idle_bytes() + card_->room().available >= wanted) own->retire_idle(kUnlimited);
}

void Device::fail(Bytes size, bool spillable, Bytes stitchable) {
  run_errands();  // or a supplier's segments would count as another process's
  ++desk_.ledger.rest.num_ooms;
  Diagnoser diagnoser(*card_, size, stitchable);
  for_each_arena([&](const Arena& arena) { diagnoser.count(arena); });
  throw OutOfMemory(diagnoser.conclude(commons_.host, spillable));
}

void Device::finish_pending() {
  std::size_t left = pending_->waits();
  while (left > 0 && pending_->wait_for_oldest()) --left;
}

void Device::trim(PoolId id) {
  const Visit visit(*this);
  if (!card_ || card_->fences.capturing()) return;
  const auto is_meant = [&](const auto& entry) {
    return entry.second.is_released() && (id == PoolId{} || id == entry.first);
  };
  if (id != PoolId{} && std::ranges::none_of(pools_, is_meant)) return;

  finish_pending();
  const auto retire = [](Arena& arena) { arena.retire_idle(kUnlimited); };
  for (const auto& entry : pools_) {
    if (is_meant(entry)) entry.second.for_each_arena(retire);
  }
  if (id == PoolId{}) {
    default_pool_.for_each_arena(retire);
    if (spill_) retire(spill_->arena());
    hand_backs_ = 0;
  }
  if (card_->fences.has_actions()) card_->fences.wait_for(card_->fences.now());
  drop_dead_pools();
}

void Device::trim_host() {
  const Visit visit(*this);
  if (!spill_ || !spill_->arena().reserved() || card_->fences.capturing()) return;
  finish_pending();
  spill_->arena().retire_idle(kUnlimited);
  if (card_->fences.has_actions()) card_->fences.wait_for(card_->fences.now());
}

// Another library's failed `cudaMalloc` never reaches us, so the headroom must be there beforehand.
void Device::hand_back_headroom() {
  const Bytes live = desk_.ledger.live_bytes();
  hand_back_below_ = 0_B;
  if (hand_backs_ == kMostHandBacks || card_->graphs_alive || !card_->fences.can_record()) return;
  card_->free_bytes();
  const Bytes wanted = card_->crowding();
  Bytes retired;
  default_pool_.for_each_arena(
      [&](Arena& arena) { retired += arena.retire_idle(excess(wanted, retired)); });
  if (retired < wanted) hand_back_below_ = live - live / 4;
  if (!retired) return;
  ++hand_backs_;
  card_->fences.hurry(card_->fences.now());
}

void Device::set_limit(Bytes limit) {
  const QuietVisit visit(*this);
  desk_.limit = limit;
}

Bytes Device::largest_available(Stream stream) {
  const Visit visit(*this);
  Arena& arena = default_pool_.arena(open(), false);
  const Bytes largest = arena.largest_available(arena.lane_for(stream), card_->room().available);
  return excess(largest, card_->overdrawn());  // chunks given up on the way would not come back
}

}  // namespace snug
