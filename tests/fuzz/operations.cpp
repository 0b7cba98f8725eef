// Plays any bytes as a run of the model: two choose the scenario, and each six more an operation.
#include <span>

#include "model/program.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace snug::model;
  std::span bytes(data, size);
  const auto take = [&](std::size_t count) {
    std::uint64_t number = 0;
    for (; count > 0 && !bytes.empty(); --count, bytes = bytes.subspan(1)) {
      number = number << 8 | bytes.front();
    }
    return number;
  };

  const Scenario scenario(take(2));
  std::vector<Op> ops;
  while (!bytes.empty()) {
    Op& op = ops.emplace_back();
    // The spare values of the byte allocate and free, as most of a program does.
    const std::size_t kind = take(1) % (2 * kOperations.size());
    op.kind = kOperations[kind < kOperations.size() ? kind : kind % 2].kind;
    op.stream = take(1);
    op.slot = take(1);
    constexpr std::uint64_t kSpread = 0x9E3779B1;
    op.bytes = scenario.size_from(take(3) * kSpread);
  }
  Tally tally;
  run(scenario, {ops}, tally);
  return 0;
}
