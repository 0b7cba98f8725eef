#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "isolate.h"
#include "snug_replay/program.h"

namespace snug::replay {

struct Machine {
  std::uint64_t card = 0;
  std::uint64_t lag = 0;  // allocations that the host makes before queued work completes
  std::optional<std::uint64_t> spill;
};

struct Detail {
  std::size_t timeline = 0;  // operations per point of the timeline; zero for none
  bool map = false;
};

// One replay of a trace on a fresh simulated GPU. A process can hold only one, and asks it once.
class Session {
 public:
  Session(const Trace& trace, const Machine& machine, const PlayerFactory& factory);

  bool fits();
  Outcome measure(const Detail& detail);
  // The median over `rounds` warm replays of the wall time per allocate and free.
  double nanoseconds_per_pair(std::size_t rounds);

 private:
  bool play(const Op& op);

  const Trace& trace_;
  bool lagging_;
  Player* player_;
};

}  // namespace snug::replay
