#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/units.h"
#include "snug/inspection.h"

namespace snug {

inline void change(Stat& stat, std::int64_t by) {
  stat.current += by;
  stat.peak = std::max(stat.peak, stat.current);
  (by > 0 ? stat.allocated : stat.freed) += by > 0 ? by : -by;
}

inline void change(SizedStat& stat, bool small, std::int64_t by) {
  change(stat.all, by);
  change(small ? stat.small : stat.large, by);
}

// For statistics that are sampled rather than counted.
inline void sample(SizedStat& stat, std::int64_t large, std::int64_t small) {
  change(stat.all, large + small - stat.all.current);
  change(stat.large, large - stat.large.current);
  change(stat.small, small - stat.small.current);
}

constexpr std::int64_t plus(Bytes size) { return static_cast<std::int64_t>(size.count); }
constexpr std::int64_t minus(Bytes size) { return -plus(size); }

// One device's statistics. The five that every call moves are kept as a few running sums, and put
// into the form of `Stats` only when read.
class Ledger {
 public:
  void allocated(Bytes size, Bytes requested) {
    const Tally block{1, plus(size), plus(requested)};
    Sums& sums = sums_[size > kLargestSmall];
    sums.added += block;
    sums.live += block;
    Sums& all = sums_[kAll];
    all.live += block;
    if (sums.live.exceeds(sums.calm) || all.live.exceeds(all.calm)) [[unlikely]]
      raise_peaks();
  }

  void freed(Bytes size, Bytes requested) {
    const Tally block{-1, minus(size), minus(requested)};
    sums_[size > kLargestSmall].live += block;
    sums_[kAll].live += block;
  }

  // After `freed`, a block starts (+1) or stops (-1) waiting on other streams.
  void pending(int sign, Bytes size, Bytes requested);

  Bytes live_bytes() const { return Bytes(sums_[kAll].live.bytes); }
  Bytes pending_bytes() const { return Bytes(sums_[kAll].pending.bytes); }
  Bytes large_live_bytes() const { return Bytes(sums_[kLarge].live.bytes); }
  Bytes reserved_bytes() const { return Bytes(rest.reserved_bytes.all.current); }
  // Two clocks that no reset turns back.
  Bytes bytes_ever() const { return Bytes(sums_[0].added.bytes + sums_[kLarge].added.bytes); }
  std::int64_t blocks_ever() const { return sums_[0].added.count + sums_[kLarge].added.count; }

  Stats read() const;
  void reset_peaks();
  void reset_accumulated();

  // The statistics that only slow paths move.
  Stats rest;

 private:
  static constexpr std::size_t kLarge = 1;
  static constexpr std::size_t kAll = 2;

  struct Tally {
    std::int64_t count = 0;
    std::int64_t bytes = 0;
    std::int64_t requested = 0;

    void operator+=(const Tally& other) {
      count += other.count;
      bytes += other.bytes;
      requested += other.requested;
    }
    bool exceeds(const Tally& bound) const {
      return ((bound.count - count) | (bound.bytes - bytes) | (bound.requested - requested)) < 0;
    }
  };

  struct Sums {
    Tally live;
    Tally calm;   // up to here, `live` raises no peak
    Tally added;  // in `kAll`, filled in only when read
    Tally pending;
    Tally live_peak;
    Tally active_peak;
    Tally added_at_reset;
    Tally live_at_reset;
    Tally pending_at_reset;
  };

  static constexpr std::array kFields = {&Tally::count, &Tally::bytes, &Tally::requested};

  void raise_peaks();
  std::array<Sums, 3> completed() const;

  std::array<Sums, 3> sums_;  // small, large, all
};

}  // namespace snug
