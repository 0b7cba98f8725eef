#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace snug::replay {

inline constexpr std::uint64_t kSearchStep = std::uint64_t{2} << 20;

// A multiple of `kSearchStep`, from `least` to `most`, that is enough while one step less is not.
// Strides double until one is enough, and bisection follows. A smaller size may be enough as well:
// a full card makes an allocator release memory sooner, which changes all later placement.
template <class Predicate>
std::optional<std::uint64_t> smallest(std::uint64_t least, std::uint64_t most, Predicate enough) {
  const std::uint64_t first = std::max<std::uint64_t>(1, (least + kSearchStep - 1) / kSearchStep);
  const std::uint64_t last = most / kSearchStep;
  std::uint64_t low = first - 1;
  std::uint64_t high = low;
  for (std::uint64_t stride = 4; high == low; stride *= 2) {
    if (low >= last) return std::nullopt;
    high = std::min(low + stride, last);
    if (!enough(high * kSearchStep)) low = high;
  }
  while (high - low > 1) {
    const std::uint64_t middle = (low + high) / 2;
    (enough(middle * kSearchStep) ? high : low) = middle;
  }
  return high * kSearchStep;
}

}  // namespace snug::replay
