#include "torch_allocator.h"

#include <c10/core/impl/GPUTrace.h>
#include <c10/util/env.h>

#include "ipc.h"
#include "plain_policy.h"
#include "versions.h"

namespace snug::pytorch {
namespace {

constexpr std::size_t kExabyte = std::size_t{1} << 60;

bool is_anything_unusual() {
  return Detour::any_open() || c10::impl::GPUTrace::haveState || c10::memoryProfilingEnabled();
}

// PyTorch registers one, which frees the tensors that other processes have finished with.
bool run_free_memory_callbacks() {
  bool freed = false;
  for (const std::string& key : c10::FreeCudaMemoryCallbacksRegistry()->Keys()) {
    freed |= c10::FreeCudaMemoryCallbacksRegistry()->Create(key)->Execute();
  }
  return freed;
}

std::optional<std::size_t> share_of_card(int device, double fraction) {
  if (fraction == 1) return std::nullopt;
  cudaDeviceProp properties{};  // unlike cudaMemGetInfo, this makes no context on the device
  C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, device));
  return static_cast<std::size_t>(fraction * properties.totalGlobalMem);
}

}  // namespace

TorchAllocator::TorchAllocator(const Options& options, CUDAAllocator& native)
    : core_(options), native_(native), may_spill_(options.spill > 0) {
  core_.set_reclaimer(run_free_memory_callbacks);
}

void TorchAllocator::install() {
  installed_ = this;
  caching::allocator.store(this);
  // `torch.accelerator` reads this second slot, where the highest priority wins.
  c10::SetAllocator(c10::kCUDA, this, std::numeric_limits<std::uint8_t>::max());
}

void TorchAllocator::init(int device_count) {
  TORCH_CHECK(device_count <= Core::kMaxDevices, "snugalloc supports at most ", Core::kMaxDevices,
              " devices");
  {
    const std::lock_guard lock(mutex_);
    native_.init(device_count);
    plain_policy::read_environment();
    always_uncached_ = c10::utils::check_env("PYTORCH_NO_CUDA_MEMORY_CACHING").value_or(false);
    if (always_uncached_) uncached_.set_open(true);
    for (; device_count_ < device_count; ++device_count_) {
      devices_[device_count_] = std::make_unique<Device>(core_, device_count_);
    }
    has_one_device_ = initialized() && c10::cuda::device_count() == 1;
  }
  update_limits();
}

void TorchAllocator::enable(bool value) {
  const std::lock_guard lock(mutex_);
  // PyTorch's allocator serves the uncached mode. It stays in it, so it never caches beside us.
  native_.enable(false);
  uncached_.set_open(!value || always_uncached_);
}

DeviceIndex TorchAllocator::checked(DeviceIndex device) const {
  TORCH_CHECK(0 <= device && device < device_count_, "Invalid device argument ",
              static_cast<int>(device), ": did you call init?");
  return device;
}

DeviceIndex TorchAllocator::current_device() const {
  return has_one_device_ ? 0 : device_of_thread();
}

[[gnu::noinline]] DeviceIndex TorchAllocator::device_of_thread() const {
  DeviceIndex device = 0;
  // The check costs more than the call, even on success.
  if (const cudaError_t error = c10::cuda::GetDevice(&device)) C10_CUDA_CHECK(error);
  return checked(device);
}

Stream TorchAllocator::current_stream(DeviceIndex device) {
  return devices_[device]->streams.identify(c10::cuda::getCurrentCUDAStream(device));
}

c10::DataPtr TorchAllocator::own(void* block, int device) {
  // CUDA graph trees swap deleters and free by address, so the context must be the address.
  return {block, block, &deallocate, cuda_device(device)};
}

[[gnu::flatten]] c10::DataPtr TorchAllocator::allocate(std::size_t size) {
  if (!isEnabled()) [[unlikely]]
    return native_.allocate(size);
  const DeviceIndex device = current_device();
  return own(allocate_on(current_stream(device), size), device);
}

void* TorchAllocator::raw_alloc(std::size_t size) { return raw_allocate(size); }

void* TorchAllocator::raw_alloc_with_stream(std::size_t size, cudaStream_t stream) {
  if (!isEnabled()) return native_.raw_alloc_with_stream(size, stream);
  const DeviceIndex device = current_device();
  return allocate_on(devices_[device]->streams.identify(device, stream), size);
}

void* TorchAllocator::allocate_on(Stream stream, std::size_t size) {
  if (size >= kExabyte || is_anything_unusual()) [[unlikely]]
    return allocate_in_full(size, stream);
  try {
    return core_.allocate(size, stream);
  } catch (const OutOfMemory& error) {
    raise_out_of_memory(error.diagnosis, stream, {});
  }
}

