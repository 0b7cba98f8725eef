#include "card/ledger.h"

namespace snug {
namespace {

template <class Visit>
void for_each_stat(Stats& stats, Visit visit) {
  const auto visit_sizes = [&](SizedStat& sized) {
    for (Stat* stat : {&sized.all, &sized.small, &sized.large}) visit(*stat);
  };
  for (SizedStat* sized : {&stats.reserved_bytes, &stats.segment, &stats.inactive_split,
                           &stats.inactive_split_bytes}) {
    visit_sizes(*sized);
  }
  for (auto& [pool, sized] : stats.reserved_bytes_by_pool) visit_sizes(sized);
  for (Stat* stat :
       {&stats.stitched_bytes, &stats.mappings, &stats.spilled_bytes, &stats.host_reserved_bytes}) {
    visit(*stat);
  }
}

}  // namespace

void Ledger::pending(int sign, Bytes size, Bytes requested) {
  const Tally block{sign, sign * plus(size), sign * plus(requested)};
  sums_[size > kLargestSmall].pending += block;
  sums_[kAll].pending += block;
  raise_peaks();
}

void Ledger::raise_peaks() {
  for (Sums& sums : sums_) {
    for (const auto field : kFields) {
      const std::int64_t live = sums.live.*field;
      const std::int64_t pending = sums.pending.*field;
      sums.live_peak.*field = std::max(sums.live_peak.*field, live);
      sums.active_peak.*field = std::max(sums.active_peak.*field, live + pending);
      sums.calm.*field = std::min(sums.live_peak.*field, sums.active_peak.*field - pending);
    }
  }
}

std::array<Ledger::Sums, 3> Ledger::completed() const {
  std::array<Sums, 3> sums = sums_;
  sums[kAll].added = sums[0].added;
  sums[kAll].added += sums[kLarge].added;
  return sums;
}

Stats Ledger::read() const {
  const std::array<Sums, 3> all_sums = completed();
  const auto sized = [&](std::int64_t Tally::*field, bool active) {
    const auto stat = [&](const Sums& sums) {
      const std::int64_t now = sums.live.*field + (active ? sums.pending.*field : 0);
      const std::int64_t then =
          sums.live_at_reset.*field + (active ? sums.pending_at_reset.*field : 0);
      const std::int64_t added = sums.added.*field - sums.added_at_reset.*field;
      return Stat{now, (active ? sums.active_peak : sums.live_peak).*field, added,
                  then + added - now};
    };
    return SizedStat{stat(all_sums[kAll]), stat(all_sums[0]), stat(all_sums[kLarge])};
  };
  Stats stats = rest;
  stats.allocation = sized(&Tally::count, false);
  stats.allocated_bytes = sized(&Tally::bytes, false);
  stats.active = sized(&Tally::count, true);
  stats.active_bytes = sized(&Tally::bytes, true);
  stats.requested_bytes = sized(&Tally::requested, true);
  return stats;
}

void Ledger::reset_peaks() {
  for (Sums& sums : sums_) sums.live_peak = sums.active_peak = {};
  raise_peaks();
  for_each_stat(rest, [](Stat& stat) { stat.peak = stat.current; });
}

void Ledger::reset_accumulated() {
  sums_ = completed();
  for (Sums& sums : sums_) {
    sums.added_at_reset = sums.added;
    sums.live_at_reset = sums.live;
    sums.pending_at_reset = sums.pending;
  }
  for_each_stat(rest, [](Stat& stat) { stat.allocated = stat.freed = 0; });
  rest.num_alloc_retries = rest.num_ooms = rest.num_sync_all_streams = 0;
  rest.num_device_alloc = rest.num_device_free = 0;
  rest.num_views_made = rest.num_view_hits = rest.num_fences = 0;
}

}  // namespace snug
