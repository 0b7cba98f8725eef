#include "model/address_space.h"

#include <bit>
#include <iterator>

namespace snug::sim {

using Origin = Mapping::Origin;

// Next fit: a freed address stays vacant for as long as possible, so a stale pointer is noticed.
uint64_t AddressSpace::claim(uint64_t bytes, uint64_t alignment, bool is_reservation) {
  if (std::max(bytes, alignment) > kDeviceAddressEnd) fail(CUDA_ERROR_OUT_OF_MEMORY);
  for (const uint64_t start : {cursor_, kFirstDeviceAddress}) {
    uint64_t address = round_up(start, alignment);
    for (auto next = claims_.lower_bound(start);
         next != claims_.end() && next->first < address + bytes; ++next) {
      address = std::max(address, round_up(next->first + next->second.bytes, alignment));
    }
    if (address + bytes > kDeviceAddressEnd) continue;
    claims_.emplace(address, Claim{bytes, is_reservation});
    cursor_ = address + bytes;
    return address;
  }
  fail(CUDA_ERROR_OUT_OF_MEMORY);
}

uint64_t AddressSpace::reserve(uint64_t bytes, uint64_t alignment) {
  if (bytes > settings_.address_space || reserved_bytes_ + bytes > settings_.address_space) {
    fail(CUDA_ERROR_OUT_OF_MEMORY);
  }
  const uint64_t address = claim(bytes, std::max(alignment, kGranularity), true);
  reserved_bytes_ += bytes;
  ++reservation_count_;
  return address;
}

void AddressSpace::free_reservation(Range range) {
  const auto found = claims_.find(range.address);
  require(
      found != claims_.end() && found->second.is_reservation && found->second.bytes == range.bytes,
      "the range must be exactly one reservation");
  require(!any_mapped(range), "nothing in the reservation may still be mapped");
  claims_.erase(found);
  reserved_bytes_ -= range.bytes;
  --reservation_count_;
}

uint64_t AddressSpace::add_handle(std::shared_ptr<Physical> physical,
                                  const CUmemAllocationProp& properties) {
  return handles_.add(std::make_shared<Handle>(Handle{std::move(physical), properties}));
}

Handle& AddressSpace::handle(uint64_t value) const {
  Handle& found = *handles_.at(value);
  if (found.references == 0) {
    violate(CUDA_ERROR_INVALID_VALUE, "memory handle " + hex(value) + " was already released");
  }
  return found;
}

uint64_t AddressSpace::retain_handle_at(uint64_t address) {
  const Mapping* mapping = mapping_at(address);
  // Libraries ask this to learn what kind of memory they have, so it breaks no rule.
  if (mapping == nullptr || mapping->origin != Origin::kMemMap) fail(CUDA_ERROR_INVALID_VALUE);
  ++handles_.at(mapping->handle)->references;
  return mapping->handle;
}

void AddressSpace::release_handle(uint64_t value) {
  --handle(value).references;
  ++totals_.releases;
  drop_if_unused(value);
}

void AddressSpace::drop_if_unused(uint64_t handle_value) {
  const Handle& found = *handles_.at(handle_value);
  if (found.references == 0 && found.mappings == 0) handles_.take(handle_value);
}

bool AddressSpace::in_one_reservation(Range range) const {
  const auto next = claims_.upper_bound(range.address);
  if (next == claims_.begin()) return false;
  const auto& [address, found] = *std::prev(next);
  return found.is_reservation && range.bytes <= found.bytes &&
         range.address - address <= found.bytes - range.bytes;
}

bool AddressSpace::any_mapped(Range range) {
  const auto next = mappings_.lower_bound(range.address + range.bytes);
  if (next == mappings_.begin()) return false;
  const Mapping& last = std::prev(next)->second;
  return last.address + last.bytes > range.address;
}

void AddressSpace::map(Range range, uint64_t handle_value) {
  Handle& mapped = handle(handle_value);
  require(range.address % kGranularity == 0, "the address must be a multiple of the granularity");
  require(range.bytes == mapped.physical->bytes, "a handle must be mapped whole",
          CUDA_ERROR_NOT_SUPPORTED);
  require(in_one_reservation(range), "the range must lie in one reservation");
  require(!any_mapped(range), "the range must not be mapped yet");
  mappings_.emplace(range.address, Mapping{Origin::kMemMap, range.address, range.bytes,
                                           mapped.physical, handle_value});
  ++mapped.mappings;
  ++mapping_count_;
  ++totals_.maps;
}

std::vector<Mapping*> AddressSpace::whole_mappings(Range range) {
  std::vector<Mapping*> found;
  for (const Piece& piece : pieces(range)) {
    require(piece.mapping->origin == Origin::kMemMap, "the range must come from cuMemMap");
    require(piece.bytes == piece.mapping->bytes, "the range must consist of whole mappings");
    found.push_back(piece.mapping);
  }
  require(!found.empty(), "the range must be mapped throughout, within one reservation");
  return found;
}

void AddressSpace::set_access(Mapping& mapping, int device, CUmemAccess_flags flags) {
  require(device == mapping.physical->device || settings_.peers,
          "the device must be able to reach the memory's owner", CUDA_ERROR_INVALID_DEVICE);
  if (settings_.false_rdma &&
      handles_.at(mapping.handle)->properties.allocFlags.gpuDirectRDMACapable) {
    fail(CUDA_ERROR_UNKNOWN);
  }
  const auto with = [&](DeviceSet set, bool member) {
    return member ? set | only(device) : set & ~only(device);
  };
  const DeviceSet readers = with(mapping.readers, flags != CU_MEM_ACCESS_FLAGS_PROT_NONE);
  if (readers > mapping.readers && grant_count_ >= settings_.max_mappings) {
    fail(CUDA_ERROR_OUT_OF_MEMORY);
  }
  grant_count_ += std::popcount(readers) - std::popcount(mapping.readers);
  mapping.readers = readers;
  mapping.writers = with(mapping.writers, flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  ++totals_.access_grants;
}

void AddressSpace::erase(Mapping& mapping) {
  if (const auto use = mapping.uses.first_outside(judge_.host())) {
    judge_.report(std::to_string(mapping.bytes) + " bytes at " + hex(mapping.address) +
                  " were unmapped or freed under work of " + judge_.stream_of(*use) +
                  " that the host has not seen finish");
  }
  mappings_.erase(uint64_t{mapping.address});
}

void AddressSpace::unmap(Range range) {
  for (Mapping* mapping : whole_mappings(range)) {
    const uint64_t handle_value = mapping->handle;
    grant_count_ -= std::popcount(mapping->readers);
    erase(*mapping);
    --handles_.at(handle_value)->mappings;
    drop_if_unused(handle_value);
    --mapping_count_;
    ++totals_.unmaps;
  }
}

uint64_t AddressSpace::add_device_block(Origin origin, std::shared_ptr<Physical> physical,
                                        uint64_t bytes, int user) {
  const uint64_t address =
      claim(physical->bytes, std::min(kGranularity, std::bit_ceil(physical->bytes)), false);
  const DeviceSet users = only(user) | only(physical->device);
  mappings_.emplace(address, Mapping{origin, address, bytes, std::move(physical), 0, users, users});
  allocation_count_ += origin == Origin::kMemAlloc;
  return address;
}

void AddressSpace::add_host_block(Origin origin, std::shared_ptr<Physical> physical, Range range,
                                  int device) {
  if (any_mapped(range)) fail(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  constexpr DeviceSet kAll = ~DeviceSet{0};
  mappings_.emplace(range.address, Mapping{origin, range.address, range.bytes, std::move(physical),
                                           0, kAll, kAll, 1, device});
}

Mapping& AddressSpace::block(Origin origin, uint64_t address) {
  const auto found = mappings_.find(address);
  require(found != mappings_.end() && found->second.origin == origin,
          "the pointer must be the start of a live allocation of the matching kind");
  return found->second;
}

void AddressSpace::remove_block(Mapping& block) {
  allocation_count_ -= block.origin == Origin::kMemAlloc;
  claims_.erase(block.address);
  erase(block);
}

Mapping* AddressSpace::opened_block(const Physical& physical) {
  for (auto& [address, mapping] : mappings_) {
    if (mapping.origin == Origin::kIpcOpen && mapping.physical.get() == &physical) return &mapping;
  }
  return nullptr;
}

bool AddressSpace::set_peer_access(int user, int owner, bool enabled) {
  if (((peers_of_[owner] & only(user)) != 0) == enabled) return false;
  peers_of_[owner] ^= only(user);
  return true;
}

Mapping* AddressSpace::mapping_at(uint64_t address) {
  const auto next = mappings_.upper_bound(address);
  if (next == mappings_.begin()) return nullptr;
  Mapping& mapping = std::prev(next)->second;
  return address - mapping.address < mapping.bytes ? &mapping : nullptr;
}

Range AddressSpace::extent_of(const Mapping& mapping) const {
  if (mapping.origin != Origin::kMemMap) return {mapping.address, mapping.bytes};
  const auto& [address, found] = *std::prev(claims_.upper_bound(mapping.address));
  return {address, found.bytes};
}

std::vector<Piece> AddressSpace::pieces(Range range) {
  std::vector<Piece> found;
  for (uint64_t done = 0; done < range.bytes; done += found.back().bytes) {
    Mapping* mapping = mapping_at(range.address + done);
    if (mapping == nullptr) return {};
    const uint64_t offset = range.address + done - mapping->address;
    found.push_back({mapping, offset, std::min(mapping->bytes - offset, range.bytes - done)});
  }
  if (found.size() > 1 && !in_one_reservation(range)) return {};
  return found;
}

bool AddressSpace::may_access(const Mapping& mapping, int device, bool writes) const {
  DeviceSet users = writes ? mapping.writers : mapping.readers;
  if (mapping.origin == Origin::kMemAlloc || mapping.origin == Origin::kIpcOpen) {
    users |= peers_of_[mapping.physical->device];
  }
  return (users & only(device)) != 0;
}

}  // namespace snug::sim
