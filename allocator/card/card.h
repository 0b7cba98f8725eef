#pragma once

#include <functional>
#include <vector>

#include "card/fences.h"
#include "card/ledger.h"
#include "card/mapper.h"
#include "driver/driver.h"
#include "snug/options.h"

namespace snug {

// What exists of a device before CUDA is touched.
struct Desk {
  SpinLock lock;
  Ledger ledger;
  Listener listener;
  Bytes limit = kUnlimited;
  // Work that calls users' code, and so waits until the lock is let go.
  std::vector<std::function<void()>> errands;
};

// How much more a device can give.
struct Room {
  Bytes available;  // within the card and the limit
  Bytes spare;      // the part of that which leaves the headroom alone
};

// An open device: what its arenas share. Everything here is guarded by `desk.lock`.
class Card {
 public:
  Card(int device, const Options& options, Desk& desk);

  // Asks the driver, since other processes and libraries take memory too.
  Room room();
  Bytes free_bytes();
  Bytes limit() const {
    return std::min(desk.limit, options.limit ? Bytes(*options.limit) : kUnlimited);
  }
  // A cap that was lowered, or is no whole number of pages, can lie below what is reserved.
  Bytes overdrawn() const { return excess(ledger.reserved_bytes(), round_down(limit(), kPage)); }
  // Bytes by which the last `room` or growth found the headroom short.
  Bytes crowding() const { return excess(headroom_, last_free_); }

  // A capture that nobody announced shows on the stream, and a fence would break it.
  bool may_fence_for(Stream stream) {
    return fences.can_record() && !driver.is_capturing(stream.handle());
  }

  // Accounts for device memory that was taken (positive) or given back.
  void reserve(PoolId pool, std::int64_t bytes);

  void report(Event::Kind kind, Address address, Bytes size, Stream stream, PoolId pool,
              const Context& context = {}) const {
    if (desk.listener) desk.listener({kind, address.pointer(), size.count, stream, pool, context});
  }

  const Options& options;
  Desk& desk;
  Ledger& ledger;
  Driver driver;
  Fences fences;
  Mapper mapper;
  // A replay may touch what was freed, so meanwhile memory is given back only on demand.
  bool graphs_alive = false;
  std::function<void()> collect_frees;  // polls those that wait on other streams
  const Bytes total;
  const bool has_virtual_memory;

 private:
  bool try_virtual_memory();

  const Bytes headroom_;
  Bytes last_free_ = kUnlimited;
};

}  // namespace snug
