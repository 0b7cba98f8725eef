#pragma once

#include <array>

#include "arena/arena.h"

namespace snug {

// The free runs of partly used plain and supplied segments: PyTorch's "inactive split" blocks.
class Splits {
 public:
  // `block` has just been placed (+1), or is about to become free memory (-1).
  void count(const Extent& block, int sign) {
    const SegmentKind kind = block.lane->arena->kind();
    if (kind == SegmentKind::kPlain || kind == SegmentKind::kSupplied) [[unlikely]]
      count_in_segment(block, sign);
  }

  // Sampled, since peaks would cost every call more than the sums do.
  void sample(Stats& stats) const {
    snug::sample(stats.inactive_split, runs_[0], runs_[1]);
    snug::sample(stats.inactive_split_bytes, bytes_[0], bytes_[1]);
  }

 private:
  using LargeAndSmall = std::array<std::int64_t, 2>;

  // Without the block, its place and its free neighbours are one run, which counts unless it is the
  // whole segment. A slab here is always a whole segment.
  void count_in_segment(const Extent& block, int sign) {
    const auto is_free = [](const Extent* other) {
      return other && !other->is(Extent::State::kBlock) && !other->is(Extent::State::kPending);
    };
    Span& segment = *block.span;
    const bool alone = (sign > 0 ? segment.blocks++ : --segment.blocks) == 0;
    runs_[block.in_slab] += sign * (is_free(block.prev) + is_free(block.next) - !alone);
    bytes_[block.in_slab] += sign * ((alone ? plus(segment.size) : 0) - plus(block.size));
  }

  LargeAndSmall runs_{};
  LargeAndSmall bytes_{};
};

}  // namespace snug
