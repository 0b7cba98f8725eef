#pragma once

#include <atomic>

#include "base/units.h"

namespace snug {

// The pinned host memory that all devices may spill to.
class HostBudget {
 public:
  // Throws `ConfigError` if the machine or the process's cgroup has less than `total`.
  explicit HostBudget(Bytes total);

  Bytes total() const { return total_; }
  Bytes used() const { return Bytes(used_); }

  // Also refuses what the machine cannot spare now: pinned pages cannot be swapped, so taking them
  // anyway would end in a kill and not in an error.
  bool take(Bytes size);
  void give(Bytes size) { used_ -= size.count; }

 private:
  const Bytes total_;
  std::atomic<std::size_t> used_ = 0;
};

}  // namespace snug
