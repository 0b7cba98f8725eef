// The settings of the simulated machine. docs/simulator.md documents each.
#pragma once

#include <cstdint>
#include <string_view>

namespace snug::sim {

inline constexpr int kMaxDevices = 16;

enum Verdict : uint64_t { kJudgeOff, kJudgeAborts, kJudgeCounts };

// All fields are numbers, so that one table can parse and report them.
struct Settings {
  uint64_t card = uint64_t{16} << 30;
  uint64_t devices = 1;
  uint64_t peers = 1;
  uint64_t host_memory = uint64_t{64} << 30;
  uint64_t real_bytes = 0;
  uint64_t judge = kJudgeAborts;
  uint64_t lag = 0;
  uint64_t lag_seed = 0;
  uint64_t vmm = 1;
  uint64_t ctx_events = 1;
  uint64_t address_space = uint64_t{1} << 47;
  uint64_t withheld = 0;
  uint64_t max_mappings = 200'000;
  uint64_t false_rdma = 0;
  uint64_t blocking_unmap = 0;
  uint64_t capability = 80;

  // These settings changed by "key:value,...". Both throw std::invalid_argument.
  Settings with(std::string_view conf) const;
  uint64_t get(std::string_view key) const;
};

}  // namespace snug::sim
