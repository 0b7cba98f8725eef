#pragma once

#include <array>
#include <vector>

#include "arena/chunk.h"

namespace snug {

// Chunks to map side by side, and where among them the block begins.
struct StitchPlan {
  std::vector<Chunk*> chunks;
  Bytes offset;
};

// Free memory, as far as a view can use it. Only whole chunks can be mapped, so a stitched block is
// the free end of one chunk, any number of wholly free ones, and the free start of another.
class StitchParts {
 public:
  // Bytes `begin` to `end` of `chunk` are free. Call in address order.
  void add(Chunk* chunk, Address begin, Address end);

  // The largest block that can be stitched.
  Bytes capacity() const;
  // `size` must be within the capacity.
  StitchPlan plan(Bytes size) const;

 private:
  struct Part {
    Chunk* chunk = nullptr;
    Bytes size;
  };

  // The smallest tail of at least `size`, or else the largest, that is not in the head's chunk.
  Part tail_for(Bytes size, const Part& head) const;
  Bytes capacity_with(const Part& head) const;

  std::array<Part, 2> heads_;  // the largest two, since the first may rule out the largest tail
  std::vector<Chunk*> whole_;
  Bytes whole_bytes_;
  std::vector<Part> tails_;
};

}  // namespace snug
