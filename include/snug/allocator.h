#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "snug/errors.h"
#include "snug/export.h"
#include "snug/inspection.h"
#include "snug/options.h"
#include "snug/stream.h"

namespace snug {

struct Placement {
  PoolId pool;
  bool plain = false;  // `cudaMalloc` memory, for RDMA or legacy IPC
  Context context;
};

// A pool's own source of segments. Both are called with no lock held, and may use the allocator.
// `allocate` returns null when it has no memory.
struct Supplier {
  std::function<void*(std::size_t size, Stream stream)> allocate;
  std::function<void(void* segment)> release;
};

// What `deallocate` freed; `size` is rounded, and zero if there was nothing to free.
struct Freed {
  int device = 0;
  std::size_t size = 0;
};

// A block as another process can open it: at `offset` from what `open_shared(handle)` gives.
// The handle of a plain segment is the 64 bytes of a `cudaIpcMemHandle_t`.
struct SharedBlock {
  std::string handle;
  std::size_t offset = 0;
};

// The live blocks of a private pool at one moment.
struct Checkpoint {
  int device = 0;
  PoolId pool;
  std::vector<BlockInfo> blocks;
};

// A stream-ordered allocator for every CUDA device of the process. All methods are thread-safe.
// Constructing one makes no CUDA call; a device is opened by the first call that needs it.
class SNUG_API Allocator {
 public:
  static constexpr std::size_t kAlignment = 512;
  static constexpr int kMaxDevices = 64;

  // Throws `ConfigError` if the machine cannot back `options.spill`.
  explicit Allocator(const Options& options = {});
  // Waits for the devices, then gives back all memory, live blocks included.
  ~Allocator();
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;

  // The block may be used at once on `stream`. Size zero gives null. Throws `OutOfMemory`.
  void* allocate(std::size_t size, Stream stream);
  void* allocate(std::size_t size, Stream stream, const Placement& placement);
  // Claims exactly `address`, which must be free memory of the pool that `stream` may use.
  void* allocate_at(void* address, std::size_t size, Stream stream, const Placement& placement);

  // Work queued on the block's own stream, and on recorded ones, may still be running.
  // Null is ignored, as is every pointer in a forked child. An unknown pointer throws `Error`.
  Freed deallocate(void* block);
  Freed deallocate(void* block, const Context& context);

  // Once freed, the block is not reused until the work queued on `stream` by then has finished.
  // Without fences, a stream of another device must outlive that wait.
  void record_stream(void* block, Stream stream);

  // Waits for queued work, then gives back every chunk and segment without a live block, on all
  // devices: of the default pool and all released pools, or else of `pool` if it is released.
  // Does nothing on a device with an open capture.
  void trim(PoolId pool = {});

  // Caps reserved bytes, in addition to `Options::limit`. Nothing lifts the cap.
  void set_limit(int device, std::optional<std::size_t> bytes);

  // The largest request that the device could serve now without waiting or spilling, unless the
  // process has spent `Options::max_mappings`.
  std::size_t largest_available(Stream stream);

  // Called with no lock held when a card is full. It may free blocks, and returns whether it did.
  // Set it before the first allocation.
  void set_reclaimer(std::function<bool()> reclaimer);

  // Lets kernels of `accessor` reach all memory of `owner`, present and future.
  void enable_peer_access(int accessor, int owner);

  // --- Private pools and CUDA graphs ---

  // Creates the pool, or adds a reference. `supplier` counts only on creation.
  void retain_pool(int device, PoolId pool, Supplier supplier = {});
  // Drops a reference. With none left, the pool's unused memory may go; live blocks survive.
  void release_pool(int device, PoolId pool);
  // Zero for an unknown pool.
  int pool_references(int device, PoolId pool);
  // Lets the default pool borrow this one's free memory when the card is full.
  void set_pool_lends(int device, PoolId pool, bool lends);
  // Gives each block of the pool a whole segment.
  void set_pool_unsplit(int device, PoolId pool);

  // Bracket every stream capture with these, from before it begins until after it ends; they nest.
  // Meanwhile the allocator does not fence, poll or unmap on the device. Memory that a private pool
  // hands out during a capture stays mapped, and the pool's own, until the pool is released.
  void begin_capture(int device);
  void end_capture(int device);

  Checkpoint checkpoint(int device, PoolId pool);
  // Frees the pool's live blocks and returns them, then allocates the checkpoint's blocks again.
  std::vector<void*> restore(const Checkpoint& checkpoint);

  // --- Sharing between processes ---

  // The block must stay allocated while others use it. They can reach the rest of its chunks too.
  SharedBlock share(void* block);
  // Maps another process's block on `device` until the last copy of the result dies.
  std::shared_ptr<void> open_shared(int device, std::string_view handle);

  // --- Inspection ---

  // These four never open the device; one that is not open has all zeros.
  Stats stats(int device);
  Usage usage(int device);
  void reset_peak_stats(int device);
  void reset_accumulated_stats(int device);

  // Segments in address order, of all pools or of the one named.
  std::vector<SegmentInfo> snapshot(int device, std::optional<PoolId> pool = {});
  // The live block that starts at `block`, or with `interior` contains it, which takes linear time.
  std::optional<BlockInfo> find_block(const void* block, bool interior = false);
  // The segment of a live block, without its `blocks`. Throws `Error` for an unknown pointer.
  SegmentInfo segment_of(const void* block);

  // Replaces the listener; an empty one restores the fast path.
  void set_listener(Listener listener);

  // Opens the device and says whether its trial mapping worked.
  bool has_virtual_memory(int device);

  // Recomputes every structure and counter, and throws `Error` at the first disagreement.
  void check_invariants();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace snug
