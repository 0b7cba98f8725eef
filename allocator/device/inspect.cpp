// The part of `Device` that reports on it.
#include <algorithm>

#include "device/device.h"

namespace snug {

// Reserved memory turns small or large as blocks come and go, too often to count as it does.
void Device::sample_reserved() {
  const auto split = [](SizedStat& stat, Bytes small) {
    sample(stat, stat.all.current - plus(small), plus(small));
  };
  Stats& stats = desk_.ledger.rest;
  Bytes all = default_pool_.reserved_small();
  for (auto& [id, stat] : stats.reserved_bytes_by_pool) {
    const Bytes small = pools_.at(id).reserved_small();
    split(stat, small);
    all += small;
  }
  split(stats.reserved_bytes, all);
}

void Device::refresh() {
  if (!card_) return;
  advance_actions();
  try {
    pending_->poll();
  } catch (const DriverError&) {  // a broken context is when people most want to look
  }
  sample_reserved();
  splits_.sample(desk_.ledger.rest);
}

Stats Device::stats() {
  const Visit visit(*this);
  refresh();
  return desk_.ledger.read();
}

Usage Device::usage() {
  const std::lock_guard lock(desk_.lock);
  return {desk_.ledger.live_bytes().count, desk_.ledger.reserved_bytes().count};
}

void Device::reset_stats(void (Ledger::*reset)()) {
  const Visit visit(*this);
  refresh();
  (desk_.ledger.*reset)();
}

std::vector<SegmentInfo> Device::snapshot(std::optional<PoolId> pool) {
  const Visit visit(*this);
  refresh();
  std::vector<SegmentInfo> segments;
  for_each_arena([&](const Arena& arena) {
    if (!pool || arena.pool() == *pool) arena.append_segments(segments);
  });
  std::ranges::sort(segments, {}, &SegmentInfo::address);
  if (card_) {
    card_->report(Event::Kind::kSnapshot, {}, desk_.ledger.live_bytes(), Stream::lasting(index_),
                  pool.value_or(PoolId{}));
  }
  return segments;
}

std::optional<BlockInfo> Device::find_block(Address address, bool interior) {
  const std::lock_guard lock(desk_.lock);
  const Extent* found = blocks_.find(address);
  if (!found && interior) {
    blocks_.for_each([&](const Extent& block) {
      if (block.address <= address && address < block.end()) found = &block;
    });
  }
  if (!found) return std::nullopt;
  return found->lane->arena->describe(*found);
}

std::optional<SegmentInfo> Device::segment_of(Address address) {
  const std::lock_guard lock(desk_.lock);
  const Extent* block = blocks_.find(address);
  if (!block) return std::nullopt;
  return block->lane->arena->segment_of(*block);
}

void Device::set_listener(Listener listener) {
  const QuietVisit visit(*this);
  std::swap(desk_.listener, listener);
}

bool Device::has_virtual_memory() {
  const Visit visit(*this);
  return open().has_virtual_memory;
}

void Device::check_invariants() {
  const Visit visit(*this);
  Stats counted;
  std::size_t waits = 0;
  for_each_arena([&](const Arena& arena) {
    arena.check_invariants();
    const bool on_host = arena.kind() == SegmentKind::kHost;
    change(on_host ? counted.host_reserved_bytes : counted.reserved_bytes.all,
           plus(arena.reserved()));
    arena.for_each_leaf([&](const Extent& leaf) {
      if (leaf.is(State::kPending)) waits += leaf.notes->waits;
      if (!leaf.is(State::kBlock) && !leaf.is(State::kPending)) return;
      const bool small = leaf.size <= kLargestSmall;
      SNUG_INVARIANT(leaf.lane->arena == &arena && leaf.requested <= leaf.size);
      const Extent* found = blocks_.find(leaf.address);
      const bool nested = found && found->lane->arena != &arena;  // see `BlockTable`
      SNUG_INVARIANT(nested || (found == &leaf) == leaf.is(State::kBlock));
      change(counted.active_bytes, small, plus(leaf.size));
      change(counted.requested_bytes, small, plus(leaf.requested));
      if (!leaf.is(State::kBlock)) return;
      change(counted.allocation, small, 1);
      change(counted.allocated_bytes, small, plus(leaf.size));
      if (on_host) change(counted.spilled_bytes, plus(leaf.size));
    });
  });
  const Stats kept = desk_.ledger.read();
  for (const auto field : {&Stats::allocation, &Stats::allocated_bytes, &Stats::active_bytes,
                           &Stats::requested_bytes}) {
    for (const auto size : {&SizedStat::all, &SizedStat::small, &SizedStat::large}) {
      const Stat& stat = kept.*field.*size;
      SNUG_INVARIANT(stat.current == (counted.*field.*size).current && stat.current <= stat.peak);
    }
  }
  SNUG_INVARIANT(kept.reserved_bytes.all.current == counted.reserved_bytes.all.current);
  SNUG_INVARIANT(kept.host_reserved_bytes.current == counted.host_reserved_bytes.current);
  SNUG_INVARIANT(kept.spilled_bytes.current == counted.spilled_bytes.current);
  SNUG_INVARIANT(std::ssize(blocks_) == kept.allocation.all.current);
  SNUG_INVARIANT(waits == (pending_ ? pending_->waits() : 0));
}

}  // namespace snug
