// The methods of TorchAllocator that serve CUDA graphs and `torch.cuda.MemPool`.
#include <algorithm>

#include "torch_allocator.h"

namespace snug::pytorch {
namespace {

struct PoolState final : caching::AllocatorState {
  explicit PoolState(Checkpoint taken) : checkpoint(std::move(taken)) {}
  Checkpoint checkpoint;
};

// In the usual capture mode, a supplier's `cudaMalloc` or `cudaFree` would break any open capture.
Supplier supplier_of(const std::shared_ptr<caching::CUDAAllocator>& source) {
  if (!source) return {};
  const auto allocate = [source](std::size_t size, Stream) {
    const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
    return source->raw_alloc(size);
  };
  const auto release = [source](void* segment) {
    const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
    source->raw_delete(segment);
  };
  return {.allocate = allocate, .release = release};
}

}  // namespace

void TorchAllocator::beginAllocateToPool(DeviceIndex device, MempoolId_t pool,
                                         PoolScopes::Filter filter) {
  state_of(device).scopes.begin(to_snug(pool), std::move(filter), current_stream(checked(device)));
}

void TorchAllocator::endAllocateToPool(DeviceIndex device, MempoolId_t pool) {
  state_of(device).scopes.end(to_snug(pool));
}

void TorchAllocator::createOrIncrefPool(DeviceIndex device, MempoolId_t pool,
                                        std::shared_ptr<CUDAAllocator> source) {
  core_.retain_pool(checked(device), to_snug(pool), supplier_of(source));
}

void TorchAllocator::releasePool(DeviceIndex device, MempoolId_t pool) {
  core_.release_pool(checked(device), to_snug(pool));
}

int TorchAllocator::getPoolUseCount(DeviceIndex device, MempoolId_t pool) {
  return core_.pool_references(checked(device), to_snug(pool));
}

void TorchAllocator::setUseOnOOM(DeviceIndex device, MempoolId_t pool, bool use) {
  core_.set_pool_lends(checked(device), to_snug(pool), use);
}

void TorchAllocator::setNoSplit(DeviceIndex device, MempoolId_t pool) {
  core_.set_pool_unsplit(checked(device), to_snug(pool));
}

std::shared_ptr<caching::AllocatorState> TorchAllocator::getCheckpointState(DeviceIndex device,
                                                                            MempoolId_t pool) {
  return std::make_shared<PoolState>(core_.checkpoint(checked(device), to_snug(pool)));
}

caching::CheckpointDelta TorchAllocator::setCheckpointPoolState(
    DeviceIndex device, std::shared_ptr<caching::AllocatorState> state) {
  const auto* saved = dynamic_cast<const PoolState*>(state.get());
  TORCH_CHECK(saved && saved->checkpoint.device == device,
              "Expected a checkpoint that this allocator took on this device");
  caching::CheckpointDelta delta{.ptrs_freed = core_.restore(saved->checkpoint)};
  for (const BlockInfo& block : saved->checkpoint.blocks) {
    delta.dataptrs_allocd.push_back(own(block.address, device));
  }
  return delta;
}

bool TorchAllocator::checkPoolLiveAllocations(DeviceIndex device, MempoolId_t pool,
                                              const std::unordered_set<void*>& expected) {
  const std::vector<BlockInfo> live = core_.checkpoint(checked(device), to_snug(pool)).blocks;
  return live.size() == expected.size() && std::ranges::all_of(live, [&](const BlockInfo& block) {
           return expected.contains(block.address);
         });
}

}  // namespace snug::pytorch
