#pragma once

#include <array>
#include <utility>

#include "layout/tiling.h"

namespace snug {

// A block of the arena that is cut into small ones, all of one stream.
struct Slab : Span {
  Slab(Extent* whole, Extent* carrier) : Span(whole), carrier(carrier) {}
  Extent* const carrier;
};

// One stream's requests that go into slabs. Each multiple of 512 bytes is a size class, with a
// stack of recently freed blocks. Behind the stacks, all classes share slabs by best fit, so that a
// class costs no memory of its own.
class SmallPool {
 public:
  Extent* take_cached(Bytes size) {
    Extent*& top = stacks_[stack_of(size)];
    Extent* block = top;
    if (!block || block->size != size) return nullptr;
    top = block->link_next;
    --cached_;
    return block;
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

  template <class Give>
  void drain(Give give) {
    for (auto top = stacks_.begin(); cached_ > 0; ++top) {
      for (; *top; --cached_) give(std::exchange(*top, (*top)->link_next));
    }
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
    return cached + holes.check_invariants(lane);
  }

  SmallBins holes;  // in the slabs

 private:
  static constexpr unsigned kMostCached = 256;

  // Classes share the stacks; one that holds blocks belongs to their class.
  static std::size_t stack_of(Bytes size) {
    const std::size_t grains = size / kGrain;
    return (grains + grains / 256 * 37) % 256;
  }

  unsigned cached_ = 0;
  std::array<Extent*, 256> stacks_{};
};

}  // namespace snug
