// The part of `World` that judges what the allocator does and tells.
#include <algorithm>

#include "model/world.h"

namespace snug::model {
namespace {

std::size_t size_of(const Stat& stat) { return stat.current; }

void check_tiling(const std::vector<SegmentInfo>& snapshot) {
  std::uint64_t at = 0;
  for (const SegmentInfo& segment : snapshot) {
    MODEL_CHECK(bits(segment.address) >= at && segment.size > 0);
    at = bits(segment.address);
    for (const BlockInfo& block : segment.blocks) {
      MODEL_CHECK(bits(block.address) == at && block.size > 0 && block.requested <= block.size);
      MODEL_CHECK(block.pool == segment.pool);
      MODEL_CHECK(block.state == BlockState::kFree || block.stream == segment.stream ||
                  segment.kind != SegmentKind::kHome);
      at += block.size;
    }
    MODEL_CHECK(at == bits(segment.address) + segment.size);
  }
}

void check_splits(const std::vector<SegmentInfo>& snapshot, const Stats& stats) {
  std::array<std::size_t, 2> counts{};
  std::array<std::size_t, 2> bytes{};
  for (const SegmentInfo& segment : snapshot) {
    if (segment.kind != SegmentKind::kPlain && segment.kind != SegmentKind::kSupplied) continue;
    for (const BlockInfo& block : segment.blocks) {
      if (block.state != BlockState::kFree || block.size == segment.size) continue;
      ++counts[segment.small];
      bytes[segment.small] += block.size;
    }
  }
  const auto split = [](const SizedStat& stat) {
    return std::array{size_of(stat.large), size_of(stat.small)};
  };
  MODEL_CHECK(counts == split(stats.inactive_split) && bytes == split(stats.inactive_split_bytes));
}

void check_sums(const std::vector<SegmentInfo>& snapshot, const Stats& stats) {
  std::map<SegmentKind, std::size_t> by_kind;
  std::map<PoolId, std::size_t> by_pool;
  std::map<BlockState, std::size_t> by_state;
  std::size_t reserved = 0;
  std::size_t small = 0;
  for (const SegmentInfo& segment : snapshot) {
    by_kind[segment.kind] += segment.size;
    by_pool[segment.pool] += segment.size;
    for (const BlockInfo& block : segment.blocks) by_state[block.state] += block.size;
    if (segment.kind == SegmentKind::kHost) continue;
    reserved += segment.size;
    small += segment.small ? segment.size : 0;
  }
  MODEL_CHECK(reserved == size_of(stats.reserved_bytes.all));
  MODEL_CHECK(reserved ==
              size_of(stats.reserved_bytes.small) + size_of(stats.reserved_bytes.large));
  // A plain segment on its way out is no longer shown as small.
  MODEL_CHECK(small == size_of(stats.reserved_bytes.small) || stats.segment.small.current > 0);
  MODEL_CHECK(by_kind[SegmentKind::kHost] == size_of(stats.host_reserved_bytes));
  MODEL_CHECK(by_kind[SegmentKind::kView] == size_of(stats.stitched_bytes));
  MODEL_CHECK(by_state[BlockState::kAllocated] == size_of(stats.allocated_bytes.all));
  MODEL_CHECK(by_state[BlockState::kAllocated] + by_state[BlockState::kPendingFree] ==
              size_of(stats.active_bytes.all));
  for (const auto& [pool, sized] : stats.reserved_bytes_by_pool) {
    MODEL_CHECK(by_pool[pool] == size_of(sized.all));
  }
  for (const SizedStat* sized : {&stats.allocation, &stats.allocated_bytes, &stats.active_bytes,
                                 &stats.requested_bytes, &stats.reserved_bytes, &stats.segment}) {
    for (const Stat& stat : {sized->all, sized->small, sized->large}) {
      MODEL_CHECK(stat.allocated - stat.freed == stat.current);
      MODEL_CHECK(0 <= stat.current && stat.current <= stat.peak);
    }
  }
}

}  // namespace

void World::audit() {
  allocator->check_invariants();
  for (int device = 0; device < scenario.devices; ++device) audit(device);
  MODEL_CHECK(snug_sim_counter("rejected_calls") == 0);
}

void World::audit(int device) {
  if (scenario.threads > 1) return check_tiling(allocator->snapshot(device));

  // Reading polls, and polling makes time pass, so the two may straddle a completed free.
  const auto level = [](const Stats& stats) {
    return std::pair(stats.active.all.current,
                     stats.num_device_free + stats.host_reserved_bytes.freed);
  };
  std::vector<SegmentInfo> snapshot;
  Stats before;
  Stats stats = allocator->stats(device);
  do {
    snapshot = allocator->snapshot(device);
    if (scenario.listens) histories_[device].check(snapshot);
    before = std::exchange(stats, allocator->stats(device));
  } while (level(before) != level(stats));
  check_tiling(snapshot);
  check_sums(snapshot, stats);
  check_splits(snapshot, stats);
  MODEL_CHECK(size_of(stats.reserved_bytes.all) == snug_sim_used_bytes(device));

  std::ptrdiff_t shown = 0;
  for (const SegmentInfo& segment : snapshot) {
    for (const BlockInfo& block : segment.blocks) {
      if (block.state != BlockState::kAllocated) continue;
      const auto known = shadow.blocks().find(block.address);
      MODEL_CHECK(known != shadow.blocks().end() && known->second.requested == block.requested);
      ++shown;
    }
  }
  MODEL_CHECK(shown == std::ranges::count_if(shadow.blocks(), [&](const auto& entry) {
                return entry.second.device == device;
              }));
}

// What no allocator that leaves live blocks in place could give back: each physical allocation
// under a live block or its slab, and all that the pools `kept_whole` have.
std::size_t World::pinned_bytes(int device, const std::set<PoolId>& kept_whole, bool on_host) {
  use_device(device);
  std::map<std::uint64_t, std::size_t> sizes;
  std::set<const void*> seen;
  for (const auto& [block, entry] : shadow.blocks()) {
    if (entry.device != device || (entry.pieces.front().device == -1) != on_host) continue;
    const SegmentInfo segment = allocator->segment_of(block);
    if (kept_whole.contains(segment.pool) || !seen.insert(segment.address).second) continue;
    CUdeviceptr at = bits(segment.address);
    for (const snug_sim_piece& piece : pieces_of(device, segment.address, segment.size)) {
      MODEL_CUDA(cuMemGetAddressRange(nullptr, &sizes[piece.memory], at));
      at += piece.bytes;
    }
  }
  std::size_t pinned = 0;
  for (const auto& [memory, size] : sizes) pinned += size;
  if (kept_whole.empty()) return pinned;
  for (const auto& [pool, sized] : allocator->stats(device).reserved_bytes_by_pool) {
    if (kept_whole.contains(pool)) pinned += size_of(sized.all);
  }
  return pinned;
}

void World::check_card_is_full(std::size_t size, int device) {
  const std::size_t usable =
      std::min(scenario.card - snug_sim_foreign_bytes(device), limit(device));
  if (scenario.options.spill == 0 && allocator->usage(device).allocated + size > usable) return;
  MODEL_CHECK(pinned_bytes(device, hoarding_pools_) + whole_pages(size) > usable);
}

void World::check_refusal(const Diagnosis& why, const Placement& placement) {
  MODEL_CHECK(why.live + why.pending + why.pools + why.slivers + why.outside + why.free ==
              why.card);
  if (!undisturbed()) return;
  MODEL_CHECK(why.outside == snug_sim_foreign_bytes(why.device));
  MODEL_CHECK(why.verdict != Verdict::kRefused && why.verdict != Verdict::kPendingFrees);
  check_card_is_full(why.request, why.device);
  if (scenario.options.spill == 0 || placement.plain || placement.pool != PoolId{}) return;
  std::size_t on_host = 0;
  for (int device = 0; device < scenario.devices; ++device) {
    on_host += pinned_bytes(device, {}, true);
  }
  MODEL_CHECK(on_host + whole_pages(why.request) > scenario.options.spill);
}

void World::trim() {
  if (!attempt([&] { allocator->trim(); }) || !undisturbed()) return;
  std::size_t on_host = 0;
  for (int device = 0; device < scenario.devices; ++device) {
    MODEL_CHECK(snug_sim_used_bytes(device) == pinned_bytes(device, pools_));
    on_host += pinned_bytes(device, {}, true);
  }
  MODEL_CHECK(snug_sim_counter("host_bytes") == on_host);
}

void World::check_largest_available(Stream stream) {
  std::size_t size = 0;
  attempt([&] { size = allocator->largest_available(stream); });
  if (size == 0 || !undisturbed() || scenario.options.max_mappings < Options{}.max_mappings) return;
  void* block = allocate(size, stream, {});
  // The figure counts on a view, which can map each chunk once more, and a spent budget refuses.
  const bool excused = faulted_ || 2 * snug_sim_counter("mappings") * scenario.devices >
                                       scenario.options.max_mappings;
  MODEL_CHECK(block != nullptr || excused);
  if (!block) return;
  const bool on_host = shadow.add(block, stream.device(), size).front().device == -1;
  MODEL_CHECK(!on_host || scenario.options.spill_learning || excused);
  free(block);
}

}  // namespace snug::model
