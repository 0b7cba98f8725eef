#include "viewer.h"

#include <algorithm>
#include <set>

namespace snug::pytorch {
namespace {

using caching::TraceEntry;

bool continues(const SegmentInfo& before, const SegmentInfo& after) {
  return before.kind == SegmentKind::kHome && after.kind == SegmentKind::kHome &&
         before.stream == after.stream && before.pool == after.pool &&
         static_cast<char*>(before.address) + before.size == after.address;
}

// `edges` has the addresses at which a segment may begin, as of the end of the trace.
std::vector<TraceEntry> split_at(std::set<std::size_t> edges, std::vector<TraceEntry> trace) {
  std::vector<TraceEntry> newest_first;
  newest_first.reserve(trace.size());
  for (auto entry = trace.rbegin(); entry != trace.rend(); ++entry) {
    const std::size_t begin = entry->addr_;
    const std::size_t end = begin + entry->size_;
    if (entry->action_ == TraceEntry::SEGMENT_UNMAP) edges.insert({begin, end});
    if (entry->action_ == TraceEntry::SEGMENT_MAP) {
      for (auto edge = edges.upper_bound(begin); edge != edges.end() && *edge < end;) {
        newest_first.emplace_back(*entry).size_ = *edge - entry->addr_;
        entry->addr_ = *edge;
        entry->size_ = end - *edge;
        edge = edges.erase(edge);
      }
    }
    newest_first.push_back(std::move(*entry));
  }
  std::ranges::reverse(newest_first);
  return newest_first;
}

}  // namespace

std::vector<SegmentInfo> join_size_classes(std::vector<SegmentInfo> segments) {
  std::vector<SegmentInfo> joined;
  for (SegmentInfo& segment : segments) {
    if (joined.empty() || !continues(joined.back(), segment)) {
      joined.push_back(std::move(segment));
      continue;
    }
    SegmentInfo& run = joined.back();
    run.size += segment.size;
    run.small = run.small && segment.small;
    run.blocks.insert(run.blocks.end(), segment.blocks.begin(), segment.blocks.end());
  }
  return joined;
}

void split_map_entries(caching::SnapshotInfo& snapshot) {
  std::set<std::size_t> edges;  // devices share one address space
  for (const caching::SegmentInfo& segment : snapshot.segments) edges.insert(segment.address);
  for (auto& trace : snapshot.device_traces) trace = split_at(edges, std::move(trace));
}

}  // namespace snug::pytorch
