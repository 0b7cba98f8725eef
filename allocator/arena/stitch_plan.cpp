#include "arena/stitch_plan.h"

#include <algorithm>
#include <span>

namespace snug {
namespace {

// Chunks that are adjacent at home.
using Row = std::span<Chunk* const>;

// A view of few long rows is the likeliest to be free again as a whole.
std::vector<Row> rows_longest_first(const std::vector<Chunk*>& chunks) {
  std::vector<Row> rows;
  for (auto first = chunks.begin(), next = first; first != chunks.end(); first = next) {
    while (++next != chunks.end() && next[-1]->end() == (*next)->home) {
    }
    rows.emplace_back(first, next);
  }
  std::ranges::stable_sort(rows, std::greater{},
                           [](Row row) { return row.back()->end() - row.front()->home; });
  return rows;
}

}  // namespace

void StitchParts::add(Chunk* chunk, Address begin, Address end) {
  const bool from_start = begin == chunk->home;
  const bool to_end = end == chunk->end();
  if (from_start && to_end) {
    whole_.push_back(chunk);
    whole_bytes_ += chunk->size;
  } else if (from_start) {
    tails_.push_back({chunk, end - begin});
  } else if (to_end && end - begin > heads_[1].size) {
    heads_[1] = {chunk, end - begin};
    if (heads_[1].size > heads_[0].size) std::swap(heads_[0], heads_[1]);
  }
}

StitchParts::Part StitchParts::tail_for(Bytes size, const Part& head) const {
  Part best;
  for (const Part& tail : tails_) {
    if (tail.chunk == head.chunk) continue;
    if (best.size < size ? tail.size > best.size : tail.size >= size && tail.size < best.size) {
      best = tail;
    }
  }
  return best;
}

Bytes StitchParts::capacity_with(const Part& head) const {
  return head.size + whole_bytes_ + tail_for(kUnlimited, head).size;
}

Bytes StitchParts::capacity() const {
  return std::max(capacity_with(heads_[0]), capacity_with(heads_[1]));
}

StitchPlan StitchParts::plan(Bytes size) const {
  const Part& head = heads_[capacity_with(heads_[0]) < size];
  StitchPlan plan;
  Bytes gathered = head.size;
  if (head.chunk) plan = {{head.chunk}, head.chunk->size - head.size};
  const Bytes largest_tail = tail_for(kUnlimited, head).size;
  for (const Row row : rows_longest_first(whole_)) {
    for (auto chunk = row.begin(); chunk != row.end() && gathered + largest_tail < size; ++chunk) {
      plan.chunks.push_back(*chunk);
      gathered += (*chunk)->size;
    }
  }
  if (gathered < size) plan.chunks.push_back(tail_for(size - gathered, head).chunk);
  return plan;
}

}  // namespace snug
