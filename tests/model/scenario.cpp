#include "model/scenario.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "model/gpu.h"

namespace snug::model {
namespace {

// Not the standard distributions, whose results differ between libraries.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}
  std::uint64_t any() { return engine_(); }
  std::uint64_t below(std::uint64_t bound) { return any() % bound; }
  bool one_in(std::uint64_t chances) { return below(chances) == 0; }
  std::uint64_t among(std::initializer_list<std::uint64_t> values) {
    return values.begin()[below(values.size())];
  }

 private:
  std::mt19937_64 engine_;
};

bool allocates(OpKind kind) {
  return kind == OpKind::kAllocate || kind == kAllocatePlain || kind == kAllocateInPool ||
         kind == kAllocateAt;
}

}  // namespace

Scenario::Scenario(std::uint64_t seed, unsigned threads) : seed(seed), threads(threads) {
  Dice dice(seed);
  features = kBasics | dice.any();
  devices = dice.one_in(4) ? 2 + dice.below(2) : 1;
  streams = dice.among({1, 2, 3, 4, 4, 6});
  slots = dice.among({12, 24, 48, 48, 96, 400});
  real_bytes = dice.one_in(6);
  usual_size = kMiB * (real_bytes || !dice.one_in(5) ? dice.among({3, 6, 12, 24}) : 300);
  const std::size_t demand = usual_size * slots * threads / devices / 4;
  card = whole_pages(demand * dice.among({8, 11, 13, 16, 20, 30, 100}) / 10) + 8 * kMiB;
  listens = dice.one_in(3);
  reclaims = dice.one_in(2);

  const auto set = [&](const char* key, std::uint64_t value) {
    machine += (machine.empty() ? "" : ",") + std::string(key) + ":" + std::to_string(value);
  };
  set("card", card);
  set("devices", devices);
  set("real_bytes", real_bytes);
  set("host_memory", 2 * card);
  set("lag", dice.among({0, 0, 3, 20, 200, 5000}));
  set("lag_seed", dice.below(4));
  set("vmm", !dice.one_in(16));
  set("false_rdma", dice.one_in(16));
  set("blocking_unmap", dice.one_in(16));
  scarce = dice.one_in(10);
  if (scarce && dice.one_in(2)) {
    set("address_space", card * devices * (2 + dice.below(6)) / 2);
  } else if (scarce && dice.one_in(2)) {
    set("withheld", dice.below(8 * kMiB));
  } else if (scarce) {
    set("max_mappings", 8 + dice.below(200));
  }

  options.fences = !dice.one_in(8);
  options.stitching = !dice.one_in(12);
  if (dice.one_in(20)) options.segments = Segments::kPlain;
  if (dice.one_in(5)) options.max_mappings = 64 + dice.below(200);
  if (dice.one_in(8)) options.limit = card - card / 4;
  if (dice.one_in(3)) options.headroom = dice.below(card / 4);
  if (dice.one_in(5)) options.spill = kDriverPage + dice.below(card);
  options.spill_learning = dice.one_in(2);
  if (threads == 1 && dice.one_in(8)) {
    faults = {1 + dice.below(100), 100 + dice.below(400), static_cast<int>(dice.among({2, 999}))};
  }
}

std::size_t Scenario::size_from(std::uint64_t number) const {
  const std::uint64_t rest = number / 32;
  const std::uint64_t kind = number % 32;
  if (kind < 10) return 1 + rest / 21 % (std::size_t{1} << rest % 21);
  if (kind < 12) return 1 + rest % kMiB;
  if (kind < 22) return 1 + rest % (2 * usual_size);
  if (kind < 28) return usual_size / 4 * (1 + rest % 7) + 512;     // as a step that repeats
  if (kind < 31) return kMiB * (1 + rest / 3 % 8) - 1 + rest % 3;  // at the edges of classes
  return 1 + rest / 16 % (rest % 16 == 0 ? card + card / 8 : std::min(card, 8 * usual_size));
}

std::vector<Op> Scenario::operations(std::size_t count, unsigned thread) const {
  Dice dice(seed * 64 + thread + 1);
  std::vector<OpKind> urn;
  for (const OpInfo& info : kOperations) {
    if (features & info.feature) urn.insert(urn.end(), info.weight, info.kind);
  }

  // The first `filled` slots are meant to be live. Their number drifts towards a moving goal.
  std::vector<std::uint32_t> order(slots);
  std::iota(order.begin(), order.end(), 0);
  std::size_t filled = 0;
  std::size_t goal = slots / 2;
  std::uint16_t busy_stream = 0;
  std::uint64_t loyalty = 1;

  std::vector<Op> ops;
  while (ops.size() < count) {
    if (dice.one_in(3 * slots)) goal = dice.below(slots * 3 / 4);
    if (dice.one_in(400)) {
      busy_stream = dice.any();
      loyalty = dice.among({1, 1, 8, 1000});
    }
    Op op{urn[dice.below(urn.size())], busy_stream, static_cast<std::uint32_t>(dice.any())};
    if (dice.one_in(loyalty) || !allocates(op.kind)) op.stream = dice.any();
    op.bytes = size_from(dice.any());
    const bool frees = op.kind == OpKind::kFree || op.kind == kPassOn;
    if (allocates(op.kind)) {
      if (filled == slots || (filled > goal && dice.one_in(2))) continue;
      op.slot = order[filled++];
    } else if (frees || op.kind == OpKind::kRecordStream || op.kind == kShare ||
               op.kind == kMisuse) {
      if (filled == 0 || (frees && filled < goal && dice.one_in(2))) continue;
      std::uint32_t& chosen = order[dice.one_in(4) ? filled - 1 : dice.below(filled)];
      op.slot = chosen;
      if (frees) std::swap(chosen, order[--filled]);
    }
    ops.push_back(op);
  }
  return ops;
}

}  // namespace snug::model
