#pragma once

#include <cstdint>
#include <vector>

#include "arena/lane.h"
#include "driver/driver.h"

namespace snug {

// One physical allocation. Its home address never changes while it lives.
struct Chunk {
  Address end() const { return home + size; }

  Span* span;
  Address home;
  Bytes size;
  Handle handle;
  std::uint64_t id;          // never reused, so that other processes can name it
  std::vector<View*> views;  // that map it as well
};

}  // namespace snug
