#pragma once

#include <array>

#include "arena/arena.h"
#include "snug/errors.h"
#include "spill/host_budget.h"

namespace snug {

// Works out why a request failed, in one pass over the arenas.
class Diagnoser {
 public:
  // `stitchable` is the free memory that the request could have used, had there been enough.
  Diagnoser(Card& card, Bytes request, Bytes stitchable)
      : card_(card), request_(request), stitchable_(stitchable) {}

  void count(const Arena& arena);
  Diagnosis conclude(const HostBudget& host, bool may_spill);

 private:
  void count_live(const Arena& arena, const Extent& block);
  Bytes leaked() const;
  std::pair<Verdict, Bytes> judge(Bytes free, Bytes outside) const;

  Card& card_;
  const Bytes request_;
  const Bytes stitchable_;
  Bytes live_;
  Bytes pending_;
  Bytes pools_;
  Bytes slivers_;
  Bytes spilled_;
  // Live bytes by when they were allocated, in equal parts of all bytes ever allocated.
  std::array<Bytes, 8> by_age_;
  std::vector<BlockInfo> largest_;
};

}  // namespace snug
