#pragma once

#include <filesystem>

#include "base/units.h"

namespace snug {

struct HostMemory {
  Bytes total;
  Bytes available;
  const char* bound_by;  // what sets `total`, for a message
};

// The least of the machine's memory and the limits of this process's cgroups. Under the simulator,
// the simulated machine's memory.
HostMemory host_memory();

// The same from the `proc` and `sys` folders under `root`.
HostMemory read_host_memory(const std::filesystem::path& root);

}  // namespace snug
