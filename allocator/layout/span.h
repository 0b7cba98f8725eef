#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "base/check.h"
#include "layout/extent.h"

namespace snug {

// Adjacent addresses, tiled by a list of extents, with an index from any address to its extent.
// Splits and merges keep the lower extent, so `first` never changes.
class Span {
 public:
  // `whole` becomes the only extent.
  explicit Span(Extent* whole) : base(whole->address), size(whole->size), first(whole) {
    whole->prev = whole->next = nullptr;
    whole->span = this;
  }
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;

  Address end() const { return base + size; }

  // Extents may begin at or below `address` from now on. Slabs do without an index.
  void index_through(Address address) {
    const std::size_t pages = page_of(address) + 1;
    if (pages <= starts_.size()) return;
    starts_.resize(pages);
    marked_.resize(pages / 64 + 1);
    note_start(first);
  }

  void note_start(Extent* extent) {
    const std::size_t page = page_of(extent->address);
    Extent*& start = starts_[page];
    start = extent->prev && page_of(extent->prev->address) == page ? start : extent;
    marked_[page / 64] |= std::uint64_t{1} << page % 64;
  }

  // `extent` is about to merge into the one before it.
  void forget_start(const Extent* extent) {
    const std::size_t page = page_of(extent->address);
    Extent* const heir = page_of(extent->end()) == page ? extent->next : nullptr;
    Extent*& start = starts_[page];
    start = start == extent ? heir : start;
    marked_[page / 64] &= ~(std::uint64_t{!start} << page % 64);
  }

  Extent* extent_at(Address address) const {
    Extent* extent = first;
    if (!starts_.empty()) {
      const std::size_t page = std::min(page_of(address), starts_.size() - 1);
      std::size_t word = page / 64;
      std::uint64_t marks = marked_[word] & (~std::uint64_t{0} >> (63 - page % 64));
      while (marks == 0) marks = marked_[--word];
      extent = starts_[word * 64 + std::bit_width(marks) - 1];
      if (extent->address > address) return extent->prev;
    }
    while (extent->end() <= address) extent = extent->next;
    return extent;
  }

  void check_invariants() const {
    Address expected = base;
    std::size_t starts = 0;
    const Extent* before = nullptr;
    for (const Extent* extent = first; extent; before = extent, extent = extent->next) {
      SNUG_INVARIANT(extent->address == expected && extent->prev == before);
      SNUG_INVARIANT(extent->span == this && extent->size &&
                     extent->size.count % kGrain.count == 0);
      expected = extent->end();
      const std::size_t page = page_of(extent->address);
      if (starts_.empty() || (before && page_of(before->address) == page)) continue;
      SNUG_INVARIANT(starts_.at(page) == extent && (marked_[page / 64] >> page % 64 & 1));
      ++starts;
    }
    for (const std::uint64_t marks : marked_) starts -= std::popcount(marks);
    SNUG_INVARIANT(expected == end() && starts == 0);
  }

  const Address base;
  const Bytes size;
  Extent* const first;
  bool coarse = false;     // see Note [Coarse chunks]
  std::size_t blocks = 0;  // counted only by `Splits`

 protected:
  std::size_t page_of(Address address) const { return (address - base) / kPage; }

 private:
  std::vector<Extent*> starts_;        // by page, the first extent that begins in it
  std::vector<std::uint64_t> marked_;  // a bit for each page that has one
};

}  // namespace snug
