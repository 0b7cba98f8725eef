#include "driver.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <future>

namespace contract {
namespace {

constexpr char kSpinKernel[] = R"(
.version 7.0
.target sm_70
.address_size 64
.visible .entry spin(.param .u64 nanoseconds) {
  .reg .u64 %end, %now;
  .reg .pred %more;
  ld.param.u64 %end, [nanoseconds];
  mov.u64 %now, %globaltimer;
  add.u64 %end, %end, %now;
again:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %more, %now, %end;
  @%more bra again;
  ret;
})";

CUfunction spin_kernel = nullptr;

template <typename Function>
Function* symbol(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

// Like the allocator, it goes by a trial, since drivers advertise what they cannot do.
CUmemAllocationProp chunk_properties() {
  CUmemAllocationProp rdma = properties(kDescriptor);
  rdma.allocFlags.gpuDirectRDMACapable = 1;
  const CUdeviceptr address = reserve(cu.page);
  for (const CUmemAllocationProp& wanted : {rdma, properties(kDescriptor)}) {
    Handle handle = 0;
    if (cu.cuMemCreate(&handle, cu.page, &wanted, 0) != CUDA_SUCCESS) continue;
    MUST(cu.cuMemMap(address, cu.page, 0, handle, 0));
    const CUresult granted = grant(address, cu.page);
    MUST(cu.cuMemUnmap(address, cu.page));
    MUST(cu.cuMemRelease(handle));
    if (granted == CUDA_SUCCESS) return wanted;
  }
  return properties();
}

}  // namespace

void must_succeed(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) throw std::runtime_error(call + (" gave " + std::to_string(result)));
}

void expect(bool holds, const char* condition) {
  if (!holds) throw std::runtime_error(std::string("expected ") + condition);
}

void start_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());
  if (const auto reset = symbol<const char*(const char*)>(library, "snug_sim_reset")) {
    EXPECT(reset("devices:2,real_bytes:on,lag:100000") == nullptr);
    cu.simulated = true;
  }
  MUST(symbol<decltype(cuDriverGetVersion)>(library, "cuDriverGetVersion")(&cu.version));
  const auto find = symbol<decltype(cuGetProcAddress)>(library, "cuGetProcAddress_v2");
  EXPECT(cu.version >= 12000 && find != nullptr);
  // Only context events and green contexts can be missing: they came with 12.4 and 12.5.
