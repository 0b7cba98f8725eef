#include "spill/host_budget.h"

#include "snug/errors.h"
#include "snug/options.h"
#include "spill/host_memory.h"

namespace snug {

HostBudget::HostBudget(Bytes total) : total_(total) {
  if (!total) return;
  const HostMemory host = host_memory();
  if (total <= host.total) return;
  throw ConfigError("SNUG_ALLOC_CONF: spill: " + format_size(total.count) + " is more than the " +
                    format_size(host.total.count) + " of host memory that " + host.bound_by +
                    " has; choose a smaller budget");
}

bool HostBudget::take(Bytes size) {
  if (Bytes(used_ += size.count) <= total_ && size <= host_memory().available) return true;
  give(size);
  return false;
}

}  // namespace snug