[[gnu::noinline]] void* TorchAllocator::allocate_in_full(std::size_t size, Stream stream,
                                                         void* address) {
  TORCH_CHECK_WITH(OutOfMemoryError, size < kExabyte,
                   "CUDA out of memory. Tried to allocate more than 1EB memory.");
  if (size == 0) return nullptr;
  const Placement placement{.pool = devices_[stream.device()]->scopes.route(stream),
                            .plain = plain_policy::wants_plain(),
                            .context = history_.gather(caching::RecordContext::STATE)};
  void* block = nullptr;
  try {
    block = address ? core_.allocate_at(address, size, stream, placement)
                    : core_.allocate(size, stream, placement);
  } catch (const OutOfMemory& error) {
    raise_out_of_memory(error.diagnosis, stream, placement);
  }
  if (c10::memoryProfilingEnabled()) {
    report_to_profiler(block, core_.find_block(block)->size, stream.device());
  }
  if (const auto* tracer = c10::impl::GPUTrace::get_trace()) {
    (*tracer)->trace_gpu_memory_allocation(c10::kCUDA, reinterpret_cast<std::uintptr_t>(block));
  }
  return block;
}

[[gnu::flatten]] void TorchAllocator::deallocate(void* block) {
  if (is_anything_unusual()) [[unlikely]]
    return installed_->deallocate_in_full(block);
  installed_->core_.deallocate(block);
}

[[gnu::noinline]] void TorchAllocator::deallocate_in_full(void* block) {
  if (block == nullptr) return;
  if (const auto* tracer = c10::impl::GPUTrace::get_trace()) {
    (*tracer)->trace_gpu_memory_deallocation(c10::kCUDA, reinterpret_cast<std::uintptr_t>(block));
  }
  const Freed freed = core_.deallocate(block, history_.gather(caching::RecordContext::ALL));
  if (freed.size > 0 && c10::memoryProfilingEnabled()) {
    report_to_profiler(block, -static_cast<std::int64_t>(freed.size), freed.device);
  }
}

c10::DeleterFnPtr TorchAllocator::raw_deleter() const {
  return isEnabled() ? &deallocate : native_.raw_deleter();
}

void TorchAllocator::raw_delete(void* block) {
  if (!isEnabled() && !core_.find_block(block)) return native_.raw_delete(block);
  deallocate(block);
}

void TorchAllocator::recordStream(const c10::DataPtr& block, c10::cuda::CUDAStream stream) {
  // Another deleter means memory that is not ours to delay, such as a tensor of another process.
  if (!block || block.get_deleter() != &deallocate) return;
  core_.record_stream(block.get(), state_of(stream.device_index()).streams.identify(stream));
}

void TorchAllocator::emptyCache(MempoolId_t pool) {
  for (int device = 0; device < device_count_; ++device) devices_[device]->scopes.refresh();
  core_.trim(to_snug(pool));
}

double TorchAllocator::getMemoryFraction(DeviceIndex device) { return state_of(device).fraction; }

void TorchAllocator::setMemoryFraction(double fraction, DeviceIndex device) {
  TORCH_CHECK(0 <= fraction && fraction <= 1, "invalid fraction:", fraction,
              ". Please set within [0, 1].");
  state_of(device).fraction = fraction;
  update_limits();
}

void TorchAllocator::update_limits() {
  const std::lock_guard lock(mutex_);
  for (int device = 0; device < device_count_; ++device) {
    const double fraction = std::min(devices_[device]->fraction.load(), rejection_fraction());
    core_.set_limit(device, share_of_card(device, fraction));
  }
}

void TorchAllocator::cacheInfo(DeviceIndex device, std::size_t* largest) {
  *largest = std::max(*largest, core_.largest_available(current_stream(checked(device))));
}

void TorchAllocator::copy_data(void* to, const void* from, std::size_t size) const {
  native_.copy_data(to, from, size);
}

void TorchAllocator::enablePeerAccess(DeviceIndex accessor, DeviceIndex owner) {
  native_.enablePeerAccess(checked(accessor), checked(owner));
  core_.enable_peer_access(accessor, owner);
}

cudaError_t TorchAllocator::memcpyAsync(void* to, int to_device, const void* from, int from_device,
                                        std::size_t size, cudaStream_t stream, bool peers) {
  // Without peer access, only this call can copy virtual memory between devices.
  if (!peers && to_device != from_device) {
    return cudaMemcpyPeerAsync(to, to_device, from, from_device, size, stream);
  }
  return cudaMemcpyAsync(to, from, size, may_spill_ ? cudaMemcpyDefault : cudaMemcpyDeviceToDevice,
                         stream);
}

caching::ShareableHandle TorchAllocator::shareIpcHandle(void* block) {
  return to_torch(core_.share(block));
}

std::shared_ptr<void> TorchAllocator::getIpcDevPtr(std::string handle) {
  if (const auto ours = unframe(handle)) return core_.open_shared(current_device(), *ours);
  return native_.getIpcDevPtr(std::move(handle));
}

}  // namespace snug::pytorch
