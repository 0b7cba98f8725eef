// Fits snapshots to the "Allocator State History" page of PyTorch's memory viewer, which undoes the
// trace entry by entry, starting from the snapshot's segments. It expects a segment to be all of
// one mapped run, whereas ours end wherever the stream or the size class changes.
#pragma once

#include <vector>

#include "c10_types.h"
#include "snug/inspection.h"

namespace snug::pytorch {

// Joins neighbours that differ only in size class, so that earlier blocks lie within one segment.
std::vector<SegmentInfo> join_size_classes(std::vector<SegmentInfo> segments);

// Splits each `SEGMENT_MAP` entry where it would cross from one segment to the next, at which the
// viewer fails.
void split_map_entries(caching::SnapshotInfo& snapshot);

}  // namespace snug::pytorch
