// The driver's entry points, loaded at run time. Only driver/*.cpp may include this.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

// Each entry point with the version of the signature that we call.
#define SNUG_CUDA_CALLS(CALL)                    \
  CALL(cuInit, 2000)                             \
  CALL(cuGetErrorName, 6000)                     \
  CALL(cuDeviceGet, 2000)                        \
  CALL(cuDeviceGetAttribute, 2000)               \
  CALL(cuDevicePrimaryCtxRetain, 7000)           \
  CALL(cuDevicePrimaryCtxRelease, 11000)         \
  CALL(cuCtxGetCurrent, 4000)                    \
  CALL(cuCtxGetDevice, 2000)                     \
  CALL(cuCtxPushCurrent, 4000)                   \
  CALL(cuCtxPopCurrent, 4000)                    \
  CALL(cuCtxSynchronize, 2000)                   \
  CALL(cuCtxEnablePeerAccess, 4000)              \
  CALL(cuThreadExchangeStreamCaptureMode, 10010) \
  CALL(cuMemGetInfo, 3020)                       \
  CALL(cuMemAlloc, 3020)                         \
  CALL(cuMemFree, 3020)                          \
  CALL(cuMemHostAlloc, 2020)                     \
  CALL(cuMemHostGetDevicePointer, 3020)          \
  CALL(cuMemFreeHost, 2000)                      \
  CALL(cuMemGetAllocationGranularity, 10020)     \
  CALL(cuMemAddressReserve, 10020)               \
  CALL(cuMemAddressFree, 10020)                  \
  CALL(cuMemCreate, 10020)                       \
  CALL(cuMemRelease, 10020)                      \
  CALL(cuMemMap, 10020)                          \
  CALL(cuMemUnmap, 10020)                        \
  CALL(cuMemSetAccess, 10020)                    \
  CALL(cuMemExportToShareableHandle, 10020)      \
  CALL(cuMemImportFromShareableHandle, 10020)    \
  CALL(cuIpcGetMemHandle, 4010)                  \
  CALL(cuIpcOpenMemHandle, 11000)                \
  CALL(cuIpcCloseMemHandle, 4010)                \
  CALL(cuEventCreate, 2000)                      \
  CALL(cuEventDestroy, 4000)                     \
  CALL(cuEventRecord, 2000)                      \
  CALL(cuEventQuery, 2000)                       \
  CALL(cuEventSynchronize, 2000)                 \
  CALL(cuCtxRecordEvent, 12050)                  \
  CALL(cuStreamCreate, 2000)                     \
  CALL(cuStreamDestroy, 4000)                    \
  CALL(cuStreamSynchronize, 2000)                \
  CALL(cuStreamIsCapturing, 10000)               \
  CALL(cuStreamGetId, 12000)                     \
  CALL(cuMemcpyAsync, 4000)                      \
  CALL(cuMemcpyHtoDAsync, 3020)                  \
  CALL(cuMemcpyDtoHAsync, 3020)                  \
  CALL(cuMemcpyDtoDAsync, 3020)                  \
  CALL(cuMemsetD8Async, 3020)

// Calls an entry point, and throws `DriverError` with its name if it fails.
#define SNUG_CUDA(name, ...) ::snug::check(::snug::cuda().name(__VA_ARGS__), #name)

namespace snug {

struct CudaApi {
#define SNUG_DECLARE(name, version) PFN_##name##_v##version name = nullptr;
  SNUG_CUDA_CALLS(SNUG_DECLARE)  // `cuCtxRecordEvent` is null before CUDA 12.5
#undef SNUG_DECLARE
};

// Throws `DriverError` if there is no usable driver.
const CudaApi& cuda();

void check(CUresult result, const char* call);

// Also true of the legacy stream while a stream that it would block is capturing.
bool capturing(CUstream stream);

// Makes `context` current, and lifts the limits that another thread's capture puts on this one.
class DriverScope {
 public:
  explicit DriverScope(CUcontext context);
  ~DriverScope();
  DriverScope(const DriverScope&) = delete;
  DriverScope& operator=(const DriverScope&) = delete;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace snug
