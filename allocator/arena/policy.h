// Every rule of thumb about where blocks go and how an arena grows. None affects correctness.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "base/units.h"
#include "card/card.h"

namespace snug::policy {

inline std::size_t knob(const char* n, std::size_t d) { return getenv(n) ? atoll(getenv(n)) : d; }
#define KNOB(n, d) inline const std::size_t n = knob(#n, d)
KNOB(TINY, 32);
KNOB(TSLAB, 512);
KNOB(SSLAB, 2048);
KNOB(FAR, 32);
KNOB(WIDE, 256);
KNOB(GMAX, 64);
KNOB(GLOW, 4);
KNOB(DH, 1024);
KNOB(LEAST, 4);
KNOB(EARN, 512);
KNOB(ROOM, 80);
KNOB(A, 0);
KNOB(B, 0);
KNOB(C, 0);
KNOB(D, 0);
KNOB(E, 0);
KNOB(F, 0);
KNOB(G, 0);
KNOB(H, 0);

// Tiny blocks often outlive their neighbours, so they have slabs of their own, and small ones.
inline unsigned tier_of(Bytes size) { return size > 1_KiB * TINY; }
inline Bytes slab_size(unsigned tier) { return 1_KiB * (tier ? SSLAB : TSLAB); }

// Where in a hole a block goes. Modest blocks take the far end of a wide one, so that those which
// survive lie together and pin few chunks.
inline Bytes offset_in_hole(Bytes size, Bytes hole) {
  return size < 1_MiB * FAR && hole >= 1_MiB * WIDE ? hole - size : 0_B;
}

struct Growth {
  Bytes request;
  Bytes missing;
  Bytes reserved;
  Bytes available;
  std::size_t spare_mappings;
};

inline Bytes power_below(Bytes size) { return std::max(kPage, Bytes(std::bit_floor(size.count))); }

inline Bytes chunk_size(const Growth& g) {
  const Bytes most = power_below(std::clamp(g.available / DH, 1_MiB * GLOW, 1_MiB * GMAX));
  const Bytes size =
      std::max(power_below(most / LEAST), std::min({most, power_below(g.request), g.missing}));
  const Bytes thrifty = round_up(g.available / (g.spare_mappings / 2 + 1), kPage);
  return std::min(std::max(size, std::min(thrifty, g.missing)), g.available);
}

struct Choice {
  Bytes growth;  // that would serve the request without stitching
  Bytes reserved;
  Bytes peak_live;
  Room room;
  std::size_t mappings_made;
};

inline bool prefers_growth(const Choice& c) {
  return c.growth <= c.room.spare &&
         c.reserved + c.growth <= std::min(c.peak_live + 1_KiB * EARN * c.mappings_made,
                                           (c.reserved + c.room.available) / 100 * ROOM);
}

}  // namespace snug::policy
