// The process's unified address space: reservations, handles, mappings and access rights.
// Where cuda.h leaves a rule open, the stricter reading is taken.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "model/handle_table.h"
#include "model/judge.h"
#include "model/physical.h"

namespace snug::sim {

// Device addresses lie just above what Linux gives a process, so none is ever a host address.
inline constexpr uint64_t kFirstDeviceAddress = uint64_t{1} << 47;
inline constexpr uint64_t kDeviceAddressEnd = uint64_t{1} << 48;

constexpr bool is_device_address(uint64_t address) { return address >= kFirstDeviceAddress; }

using DeviceSet = uint32_t;
constexpr DeviceSet only(int device) { return DeviceSet{1} << device; }

struct Mapping {
  enum class Origin { kMemMap, kMemAlloc, kIpcOpen, kHostAlloc, kHostRegister };

  Origin origin;
  uint64_t address;
  uint64_t bytes;
  std::shared_ptr<Physical> physical;
  uint64_t handle = 0;  // For kMemMap.
  DeviceSet readers = 0;
  DeviceSet writers = 0;
  uint32_t opens = 1;  // For kIpcOpen.
  int pinned_by = 0;   // For host memory: the device that was current.
  VectorClock uses;    // The work that has gone through these addresses.
};

// The part of a range that lies in one mapping.
struct Piece {
  Mapping* mapping;
  uint64_t offset;
  uint64_t bytes;
};

struct Handle {
  std::shared_ptr<Physical> physical;
  CUmemAllocationProp properties;
  uint64_t references = 1;
  uint64_t mappings = 0;
};

struct Range {
  uint64_t address;
  uint64_t bytes;
};

class AddressSpace {
 public:
  AddressSpace(const Settings& settings, Totals& totals, Judge& judge)
      : settings_(settings), totals_(totals), judge_(judge) {}

  // Virtual memory management.
  uint64_t reserve(uint64_t bytes, uint64_t alignment);
  void free_reservation(Range range);
  uint64_t add_handle(std::shared_ptr<Physical> physical, const CUmemAllocationProp& properties);
  Handle& handle(uint64_t value) const;
  uint64_t retain_handle_at(uint64_t address);
  void release_handle(uint64_t value);
  void map(Range range, uint64_t handle_value);
  // The mappings that make up `range` exactly.
  std::vector<Mapping*> whole_mappings(Range range);
  void set_access(Mapping& mapping, int device, CUmemAccess_flags flags);
  void unmap(Range range);

  // Memory that comes with an address: device memory gets a new one, host memory keeps its own.
  uint64_t add_device_block(Mapping::Origin origin, std::shared_ptr<Physical> physical,
                            uint64_t bytes, int user);
  void add_host_block(Mapping::Origin origin, std::shared_ptr<Physical> physical, Range range,
                      int device);
  Mapping& block(Mapping::Origin origin, uint64_t address);
  void remove_block(Mapping& block);
  Mapping* opened_block(const Physical& physical);

  // Returns whether anything changed. Peer access does not cover kMemMap mappings.
  bool set_peer_access(int user, int owner, bool enabled);

  Mapping* mapping_at(uint64_t address);
  // The reservation or block around a mapping.
  Range extent_of(const Mapping& mapping) const;
  // Empty unless the range is mapped throughout, within one reservation or block.
  std::vector<Piece> pieces(Range range);
  bool may_access(const Mapping& mapping, int device, bool writes) const;

  uint64_t handle_count() const { return handles_.size(); }
  uint64_t mapping_count() const { return mapping_count_; }
  uint64_t allocation_count() const { return allocation_count_; }
  uint64_t reservation_count() const { return reservation_count_; }
  uint64_t reserved_bytes() const { return reserved_bytes_; }

 private:
  struct Claim {
    uint64_t bytes;
    bool is_reservation;
  };

  uint64_t claim(uint64_t bytes, uint64_t alignment, bool is_reservation);
  bool in_one_reservation(Range range) const;
  bool any_mapped(Range range);
  void erase(Mapping& mapping);
  void drop_if_unused(uint64_t handle_value);

  const Settings& settings_;
  Totals& totals_;
  Judge& judge_;
  HandleTable<Handle> handles_{"memory handle", 0x4a00'0000};
  std::map<uint64_t, Claim> claims_;
  std::map<uint64_t, Mapping> mappings_;
  std::array<DeviceSet, kMaxDevices> peers_of_{};
  uint64_t cursor_ = kFirstDeviceAddress;
  uint64_t reserved_bytes_ = 0;
  uint64_t reservation_count_ = 0;
  uint64_t mapping_count_ = 0;
  uint64_t allocation_count_ = 0;
  uint64_t grant_count_ = 0;
};

constexpr uint64_t round_up(uint64_t value, uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}

}  // namespace snug::sim
