#pragma once

#include <span>

#include "model/world.h"

namespace snug::model {

// One thread of a correct CUDA program. It launches kernels on every block that it gets, and orders
// them only as far as the allocator's contract asks. The simulator's judge then objects to any
// reuse, unmapping or release that comes too early.
class Program {
 public:
  explicit Program(World& world);
  // The lasting streams have to outlive the allocator, so this must too.
  ~Program();
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  // With `trace`, prints each operation first. Ends the capture, if it leaves one open.
  void play(std::span<const Op> ops, bool trace);
  const Tally& tally() const { return tally_; }

 private:
  struct Block {
    void* address = nullptr;
    std::size_t size = 0;
    Stream stream = Stream::lasting(0);
    std::uint64_t pattern = 0;         // zero if no more kernels may use it
    std::vector<std::size_t> stamped;  // the offsets that hold the pattern, with real bytes
  };
  struct GraphPool {
    PoolId id;
    bool retained = false;
    std::vector<CUgraphExec> graphs;
    std::vector<Block> outputs;
    std::optional<Checkpoint> checkpoint;
  };
  struct DeviceState {
    // The default stream, one that lasts, and the rest, which are destroyed now and then.
    std::vector<Stream> streams;
    std::array<PoolId, 3> pools;  // an ordinary one, one with a supplier, and an unsplit one
    std::array<GraphPool, 2> graph_pools;
    CUstream origin = nullptr;  // of captures and replays
    CUstream side = nullptr;
  };
  struct Capture {
    GraphPool* pool;
    Stream origin;
    Stream side;
  };

  // Each returns whether the operation applied.
  bool apply(const Op& op);
  bool allocate(const Op& op, const Placement& placement);
  bool allocate_in_pool(const Op& op);
  bool allocate_at(const Op& op);
  bool free(const Op& op);
  bool record_stream(const Op& op);
  bool share(const Op& op);
  bool misuse(const Op& op);
  bool synchronize(const Op& op);
  bool renew_stream(const Op& op);
  bool enable_peer(const Op& op);
  bool change_pool(const Op& op);

  bool begin_capture(const Op& op);
  bool end_capture();
  bool allocate_captured(const Op& op);
  bool record_captured(const Op& op);
  bool free_captured(const Op& op);
  bool replay(const Op& op);
  bool checkpoint(const Op& op);
  bool restore(const Op& op);
  bool release_graphs(const Op& op);

  int device_of(const Op& op) const { return op.stream % scenario_.devices; }
  Stream& stream_of(const Op& op);
  Block& block_of(const Op& op) { return blocks_[op.slot % blocks_.size()]; }
  GraphPool& graph_pool_of(const Op& op);
  Block adopt(void* address, std::size_t size, Stream stream);
  void verify(const Block& block, Stream stream, const void* address) const;

  World& world_;
  const Scenario& scenario_;
  std::vector<DeviceState> devices_;
  std::vector<Block> blocks_;
  Block last_freed_;
  std::optional<Capture> capture_;
  Tally tally_;
};

// Plays one list of operations on each thread, then destroys the allocator. Throws `Mismatch`, or
// the error that the allocator should not have thrown.
void run(const Scenario& scenario, const std::vector<std::vector<Op>>& threads, Tally& tally,
         bool trace = false);

}  // namespace snug::model
