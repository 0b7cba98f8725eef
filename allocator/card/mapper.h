#pragma once

#include <optional>
#include <span>
#include <vector>

#include "card/ledger.h"
#include "driver/driver.h"

namespace snug {

struct Mapping {
  Handle handle;
  Bytes size;
};

// Maps `mappings` side by side from `base` for `devices`. Leaves nothing behind if it fails.
bool map_side_by_side(Driver& driver, Address base, std::span<const Mapping> mappings,
                      std::span<const int> devices);

// Maps one device's chunks, and keeps the count.
//
// Note [Mapping budget]
// The driver runs out of room near 520,000 mappings, counted once for each device with access, and
// that ceiling may be shared by the whole machine. So a process keeps to a budget. Views are
// refused beyond it; homes never are, but chunks get larger as they use it up.
class Mapper {
 public:
  Mapper(Driver& driver, Ledger& ledger, std::size_t budget);
  ~Mapper();
  Mapper(const Mapper&) = delete;
  Mapper& operator=(const Mapper&) = delete;

  bool map(Address base, std::span<const Mapping> mappings);
  void unmap(Address address, Bytes size) noexcept;

  bool has_peer(int device) const;
  // Future mappings are open to `device`; the caller must `grant` it the present ones first.
  void add_peer(int device);
  void grant(Address address, Bytes size, int device);

  // How many more mappings the budget allows.
  std::size_t spare() const;
  // This device's part of the budget, in its own mappings.
  std::size_t share() const;

 private:
  void count(std::int64_t mappings);

  Driver& driver_;
  Stat& mappings_;
  const std::size_t budget_;
  std::vector<int> devices_;
};

}  // namespace snug
