#include "spill/spill.h"

#include "base/scope_exit.h"

namespace snug {
namespace {

class HostSource final : public SegmentSource {
 public:
  HostSource(Driver& driver, HostBudget& budget) : driver_(driver), budget_(budget) {}
  SegmentKind kind() const override { return SegmentKind::kHost; }

  std::optional<Address> allocate(Bytes size, Stream /*stream*/) override {
    if (!budget_.take(size)) return std::nullopt;
    ScopeExit roll_back([&] { budget_.give(size); });
    const auto address = driver_.allocate_host(size);
    if (address) roll_back.dismiss();
    return address;
  }

  void release(Address address, Bytes size) override {
    driver_.free_host(address);
    budget_.give(size);
  }

 private:
  Driver& driver_;
  HostBudget& budget_;
};

bool on_host(const Extent& block) { return block.lane->arena->kind() == SegmentKind::kHost; }

}  // namespace

Spill::Spill(Card& card, HostBudget& budget)
    : card_(card),
      budget_(budget),
      arena_(card, {}, std::make_unique<HostSource>(card.driver, budget)) {
  card.driver.try_host_memory();
}

bool Spill::wants(Bytes size) {
  return planner_ && size > kLargestSmall &&
         planner_->wants_host(size, card_.ledger.large_live_bytes());
}

void Spill::allocated(const Extent& block) {
  if (on_host(block)) {
    change(card_.ledger.rest.spilled_bytes, plus(block.size));
    peak_ = std::max(peak_, live());
    quiet_ = 0;
  }
  if (block.size <= kLargestSmall) return;
  if (planner_) {
    const Bytes before = card_.ledger.large_live_bytes() - block.size;
    births_[&block] = planner_->allocated(block.size, before, on_host(block));
    if (planner_->has_forgotten()) {
      planner_.reset();
      births_.clear();
    }
  }
  // Pinning is slow, so the wait doubles each time: a job that spills every step soon keeps its
  // memory, and one that spilled once gives it back.
  if (++quiet_ == patience_ && !card_.graphs_alive && arena_.retire_idle(kUnlimited)) {
    patience_ *= 2;
    peak_ = live();
  }
}

void Spill::freed(const Extent& block) {
  if (on_host(block)) {
    change(card_.ledger.rest.spilled_bytes, minus(block.size));
    quiet_ = 0;
  }
  if (const auto birth = births_.extract(&block)) planner_->freed(birth.mapped());
}

Bytes Spill::card_bytes() { return card_.ledger.reserved_bytes() + card_.room().available; }

void Spill::note_overflow(Bytes largest) {
  if (!card_.options.spill_learning) return;
  const Bytes usable = excess(card_.ledger.large_live_bytes(), live()) + largest;
  if (std::exchange(loss_is_stale_, false)) loss_ -= loss_ / 8;
  loss_ = std::max(loss_, excess(card_bytes(), usable));
  if (planner_) return;
  planner_.emplace([this] {
    loss_is_stale_ = true;
    const Bytes card = card_bytes();
    const Bytes taken = excess(budget_.used(), arena_.reserved()) + live();
    return SpillPlanner::Limits{excess(card - card / 128, loss_) + live(),
                                excess(budget_.total(), taken)};
  });
}

Extent* Spill::allocate(Bytes size, Stream stream) {
  Lane& lane = arena_.lane_for(stream);
  ++lane.waiters;
  const ScopeExit done([&] { --lane.waiters; });
  Extent* block = place(lane, size);
  if (!block && (arena_.retire_idle(kUnlimited) || card_.fences.has_actions())) {
    card_.fences.wait_for(card_.fences.now());
    block = place(lane, size);
  }
  if (!block) block = arena_.reuse(lane, size);
  if (block && !std::exchange(logged_, true)) {
    log_line("device " + std::to_string(card_.driver.device()) +
             " is full, so some blocks now live in host memory (up to " +
             format_size(budget_.total().count) + "); steps that use them are slower");
  }
  return block;
}

// A block keeps out of a much larger hole: if it lasted, it would pin all of that segment.
Extent* Spill::place(Lane& lane, Bytes size) {
  if (size <= kLargestSmall) {
    Extent* block = arena_.reuse(lane, size);
    return block ? block : arena_.extend(lane, size, Arena::Thrift::kEasy);
  }
  const Extent* hole = lane.holes.best_fit(size);
  if (hole && hole->size <= size * 2) return arena_.take(lane, size);
  const Bytes segment = round_up(size, kPage);
  const Bytes enough = std::max(peak_, live() + segment) * 2;
  if (!card_.graphs_alive && arena_.retire_idle(excess(arena_.reserved() + segment, enough))) {
    card_.fences.hurry(card_.fences.now());
  }
  return arena_.take_new(lane, size, segment);
}

}  // namespace snug
