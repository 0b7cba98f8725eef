// What the allocator tells about itself: statistics, snapshots and events.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "snug/stream.h"

namespace snug {

// Names a private pool. The zero value is the default pool.
struct PoolId {
  std::uint64_t first = 0;
  std::uint64_t second = 0;
  friend constexpr auto operator<=>(const PoolId&, const PoolId&) = default;
};

// The caller's own note on a call, such as a stack trace. It may be destroyed under a device lock.
using Context = std::shared_ptr<void>;

struct Stat {
  std::int64_t current = 0;
  std::int64_t peak = 0;
  std::int64_t allocated = 0;
  std::int64_t freed = 0;
};

// Small means a request of at most 1 MiB.
struct SizedStat {
  Stat all;
  Stat small;
  Stat large;
};

// One device's statistics. The names shared with `torch.cuda.memory_stats` mean the same here.
// Spilled blocks count as allocated but not as reserved.
struct Stats {
  SizedStat allocation;
  SizedStat allocated_bytes;
  SizedStat active;  // allocated, or freed and waiting on `record_stream`
  SizedStat active_bytes;
  SizedStat requested_bytes;
  SizedStat reserved_bytes;  // physical device memory; its small and large parts are sampled
  SizedStat segment;         // plain and supplied segments only
  SizedStat inactive_split;  // holes in such segments, sampled when statistics are read
  SizedStat inactive_split_bytes;
  std::map<PoolId, SizedStat> reserved_bytes_by_pool;

  Stat stitched_bytes;       // blocks served through a view
  Stat mappings;             // homes and views
  Stat spilled_bytes;        // blocks in host memory
  Stat host_reserved_bytes;  // pinned host memory held for them

  std::int64_t num_alloc_retries = 0;  // requests that met a full card and had to wait or release
  std::int64_t num_ooms = 0;
  std::int64_t num_sync_all_streams = 0;  // waits for the whole device
  std::int64_t num_device_alloc = 0;
  std::int64_t num_device_free = 0;
  std::int64_t num_views_made = 0;
  std::int64_t num_view_hits = 0;
  std::int64_t num_fences = 0;
};

struct Usage {
  std::size_t allocated = 0;
  std::size_t reserved = 0;
};

enum class BlockState { kFree, kAllocated, kPendingFree };

struct BlockInfo {
  void* address = nullptr;
  std::size_t size = 0;
  std::size_t requested = 0;
  BlockState state = BlockState::kFree;
  Stream stream = Stream::lasting(0);
  PoolId pool;
  Context context;
};

enum class SegmentKind {
  kHome,      // a mapped run of an arena
  kView,      // one stitched block, whose bytes are cut out of the home segments
  kPlain,     // one `cudaMalloc`
  kSupplied,  // one segment of a pool's own supplier
  kHost,      // pinned host memory; the only kind that is not part of `reserved_bytes`
};

// `blocks` tile the segment in address order.
struct SegmentInfo {
  void* address = nullptr;
  std::size_t size = 0;
  SegmentKind kind = SegmentKind::kHome;
  bool small = false;
  Stream stream = Stream::lasting(0);
  PoolId pool;
  std::uint64_t serial = 0;  // rises with the order of creation
  std::vector<BlockInfo> blocks;
};

struct Event {
  enum class Kind {
    kAlloc,  // the first three carry the requested size
    kFreeRequested,
    kFreeCompleted,
    kSegmentAlloc,  // plain and supplied segments
    kSegmentFree,   // sent before the memory goes
    kSegmentMap,    // chunks, and stitched blocks as snapshots show them
    kSegmentUnmap,
    kSnapshot,  // marks the moment of a `snapshot()`; `size` is the allocated bytes
  };
  Kind kind;
  void* address;
  std::size_t size;
  Stream stream;
  PoolId pool;
  const Context& context;  // of the call, or else of the block's allocation
};

// Runs under the lock of `event.stream.device()`: it must not throw or call the allocator.
using Listener = std::function<void(const Event&)>;

}  // namespace snug
