#pragma once

#include <cstdint>
#include <vector>

#include "base/units.h"
#include "snug/inspection.h"

namespace snug {

class Span;
struct Lane;
struct Slab;
struct View;

// What few blocks have, kept out of the way of the rest.
struct Notes {
  Context context;
  std::vector<Stream> streams;  // from `record_stream`
  int waits = 0;                // events and fences that a pending free still needs
  Notes* link_next = nullptr;
};

// A run of addresses in one state. Extents tile a span; the exception is the head of a stitched
// block, which stands at its view's address and lists the pieces that do the tiling.
struct alignas(32) Extent {
  enum class State : std::uint8_t {
    kHole,     // free, in the bins of `lane`
    kBlock,    // allocated, in the block table
    kPending,  // freed, and waiting on other streams
    kCached,   // freed, and kept whole for the next request of its size
    kSlab,     // cut into small blocks
    kPiece,    // part of a stitched block
    kRetired,  // about to go back to the driver
    kVacant,   // addresses with no memory behind them
  };

  Extent() : link_prev(nullptr), freed_in() {}

  Address end() const { return address + size; }
  bool is(State other) const { return state == other; }

  Address address;
  Bytes size;
  Extent* prev = nullptr;
  Extent* next = nullptr;       // in a stitched head, the first piece
  Extent* link_next = nullptr;  // in the bin, bucket, cache or piece list that the state implies
  union {
    Extent* link_prev;  // kHole
    Bytes born;         // kBlock: the bytes that the device had allocated before it
  };
  union {
    Epoch freed_in;   // kHole
    Bytes requested;  // kBlock, kPending
    Slab* slab;       // kSlab
  };
  Lane* lane = nullptr;
  Span* span = nullptr;    // null in a stitched head
  View* view = nullptr;    // meaningful only there
  Notes* notes = nullptr;  // null unless kBlock or kPending
  State state = State::kVacant;
  bool in_slab = false;
  std::uint16_t bin = 0;
};

}  // namespace snug
