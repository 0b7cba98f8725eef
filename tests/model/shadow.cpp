#include "model/shadow.h"

#include <algorithm>

#include "snug_replay/trace.h"

namespace snug::model {

const std::vector<snug_sim_piece>& Shadow::add(void* block, int device, std::size_t requested) {
  MODEL_CHECK(bits(block) % Allocator::kAlignment == 0);
  Entry entry{device, requested, pieces_of(device, block, replay::rounded(requested))};
  const std::lock_guard lock(mutex_);
  for (const snug_sim_piece& piece : entry.pieces) {
    MODEL_CHECK(piece.device == device || piece.device == -1);
    const std::uint64_t end = piece.offset + piece.bytes;
    const auto after = ends_.lower_bound({piece.memory, end});
    if (after != ends_.begin()) {
      const auto& [start, other_end] = *std::prev(after);
      const bool shares_a_byte = start.first == piece.memory && other_end > piece.offset;
      MODEL_CHECK(!shares_a_byte);
    }
    ends_.emplace_hint(after, std::pair(piece.memory, piece.offset), end);
  }
  const auto [added, is_new] = blocks_.emplace(block, std::move(entry));
  MODEL_CHECK(is_new);
  return added->second.pieces;
}

void Shadow::remove(void* block) {
  const std::lock_guard lock(mutex_);
  const Entry entry = std::move(blocks_.extract(block).mapped());
  const auto place = [](const snug_sim_piece& piece) {
    return std::pair(piece.memory, piece.offset);
  };
  const auto now = pieces_of(entry.device, block, replay::rounded(entry.requested));
  MODEL_CHECK(std::ranges::equal(now, entry.pieces, {}, place, place));
  for (const snug_sim_piece& piece : now) ends_.erase(place(piece));
}

}  // namespace snug::model
