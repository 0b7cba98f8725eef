#include "device/device.h"

#include <algorithm>

#include "base/scope_exit.h"

namespace snug {
namespace {

// A fence first recorded at a miss is still pending then. So after a miss among rival streams, some
// are recorded ahead, as memory is freed.
constexpr int kFencesAhead = 32;
constexpr Bytes kFreedPerFence = 64_MiB;

}  // namespace

Device::~Device() {
  if (!card_) return;
  desk_.listener = nullptr;
  const Visit visit(*this);
  card_->driver.drain();
  for (auto& [index, peer] : peers_) peer.drain();  // their kernels reach this memory too
  try {
    finish_pending();
  } catch (const DriverError&) {  // a broken context runs nothing
  }
  card_->fences.pass_all();
  pools_.clear();
}

Card& Device::open() {
  if (card_) return *card_;
  Card& card = card_.emplace(index_, commons_.options, desk_);
  ScopeExit roll_back([&] { card_.reset(); });
  if (commons_.host.total()) spill_.emplace(card, commons_.host);
  roll_back.dismiss();
  pending_.emplace(card, [this](Extent* block) {
    desk_.ledger.pending(-1, block->size, block->requested);
    complete(block, nullptr);
  });
  card.collect_frees = [this] { pending_->poll(); };
  imports_.emplace(card);
  return card;
}

void Device::leave() noexcept {
  if (card_) update_paths();
  run_errands();
  desk_.lock.unlock();
}

void Device::update_paths() {
  const bool every_call = desk_.listener || (spill_ && spill_->is_active()) ||
                          card_->fences.can_advance_actions() || !desk_.errands.empty();
  Arena* usual = default_pool_.segments.get();
  if (card_->has_virtual_memory) usual = default_pool_.homes.get();
  fast_arena_ = every_call ? nullptr : usual;
  watching_frees_ = every_call || fence_credit_ > 0 || hand_back_below_;
}

void Device::advance_actions() noexcept {
  if (!card_->fences.can_advance_actions()) return;
  try {
    card_->fences.advance_actions();
  } catch (const DriverError&) {  // the next miss meets the error if it lasts
  }
  update_paths();
}

void Device::run_errands() {
  if (desk_.errands.empty()) return;
  auto errands = std::exchange(desk_.errands, {});
  const Unlocked unlocked(desk_.lock);
  for (const auto& errand : errands) {
    try {
      errand();
    } catch (const std::exception& error) {
      log_line(std::string("a pool's supplier failed to take a segment back: ") + error.what());
    }
  }
  errands.clear();  // this too may run the supplier's code
}

void* Device::allocate(Bytes requested, Stream stream, const Placement& placement) {
  const Visit visit(*this);
  Pool& pool = pool_to_allocate_in(placement.pool);
  if (requested > kLargestRequest) fail(requested, false);
  advance_actions();
  Lane& lane = pool.arena(*card_, placement.plain).lane_for(stream);
  const Bytes size = round_up(requested, pool.unsplit ? kPage : kGrain);

  ++pool.waiters, ++lane.waiters;
  const ScopeExit done([&] { --pool.waiters, --lane.waiters; });
  return hand_out(place({pool, lane, size}), requested, placement.context);
}

Extent* Device::place(const Request& request) {
  const auto& [pool, lane, size] = request;
  if (spill_ && may_spill(request) && spill_->wants(size)) {
    if (Extent* block = spill_->allocate(size, lane.stream)) return block;
  }
  if (Extent* block = pool.unsplit ? nullptr : lane.arena->take(lane, size)) return block;
  if (Extent* block = serve(request, Thrift::kEasy)) return block;
  if (Extent* block = serve_when_full(request)) return block;
  if (spill_ && may_spill(request)) {
    spill_->note_overflow(lane.arena->largest_available(lane, card_->room().available));
    update_paths();
    if (Extent* block = spill_->allocate(size, lane.stream)) return block;
    if (size <= commons_.host.total()) {
      (Unlocked(desk_.lock), commons_.trim_host());
      if (Extent* block = may_spill(request) ? spill_->allocate(size, lane.stream) : nullptr)
        return block;
    }
  }
  const bool stitches = lane.arena == default_pool_.homes.get() && commons_.options.stitching;
  fail(size, may_spill(request), stitches ? lane.arena->largest_available(lane, 0_B) : 0_B);
}

// Those who ask for plain memory need device memory; a graph would keep a host block for good.
bool Device::may_spill(const Request& request) const {
  return request.pool.is_default() && !card_->fences.capturing() &&
         (request.lane.arena->kind() == SegmentKind::kHome || !card_->has_virtual_memory);
}

Extent* Device::serve(const Request& request, Thrift thrift) {
  const auto& [pool, lane, size] = request;
  pending_->poll();
  if (pool.unsplit) {
    Extent* block = pool.segments->take(lane, SegmentArena::whole_segment_for(lane, size));
    return block ? block : pool.segments->take_new(lane, size, size);
  }
  if (Extent* block = lane.arena->reuse(lane, size)) return block;
  if (Extent* block = serve_from_rivals(request, thrift)) return block;
  if (Extent* block = thrift == Thrift::kEasy ? await_reuse(request) : nullptr) return block;
  const Bytes before = desk_.ledger.reserved_bytes();
  Extent* block = lane.arena->extend(lane, size, thrift);
  const Bytes reserved = desk_.ledger.reserved_bytes();
  if (reserved <= before) return block;
  if (card_->crowding()) hand_back_below_ = reserved - reserved / 4;
  sample_reserved();
  return block;
}

// Private pools keep each stream's memory apart, since fences say nothing about replays.
Extent* Device::serve_from_rivals(const Request& request, Thrift thrift) {
  const auto& [pool, lane, size] = request;
  Arena& arena = *lane.arena;
  Fences& fences = card_->fences;
  fences.poll();
  if (pool.is_default() && arena.clear_passed(lane)) {
    if (Extent* block = arena.reuse(lane, size)) return block;
  }
  bool changed = thrift == Thrift::kStrict && arena.flush();
  if (pool.is_default()) {
    const Epoch rivals = arena.last_rival_free(lane);
    if (!fences.has_passed(rivals) && card_->may_fence_for(lane.stream)) {
      fences.hurry(rivals);
      if (!fences.has_passed(rivals) && arena.is_contended()) fence_credit_ = kFencesAhead;
    }
    changed |= arena.clear_passed(lane);
  }
  return changed ? arena.reuse(lane, size) : nullptr;
}

void* Device::allocate_at(Address address, Bytes requested, Stream stream,
                          const Placement& placement) {
  const Visit visit(*this);
  const Pool& pool = pool_to_allocate_in(placement.pool);
  pending_->poll();
  return hand_out(claim_at(pool, address, requested, stream), requested, placement.context);
}

Extent* Device::claim_at(const Pool& pool, Address address, Bytes size, Stream stream) {
  Extent* block = nullptr;
  if (size && size <= kLargestRequest && address.value % kGrain.count == 0) {
    pool.for_each_arena([&](Arena& arena) {
      if (!block) block = arena.take_at(arena.lane_for(stream), address, rounded(size));
    });
  }
  if (block) return block;
  throw Error("snugalloc: cannot allocate " + format_size(size.count) + " at " + hex(address) +
              ": that is not free, 512-byte aligned memory of this pool and stream");
}

void* Device::hand_out(Extent* block, Bytes requested, const Context& context) {
  void* pointer = hand_out(block, requested);
  if (context) notes_of(block).context = context;
  if (spill_ && spill_->is_active()) spill_->allocated(*block);
  report(Event::Kind::kAlloc, *block, nullptr);
  return pointer;
}

Notes& Device::notes_of(Extent* block) {
  if (!block->notes) block->notes = notes_.take();
  return *block->notes;
}

bool Device::record_stream(Address address, Stream stream) {
  const std::lock_guard lock(desk_.lock);
  Extent* block = blocks_.find(address);
  if (!block || stream == block->lane->stream) return block != nullptr;
  if (stream.device() != index_) pending_->open(stream.device());
  std::vector<Stream>& streams = notes_of(block).streams;
  if (std::ranges::find(streams, stream) == streams.end()) streams.push_back(stream);
  return true;
}

void Device::take_back(Extent* block, const Context* context) noexcept {
  const Bytes size = block->size;
  if (spill_ && spill_->is_active()) spill_->freed(*block);
  report(Event::Kind::kFreeRequested, *block, context);
  if (block->notes && !block->notes->streams.empty()) {
    block->state = State::kPending;
    desk_.ledger.pending(+1, size, block->requested);
    pending_->add(block);
  } else {
    complete(block, context);
  }
  advance_actions();
  if (!watching_frees_ || size <= kLargestSmall) return;
  try {
    after_large_free(size);
  } catch (const DriverError&) {  // a free cannot fail; the next miss meets the error if it lasts
  }
  update_paths();
}

void Device::complete(Extent* block, const Context* context) {
  report(Event::Kind::kFreeCompleted, *block, context);
  if (Notes* notes = std::exchange(block->notes, nullptr)) {
    notes->context.reset();
    notes->streams.clear();
    notes_.give(notes);
  }
  give(block);
}

void Device::after_large_free(Bytes size) {
  Fences& fences = card_->fences;
  if (fence_credit_ > 0 && (freed_since_fence_ += size) >= kFreedPerFence) {
    --fence_credit_;
    freed_since_fence_ = 0_B;
    fences.cover(fences.now());
  }
  if (desk_.ledger.live_bytes() < hand_back_below_) hand_back_headroom();
}

void Device::report(Event::Kind kind, const Extent& block, const Context* context) {
  if (!desk_.listener) return;
  const Context none;
  if (!context || !*context) context = block.notes ? &block.notes->context : &none;
  card_->report(kind, block.address, block.requested, block.lane->stream, block.lane->arena->pool(),
                *context);
}

}  // namespace snug
