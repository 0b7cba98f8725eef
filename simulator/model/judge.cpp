#include "model/judge.h"

#include "model/failure.h"

namespace snug::sim {

void AccessLog::split_at(uint64_t offset) {
  auto span = spans_.lower_bound(offset);
  if (span == spans_.begin() || (--span)->second.end <= offset) return;
  spans_.emplace(offset, span->second);
  span->second.end = offset;
}

void AccessLog::forget_covered(const VectorClock& host) {
  const auto covered = [&](Epoch epoch) { return host.covers(epoch); };
  std::erase_if(spans_, [&](const auto& span) {
    return covered(span.second.write) && std::ranges::all_of(span.second.reads, covered);
  });
  size_after_forgetting_ = spans_.size();
}

std::optional<AccessLog::Access> AccessLog::add(const Access& access, const VectorClock& stream,
                                                const VectorClock& host) {
  if (spans_.size() > 2 * size_after_forgetting_ + 64) forget_covered(host);
  split_at(access.begin);
  split_at(access.end);
  // An operation is not ordered after itself: it may reach one byte through two addresses.
  const auto earlier = [&](Epoch epoch) {
    return epoch.serial != access.epoch.serial && (stream.covers(epoch) || host.covers(epoch));
  };

  std::optional<Access> conflict;
  auto at = spans_.lower_bound(access.begin);
  for (uint64_t offset = access.begin; offset < access.end; offset = (at++)->second.end) {
    if (at == spans_.end() || at->first > offset) {
      const uint64_t end = at == spans_.end() ? access.end : std::min(at->first, access.end);
      at = spans_.emplace_hint(at, offset, Span{end});
    }
    Span& span = at->second;
    std::erase_if(span.reads, earlier);
    if (!earlier(span.write)) {
      conflict = Access{offset, span.end, true, span.write};
    } else if (access.writes && !span.reads.empty()) {
      conflict = Access{offset, span.end, false, span.reads.front()};
    }
    if (!access.writes) span.reads.push_back(access.epoch);
  }
  if (access.writes) {
    spans_.erase(spans_.lower_bound(access.begin), at);
    spans_.emplace_hint(at, access.begin, Span{access.end, access.epoch});
  }
  return conflict;
}

void Judge::report(const std::string& violation) {
  if (settings_.judge == kJudgeAborts) die("violation: " + violation);
  ++totals_.violations;
  last_violation_ = violation;
}

uint32_t Judge::take_slot(uint64_t stream_id) {
  // A new owner would seem to follow the old one's work, so that work must be known to be over.
  const auto over = std::ranges::find_if(returned_, [&](uint32_t slot) {
    return host_.covers({slot, slots_[slot].latest});
  });
  if (over == returned_.end()) {
    slots_.push_back({stream_id, 0});
    return slots_.size() - 1;
  }
  const uint32_t slot = *over;
  returned_.erase(over);
  slots_[slot].stream_id = stream_id;
  return slot;
}

std::string Judge::stream_of(Epoch epoch) const {
  return "stream " + std::to_string(slots_[epoch.slot].stream_id);
}

}  // namespace snug::sim
