#include "arena/stitch_plan.h"

namespace snug {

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
  for (auto chunk = whole_.begin(); gathered + largest_tail < size; ++chunk) {
    plan.chunks.push_back(*chunk);
    gathered += (*chunk)->size;
  }
  if (gathered < size) plan.chunks.push_back(tail_for(size - gathered, head).chunk);
  return plan;
}

}  // namespace snug
