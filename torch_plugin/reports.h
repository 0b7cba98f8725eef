// Statistics and snapshots in PyTorch's form.
#pragma once

#include "c10_types.h"
#include "snug/inspection.h"

namespace snug::pytorch {

inline bool is_virtual(const SegmentInfo& segment) {
  return segment.kind == SegmentKind::kHome || segment.kind == SegmentKind::kView;
}

c10::CachingAllocator::StatArray to_torch(const SizedStat& stat);
// The fields that every PyTorch version has.
caching::DeviceStats to_torch(const Stats& stats);
caching::SegmentInfo to_torch(const SegmentInfo& segment, int device);

}  // namespace snug::pytorch