#define CONTRACT_FIND(name) \
  find(#name, reinterpret_cast<void**>(&cu.name), std::min(cu.version, 12050), 0, nullptr);
  CONTRACT_FUNCTIONS(CONTRACT_FIND)
#undef CONTRACT_FIND

  MUST(cu.cuInit(0));
  MUST(cu.cuDevicePrimaryCtxRetain(&cu.context, 0));
  MUST(cu.cuCtxPushCurrent(cu.context));
  const CUmemAllocationProp plain = properties();
  MUST(cu.cuMemGetAllocationGranularity(&cu.page, &plain, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  cu.chunk = chunk_properties();

  // Loading and the first launch can wait for the device and take memory, so they happen now.
  spin_kernel = load_kernel(kSpinKernel, "spin");
  keep_busy(nullptr, 0);
  MUST(cu.cuCtxSynchronize());
}

bool run_self(std::vector<std::string> arguments, int fd) {
  arguments.insert(arguments.begin(), "/proc/self/exe");
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(),
                         [](std::string& text) { return text.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (fd >= 0) posix_spawn_file_actions_adddup2(&actions, fd, kInheritedFd);
  pid_t child = 0;
  int status = posix_spawn(&child, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (status == 0) waitpid(child, &status, 0);
  return status == 0;
}

void on_another_thread(CUcontext context, const std::function<void()>& body) {
  std::async(std::launch::async, [&] {
    if (context != nullptr) MUST(cu.cuCtxPushCurrent(context));
    body();
  }).get();
}

CUmemAllocationProp properties(CUmemAllocationHandleType type) {
  CUmemAllocationProp result{CU_MEM_ALLOCATION_TYPE_PINNED, type};
  result.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  return result;
}

Handle create(size_t bytes, CUmemAllocationHandleType type) {
  const CUmemAllocationProp wanted = properties(type);
  Handle handle = 0;
  MUST(cu.cuMemCreate(&handle, bytes, &wanted, 0));
  return handle;
}

Handle new_chunk(size_t bytes) {
  Handle handle = 0;
  MUST(cu.cuMemCreate(&handle, bytes, &cu.chunk, 0));
  return handle;
}

CUdeviceptr reserve(size_t bytes) {
  CUdeviceptr address = 0;
  MUST(cu.cuMemAddressReserve(&address, bytes, cu.page, 0, 0));
  return address;
}

CUresult grant_to(int device, CUdeviceptr address, size_t bytes) {
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device},
                               CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  return cu.cuMemSetAccess(address, bytes, &access, 1);
}

CUdeviceptr map_together(const std::vector<Handle>& handles, size_t each) {
  const CUdeviceptr address = reserve(handles.size() * each);
  for (size_t i = 0; i < handles.size(); ++i) {
    MUST(cu.cuMemMap(address + i * each, each, 0, handles[i], 0));
  }
  MUST(grant(address, handles.size() * each));
  return address;
}

int export_descriptor(Handle handle) {
  int fd = -1;
  MUST(cu.cuMemExportToShareableHandle(&fd, handle, kDescriptor, 0));
  return fd;
}

size_t free_bytes() {
  size_t free = 0;
  size_t total = 0;
  MUST(cu.cuMemGetInfo(&free, &total));
  return free;
}

CUstream new_stream(unsigned flags) {
  CUstream stream = nullptr;
  MUST(cu.cuStreamCreate(&stream, flags));
  return stream;
}

CUevent new_event() {
  CUevent event = nullptr;
  MUST(cu.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  return event;
}

CUdeviceptr pinned(size_t bytes) {
  void* host = nullptr;
  MUST(cu.cuMemHostAlloc(&host, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
  CUdeviceptr address = 0;
  MUST(cu.cuMemHostGetDevicePointer(&address, host, 0));
  EXPECT(address == reinterpret_cast<CUdeviceptr>(host));
  std::memset(host, 0, bytes);
  return address;
}

CUfunction load_kernel(const std::string& ptx, const char* name) {
  CUmodule module = nullptr;
  MUST(cu.cuModuleLoadData(&module, ptx.c_str()));
  CUfunction kernel = nullptr;
  MUST(cu.cuModuleGetFunction(&kernel, module, name));
  return kernel;
}

void keep_busy(CUstream stream, int milliseconds) {
  uint64_t nanoseconds = uint64_t{1'000'000} * milliseconds;
  void* arguments[] = {&nanoseconds};
  MUST(cu.cuLaunchKernel(spin_kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
}

CUresult abandon_capture(CUstream stream) {
  CUgraph graph = nullptr;
  const CUresult result = cu.cuStreamEndCapture(stream, &graph);
  if (result == CUDA_SUCCESS) MUST(cu.cuGraphDestroy(graph));
  return result;
}

void fill(CUdeviceptr address, size_t bytes, uint32_t word, CUstream stream) {
  MUST(cu.cuMemsetD32Async(address, word, bytes / sizeof word, stream));
}

void copy_two_rows(CUdeviceptr target, CUdeviceptr source) {
  CUDA_MEMCPY2D rows{};
  rows.srcMemoryType = rows.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  rows.srcDevice = source;
  rows.dstDevice = target;
  rows.srcPitch = rows.WidthInBytes = 64;
  rows.dstPitch = 128;
  rows.Height = 2;
  MUST(cu.cuMemcpy2DAsync(&rows, nullptr));
}

bool holds(CUdeviceptr address, size_t bytes, uint32_t word, CUstream stream) {
  std::vector<uint32_t> words(bytes / sizeof word, ~word);
  MUST(cu.cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(words.data()), address, bytes, stream));
  MUST(cu.cuStreamSynchronize(stream));
  return std::ranges::all_of(words, [&](uint32_t found) { return found == word; });
}

}  // namespace contract
