// Every rule of thumb about where blocks go and how an arena grows. None affects correctness.
//
// They all settle one trade. The driver charges by the chunk, whatever its size, and a chunk with
// one live byte in it can be neither stitched nor given back. So large chunks are fast, and small
// ones fit.
#pragma once

#include <algorithm>

#include "base/units.h"
#include "card/card.h"

namespace snug::policy {

struct Slabs {
  Bytes size;
  Bytes largest_block;
};
// Where holes can be stitched, only tiny blocks are worth keeping apart, and a slab is small enough
// to fit a sliver.
constexpr Slabs kStitchedSlabs{256_KiB, 8_KiB};
constexpr Slabs kWholeSlabs{kPage, kLargestSmall};

// Modest blocks take the far end of a wide hole, so that survivors cluster and pin few chunks.
constexpr Bytes offset_in_hole(Bytes size, Bytes hole) {
  return size < 64_MiB && hole >= 32_MiB ? hole - size : 0_B;
}

// Note [Coarse chunks]
// A request for much of the card would take thousands of ordinary chunks, so it gets coarse ones.
// Survivors among those would waste too much. So they lie in spans of their own, which other
// requests use only as a last resort; to grow, those trade idle coarse chunks for ordinary ones.
constexpr Bytes kCoarseChunk = 128_MiB;
constexpr Bytes smallest_huge(Bytes card) { return std::max(card / 2, 4_GiB); }
// Each trade costs a fence and the views of what goes, so few are made.
constexpr Bytes coarse_to_trade(Bytes missing, Bytes card) { return missing + card / 8; }

struct Growth {
  Bytes request;
  Bytes missing;
  Bytes reserved;
  Bytes available;
  std::size_t spare_mappings;
  bool coarse;
};

// The next chunk of a growth.
inline Bytes chunk_size(const Growth& growth) {
  const Bytes card = growth.reserved + growth.available;
  const bool roomy = growth.reserved + growth.missing <= card / 5 * 3;
  // A filling card gets chunks below the 20 MiB pages of PyTorch's expandable segments, so that a
  // survivor pins less here than there.
  constexpr Bytes kWhenFilling = 16_MiB;
  const Bytes share = card / 4096;
  Bytes most = roomy ? std::clamp(share, 8_MiB, 64_MiB) : std::min(share, kWhenFilling);
  const Bytes least = roomy ? most / 2 : kPage;
  // A large request can afford larger ones, since only its two ends are partial.
  most = std::max(most, std::min({growth.request / 128, card / 256, kWhenFilling}));
  if (growth.coarse) most = std::max(most, std::min(growth.request / 64, kCoarseChunk));
  // The rest of the card must fit what is left of the budget; see Note [Mapping budget].
  const Bytes thrifty = round_up(growth.available / (growth.spare_mappings + 1) / 2, kPage);
  most = std::max({round_down(most, kPage), thrifty, kPage});
  return std::min(std::clamp(growth.missing, round_down(least, kPage), most), growth.available);
}

struct Choice {
  Bytes growth;  // that would serve the request without stitching
  Bytes reserved;
  Bytes peak_live;
  Room room;
  std::size_t mappings_made;  // for views, ever
};

// Growing is paid once in memory, and stitching again for every new shape. So each mapping made
// earns the right to some slack, and a job that keeps stitching soon has enough to stop.
inline bool prefers_growth(const Choice& choice) {
  const Bytes card = choice.reserved + choice.room.available;
  const Bytes earned = choice.peak_live + 1_MiB * choice.mappings_made;
  return choice.growth <= choice.room.spare &&
         choice.reserved + choice.growth <= std::min(earned, card - card / 10);
}

// Streams that take turns leave holes wherever they happen to, and the next turn then needs new
// views. Pooling the holes at a change of stream, when little is live, starts each turn alike.
constexpr bool is_lull(Bytes live, Bytes trough, Bytes reserved) {
  return live < (trough + reserved) / 2;
}
constexpr Bytes kAllocatedBetweenLulls = 64_MiB;

}  // namespace snug::policy
