#pragma once

#include <memory>
#include <unordered_map>

#include "arena/arena.h"
#include "arena/stitch_plan.h"
#include "arena/view_cache.h"

namespace snug {

// An arena of chunks mapped side by side in reserved address ranges. It grows in place and, when no
// hole fits, stitches free pieces into a view. Growth is in virtual_arena.cpp, the rest of the
// placing in stitching.cpp.
//
// Note [Address reuse]
// Libraries such as NCCL cache registrations by address, and are not told of an unmap. So growth
// moves on through the reserved range instead of refilling gaps, and the addresses of a view stay
// reserved for a while after it is gone.
class VirtualArena final : public Arena {
 public:
  // Private pools do not stitch: a checkpoint must find every block at its home again.
  VirtualArena(Card& card, PoolId pool);
  ~VirtualArena() override;

  Bytes retire_idle(Bytes wanted) override;
  Bytes idle_bytes() const override;
  Bytes largest_available(const Lane& lane, Bytes room) const override;
  void check_invariants() const override;

  ViewCache& views() { return *views_; }
  void grant(int device);
  // The chunks under a block, and its offset in the first.
  static StitchPlan chunks_of(const Extent& block);
  const Chunk* find_chunk(std::uint64_t id) const;

 private:
  struct Home : Region {
    using Region::Region;
    Chunk*& chunk_at(Address address) { return chunks[page_of(address)]; }
    std::vector<Chunk*> chunks;  // by page
  };

  Extent* acquire(Lane& lane, Bytes size, bool for_slab, Thrift thrift) override;
  Extent* reuse_view(Lane& lane, Bytes size, Thrift thrift) override;
  void unstitch(Extent* head) override;
  void for_each_head(const std::function<void(const Extent&)>& visit) const override;

  // Calls `visit(chunk, begin, end)` for the part of `run` in each chunk.
  template <class Visit>
  static void for_each_chunk(const Run& run, Visit visit) {
    for (Address at = run.begin; at < run.end;) {
      Chunk* chunk = static_cast<Home*>(run.span)->chunk_at(at);
      visit(chunk, at, std::min(run.end, chunk->end()));
      at = chunk->end();
    }
  }

  // Where growth goes on.
  struct Front {
    Bytes left() const { return end - next; }
    Home* home = nullptr;
    Address next;
    Address end;
  };

  Front& front_for(Bytes request) { return fronts_[request >= smallest_huge_]; }
  Bytes free_at(const Front& front, const Lane& lane) const;
  Extent* grow_in_place(Lane& lane, Bytes size, Bytes available);
  bool grow(Lane& lane, Bytes missing, Bytes request, Bytes available);
  bool move(Front& front, Bytes size);
  void retire(Chunk* chunk);
  bool trade_coarse(const Lane& lane, Bytes missing);
  void add_chunks(Front& front, Lane& lane, std::span<const Mapping> mappings);
  std::vector<Chunk*> idle_chunks() const;
  void release(Chunk& chunk);
  void vacate(Extent* extent);
  void drop_if_empty(Home& home);

  static StitchParts parts_of(const std::vector<Run>& runs);
  std::optional<Bytes> find_in(const View& view, const Lane& lane, Bytes size) const;
  Extent* stitch(Lane& lane, View& view, Bytes offset, Bytes size);
  void report_stitch(const Extent& head, bool made) const;

  const bool stitches_;
  std::unordered_map<std::uint64_t, Chunk> chunks_;
  std::optional<ViewCache> views_;
  std::array<Front, 2> fronts_;  // of ordinary and of coarse chunks
  Bytes reserved_with_coarse_;   // after the last coarse growth
  Bytes peak_live_;
};

}  // namespace snug
