// The driver as this program sees it, real or simulated, and the steps that its cases share.
#pragma once

#include <cuda.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

// clang-format off
#define CONTRACT_FUNCTIONS(X) \
  X(cuCtxEnablePeerAccess) X(cuCtxPopCurrent) X(cuCtxPushCurrent) X(cuCtxRecordEvent) \
  X(cuCtxSynchronize) X(cuDevResourceGenerateDesc) X(cuDevSmResourceSplitByCount) \
  X(cuDeviceCanAccessPeer) X(cuDeviceGetAttribute) X(cuDeviceGetDevResource) X(cuDeviceGetName) \
  X(cuDevicePrimaryCtxRetain) X(cuEventCreate) X(cuEventQuery) X(cuEventRecord) \
  X(cuEventSynchronize) X(cuGraphDestroy) X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) \
  X(cuGreenCtxCreate) X(cuGreenCtxStreamCreate) X(cuInit) X(cuIpcGetMemHandle) X(cuLaunchKernel) \
  X(cuLaunchKernelEx) X(cuMemAddressFree) X(cuMemAddressReserve) X(cuMemAlloc) X(cuMemCreate) \
  X(cuMemExportToShareableHandle) X(cuMemFree) X(cuMemFreeHost) X(cuMemGetAccess) \
  X(cuMemGetAllocationGranularity) X(cuMemGetInfo) X(cuMemHostAlloc) X(cuMemHostGetDevicePointer) \
  X(cuMemImportFromShareableHandle) X(cuMemMap) X(cuMemRelease) X(cuMemRetainAllocationHandle) \
  X(cuMemSetAccess) X(cuMemUnmap) X(cuMemcpy2DAsync) X(cuMemcpyAsync) X(cuMemcpyDtoDAsync) \
  X(cuMemcpyDtoHAsync) X(cuMemcpyHtoDAsync) X(cuMemsetD32Async) X(cuMemsetD8Async) \
  X(cuModuleGetFunction) X(cuModuleLoadData) X(cuPointerGetAttribute) X(cuStreamBeginCapture) \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamEndCapture) X(cuStreamGetId) \
  X(cuStreamIsCapturing) X(cuStreamQuery) X(cuStreamSynchronize) X(cuStreamWaitEvent) \
  X(cuThreadExchangeStreamCaptureMode)
// clang-format on

#define MUST(call) contract::must_succeed(call, #call)
#define EXPECT(condition) contract::expect(condition, #condition)
#define CONTRACT_CASE(name) (contract::Case{#name, name})

namespace contract {

inline constexpr size_t kMiB = size_t{1} << 20;
inline constexpr auto kDescriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

using Handle = CUmemGenericAllocationHandle;

struct Driver {
#define CONTRACT_POINTER(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-*)
  CONTRACT_FUNCTIONS(CONTRACT_POINTER)
#undef CONTRACT_POINTER
  int version = 0;
  bool simulated = false;
  CUcontext context = nullptr;
  size_t page = 0;              // The allocation granularity.
  CUmemAllocationProp chunk{};  // What the allocator asks for on this device.
};

inline Driver cu;

// Loads libcuda.so.1 and makes the primary context of device 0 current.
void start_driver();

struct Case {
  const char* name;
  void (*run)();
};
// Thrown by a check that this machine cannot make.
struct Skipped : std::runtime_error {
  using runtime_error::runtime_error;
};
// What the allocator relies on. A failure on a real GPU means that it is not safe there.
std::span<const Case> mapping_checks();
std::span<const Case> kernel_checks();
std::span<const Case> reach_checks();
std::span<const Case> fence_checks();
std::span<const Case> experiments();
void time_calls_beside_a_kernel();
void time_each_call();
void time_reuse_after_release();
// The other process of the sharing check.
void import_and_overwrite(int fd);

// Both throw std::runtime_error.
void must_succeed(CUresult result, const char* call);
void expect(bool holds, const char* condition);

// Runs this program again and returns whether it succeeded. It gets `fd` as kInheritedFd.
inline constexpr int kInheritedFd = 100;
bool run_self(std::vector<std::string> arguments, int fd = -1);
// Runs `body` to its end with `context` current, or with none, and passes on what it throws.
void on_another_thread(CUcontext context, const std::function<void()>& body);

CUmemAllocationProp properties(CUmemAllocationHandleType type = CU_MEM_HANDLE_TYPE_NONE);
Handle create(size_t bytes, CUmemAllocationHandleType type = CU_MEM_HANDLE_TYPE_NONE);
Handle new_chunk(size_t bytes);
CUdeviceptr reserve(size_t bytes);
CUresult grant_to(int device, CUdeviceptr address, size_t bytes);
inline CUresult grant(CUdeviceptr address, size_t bytes) { return grant_to(0, address, bytes); }
// Maps handles of one size side by side at a new address, and grants access in one call.
CUdeviceptr map_together(const std::vector<Handle>& handles, size_t each);
int export_descriptor(Handle handle);
size_t free_bytes();

CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING);
CUevent new_event();
// Zeroed.
CUdeviceptr pinned(size_t bytes);
inline uint32_t& word_at(CUdeviceptr pinned) { return *reinterpret_cast<uint32_t*>(pinned); }
// The driver compiles PTX for whatever GPU it has, so the build needs no nvcc.
CUfunction load_kernel(const std::string& ptx, const char* name);
// Queues a kernel that takes this long on a real GPU. The simulator runs with a long lag instead.
void keep_busy(CUstream stream, int milliseconds);
// Ends a capture, discards its graph and returns the result.
CUresult abandon_capture(CUstream stream);

void fill(CUdeviceptr address, size_t bytes, uint32_t word, CUstream stream = nullptr);
// Spreads 128 bytes over the first and the third 64 of `target`.
void copy_two_rows(CUdeviceptr target, CUdeviceptr source);
// Copies the range to the host, waits, and compares.
bool holds(CUdeviceptr address, size_t bytes, uint32_t word, CUstream stream = nullptr);

template <typename Body>
double microseconds(Body body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

}  // namespace contract
