#pragma once

#include <cstddef>

#include "json.h"
#include "snug_replay/program.h"

namespace snug::replay {

// Where the live blocks lie in the card's physical memory, once `player` has played `last_op`.
// One entry per driver allocation: its `bytes`, and `blocks` as [offset, bytes, allocation], where
// allocations are numbered from zero in trace order. A block that spans entries appears in each.
Json memory_map(const Trace& trace, std::size_t last_op, Player& player);

}  // namespace snug::replay
