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
  } else if (to_end && end - begin > head_.size) {
    head_ = {chunk, end - begin};
  }
}

StitchParts::Part StitchParts::tail_for(Bytes size) const {
  Part best;
  for (const Part& tail : tails_) {
    if (tail.chunk == head_.chunk) continue;
    if (best.size < size ? tail.size > best.size : tail.size >= size && tail.size < best.size) {
      best = tail;
    }
  }
  return best;
}

Bytes StitchParts::capacity() const {
  return head_.size + whole_bytes_ + tail_for(kUnlimited).size;
}

StitchPlan StitchParts::plan(Bytes size) const {
  StitchPlan plan;
  Bytes gathered = head_.size;
  if (head_.chunk) plan = {{head_.chunk}, head_.chunk->size - head_.size};
  const Bytes largest_tail = tail_for(kUnlimited).size;
  for (auto chunk = whole_.begin(); gathered + largest_tail < size; ++chunk) {
    plan.chunks.push_back(*chunk);
    gathered += (*chunk)->size;
  }
  if (gathered < size) plan.chunks.push_back(tail_for(size - gathered).chunk);
  return plan;
}

}  // namespace snug
