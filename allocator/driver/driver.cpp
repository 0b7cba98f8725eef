#include "driver/driver.h"

#include <atomic>
#include <vector>

#include "base/check.h"
#include "base/scope_exit.h"
#include "driver/cuda_api.h"

#define SNUG_GRANTED(name, ...) granted(cuda().name(__VA_ARGS__), #name)
#define SNUG_GIVE_BACK(name, ...) \
  give_back(context_, #name, [&] { return cuda().name(__VA_ARGS__); })

namespace snug {
namespace {

static_assert(sizeof(CUipcMemHandle) == Driver::kPlainHandleSize);

bool granted(CUresult result, const char* call) {
  // Under WSL, a full card is "not ready".
  if (result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_NOT_READY) return false;
  check(result, call);
  return true;
}

std::atomic_flag give_back_logged;

// A failed call has done nothing, so a second try is safe, and outlasts a passing error.
template <class Call>
void give_back(CUcontext context, const char* name, Call call) noexcept {
  for (const bool last : {false, true}) {
    try {
      const DriverScope scope(context);
      return check(call(), name);
    } catch (const DriverError& error) {
      if (error.code == CUDA_ERROR_DEINITIALIZED) return;  // the process is ending
      if (last && !give_back_logged.test_and_set()) std::fprintf(stderr, "%s\n", error.what());
    }
  }
}

bool has_attribute(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  SNUG_CUDA(cuDeviceGetAttribute, &value, attribute, device);
  return value != 0;
}

CUmemAllocationProp chunk_properties(int device, bool exportable, bool rdma) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
  if (exportable) properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  properties.allocFlags.gpuDirectRDMACapable = rdma;
  return properties;
}

}  // namespace

Driver::Driver(int device) : device_(device) {
  SNUG_CUDA(cuInit, 0);
  SNUG_CUDA(cuDeviceGet, &cuda_device_, device);
  integrated_ = has_attribute(cuda_device_, CU_DEVICE_ATTRIBUTE_INTEGRATED);
  SNUG_CUDA(cuDevicePrimaryCtxRetain, &context_, cuda_device_);
}

Driver::~Driver() { cuda().cuDevicePrimaryCtxRelease(cuda_device_); }

std::optional<std::string> Driver::try_virtual_memory() {
  const auto has = [&](auto attribute) { return has_attribute(cuda_device_, attribute); };
  if (!has(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)) return "the driver has none";
  exportable_ = has(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
  rdma_ = has(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
  for (bool second_try = false;; second_try = !second_try) {
    try {
      const auto properties = chunk_properties(device_, exportable_, rdma_);
      std::size_t granularity = 0;
      SNUG_CUDA(cuMemGetAllocationGranularity, &granularity, &properties,
                CU_MEM_ALLOC_GRANULARITY_MINIMUM);
      if (kPage.count % granularity != 0) return "its pages are larger than 2 MiB";
      proven_ = map_trial_page();
      return std::nullopt;
    } catch (const Error& error) {
      if (!second_try) continue;  // a passing error must not cost a feature for good
      if (!rdma_ && !exportable_) return error.what();
      (rdma_ ? rdma_ : exportable_) = false;
    }
  }
}

// False for a card that is merely full: that says nothing for or against its virtual memory.
bool Driver::map_trial_page() {
  const auto address = reserve(kPage);
  if (!address) throw Error("snugalloc: cuMemAddressReserve found no addresses");
  const ScopeExit give_addresses([&] { unreserve(*address, kPage); });
  const auto handle = create_as_chosen(kPage);
  if (!handle) return false;
  const ScopeExit give_page([&] { release(*handle); });
  if (!map(*address, kPage, *handle)) return false;
  const ScopeExit give_mapping([&] { unmap(*address, kPage); });
  return grant(*address, kPage, {&device_, 1});
}

bool Driver::has_context_events() const { return cuda().cuCtxRecordEvent != nullptr; }

MemoryInfo Driver::memory_info() {
  const DriverScope scope(context_);
  MemoryInfo info;
  SNUG_CUDA(cuMemGetInfo, &info.free.count, &info.total.count);
  return info;
}

std::optional<Address> Driver::reserve(Bytes size) {
  const DriverScope scope(context_);
  CUdeviceptr address = 0;
  const CUresult result = cuda().cuMemAddressReserve(&address, size.count, kPage.count, 0, 0);
  // The header does not say which of its codes a range too large for the address space gets.
  if (result == CUDA_ERROR_INVALID_VALUE || !granted(result, "cuMemAddressReserve")) return {};
  return Address(address);
}

void Driver::unreserve(Address address, Bytes size) noexcept {
  SNUG_GIVE_BACK(cuMemAddressFree, address.value, size.count);
}

std::optional<Handle> Driver::create(Bytes size) {
  if (!proven_) try_virtual_memory();
  return proven_ ? create_as_chosen(size) : std::nullopt;
}

std::optional<Handle> Driver::create_as_chosen(Bytes size) {
  const DriverScope scope(context_);
  const auto properties = chunk_properties(device_, exportable_, rdma_);
  CUmemGenericAllocationHandle handle = 0;
  if (!SNUG_GRANTED(cuMemCreate, &handle, size.count, &properties, 0)) return {};
  return Handle{handle};
}

void Driver::release(Handle handle) noexcept {
  SNUG_GIVE_BACK(cuMemRelease, static_cast<CUmemGenericAllocationHandle>(handle));
}

bool Driver::map(Address address, Bytes size, Handle handle) {
  const DriverScope scope(context_);
  return SNUG_GRANTED(cuMemMap, address.value, size.count, 0,
                      static_cast<CUmemGenericAllocationHandle>(handle), 0);
}

bool Driver::grant(Address address, Bytes size, std::span<const int> devices) {
  const DriverScope scope(context_);
  std::vector<CUmemAccessDesc> rights;
  for (const int device : devices) {
    rights.push_back({{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE});
  }
  return SNUG_GRANTED(cuMemSetAccess, address.value, size.count, rights.data(), rights.size());
}

void Driver::unmap(Address address, Bytes size) noexcept {
  SNUG_GIVE_BACK(cuMemUnmap, address.value, size.count);
}

std::optional<Address> Driver::allocate_plain(Bytes size) {
  const DriverScope scope(context_);
  CUdeviceptr address = 0;
  if (!SNUG_GRANTED(cuMemAlloc, &address, size.count)) return {};
  return Address(address);
}

void Driver::free_plain(Address address) noexcept { SNUG_GIVE_BACK(cuMemFree, address.value); }

std::optional<Address> Driver::allocate_host(Bytes size) {
  const DriverScope scope(context_);
  void* memory = nullptr;
  const unsigned flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
  const CUresult result = cuda().cuMemHostAlloc(&memory, size.count, flags);
  // Some hosts call a size invalid that they cannot pin.
  if (result == CUDA_ERROR_INVALID_VALUE || !granted(result, "cuMemHostAlloc")) return {};
  return Address(memory);
}

void Driver::free_host(Address address) noexcept {
  SNUG_GIVE_BACK(cuMemFreeHost, address.pointer());
}

void Driver::let_access(const Driver& owner) {
  const DriverScope scope(context_);
  const CUresult result = cuda().cuCtxEnablePeerAccess(owner.context_, 0);
  if (result != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) check(result, "cuCtxEnablePeerAccess");
}

bool Driver::is_in_other_context() {
  CUcontext current = nullptr;
  SNUG_CUDA(cuCtxGetCurrent, &current);
  if (!current || current == context_) return false;
  CUdevice device = 0;
  SNUG_CUDA(cuCtxGetDevice, &device);
  return device == cuda_device_;
}

bool Driver::is_capturing(CUstream stream) {
  const DriverScope scope(context_);
  return capturing(stream);
}

CUevent Driver::create_event() {
  const DriverScope scope(context_);
  CUevent event = nullptr;
  SNUG_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  return event;
}

void Driver::destroy_event(CUevent event) noexcept { SNUG_GIVE_BACK(cuEventDestroy, event); }

bool Driver::record(CUevent event, CUstream stream) {
  const DriverScope scope(context_);
  if (capturing(stream)) return false;
  SNUG_CUDA(cuEventRecord, event, stream);
  return true;
}

void Driver::record_context(CUevent event) {
  const DriverScope scope(context_);
  SNUG_CUDA(cuCtxRecordEvent, context_, event);
}

bool Driver::has_passed(CUevent event) {
  const DriverScope scope(context_);
  const CUresult result = cuda().cuEventQuery(event);
  if (result == CUDA_ERROR_NOT_READY) return false;
  check(result, "cuEventQuery");
  return true;
}

void Driver::wait(CUevent event) {
  const DriverScope scope(context_);
  SNUG_CUDA(cuEventSynchronize, event);
}

void Driver::synchronize() {
  const DriverScope scope(context_);
  check(cuda().cuCtxSynchronize(), "cuCtxSynchronize");
}

void Driver::drain() noexcept { SNUG_GIVE_BACK(cuCtxSynchronize, ); }

void Driver::destroy_stream(CUstream stream) noexcept {
  SNUG_GIVE_BACK(cuStreamSynchronize, stream);
  SNUG_GIVE_BACK(cuStreamDestroy, stream);
}

Descriptor Driver::export_chunk(Handle handle) {
  const DriverScope scope(context_);
  int number = -1;
  SNUG_CUDA(cuMemExportToShareableHandle, &number,
            static_cast<CUmemGenericAllocationHandle>(handle),
            CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  return Descriptor(number);
}

Handle Driver::import_chunk(const Descriptor& descriptor) {
  const DriverScope scope(context_);
  CUmemGenericAllocationHandle handle = 0;
  SNUG_CUDA(cuMemImportFromShareableHandle, &handle,
            reinterpret_cast<void*>(std::intptr_t{descriptor.get()}),
            CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  return Handle{handle};
}

std::string Driver::export_plain(Address segment) {
  const DriverScope scope(context_);
  CUipcMemHandle handle{};
  SNUG_CUDA(cuIpcGetMemHandle, &handle, segment.value);
  return {handle.reserved, sizeof handle};
}

Address Driver::import_plain(std::string_view bytes) {
  const DriverScope scope(context_);
  CUipcMemHandle handle{};
  bytes.copy(handle.reserved, sizeof handle);
  CUdeviceptr address = 0;
  SNUG_CUDA(cuIpcOpenMemHandle, &address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  return Address(address);
}

void Driver::close_plain(Address address) noexcept {
  SNUG_GIVE_BACK(cuIpcCloseMemHandle, address.value);
}

}  // namespace snug
