#include "snug_replay/engine.h"

namespace snug::replay {

std::vector<Op> repeatable(const Trace& trace) {
  std::vector<Op> ops;
  std::vector<bool> live(trace.slots);
  for (const Op& op : trace.ops) {
    if (op.kind == OpKind::kAllocate || op.kind == OpKind::kFree) {
      live[op.slot] = op.kind == OpKind::kAllocate;
    } else if (op.kind != OpKind::kRecordStream) {
      continue;
    }
    ops.push_back(op);
  }
  for (std::uint32_t slot = 0; slot < trace.slots; ++slot) {
    if (live[slot]) ops.push_back({.kind = OpKind::kFree, .slot = slot});
  }
  return ops;
}

}  // namespace snug::replay
