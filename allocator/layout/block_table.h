#pragma once

#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "layout/extent.h"

namespace snug {

// Live blocks by address, chained through the extents themselves. A supplier's segment may be a
// block itself, so two can share an address; the newer one, which lies inside, hides the other.
class BlockTable {
 public:
  BlockTable() { rebuild(1024); }

  std::size_t size() const { return count_; }

  void insert(Extent* block) {
    if (++count_ > most_) [[unlikely]]
      rebuild(buckets_.size() * 4);
    link(block);
  }

  Extent* find(Address address) { return *link_to(address); }

  // Null if there is no such block.
  Extent* remove(Address address) {
    Extent** link = link_to(address);
    Extent* block = *link;
    if (!block) [[unlikely]]
      return nullptr;
    *link = block->link_next;
    --count_;
    return block;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (Extent* block : buckets_) {
      for (; block; block = block->link_next) visit(*block);
    }
  }

 private:
  Extent*& bucket(Address address) {
    constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    return buckets_[address.value / kGrain.count * kGoldenRatio >> shift_];
  }

  Extent** link_to(Address address) {
    Extent** link = &bucket(address);
    while (*link && (*link)->address != address) link = &(*link)->link_next;
    return link;
  }

  void link(Extent* block) { block->link_next = std::exchange(bucket(block->address), block); }

  void append(Extent* block) {
    Extent** link = &bucket(block->address);
    while (*link) link = &(*link)->link_next;
    block->link_next = nullptr;
    *link = block;
  }

  [[gnu::noinline]] void rebuild(std::size_t buckets) {
    const auto old = std::exchange(buckets_, std::vector<Extent*>(buckets));
    shift_ = 64 - std::countr_zero(buckets);
    most_ = buckets / 4;
    for (Extent* block : old) {
      while (block) append(std::exchange(block, block->link_next));
    }
  }

  std::vector<Extent*> buckets_;
  std::size_t count_ = 0;
  std::size_t most_ = 0;
  int shift_ = 0;
};

}  // namespace snug
