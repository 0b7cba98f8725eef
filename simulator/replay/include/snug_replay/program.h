// Turns an allocator into a replay program: implement `Player` and call `run_program` from `main`.
// The simulated GPU does the measuring, so every allocator is measured in the same way.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "snug_replay/trace.h"

struct CUstream_st;

namespace snug::replay {

struct AddressRange {
  const void* start = nullptr;
  std::uint64_t bytes = 0;
};

// An allocator on device 0. Each replay makes one in a process of its own, and never destroys it.
class Player {
 public:
  virtual ~Player() = default;

  // Forward this to `replay::play`, so that no virtual call is left inside a timed loop.
  virtual bool play(std::span<const Op> ops) = 0;
  virtual const void* address(std::uint32_t slot) const = 0;
  // Ranges that between them cover all reserved memory.
  virtual std::vector<AddressRange> segments() = 0;

  static void synchronize();
};

struct Setup {
  std::uint32_t slots = 0;
  std::vector<CUstream_st*> streams;   // by `Op::stream`
  std::optional<std::uint64_t> spill;  // a budget that replaces the configured one
};

using PlayerFactory = std::function<std::unique_ptr<Player>(const Setup&)>;

// Prints one JSON object and returns the exit status. `--help` lists the arguments.
int run_program(int argc, char** argv, const PlayerFactory& factory);

}  // namespace snug::replay
