#include "arena/segment_arena.h"

namespace snug {
namespace {

class PlainSource final : public SegmentSource {
 public:
  explicit PlainSource(Card& card) : card_(card) {}
  SegmentKind kind() const override { return SegmentKind::kPlain; }
  std::optional<Address> allocate(Bytes size, Stream /*stream*/) override {
    if (size > card_.room().available) return std::nullopt;
    return card_.driver.allocate_plain(size);
  }
  void release(Address address, Bytes /*size*/) override { card_.driver.free_plain(address); }

 private:
  Card& card_;
};

class SuppliedSource final : public SegmentSource {
 public:
  SuppliedSource(Card& card, std::shared_ptr<Supplier> supplier)
      : card_(card), supplier_(std::move(supplier)) {}
  SegmentKind kind() const override { return SegmentKind::kSupplied; }

  // Only the limit is checked: a supplier's memory need not be the card's.
  std::optional<Address> allocate(Bytes size, Stream stream) override {
    if (card_.ledger.reserved_bytes() + size > card_.limit()) return std::nullopt;
    const Unlocked unlocked(card_.desk.lock);
    void* segment = supplier_->allocate(size.count, stream);
    return segment ? std::optional(Address(segment)) : std::nullopt;
  }

  void release(Address address, Bytes /*size*/) override {
    card_.desk.errands.emplace_back(
        [=, supplier = supplier_] { supplier->release(address.pointer()); });
  }

 private:
  Card& card_;
  const std::shared_ptr<Supplier> supplier_;
};

}  // namespace

std::unique_ptr<SegmentSource> plain_source(Card& card) {
  return std::make_unique<PlainSource>(card);
}

std::unique_ptr<SegmentSource> supplied_source(Card& card, std::shared_ptr<Supplier> supplier) {
  return std::make_unique<SuppliedSource>(card, std::move(supplier));
}

SegmentArena::SegmentArena(Card& card, PoolId pool, std::unique_ptr<SegmentSource> source)
    : Arena(card, pool, source->kind(), policy::kWholeSlabs), source_(std::move(source)) {}

SegmentArena::~SegmentArena() {
  while (!regions_.empty()) release(static_cast<Segment&>(*regions_.begin()->second));
}

Bytes SegmentArena::whole_segment_for(const Lane& lane, Bytes size) {
  size = round_up(size, kPage);
  const Extent* hole = lane.holes.best_fit(size);
  return hole ? hole->size : size;
}

Extent* SegmentArena::acquire(Lane& lane, Bytes size, bool for_slab, Thrift thrift) {
  if (thrift == Thrift::kStrict && !for_slab) {
    for (const Run& run : runs(&lane, SIZE_MAX)) {
      if (run.size() >= size) return own(lane, claim(*run.span, run.begin, size));
    }
  }
  // PyTorch's own sizes, which suppliers were written for.
  const bool shared = !for_slab && size < 10_MiB && thrift == Thrift::kEasy;
  return take_new(lane, size, shared ? 20_MiB : round_up(size, kPage), for_slab);
}

Extent* SegmentArena::take_new(Lane& lane, Bytes size, Bytes segment_size, bool for_slab) {
  const Stream stream = lane.stream;
  const auto address = source_->allocate(segment_size, stream);
  if (!address) return nullptr;

  Extent* whole = tiling_.make(*address, segment_size, State::kHole);
  auto segment = std::make_unique<Segment>(whole, stream, for_slab);
  segment->index_through(segment->end());
  account(*segment, +1);
  make_hole(lane, whole, Epoch{});
  regions_.emplace(*address, std::move(segment));
  return own(lane, tiling_.carve(lane.holes, whole, 0_B, size));
}

bool SegmentArena::is_idle(const Region& region) const {
  const Extent* first = region.first;
  if (first->is(State::kSlab)) {
    return first->slab->first->is(State::kHole) && !first->slab->first->next;
  }
  return first->is(State::kHole) && run_around(nullptr, first).size() == region.size;
}

Bytes SegmentArena::idle_bytes() const {
  Bytes idle;
  for (const auto& [base, region] : regions_) idle += is_idle(*region) ? region->size : 0_B;
  return idle;
}

Bytes SegmentArena::retire_idle(Bytes wanted) {
  flush();
  Bytes retired;
  for (const auto& [base, region] : regions_) {
    if (retired >= wanted) break;
    if (!is_idle(*region)) continue;
    if (region->first->is(State::kSlab)) dissolve(region->first->slab->first);
    Extent* extent = claim(*region, base, region->size);
    extent->state = State::kRetired;
    extent->lane = nullptr;
    retired += region->size;
    card_.fences.afterwards([this, segment = static_cast<Segment*>(region.get())] {
      tiling_.drop(segment->first);
      release(*segment);
    });
  }
  return retired;
}

void SegmentArena::release(const Segment& segment) {
  account(segment, -1);
  source_->release(segment.base, segment.size);
  regions_.erase(Address(segment.base));
}

void SegmentArena::account(const Segment& segment, int sign) {
  reserved_ = sign > 0 ? reserved_ + segment.size : reserved_ - segment.size;
  Stats& stats = card_.ledger.rest;
  if (kind() == SegmentKind::kHost) {
    change(stats.host_reserved_bytes, sign * plus(segment.size));
  } else {
    card_.reserve(pool(), sign * plus(segment.size));
    change(stats.segment, segment.small, sign);
  }
  card_.report(sign > 0 ? Event::Kind::kSegmentAlloc : Event::Kind::kSegmentFree, segment.base,
               segment.size, segment.stream, pool());
}

}  // namespace snug
