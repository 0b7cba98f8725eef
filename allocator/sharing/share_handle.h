#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

namespace snug {

// Names one exporting allocator among all that ever ran.
using Nonce = std::array<std::uint64_t, 2>;

// Says which chunks make up a shared block, and whom to ask for them. Receivers cache by these
// bytes, so equal handles must mean the same memory for ever.
struct ShareHandle {
  struct Part {
    std::uint64_t chunk;
    Bytes size;
  };

  std::string encode() const;
  // Throws `Error` for anything that `encode` did not write.
  static ShareHandle decode(std::string_view bytes);

  Nonce exporter;
  std::int32_t device;  // as the exporter numbers it
  std::vector<Part> parts;
};

}  // namespace snug
