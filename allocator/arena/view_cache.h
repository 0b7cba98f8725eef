#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "arena/chunk.h"
#include "card/card.h"

namespace snug {

// Chunks mapped a second time, side by side.
//
// Note [Aliasing]
// CUDA keeps two addresses of one byte coherent only between operations that are ordered. So free
// state is kept in home coordinates alone, where a byte has one owner at a time, and a view says
// nothing about what is free. The rules that order one owner after another then cover aliases too.
struct View {
  // Chunks that are adjacent at home as well.
  struct Stretch {
    Span* span;
    Address home;
    Bytes size;
    Bytes offset;  // in the view
  };
  struct Slot {
    Chunk* chunk;  // null once released
    Bytes offset;
  };

  Address base;
  Bytes size;
  std::vector<Stretch> stretches;
  std::vector<Slot> slots;
  std::vector<Extent*> heads;  // the blocks that live in it
  std::uint64_t last_used = 0;
  bool whole = true;    // no chunk of it has been retired
  bool coarse = false;  // some chunk of it is; see Note [Coarse chunks]
  bool pinned = false;  // a graph may hold its addresses
};

// One arena's views. They stay mapped after their blocks are freed, so that a step which repeats
// finds the ones it needs.
class ViewCache {
 public:
  explicit ViewCache(Card& card) : card_(card) {}
  ~ViewCache();
  ViewCache(const ViewCache&) = delete;
  ViewCache& operator=(const ViewCache&) = delete;

  // Oldest first.
  const std::vector<std::unique_ptr<View>>& views() const { return views_; }

  // Null if the budget or the driver has no room for it.
  View* create(const std::vector<Chunk*>& chunks);
  void add_block(View& view, Extent* head);
  void remove_block(View& view, Extent* head);

  // `chunk` is being retired: no view of it serves again. After a fence, `unmap_chunk` must follow.
  void disown(const Chunk& chunk);
  void unmap_chunk(Chunk& chunk);
  // Retires unused views, the least recently used first, until the rest have `most_mappings`.
  void shrink(std::size_t most_mappings);

  // Views that hold a block now, or come to during a capture, stay mapped until `unpin`.
  void pin();
  void unpin();
  void grant(int device);
  void check_invariants() const;

 private:
  void unmap(View& view);
  void release_addresses(std::size_t most_kept);

  Card& card_;
  std::vector<std::unique_ptr<View>> views_;
  std::deque<std::pair<Address, Bytes>> quarantine_;  // see Note [Address reuse]
  Bytes quarantined_;
  std::size_t mappings_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace snug
