#include "arena/view_cache.h"

#include <algorithm>

#include "base/scope_exit.h"

namespace snug {
namespace {

constexpr std::size_t kMostViews = 1024;
constexpr std::size_t kMostQuarantined = 256;

}  // namespace

ViewCache::~ViewCache() {
  for (const auto& view : views_) unmap(*view);
  release_addresses(0);
}

View* ViewCache::create(const std::vector<Chunk*>& chunks) {
  Mapper& mapper = card_.mapper;
  if (views_.size() >= kMostViews || mapper.spare() < chunks.size() + mapper.share() / 8) {
    shrink(mappings_ - std::min(mappings_, mappings_ / 4 + chunks.size()));
  }
  card_.fences.advance_actions();
  if (mapper.spare() < chunks.size()) return nullptr;

  auto view = std::make_unique<View>();
  std::vector<Mapping> mappings;
  for (Chunk* chunk : chunks) {
    auto& stretches = view->stretches;
    if (stretches.empty() || stretches.back().span != chunk->span ||
        stretches.back().home + stretches.back().size != chunk->home) {
      stretches.push_back({chunk->span, chunk->home, 0_B, view->size});
    }
    stretches.back().size += chunk->size;
    view->slots.push_back({chunk, view->size});
    view->size += chunk->size;
    view->coarse |= chunk->span->coarse;
    mappings.push_back({chunk->handle, chunk->size});
  }

  auto base = card_.driver.reserve(view->size);
  if (!base) {
    release_addresses(0);
    base = card_.driver.reserve(view->size);
    if (!base) return nullptr;
  }
  ScopeExit roll_back([&, size = view->size] { card_.driver.unreserve(*base, size); });
  if (!mapper.map(*base, mappings)) return nullptr;
  roll_back.dismiss();

  view->base = *base;
  for (Chunk* chunk : chunks) chunk->views.push_back(view.get());
  mappings_ += chunks.size();
  ++card_.ledger.rest.num_views_made;
  return views_.emplace_back(std::move(view)).get();
}

void ViewCache::add_block(View& view, Extent* head) {
  view.heads.push_back(head);
  view.pinned |= card_.fences.capturing();
}

void ViewCache::remove_block(View& view, Extent* head) {
  std::erase(view.heads, head);
  view.last_used = ++clock_;
}

void ViewCache::disown(const Chunk& chunk) {
  for (View* view : chunk.views) view->whole = false;
}

void ViewCache::unmap_chunk(Chunk& chunk) {
  for (View* view : chunk.views) {
    View::Slot& slot = *std::ranges::find(view->slots, &chunk, &View::Slot::chunk);
    card_.mapper.unmap(view->base + slot.offset, chunk.size);
    slot.chunk = nullptr;
  }
  chunk.views.clear();
}

void ViewCache::shrink(std::size_t most_mappings) {
  std::vector<std::unique_ptr<View>*> unused;
  for (auto& view : views_) {
    if (view->heads.empty() && !view->pinned) unused.push_back(&view);
  }
  std::ranges::sort(unused, {},
                    [](auto* view) { return std::pair((*view)->whole, (*view)->last_used); });
  for (std::unique_ptr<View>* view : unused) {
    if (mappings_ <= most_mappings && (*view)->whole) break;
    mappings_ -= (*view)->slots.size();
    card_.fences.afterwards(
        [this, retired = std::shared_ptr(std::move(*view))] { unmap(*retired); });
  }
  std::erase(views_, nullptr);
}

void ViewCache::unmap(View& view) {
  for (const View::Slot& slot : view.slots) {
    if (!slot.chunk) continue;
    card_.mapper.unmap(view.base + slot.offset, slot.chunk->size);
    std::erase(slot.chunk->views, &view);
  }
  quarantine_.emplace_back(view.base, view.size);
  quarantined_ += view.size;
  release_addresses(kMostQuarantined);
}

void ViewCache::release_addresses(std::size_t most_kept) {
  for (; quarantine_.size() > most_kept || quarantined_ > card_.total * 4;
       quarantine_.pop_front()) {
    const auto [base, size] = quarantine_.front();
    card_.driver.unreserve(base, size);
    quarantined_ -= size;
  }
}

void ViewCache::pin() {
  for (const auto& view : views_) view->pinned |= !view->heads.empty();
}

void ViewCache::unpin() {
  for (const auto& view : views_) view->pinned = false;
}

void ViewCache::grant(int device) {
  for (const auto& view : views_) {
    for (const View::Slot& slot : view->slots) {
      if (slot.chunk) card_.mapper.grant(view->base + slot.offset, slot.chunk->size, device);
    }
  }
}

void ViewCache::check_invariants() const {
  std::size_t mappings = 0;
  for (const auto& view : views_) {
    mappings += view->slots.size();
    for (const View::Slot& slot : view->slots) {
      SNUG_INVARIANT(slot.chunk ? std::ranges::count(slot.chunk->views, view.get()) == 1
                                : !view->whole);
    }
    for (const Extent* head : view->heads) {
      // Each piece must be what the view maps at the block's addresses.
      Bytes offset = head->address - view->base;
      for (const Extent* piece = head->next; piece; piece = piece->link_next) {
        const View::Stretch& stretch =
            *(std::ranges::upper_bound(view->stretches, offset, {}, &View::Stretch::offset) - 1);
        SNUG_INVARIANT(piece->is(Extent::State::kPiece) && piece->span == stretch.span);
        SNUG_INVARIANT(piece->address == stretch.home + (offset - stretch.offset));
        SNUG_INVARIANT(piece->end() <= stretch.home + stretch.size);
        offset += piece->size;
      }
      SNUG_INVARIANT(head->view == view.get() && view->base + offset == head->end());
    }
  }
  SNUG_INVARIANT(mappings == mappings_);
}

}  // namespace snug
