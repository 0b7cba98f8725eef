// Physical memory: the cards, pinned host memory, and the allocations cut from them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>

#include "model/judge.h"
#include "model/settings.h"
#include "model/storage.h"

namespace snug::sim {

inline constexpr int kHost = -1;
inline constexpr uint64_t kGranularity = uint64_t{2} << 20;

// Without real bytes, allocations up to this size still keep their contents, so that a program's
// self-checks work. Larger pinned memory is left untouched: it may exceed the real host's.
inline constexpr uint64_t kAlwaysRealBytes = 64 << 10;

struct Gauge {
  uint64_t level = 0;
  uint64_t peak = 0;

  void raise(uint64_t bytes) { peak = std::max(peak, level += bytes); }
};

struct Physical {
  uint64_t id;
  int device;
  uint64_t bytes;
  bool imported = false;
  std::shared_ptr<Storage> storage;  // Queued work shares it. Null while no contents are kept.
  AccessLog accesses;
};

class PhysicalMemory {
 public:
  explicit PhysicalMemory(const Settings& settings) : settings_(settings) {}

  // The bytes count as used until the last reference goes.
  std::shared_ptr<Physical> create(int device, uint64_t bytes);
  // Stands for memory of the program's own, which it has pinned.
  std::shared_ptr<Physical> adopt_host(uint64_t bytes);

  // Returns a descriptor that stays the allocation's own.
  int share(Physical& physical);
  // Returns a descriptor for the caller, which keeps the memory in use wherever it travels.
  int export_descriptor(const std::shared_ptr<Physical>& physical);
  // Memory of another process counts on that process's card only.
  std::shared_ptr<Physical> import_descriptor(int fd);
  // Frees exported memory that no process refers to any more.
  void collect_exports();

  uint64_t free_bytes(int device);
  void set_foreign_bytes(int device, uint64_t bytes);
  uint64_t foreign_bytes(int device) const { return foreign_[device]; }
  const Gauge& used(int device) const { return device == kHost ? host_ : cards_[device]; }
  const Gauge& used_on_all_cards() const { return all_cards_; }
  void reset_peaks();

 private:
  const Settings& settings_;
  std::array<Gauge, kMaxDevices> cards_{};
  std::array<uint64_t, kMaxDevices> foreign_{};
  Gauge all_cards_;
  Gauge host_;
  uint64_t last_id_ = 0;
  // Both by inode, so that importing one file twice gives the judge the same bytes.
  std::map<uint64_t, std::shared_ptr<Physical>> exported_;
  std::map<uint64_t, std::weak_ptr<Physical>> imported_;
};

}  // namespace snug::sim
