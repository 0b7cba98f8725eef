// The real bytes behind an address range.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "model/address_space.h"

namespace snug::sim {

// Eight-byte words that start at `first` and grow by `step`.
struct Sequence {
  uint64_t first;
  uint64_t step;
};

// Keeps its pages alive, so that queued work can hold it.
class Contents {
 public:
  // No pieces means pageable host memory. Device bytes are stored XORed with `device_mask`.
  Contents(const std::vector<Piece>& pieces, Range range, uint8_t device_mask);

  // A copy of host memory as it is now.
  Contents snapshot() const;

  void copy_from(const Contents& source) const;
  void fill(Sequence sequence) const;
  std::optional<uint64_t> first_difference(Sequence sequence) const;
  // For one unmasked piece. Hands whole pages back instead of touching them.
  void zero() const;

 private:
  struct Extent {
    uint64_t start;  // Within the range.
    uint64_t bytes;
    uint8_t* data;
    uint8_t mask;
    std::shared_ptr<Storage> owner;
  };

  template <typename Visit>
  void for_each_part(uint64_t start, uint64_t bytes, Visit visit) const;
  void read(uint64_t start, uint8_t* into, uint64_t bytes) const;
  void write(uint64_t start, const uint8_t* from, uint64_t bytes) const;

  uint64_t bytes_;
  std::vector<Extent> extents_;
};

}  // namespace snug::sim
