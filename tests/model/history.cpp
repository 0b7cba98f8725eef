#include "model/history.h"

namespace snug::model {

void History::add(Ranges& ranges, std::uint64_t begin, std::uint64_t end) {
  auto after = ranges.lower_bound(begin);
  MODEL_CHECK(after == ranges.end() || after->first >= end);
  if (after != ranges.end() && after->first == end) {
    end = after->second;
    after = ranges.erase(after);
  }
  if (after != ranges.begin()) {
    const auto before = std::prev(after);
    MODEL_CHECK(before->second <= begin);
    if (before->second == begin) begin = before->first;
  }
  ranges[begin] = end;
}

History::Ranges::iterator History::range_around(std::uint64_t begin, std::uint64_t end) {
  const auto after = mapped_.upper_bound(begin);
  MODEL_CHECK(after != mapped_.begin() && std::prev(after)->second >= end);
  return std::prev(after);
}

void History::apply(const Event& event) {
  const std::uint64_t begin = bits(event.address);
  const std::uint64_t end = begin + event.size;
  const auto is = [&](BlockState state) {
    return blocks_.contains(begin) && blocks_[begin] == std::pair(event.size, state);
  };
  switch (event.kind) {
    case Event::Kind::kAlloc:
      range_around(begin, end);
      MODEL_CHECK(blocks_.try_emplace(begin, event.size, BlockState::kAllocated).second);
      break;
    case Event::Kind::kFreeRequested:
      MODEL_CHECK(is(BlockState::kAllocated));
      blocks_[begin].second = BlockState::kPendingFree;
      break;
    case Event::Kind::kFreeCompleted:
      MODEL_CHECK(is(BlockState::kPendingFree));
      blocks_.erase(begin);
      break;
    case Event::Kind::kSegmentAlloc:
    case Event::Kind::kSegmentMap:
      add(mapped_, begin, end);
      break;
    case Event::Kind::kSegmentFree:
    case Event::Kind::kSegmentUnmap: {
      MODEL_CHECK(blocks_.lower_bound(begin) == blocks_.lower_bound(end));
      const auto whole = mapped_.extract(range_around(begin, end));
      if (whole.key() < begin) mapped_[whole.key()] = begin;
      if (end < whole.mapped()) mapped_[end] = whole.mapped();
      break;
    }
    case Event::Kind::kSnapshot:
      break;
  }
}

void History::hear(const Event& event) {
  try {
    apply(event);
  } catch (const Mismatch& error) {
    if (complaint_.empty()) complaint_ = error.what();
  }
}

void History::check(const std::vector<SegmentInfo>& snapshot) const {
  if (!complaint_.empty()) throw Mismatch(complaint_);
  Ranges mapped;
  Blocks blocks;
  for (const SegmentInfo& segment : snapshot) {
    add(mapped, bits(segment.address), bits(segment.address) + segment.size);
    for (const BlockInfo& block : segment.blocks) {
      if (block.state == BlockState::kFree) continue;
      blocks[bits(block.address)] = {block.requested, block.state};
    }
  }
  MODEL_CHECK(mapped == mapped_);
  MODEL_CHECK(blocks == blocks_);
}

}  // namespace snug::model
