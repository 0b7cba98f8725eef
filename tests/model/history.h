#pragma once

#include <map>
#include <vector>

#include "model/gpu.h"

namespace snug::model {

// One device's memory as its events tell it, as a memory viewer would rebuild it.
class History {
 public:
  // A listener must not throw, so a senseless event is reported by the next `check`.
  void hear(const Event& event);
  void check(const std::vector<SegmentInfo>& snapshot) const;

 private:
  using Ranges = std::map<std::uint64_t, std::uint64_t>;  // ends by starts; neighbours are joined
  using Blocks = std::map<std::uint64_t, std::pair<std::size_t, BlockState>>;

  static void add(Ranges& ranges, std::uint64_t begin, std::uint64_t end);
  Ranges::iterator range_around(std::uint64_t begin, std::uint64_t end);
  void apply(const Event& event);

  Ranges mapped_;
  Blocks blocks_;
  std::string complaint_;
};

}  // namespace snug::model
