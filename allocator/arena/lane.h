#pragma once

#include "arena/small_pool.h"
#include "snug/stream.h"

namespace snug {

class Arena;

// What one stream may reuse at once in one arena.
struct Lane {
  Lane(Arena* arena, Stream stream) : arena(arena), stream(stream) {}

  Arena* const arena;
  const Stream stream;
  std::size_t blocks = 0;  // slabs, and blocks outside them
  int waiters = 0;         // requests that have let go of the lock
  bool held = false;       // see Note [Held lanes]
  Epoch last_free{};       // no hole here is later
  SmallPool small;
  LargeBins holes;
};

// Adjacent holes.
struct Run {
  Bytes size() const { return end - begin; }

  Span* span;
  Address begin;
  Address end;
};

}  // namespace snug
