#pragma once

#include <map>
#include <optional>

#include "card/pending_frees.h"
#include "device/pool.h"
#include "device/splits.h"
#include "layout/block_table.h"
#include "sharing/imports.h"
#include "sharing/share_handle.h"
#include "spill/spill.h"

namespace snug {

// What the devices of one allocator have in common.
struct Commons {
  explicit Commons(const Options& options) : options(options), host(Bytes(options.spill)) {}

  const Options options;
  HostBudget host;
  std::function<bool()> reclaimer;
  std::function<void()> trim_host;  // on every device, since they share the budget
};

// One device's allocator: the lock, the pools, and the order in which memory is sought. The public
// methods are those of `Allocator`, and each takes the lock.
//
//   device.cpp   allocating and freeing
//   relief.cpp   a full card, trimming and headroom
//   pools.cpp    private pools, captures and checkpoints
//   reach.cpp    peers and other processes
//   inspect.cpp  statistics, snapshots and invariants
class Device {
 public:
  Device(int index, Commons& commons) : index_(index), commons_(commons) {}
  ~Device();

  int index() const { return index_; }

  void* allocate(Bytes requested, Stream stream) {
    {
      const std::lock_guard lock(desk_.lock);
      if (fast_arena_ && requested <= kLargestRequest) {
        Extent* block = fast_arena_->take(fast_arena_->lane_for(stream), rounded(requested));
        if (block) return hand_out(block, requested);
      }
    }
    return allocate(requested, stream, {});
  }
  void* allocate(Bytes requested, Stream stream, const Placement& placement);
  void* allocate_at(Address address, Bytes requested, Stream stream, const Placement& placement);

  // Returns the block's size, or zero if it is not of this device. `context` may be null.
  Bytes deallocate(Address address, const Context* context) {
    const std::lock_guard lock(desk_.lock);
    Extent* block = blocks_.remove(address);
    if (!block) return 0_B;
    const Bytes size = block->size;
    desk_.ledger.freed(size, block->requested);
    if (block->notes || watching_frees_) [[unlikely]] {
      take_back(block, context);
    } else {
      give(block);
    }
    return size;
  }

  // Returns whether the block is of this device.
  bool record_stream(Address address, Stream stream);

  void trim(PoolId id);
  void trim_host();
  void set_limit(Bytes limit);
  Bytes largest_available(Stream stream);

  void retain_pool(PoolId id, Supplier supplier);
  void release_pool(PoolId id);
  int pool_references(PoolId id);
  void set_pool_flag(PoolId id, bool Pool::*flag, bool value);
  void begin_capture();
  void end_capture();
  Checkpoint checkpoint(PoolId id);
  std::vector<void*> restore(const Checkpoint& checkpoint);

  void enable_peer(int accessor);
  // `exporter` is asked only if the block needs a server.
  std::optional<SharedBlock> share(Address address, const std::function<Nonce()>& exporter);
  Descriptor export_chunk(std::uint64_t id);
  Address open_shared(const std::string& handle);
  void close_shared(const std::string& handle);

  Stats stats();
  Usage usage();
  void reset_stats(void (Ledger::*reset)());
  std::vector<SegmentInfo> snapshot(std::optional<PoolId> pool);
  std::optional<BlockInfo> find_block(Address address, bool interior);
  std::optional<SegmentInfo> segment_of(Address address);
  void set_listener(Listener listener);
  bool has_virtual_memory();
  void check_invariants();

 private:
  using State = Extent::State;
  using Thrift = Arena::Thrift;

  // Holds the lock for a slow path, and settles up after it however it ends.
  class Visit {
   public:
    explicit Visit(Device& device) : device_(device) { device.desk_.lock.lock(); }
    ~Visit() { device_.leave(); }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;

   private:
    Device& device_;
  };

  // The same for calls that are made under the caller's own locks. It leaves the errands to the
  // next visit, since a supplier's code may take those locks, or Python's.
  class QuietVisit {
   public:
    explicit QuietVisit(Device& device) : device_(device), lock_(device.desk_.lock) {}
    ~QuietVisit() {
      if (device_.card_) device_.update_paths();
    }

   private:
    Device& device_;
    std::lock_guard<SpinLock> lock_;
  };

  struct Request {
    Pool& pool;
    Lane& lane;
    Bytes size;
  };

  // A few tenths of a second of polling.
  static constexpr std::size_t kMostPatience = 1 << 18;

  static Bytes rounded(Bytes requested) { return round_up(requested, kGrain); }

  // The rest expect the lock to be held.

  void* hand_out(Extent* block, Bytes requested) {
    block->state = State::kBlock;
    block->requested = requested;
    block->born = desk_.ledger.bytes_ever();
    blocks_.insert(block);
    splits_.count(*block, +1);
    desk_.ledger.allocated(block->size, requested);
    return block->address.pointer();
  }

  void give(Extent* block) {
    splits_.count(*block, -1);
    block->lane->arena->give(block);
  }

  template <class Each>
  void for_each_arena(Each each) {
    default_pool_.for_each_arena(each);
    for (const auto& [id, pool] : pools_) pool.for_each_arena(each);
    if (spill_) each(static_cast<Arena&>(spill_->arena()));
  }

  Card& open();
  void leave() noexcept;
  void update_paths();
  // While memory waits for a fence in order to go back, every call comes by here.
  void advance_actions() noexcept;
  void run_errands();
  Pool& pool_to_allocate_in(PoolId id);
  Pool& private_pool(PoolId id);

  Extent* place(const Request& request);
  bool may_spill(const Request& request) const;
  Extent* serve(const Request& request, Thrift thrift);
  Extent* serve_from_rivals(const Request& request, Thrift thrift);
  static Extent* claim_at(const Pool& pool, Address address, Bytes size, Stream stream);
  void* hand_out(Extent* block, Bytes requested, const Context& context);
  Notes& notes_of(Extent* block);
  void take_back(Extent* block, const Context* context) noexcept;
  void complete(Extent* block, const Context* context);
  void after_large_free(Bytes size);
  void report(Event::Kind kind, const Extent& block, const Context* context);

  Extent* await_reuse(const Request& request);
  Extent* serve_when_full(const Request& request);
  bool is_hopeless(Bytes size);
  Extent* borrow(const Request& request);
  void retire_for(const Request& request);
  void finish_pending();
  void hand_back_headroom();
  void drop_dead_pools();
  [[noreturn]] void fail(Bytes size, bool spillable, Bytes stitchable = 0_B);
  // Brings the statistics up to date.
  void refresh();
  void sample_reserved();

  const int index_;
  Arena* fast_arena_ = nullptr;  // null while every request needs the slow path
  bool watching_frees_ = false;
  BlockTable blocks_;
  Desk desk_;

  Commons& commons_;
  std::map<int, Driver> peers_;
  std::optional<Card> card_;
  std::optional<PendingFrees> pending_;
  std::optional<Imports> imports_;
  std::optional<Spill> spill_;
  Pool default_pool_;
  std::map<PoolId, Pool> pools_;
  Recycler<Notes> notes_;
  Splits splits_;

  std::size_t patience_ = kMostPatience;  // in polls; halves each time it runs out
  int fence_credit_ = 0;                  // fences to record ahead of need
  Bytes freed_since_fence_;
  int hand_backs_ = 0;
  Bytes hand_back_below_;  // the live bytes at which to try one; zero if none is due
};

}  // namespace snug
