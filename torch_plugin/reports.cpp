#include "reports.h"

namespace snug::pytorch {

c10::CachingAllocator::StatArray to_torch(const SizedStat& stat) {
  const auto convert = [](const Stat& one) {
    return c10::CachingAllocator::Stat{
        .current = one.current, .peak = one.peak, .allocated = one.allocated, .freed = one.freed};
  };
  return {convert(stat.all), convert(stat.small), convert(stat.large)};
}

caching::DeviceStats to_torch(const Stats& stats) {
  caching::DeviceStats result;
  result.allocation = to_torch(stats.allocation);
  result.segment = to_torch(stats.segment);
  result.active = to_torch(stats.active);
  result.inactive_split = to_torch(stats.inactive_split);
  result.allocated_bytes = to_torch(stats.allocated_bytes);
  result.reserved_bytes = to_torch(stats.reserved_bytes);
  result.active_bytes = to_torch(stats.active_bytes);
  result.inactive_split_bytes = to_torch(stats.inactive_split_bytes);
  result.requested_bytes = to_torch(stats.requested_bytes);
  result.num_alloc_retries = stats.num_alloc_retries;
  result.num_ooms = stats.num_ooms;
  result.num_sync_all_streams = stats.num_sync_all_streams;
  result.num_device_alloc = stats.num_device_alloc;
  result.num_device_free = stats.num_device_free;
  result.max_split_size = -1;  // PyTorch's value for "no limit": no block is ever oversize
  return result;
}

caching::SegmentInfo to_torch(const SegmentInfo& segment, int device) {
  caching::SegmentInfo result;
  result.device = static_cast<DeviceIndex>(device);
  result.address = reinterpret_cast<std::size_t>(segment.address);
  result.total_size = segment.size;
  result.stream = segment.stream.handle();
  result.is_large = !segment.small;
  result.is_expandable = is_virtual(segment);
  result.owner_private_pool_id = to_torch(segment.pool);
  result.blocks.reserve(segment.blocks.size());
  for (const BlockInfo& block : segment.blocks) {
    const bool allocated = block.state == BlockState::kAllocated;
    const bool active = block.state != BlockState::kFree;
    result.blocks.push_back({.size = block.size,
                             .requested_size = block.requested,
                             .allocated = allocated,
                             .active = active,
                             .context_when_allocated = to_torch(block.context)});
    if (allocated) result.allocated_size += block.size;
    if (active) result.active_size += block.size;
    if (active) result.requested_size += block.requested;
  }
  return result;
}

}  // namespace snug::pytorch
