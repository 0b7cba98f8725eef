// The part of `Program` that uses private pools and graphs.
#include <algorithm>

#include "model/program.h"

namespace snug::model {
namespace {

constexpr std::size_t kSupplied = 1;
constexpr std::size_t kUnsplit = 2;
constexpr std::size_t kMostOutputs = 6;
constexpr std::size_t kMostGraphs = 4;

}  // namespace

bool Program::allocate_in_pool(const Op& op) {
  const int device = device_of(op);
  auto& pools = devices_[device].pools;
  const std::size_t index = op.slot % pools.size();
  PoolId& pool = pools[index];
  if (pool == PoolId{}) {
    pool =
        world_.retain_pool(device, false, index == kSupplied ? card_supplier(device) : Supplier{});
    if (index == kUnsplit) world_.allocator->set_pool_unsplit(device, pool);
  }
  // What a pool hands out during a capture would stay its own for good.
  if (capture_ || !allocate(op, {.pool = pool, .plain = op.bytes % 8 == 0})) return false;
  if (void* address = block_of(op).address) {
    const SegmentInfo segment = world_.allocator->segment_of(address);
    MODEL_CHECK(segment.pool == pool);
    MODEL_CHECK((segment.kind == SegmentKind::kSupplied) == (index == kSupplied));
    MODEL_CHECK(index != kUnsplit || segment.size == world_.allocator->find_block(address)->size);
  }
  return true;
}

bool Program::change_pool(const Op& op) {
  const int device = device_of(op);
  auto& pools = devices_[device].pools;
  PoolId& pool = pools[op.slot % pools.size()];
  if (pool == PoolId{}) return false;
  if (op.kind == kLend) {
    world_.allocator->set_pool_lends(device, pool, op.bytes % 4 != 0);
  } else {
    world_.release_pool(device, pool);
    if (op.bytes % 2) world_.attempt([&] { world_.allocator->trim(pool); });
    pool = {};
  }
  return true;
}

Program::GraphPool& Program::graph_pool_of(const Op& op) {
  auto& pools = devices_[device_of(op)].graph_pools;
  return pools[op.slot % pools.size()];
}

bool Program::begin_capture(const Op& op) {
  const int device = device_of(op);
  GraphPool& pool = graph_pool_of(op);
  if (pool.graphs.size() == kMostGraphs) return false;
  if (!world_.attempt([&] { world_.allocator->begin_capture(device); })) return true;
  ++world_.captures;
  if (!std::exchange(pool.retained, true)) {
    pool.id = world_.retain_pool(device, true, {}, op.bytes % 4 == 0 ? pool.id : PoolId{});
  }
  const DeviceState& state = devices_[device];
  MODEL_CUDA(cuStreamBeginCapture(state.origin, scenario_.threads == 1
                                                    ? CU_STREAM_CAPTURE_MODE_GLOBAL
                                                    : CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  const auto name = [&](CUstream handle) {
    return scenario_.seed % 2 ? Stream::lasting(device, handle) : Stream(device, handle);
  };
  order_after(Stream::lasting(device, state.side), Stream::lasting(device, state.origin));
  capture_ = {&pool, name(state.origin), name(state.side)};
  return true;
}

bool Program::end_capture() {
  if (!capture_) return false;
  const auto [pool, origin, side] = *std::exchange(capture_, {});
  order_after(origin, side);
  CUgraph graph = nullptr;
  MODEL_CUDA(cuStreamEndCapture(origin.handle(), &graph));
  MODEL_CUDA(cuGraphInstantiateWithFlags(&pool->graphs.emplace_back(), graph, 0));
  MODEL_CUDA(cuGraphDestroy(graph));
  world_.allocator->end_capture(origin.device());
  --world_.captures;
  // The replay of another graph of the pool may overwrite them.
  for (Block& output : pool->outputs) output.pattern = 0;
  return true;
}

bool Program::allocate_captured(const Op& op) {
  if (!capture_ || capture_->pool->outputs.size() >= kMostOutputs) return false;
  const Stream stream = op.stream % 4 ? capture_->origin : capture_->side;
  const Placement placement{.pool = capture_->pool->id, .plain = op.slot % 16 == 0};
  if (void* address = world_.allocate(op.bytes, stream, placement)) {
    capture_->pool->outputs.push_back(adopt(address, op.bytes, stream));
  }
  return true;
}

bool Program::record_captured(const Op& op) {
  if (!capture_ || capture_->pool->outputs.empty()) return false;
  const Block& block = capture_->pool->outputs[op.slot % capture_->pool->outputs.size()];
  const Stream other = block.stream == capture_->origin ? capture_->side : capture_->origin;
  order_after(other, block.stream);
  verify(block, other, block.address);
  world_.allocator->record_stream(block.address, other);
  return true;
}

bool Program::free_captured(const Op& op) {
  std::vector<Block>& outputs = (capture_ ? *capture_->pool : graph_pool_of(op)).outputs;
  if (outputs.empty() || (!capture_ && op.bytes % 4 != 0)) return false;
  const auto block = outputs.begin() + op.slot / 2 % outputs.size();
  verify(*block, block->stream, block->address);
  world_.free(block->address);
  outputs.erase(block);
  return true;
}

bool Program::replay(const Op& op) {
  const std::vector<CUgraphExec>& graphs = graph_pool_of(op).graphs;
  if (capture_ || graphs.empty()) return false;
  use_device(device_of(op));
  MODEL_CUDA(cuGraphLaunch(graphs[op.bytes % graphs.size()], devices_[device_of(op)].origin));
  return true;
}

bool Program::checkpoint(const Op& op) {
  GraphPool& pool = graph_pool_of(op);
  if (capture_ || !pool.retained) return false;
  pool.checkpoint = world_.allocator->checkpoint(device_of(op), pool.id);
  MODEL_CHECK(std::ranges::is_permutation(pool.checkpoint->blocks, pool.outputs, {},
                                          &BlockInfo::address, &Block::address));
  return true;
}

bool Program::restore(const Op& op) {
  GraphPool& pool = graph_pool_of(op);
  if (capture_ || !pool.checkpoint) return false;
  std::vector<void*> freed;
  try {
    if (!world_.attempt([&] { freed = world_.allocator->restore(*pool.checkpoint); })) return true;
  } catch (const Error& error) {
    const bool blames_capture = std::string(error.what()).find("a capture") != std::string::npos;
    if (scenario_.threads == 1 || !blames_capture) throw;
    return false;  // another thread's
  }
  MODEL_CHECK(std::ranges::is_permutation(freed, pool.outputs, {}, {}, &Block::address));
  for (void* address : freed) world_.shadow.remove(address);
  pool.outputs.clear();
  for (const BlockInfo& block : pool.checkpoint->blocks) {
    world_.shadow.add(block.address, device_of(op), block.requested);
    pool.outputs.push_back({block.address, block.size, block.stream});
  }
  return true;
}

// Replays may still be running, and outputs outlive their pool.
bool Program::release_graphs(const Op& op) {
  GraphPool& pool = graph_pool_of(op);
  if (!pool.retained || (capture_ && capture_->pool == &pool)) return false;
  std::ranges::for_each(pool.graphs, cuGraphExecDestroy);
  world_.release_pool(device_of(op), pool.id);
  for (const Block& output : pool.outputs) world_.pass_on(output.address);
  // With outputs left, a revived pool would have blocks that no graph of it knows.
  pool = {.id = pool.outputs.empty() ? pool.id : PoolId{}};
  return true;
}

}  // namespace snug::model
