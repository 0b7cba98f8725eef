// Plays operations against any allocator. Needs neither the simulator nor CUDA.
#pragma once

#include <concepts>
#include <cstddef>
#include <span>

#include "snug_replay/trace.h"

namespace snug::replay {

// An allocator, with a table that holds one block per slot. `allocate` says whether it succeeded.
template <class T>
concept Target = requires(T& target, const Op& op) {
  { target.allocate(op) } -> std::same_as<bool>;
  target.free(op);
  target.record_stream(op);
  target.synchronize();
  target.trim();
};

// Stops at the first allocation that fails, and returns whether none did.
template <Target T>
bool play(T& target, std::span<const Op> ops) {
  for (const Op& op : ops) {
    if (op.kind == OpKind::kAllocate) {
      if (!target.allocate(op)) return false;
    } else if (op.kind == OpKind::kFree) {
      target.free(op);
    } else if (op.kind == OpKind::kRecordStream) {
      target.record_stream(op);
    } else if (op.kind == OpKind::kSynchronize) {
      target.synchronize();
    } else if (op.kind == OpKind::kTrim) {
      target.trim();
    }
  }
  return true;
}

// The trace's allocator calls, then a free of each block left live, so that it can be repeated.
std::vector<Op> repeatable(const Trace& trace);

}  // namespace snug::replay
