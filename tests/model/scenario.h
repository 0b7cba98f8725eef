// Everything about a run follows from its seed.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/operations.h"
#include "snug/options.h"

namespace snug::model {

// Fails the `first` driver call that the allocator makes, then one in every `period`, if not zero.
struct Faults {
  std::uint64_t first = 0;
  std::uint64_t period = 0;
  int code = 0;
};

struct Scenario {
  explicit Scenario(std::uint64_t seed, unsigned threads = 1);

  // What one thread does.
  std::vector<Op> operations(std::size_t count, unsigned thread = 0) const;
  // Any size, from any number: mostly such that the slots fill the card.
  std::size_t size_from(std::uint64_t number) const;

  std::uint64_t seed;
  unsigned threads;
  unsigned features;
  int devices;
  unsigned streams;  // of each device and thread
  unsigned slots;    // of each thread
  std::size_t card;
  std::size_t usual_size;
  bool real_bytes;
  bool listens;  // which turns the fast path off
  bool reclaims;
  bool scarce;          // the driver may refuse memory, addresses or mappings
  std::string machine;  // the simulator's settings
  Options options;
  Faults faults;
};

}  // namespace snug::model
