#include "spill/planner.h"

#include <algorithm>
#include <queue>

namespace snug {

std::uint64_t SpillPlanner::key_of(Bytes size, Bytes live) const {
  constexpr std::uint64_t kMix = 0x9E3779B97F4A7C15;
  const Bytes previous = log_.empty() ? 0_B : log_.back().size;
  return (size / kGrain * kMix + live / kGrain) * kMix + previous / kGrain;
}

bool SpillPlanner::wants_host(Bytes size, Bytes live) {
  const std::uint64_t key = key_of(size, live);
  if (plan_.empty() || plan_.front().key != key) {
    plan_.clear();
    if (const auto seen = last_seen_.find(key); seen != last_seen_.end()) plan_from(seen->second);
  }
  return !plan_.empty() && plan_.front().to_host;
}

SpillPlanner::Position SpillPlanner::allocated(Bytes size, Bytes live, bool on_host) {
  const Position position = end();
  const std::uint64_t key = key_of(size, live);
  log_.push_back({key, size, live + size, kNever, spills_});
  last_seen_[key] = position;
  if (on_host) {
    ++spills_;
    last_spill_ = position;
  }
  if (!plan_.empty()) plan_.pop_front();
  credit_ = std::min(credit_ + 4, 4 * kMemory);
  if (log_.size() > kMemory) {
    const auto oldest = last_seen_.find(log_.front().key);
    if (oldest->second == first_) last_seen_.erase(oldest);
    log_.pop_front();
    ++first_;
  }
  return position;
}

void SpillPlanner::freed(Position birth) {
  if (birth >= first_) log_[birth - first_].death = end();
}

void SpillPlanner::plan_from(Position start) {
  const std::size_t period = end() - start;
  const Position earlier = start - std::min<Position>(period, start - first_);
  const std::uint64_t spills = at(start).spills_before;
  if (spills == spills_ || spills == at(earlier).spills_before || credit_ < period) return;
  credit_ -= period;

  const std::vector<bool> chosen = choose(start, period, limits_());
  // A period that begins in mid-step does not see its later blocks die. So the plan ends where the
  // least is live, and the next one begins there.
  const auto begin = log_.end() - static_cast<std::ptrdiff_t>(period);
  const auto trough = std::ranges::min_element(
      begin, log_.end(), {}, [](const Entry& entry) { return entry.demand - entry.size; });
  const std::size_t length = trough == begin ? period : trough - begin;
  for (std::size_t i = 0; i < length; ++i) plan_.push_back({at(start + i).key, chosen[i]});
}

std::vector<bool> SpillPlanner::choose(Position start, std::size_t length, Limits limits) const {
  const auto death = [&](std::size_t i) { return at(start + i).death - start; };
  const auto size = [&](std::size_t i) { return at(start + i).size; };

  // Wherever the card would overflow, the live block that dies last goes: it relieves the longest.
  std::vector<std::size_t> picks;
  std::vector<Bytes> expiring(length + 1);
  std::vector<Bytes> relief(length);
  std::priority_queue<std::pair<Position, std::size_t>> candidates;
  Bytes on_host;
  for (std::size_t i = 0; i < length; ++i) {
    on_host -= expiring[i];
    if (at(start + i).death != kNever) candidates.emplace(death(i), i);
    for (; at(start + i).demand > limits.card + on_host && !candidates.empty() &&
           candidates.top().first > i;
         candidates.pop()) {
      const std::size_t pick = candidates.top().second;
      picks.push_back(pick);
      on_host += size(pick);
      expiring[death(pick)] += size(pick);
      for (std::size_t j = pick; j < death(pick); ++j) relief[j] += size(pick);
    }
  }

  // A large late pick can make earlier ones needless.
  std::vector<bool> chosen(length);
  std::ranges::stable_sort(picks, std::greater{}, size);
  for (const std::size_t pick : picks) {
    for (std::size_t i = pick; i < death(pick) && !chosen[pick]; ++i) {
      chosen[pick] = at(start + i).demand + size(pick) > limits.card + relief[i];
    }
    for (std::size_t i = pick; i < death(pick) && !chosen[pick]; ++i) relief[i] -= size(pick);
  }
  // The budget must keep room for what overflows all the same.
  if (std::ranges::max(relief) > limits.host - limits.host / 16) chosen.assign(length, false);
  return chosen;
}

}  // namespace snug
