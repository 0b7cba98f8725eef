#include "device/diagnosis.h"

#include <algorithm>
#include <numeric>

namespace snug {
namespace {

constexpr std::size_t kBlocksNamed = 5;
// The driver does not promise all that it reports as free.
constexpr Bytes kDoubtfullyFree = 16_MiB;

}  // namespace

void Diagnoser::count(const Arena& arena) {
  const bool on_host = arena.kind() == SegmentKind::kHost;
  arena.for_each_leaf([&](const Extent& leaf) {
    if (leaf.is(Extent::State::kBlock)) return count_live(arena, leaf);
    if (on_host) return;
    if (leaf.is(Extent::State::kPending) || leaf.is(Extent::State::kRetired)) {
      pending_ += leaf.size;
    } else if (arena.pool() != PoolId{}) {
      pools_ += leaf.size;
    } else {
      // Outside a capture, whatever was worth waiting for has been.
      (card_.fences.capturing() ? pending_ : slivers_) += leaf.size;
    }
  });
}

void Diagnoser::count_live(const Arena& arena, const Extent& block) {
  (arena.kind() == SegmentKind::kHost ? spilled_ : live_) += block.size;
  by_age_[block.born / (card_.ledger.bytes_ever() / by_age_.size() + 1_B)] += block.size;
  if (largest_.size() == kBlocksNamed && largest_.back().size >= block.size.count) return;
  const auto place =
      std::ranges::upper_bound(largest_, block.size.count, std::greater{}, &BlockInfo::size);
  largest_.insert(place, arena.describe(block));
  largest_.resize(std::min(largest_.size(), kBlocksNamed));
}

// A leak leaves survivors from every part of a long history. So does one deep forward pass, but
// that frees little on its way. The first part holds the model and the last the step under way.
Bytes Diagnoser::leaked() const {
  const Bytes all = live_ + spilled_;
  const auto middle = std::span(by_age_).subspan(1, by_age_.size() - 2);
  const Bytes kept = std::accumulate(middle.begin(), middle.end(), 0_B);
  const Bytes allocated = card_.ledger.bytes_ever() / by_age_.size() * middle.size();
  const auto is_thin = [&](Bytes part) { return part * middle.size() * 4 < kept; };
  const bool steady = std::ranges::count_if(middle, is_thin) <= 1;
  return steady && kept * 8 >= all && kept * 11 <= allocated * 4 ? kept : 0_B;
}

std::pair<Verdict, Bytes> Diagnoser::judge(Bytes free, Bytes outside) const {
  const Bytes card = card_.total;
  if (request_ > card) return {Verdict::kHugeRequest, request_ - card};

  const Bytes needed = live_ + request_;
  const Bytes usable = card - outside;
  const Bytes allowed = std::min(usable, card_.limit());
  const Bytes within_reach =
      std::min(excess(free, kDoubtfullyFree), excess(card_.limit(), card_.ledger.reserved_bytes()));
  if (needed <= allowed && within_reach >= round_up(request_, kPage)) {
    return {Verdict::kRefused, free};
  }
  // A few partly used pages are no fragmentation to speak of.
  const Bytes idle = std::max({pending_, pools_, excess(slivers_, stitchable_)});
  if (needed <= round_down(allowed, kPage) && idle > std::max(allowed / 100, kPage * 2)) {
    if (idle == pools_) return {Verdict::kPools, idle};
    return {idle == pending_ ? Verdict::kPendingFrees : Verdict::kFragmentation, idle};
  }

  // Every process has a CUDA context and some library workspaces outside the allocator.
  const bool crowded_out = outside > std::min(card / 8, 2_GiB) && needed <= card;
  if (allowed == usable && crowded_out) return {Verdict::kOutside, outside};
  if (const Bytes growth = leaked()) return {Verdict::kLeak, growth};
  if (allowed < usable && needed <= usable) {
    return {Verdict::kLimit, excess(needed, allowed)};
  }
  return {Verdict::kLiveTensors, excess(needed, usable)};
}

Diagnosis Diagnoser::conclude(const HostBudget& host, bool may_spill) {
  // A supplier's segments need not be on the card, so the parts may add up to more than it has.
  const Bytes unreserved = excess(card_.total, card_.ledger.reserved_bytes());
  const Bytes free = std::min(card_.free_bytes(), unreserved);
  const auto [verdict, amount] = judge(free, unreserved - free);
  return {
      .device = card_.driver.device(),
      .request = request_.count,
      .card = card_.total.count,
      .limit = std::min(card_.total, card_.limit()).count,
      .live = live_.count,
      .pending = pending_.count,
      .pools = pools_.count,
      .slivers = slivers_.count,
      .outside = (unreserved - free).count,
      .free = free.count,
      .verdict = verdict,
      .amount = amount.count,
      .spilled = spilled_.count,
      .spill_budget = host.total().count,
      .spill_needed = may_spill ? (host.used() + round_up(request_, kPage)).count : 0,
      .largest = std::move(largest_),
  };
}

}  // namespace snug
