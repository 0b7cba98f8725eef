#pragma once

#include <memory>

#include "arena/arena.h"
#include "snug/allocator.h"

namespace snug {

// Where a `SegmentArena` gets its memory.
class SegmentSource {
 public:
  virtual ~SegmentSource() = default;
  virtual SegmentKind kind() const = 0;
  // May let go of the lock.
  virtual std::optional<Address> allocate(Bytes size, Stream stream) = 0;
  virtual void release(Address address, Bytes size) = 0;
};

// `cudaMalloc` memory.
std::unique_ptr<SegmentSource> plain_source(Card& card);
std::unique_ptr<SegmentSource> supplied_source(Card& card, std::shared_ptr<Supplier> supplier);

// An arena of separate allocations, which are never stitched and go back only whole.
class SegmentArena final : public Arena {
 public:
  SegmentArena(Card& card, PoolId pool, std::unique_ptr<SegmentSource> source);
  ~SegmentArena() override;

  Bytes retire_idle(Bytes wanted) override;
  Bytes idle_bytes() const override;

  // From a new segment, whatever holes there are.
  Extent* take_new(Lane& lane, Bytes size, Bytes segment_size, bool for_slab = false);

  // The size of an idle segment that holds `size`, or else of a new one.
  static Bytes whole_segment_for(const Lane& lane, Bytes size);

 private:
  struct Segment : Region {
    Segment(Extent* whole, Stream stream, bool small)
        : Region(whole, next_serial()), stream(stream), small(small) {}
    const Stream stream;
    const bool small;
  };

  Extent* acquire(Lane& lane, Bytes size, bool for_slab, Thrift thrift) override;
  bool is_idle(const Region& region) const;
  void release(const Segment& segment);
  void account(const Segment& segment, int sign);

  const std::unique_ptr<SegmentSource> source_;
};

}  // namespace snug
