#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "base/check.h"
#include "layout/extent.h"

namespace snug {

// Holes by size class: each power of two is cut into 32 bins, and two bit scans find the next bin
// that has any. `kLevels` bounds the sizes at 2^(kLevels + 13) bytes.
template <unsigned kLevels>
class Bins {
 public:
  bool empty() const { return levels_ == 0; }

  void insert(Extent* hole) {
    const unsigned bin = bin_of(hole->size);
    Extent* head = heads_[bin];
    hole->bin = static_cast<std::uint16_t>(bin);
    hole->link_prev = nullptr;
    hole->link_next = head;
    (head ? head : hole)->link_prev = head ? hole : nullptr;
    heads_[bin] = hole;
    filled_[bin / kSteps] |= 1U << bin % kSteps;
    levels_ |= std::uint64_t{1} << bin / kSteps;
  }

  void remove(Extent* hole) {
    Extent* const before = hole->link_prev;
    Extent* const after = hole->link_next;
    const unsigned bin = hole->bin;
    (before ? before->link_next : heads_[bin]) = after;
    (after ? after : hole)->link_prev = before;
    const unsigned level = bin / kSteps;
    filled_[level] &= ~(std::uint32_t{!heads_[bin]} << bin % kSteps);
    levels_ &= ~(std::uint64_t{!filled_[level]} << level);
  }

  // The smallest hole of at least `size`, the lowest among equals. To take constant time it reads
  // only the newest few of a crowded bin, so it may pass over a hole within 3% of `size`.
  Extent* best_fit(Bytes size) const {
    unsigned bin = first_filled(bin_of(size));
    if (bin == kNone) return nullptr;
    if (Extent* hole = best_in(bin, size)) return hole;
    bin = first_filled(bin + 1);
    return bin == kNone ? nullptr : best_in(bin, size);
  }

  // Visits the largest bins first, until `visit` returns false. It may remove the hole it is given.
  template <class Visit>
  void for_each(Visit visit) const {
    for (std::uint64_t levels = levels_; levels != 0; levels ^= std::bit_floor(levels)) {
      const unsigned level = std::bit_width(levels) - 1;
      for (std::uint32_t steps = filled_[level]; steps != 0; steps ^= std::bit_floor(steps)) {
        for (Extent* hole = heads_[level * kSteps + std::bit_width(steps) - 1]; hole;) {
          Extent* const next = hole->link_next;
          if (!visit(hole)) return;
          hole = next;
        }
      }
    }
  }

  // Returns the number of holes.
  std::size_t check_invariants(const Lane* lane) const {
    std::size_t count = 0;
    for (unsigned bin = 0; bin < heads_.size(); ++bin) {
      SNUG_INVARIANT((filled_[bin / kSteps] >> bin % kSteps & 1) == (heads_[bin] != nullptr));
      SNUG_INVARIANT((levels_ >> bin / kSteps & 1) == (filled_[bin / kSteps] != 0));
      const Extent* before = nullptr;
      for (const Extent* hole = heads_[bin]; hole; before = hole, hole = hole->link_next, ++count) {
        SNUG_INVARIANT(hole->is(Extent::State::kHole) && hole->lane == lane);
        SNUG_INVARIANT(hole->bin == bin && bin_of(hole->size) == bin && hole->link_prev == before);
      }
    }
    return count;
  }

 private:
  static constexpr unsigned kSteps = 32;
  static constexpr unsigned kNone = ~0U;
  static constexpr int kLongestScan = 8;

  static unsigned bin_of(Bytes size) {
    const std::size_t grains = size / kGrain;
    const unsigned shift = std::bit_width(grains | kSteps) - std::bit_width(kSteps);
    return shift * kSteps + static_cast<unsigned>(grains >> shift);
  }

  unsigned first_filled(unsigned bin) const {
    unsigned level = bin / kSteps;
    std::uint32_t steps = filled_[level] & (~0U << bin % kSteps);
    if (steps == 0) {
      const std::uint64_t higher = levels_ & (~std::uint64_t{1} << level);
      if (higher == 0) return kNone;
      level = std::countr_zero(higher);
      steps = filled_[level];
    }
    return level * kSteps + std::countr_zero(steps);
  }

  Extent* best_in(unsigned bin, Bytes size) const {
    Extent* best = nullptr;
    Extent* hole = heads_[bin];
    for (int left = kLongestScan; hole && left > 0; hole = hole->link_next, --left) {
      if (hole->size < size) continue;
      if (!best || hole->size < best->size ||
          (hole->size == best->size && hole->address < best->address)) {
        best = hole;
      }
    }
    return best;
  }

  std::uint64_t levels_ = 0;
  std::array<std::uint32_t, kLevels + 1> filled_{};  // the spare level ends searches
  std::array<Extent*, kLevels * kSteps> heads_{};
};

using LargeBins = Bins<36>;
using SmallBins = Bins<9>;

// Beyond any card, and within `LargeBins`.
constexpr Bytes kLargestRequest = Bytes(std::size_t{1} << 47);

}  // namespace snug
