#include "card/mapper.h"

#include <algorithm>
#include <atomic>

#include "base/scope_exit.h"
#include "snug/errors.h"

namespace snug {
namespace {

std::atomic<std::int64_t> process_mappings = 0;
std::atomic<std::size_t> process_mappers = 0;

}  // namespace

bool map_side_by_side(Driver& driver, Address base, std::span<const Mapping> mappings,
                      std::span<const int> devices) {
  Address end = base;
  ScopeExit roll_back([&] {
    for (auto mapping = mappings.begin(); base < end; base += mapping++->size) {
      driver.unmap(base, mapping->size);
    }
  });
  for (const Mapping& mapping : mappings) {
    if (!driver.map(end, mapping.size, mapping.handle)) return false;
    end += mapping.size;
  }
  if (!driver.grant(base, end - base, devices)) return false;
  roll_back.dismiss();
  return true;
}

Mapper::Mapper(Driver& driver, Ledger& ledger, std::size_t budget)
    : driver_(driver), mappings_(ledger.rest.mappings), budget_(budget), devices_{driver.device()} {
  ++process_mappers;
}

Mapper::~Mapper() { --process_mappers; }

bool Mapper::map(Address base, std::span<const Mapping> mappings) {
  if (!map_side_by_side(driver_, base, mappings, devices_)) return false;
  count(std::ssize(mappings));
  return true;
}

void Mapper::unmap(Address address, Bytes size) noexcept {
  driver_.unmap(address, size);
  count(-1);
}

bool Mapper::has_peer(int device) const {
  return std::ranges::find(devices_, device) != devices_.end();
}

void Mapper::add_peer(int device) {
  devices_.push_back(device);
  process_mappings += mappings_.current;
}

void Mapper::grant(Address address, Bytes size, int device) {
  if (!driver_.grant(address, size, {&device, 1})) {
    throw Error("snugalloc: the driver has no memory left for device " + std::to_string(device) +
                " to reach the mappings of device " + std::to_string(driver_.device()));
  }
}

std::size_t Mapper::spare() const {
  return (budget_ - std::min<std::size_t>(budget_, process_mappings)) / devices_.size();
}

std::size_t Mapper::share() const { return budget_ / process_mappers / devices_.size(); }

void Mapper::count(std::int64_t mappings) {
  change(mappings_, mappings);
  process_mappings += mappings * std::ssize(devices_);
}

}  // namespace snug
