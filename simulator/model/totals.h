// What the machine has done since its counters were reset. control.h documents each.
#pragma once

#include <cstdint>

namespace snug::sim {

struct Totals {
  uint64_t creates = 0;
  uint64_t maps = 0;
  uint64_t access_grants = 0;
  uint64_t unmaps = 0;
  uint64_t releases = 0;
  uint64_t mallocs = 0;
  uint64_t frees = 0;
  uint64_t device_syncs = 0;
  uint64_t blocked_waits = 0;
  uint64_t stream_waits = 0;
  uint64_t rejected_calls = 0;
  uint64_t broken_captures = 0;
  uint64_t violations = 0;
  uint64_t injected_faults = 0;

  // Prices for 2 MiB handles from the vAttention paper (arXiv 2405.04437, table 3). A plain
  // allocation is priced as create, map and grant; freeing it as unmap and release.
  uint64_t driver_us() const {
    return 29 * (creates + mallocs) + 2 * (maps + mallocs) + 38 * (access_grants + mallocs) +
           34 * (unmaps + frees) + 23 * (releases + frees);
  }
};

}  // namespace snug::sim
