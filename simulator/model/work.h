// Kernels, copies and fills: checks their addresses, judges them, and queues their effect.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

#include "model/address_space.h"
#include "model/judge.h"
#include "model/scheduler.h"

namespace snug::sim {

struct Work {
  enum class Kind { kOpaqueKernel, kWriteKernel, kReadKernel, kVerifyKernel, kCopy, kFill };
  // What the caller says an end of a copy is. It matters only without real bytes: pinned memory
  // that stands in for device memory then has no contents either.
  enum class Side { kUnstated, kHost, kDevice };

  Kind kind = Kind::kOpaqueKernel;
  uint64_t target = 0;
  uint64_t source = 0;
  uint64_t bytes = 0;
  uint64_t pattern = 0;  // For a fill, eight bytes that repeat.
  Side target_side = Side::kUnstated;
  Side source_side = Side::kUnstated;
  bool between_peers = false;  // Each end is reached by its own device.

  static Work copy(uint64_t target, uint64_t source, uint64_t bytes) {
    return {Kind::kCopy, target, source, bytes};
  }
  template <typename Unit>
  static Work fill(uint64_t target, Unit value, uint64_t count) {
    const uint64_t repeated = value * (UINT64_MAX / std::numeric_limits<Unit>::max());
    return {Kind::kFill, target, 0, count * sizeof value, repeated};
  }

  bool is_kernel() const { return kind != Kind::kCopy && kind != Kind::kFill; }
  bool writes() const { return kind == Kind::kWriteKernel || !is_kernel(); }
  bool reads() const {
    return kind == Kind::kReadKernel || kind == Kind::kVerifyKernel || kind == Kind::kCopy;
  }
};

class Executor {
 public:
  Executor(const Settings& settings, Judge& judge, AddressSpace& addresses, Scheduler& scheduler)
      : settings_(settings), judge_(judge), addresses_(addresses), scheduler_(scheduler) {}

  // A copy with a bad address is rejected, unless it is `replayed` from a graph: like a kernel, it
  // then gets no check before it faults.
  void submit(const StreamPtr& stream, const Work& work, bool replayed);

 private:
  // Empty for pageable host memory.
  std::vector<Piece> resolve(const Work& work, bool writes, int device, bool replayed);
  void judge(const std::vector<Piece>& pieces, bool writes, Epoch epoch, const Stream& stream);
  std::function<void()> effect_of(const Work& work, const std::vector<Piece>& target,
                                  const std::vector<Piece>& source);

  const Settings& settings_;
  Judge& judge_;
  AddressSpace& addresses_;
  Scheduler& scheduler_;
};

}  // namespace snug::sim
