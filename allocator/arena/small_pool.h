#pragma once

#include <array>

#include "arena/policy.h"
#include "layout/tiling.h"

namespace snug {

// A block of the arena that is cut into small ones, all of one stream.
struct Slab : Span {
  Slab(Extent* whole, Extent* carrier, unsigned tier) : Span(whole), carrier(carrier), tier(tier) {}
  Extent* const carrier;
  const unsigned tier;
};

// One stream's requests of up to 1 MiB. Each multiple of 512 bytes is a size class, with a stack of
// recently freed blocks. Behind the stacks, all classes share slabs by best fit, so that a class
// costs no memory of its own.
class SmallPool {
 public:
  Extent* take(Tiling& tiling, Bytes size) {
    Extent*& top = stacks_[stack_of(size)];
    if (Extent* block = top; block && block->size == size) {
      top = block->link_next;
      --cached_;
      return block;
    }
    SmallBins& holes = holes_[policy::tier_of(size)];
    Extent* hole = holes.best_fit(size);
    return hole ? tiling.carve(holes, hole, 0_B, size) : nullptr;
  }

  // Returns false if the stacks have no place for it.
  bool cache(Extent* block) {
    Extent*& top = stacks_[stack_of(block->size)];
    if (cached_ == kMostCached || (top && top->size != block->size)) return false;
    block->state = Extent::State::kCached;
    block->link_next = top;
    top = block;
    ++cached_;
    return true;
  }

  bool has_cached() const { return cached_ > 0; }

  template <class Give>
  void drain(Give give) {
    for (auto top = stacks_.begin(); cached_ > 0; ++top) {
      for (; *top; --cached_) give(std::exchange(*top, (*top)->link_next));
    }
  }

  SmallBins& holes_of(const Extent* extent) {
    return holes_[static_cast<const Slab*>(extent->span)->tier];
  }

  // Returns the number of holes and cached blocks.
  std::size_t check_invariants(const Lane* lane) const {
    std::size_t cached = 0;
    for (const Extent* top : stacks_) {
      for (const Extent* block = top; block; block = block->link_next, ++cached) {
        SNUG_INVARIANT(block->is(Extent::State::kCached) && block->lane == lane);
        SNUG_INVARIANT(block->size == top->size && stacks_[stack_of(block->size)] == top);
      }
    }
    SNUG_INVARIANT(cached == cached_);
    return cached + holes_[0].check_invariants(lane) + holes_[1].check_invariants(lane);
  }

 private:
  static constexpr unsigned kMostCached = 256;

  // Classes share the stacks; one that holds blocks belongs to their class.
  static std::size_t stack_of(Bytes size) {
    const std::size_t grains = size / kGrain;
    return (grains + grains / 256 * 37) % 256;
  }

  unsigned cached_ = 0;
  std::array<Extent*, 256> stacks_{};
  std::array<SmallBins, 2> holes_;
};

}  // namespace snug
