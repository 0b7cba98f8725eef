// The whole simulated machine. One lock, held by the entry points, guards all of it.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "model/address_space.h"
#include "model/capture.h"
#include "model/handle_table.h"
#include "model/judge.h"
#include "model/physical.h"
#include "model/scheduler.h"
#include "model/settings.h"
#include "model/totals.h"
#include "model/work.h"

namespace snug::sim {

inline constexpr uint64_t kFirstStreamHandle = 0x5700'0000;

struct Machine {
  Machine(const Settings& initial, std::mutex& mutex)
      : settings(initial), scheduler(settings, totals, judge, mutex) {}

  int checked_device(int device) const {
    require(device >= 0 && std::cmp_less(device, settings.devices), "the device must exist",
            CUDA_ERROR_INVALID_DEVICE);
    return device;
  }

  void wait_for_device(int device) {
    captures.check_whole_context(device);
    scheduler.synchronize(scheduler.context_tail(device));
  }

  Settings settings;
  Totals totals;
  Judge judge{settings, totals};
  PhysicalMemory physical{settings};
  AddressSpace addresses{settings, totals, judge};
  Scheduler scheduler;
  Executor executor{settings, judge, addresses, scheduler};
  Captures captures{totals, scheduler, executor};

  HandleTable<Stream> streams{"stream", kFirstStreamHandle};
  HandleTable<Event> events{"event", 0xe000'0000};
  HandleTable<Graph> graphs{"graph", 0x6a00'0000};
  HandleTable<GraphExec> graph_execs{"executable graph", 0x6e00'0000};
  std::map<std::pair<uint64_t, int>, StreamPtr> per_thread_streams;  // By thread and device.
};

}  // namespace snug::sim
