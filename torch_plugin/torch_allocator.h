#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "c10_types.h"
#include "detour.h"
#include "history.h"
#include "pool_scopes.h"
#include "snug/allocator.h"
#include "streams.h"

namespace snug::pytorch {

// The part of PyTorch's allocator interface that all supported versions share; versions.cpp adds
// the rest. PyTorch's own allocator stays behind it for the few jobs that involve no cached memory.
// It is never destroyed, because tensors outlive static objects.
class TorchAllocator : public caching::CUDAAllocator {
 public:
  // The one that was installed last, or null.
  static TorchAllocator* installed() { return installed_; }
  void install();

  // Caps each device by its memory fraction, or by the rejection policy's if that is lower.
  void update_limits();

  Core& core() { return core_; }
  caching::CUDAAllocator& native() { return native_; }

  // Libraries and PyTorch itself refuse features under any other name.
  std::string name() final { return "native"; }
  void init(int device_count) final;
  bool initialized() final { return device_count_ > 0; }
  void enable(bool value) final;
  bool isEnabled() const final { return !uncached_.is_open(); }

  c10::DataPtr allocate(std::size_t size) final;
  c10::DeleterFnPtr raw_deleter() const final;
  void* raw_alloc(std::size_t size) final;
  void* raw_alloc_with_stream(std::size_t size, cudaStream_t stream) final;
  void raw_delete(void* block) final;
  using CUDAAllocator::recordStream;
  void recordStream(const c10::DataPtr& block, c10::cuda::CUDAStream stream) final;

  void emptyCache(MempoolId_t pool) final;
  double getMemoryFraction(DeviceIndex device) final;
  void setMemoryFraction(double fraction, DeviceIndex device) final;
  void cacheInfo(DeviceIndex device, std::size_t* largest) final;

  void copy_data(void* to, const void* from, std::size_t size) const final;
  void enablePeerAccess(DeviceIndex accessor, DeviceIndex owner) final;
  cudaError_t memcpyAsync(void* to, int to_device, const void* from, int from_device,
                          std::size_t size, cudaStream_t stream, bool peers) final;
  caching::ShareableHandle shareIpcHandle(void* block) final;
  std::shared_ptr<void> getIpcDevPtr(std::string handle) final;

  // Defined in private_pools.cpp.
  void beginAllocateToPool(DeviceIndex device, MempoolId_t pool, PoolScopes::Filter filter) final;
  void endAllocateToPool(DeviceIndex device, MempoolId_t pool) final;
  void createOrIncrefPool(DeviceIndex device, MempoolId_t pool,
                          std::shared_ptr<CUDAAllocator> source) final;
  void releasePool(DeviceIndex device, MempoolId_t pool) final;
  int getPoolUseCount(DeviceIndex device, MempoolId_t pool) final;
  void setUseOnOOM(DeviceIndex device, MempoolId_t pool, bool use) final;
  void setNoSplit(DeviceIndex device, MempoolId_t pool) final;
  std::shared_ptr<caching::AllocatorState> getCheckpointState(DeviceIndex device,
                                                              MempoolId_t pool) final;
  caching::CheckpointDelta setCheckpointPoolState(
      DeviceIndex device, std::shared_ptr<caching::AllocatorState> state) final;
  bool checkPoolLiveAllocations(DeviceIndex device, MempoolId_t pool,
                                const std::unordered_set<void*>& expected) final;

  // Defined in observation.cpp.
  void resetAccumulatedStats(DeviceIndex device) override;
  void resetPeakStats(DeviceIndex device) final;
  caching::SnapshotInfo snapshot(MempoolId_t pool, bool include_traces) final;
  std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(DeviceIndex device) final;
  void* getBaseAllocation(void* block, std::size_t* size) final;
  bool isHistoryEnabled() final { return history_.is_recording(); }
  void recordHistory(bool enabled, caching::CreateContextFn recorder, std::size_t max_entries,
                     caching::RecordContext when, bool clear,
                     const std::vector<std::string>& skipped_actions) final;
  void recordAnnotation(const std::vector<std::pair<std::string, std::string>>& notes) final;
  void pushCompileContext(std::string& context) final;
  void popCompileContext() final;
  void setUserMetadata(const std::string& metadata) final;
  std::string getUserMetadata() final;
  void attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) final;
  void attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) final;

 protected:
  struct Device {
    Device(Core& core, int index) : scopes(core, index) {}
    StreamTable streams;
    PoolScopes scopes;
    std::atomic<double> fraction = caching::CUDAAllocatorConfig::per_process_memory_fraction();
  };

  TorchAllocator(const Options& options, CUDAAllocator& native);

  // Throws unless `init` has covered the device.
  DeviceIndex checked(DeviceIndex device) const;
  Device& state_of(DeviceIndex device) { return *devices_[checked(device)]; }
  DeviceIndex current_device() const;
  Stream current_stream(DeviceIndex device);

  // Serves a request with routing, history, profiling and tracing; at `address` unless it is null.
  void* allocate_in_full(std::size_t size, Stream stream, void* address = nullptr);
  static c10::DataPtr own(void* block, int device);

  // Called unlocked, before the error is thrown.
  virtual void notify_observers(const Diagnosis& diagnosis);

  template <typename Observers>
  Observers locked_copy(const Observers& observers) {
    const std::lock_guard lock(mutex_);
    return observers;
  }

  Core core_;
  History history_{core_};
  std::mutex mutex_;  // guards `init`, `enable`, limits and observers

 private:
  DeviceIndex device_of_thread() const;
  void* allocate_on(Stream stream, std::size_t size);
  static void deallocate(void* block);
  void deallocate_in_full(void* block);
  void report_to_profiler(void* block, std::int64_t change, int device);
  [[noreturn]] void raise_out_of_memory(const Diagnosis& diagnosis, Stream stream,
                                        const Placement& placement);

  static inline TorchAllocator* installed_ = nullptr;

  CUDAAllocator& native_;
  const bool may_spill_;
  Detour uncached_;
  bool always_uncached_ = false;
  std::atomic<int> device_count_ = 0;
  std::atomic<bool> has_one_device_ = false;
  std::array<std::unique_ptr<Device>, Core::kMaxDevices> devices_;
  std::vector<caching::OutOfMemoryObserver> observers_;
};

}  // namespace snug::pytorch
