// The driver functions that the simulator provides.
#pragma once

#include <cuda.h>

#include <cstddef>

// X(name, the CUDA version from which cuGetProcAddress gives this signature)
// clang-format off
#define SNUG_SIM_DRIVER_CALLS(X) \
  X(cuCtxDisablePeerAccess, 4000) X(cuCtxEnablePeerAccess, 4000) X(cuCtxGetCurrent, 4000) \
  X(cuCtxGetDevice, 2000) X(cuCtxGetLimit, 3010) X(cuCtxPopCurrent, 4000) \
  X(cuCtxPushCurrent, 4000) X(cuCtxRecordEvent, 12050) X(cuCtxSetCurrent, 4000) \
  X(cuCtxSetLimit, 3010) X(cuCtxSynchronize, 2000) \
  X(cuDeviceCanAccessPeer, 4000) X(cuDeviceGet, 2000) X(cuDeviceGetAttribute, 2000) \
  X(cuDeviceGetCount, 2000) X(cuDeviceGetName, 2000) X(cuDeviceGetPCIBusId, 4010) \
  X(cuDeviceGetUuid, 9020) X(cuDevicePrimaryCtxGetState, 7000) X(cuDevicePrimaryCtxRelease, 11000) \
  X(cuDevicePrimaryCtxRetain, 7000) X(cuDeviceTotalMem, 3020) X(cuDriverGetVersion, 2020) \
  X(cuEventCreate, 2000) X(cuEventDestroy, 4000) X(cuEventElapsedTime, 2000) X(cuEventQuery, 2000) \
  X(cuEventRecord, 2000) X(cuEventRecordWithFlags, 11010) X(cuEventSynchronize, 2000) \
  X(cuFuncGetAttribute, 2020) X(cuFuncSetAttribute, 9000) X(cuFuncSetCacheConfig, 3000) \
  X(cuGetErrorName, 6000) X(cuGetErrorString, 6000) X(cuGetExportTable, 3000) \
  X(cuGetProcAddress, 12000) \
  X(cuGraphDestroy, 10000) X(cuGraphExecDestroy, 10000) X(cuGraphGetNodes, 10000) \
  X(cuGraphInstantiateWithFlags, 11040) X(cuGraphLaunch, 10000) X(cuInit, 2000) \
  X(cuIpcCloseMemHandle, 4010) X(cuIpcGetEventHandle, 4010) X(cuIpcGetMemHandle, 4010) \
  X(cuIpcOpenEventHandle, 4010) X(cuIpcOpenMemHandle, 11000) \
  X(cuLaunchCooperativeKernel, 9000) X(cuLaunchHostFunc, 10000) X(cuLaunchKernel, 4000) \
  X(cuLaunchKernelEx, 11060) \
  X(cuMemAddressFree, 10020) X(cuMemAddressReserve, 10020) X(cuMemAlloc, 3020) \
  X(cuMemCreate, 10020) X(cuMemExportToShareableHandle, 10020) X(cuMemFree, 3020) \
  X(cuMemFreeHost, 2000) X(cuMemGetAccess, 10020) X(cuMemGetAddressRange, 3020) \
  X(cuMemGetAllocationGranularity, 10020) X(cuMemGetAllocationPropertiesFromHandle, 10020) \
  X(cuMemGetInfo, 3020) X(cuMemHostAlloc, 2020) X(cuMemHostGetDevicePointer, 3020) \
  X(cuMemHostRegister, 6050) X(cuMemHostUnregister, 4000) \
  X(cuMemImportFromShareableHandle, 10020) X(cuMemMap, 10020) X(cuMemRelease, 10020) \
  X(cuMemRetainAllocationHandle, 11000) X(cuMemSetAccess, 10020) X(cuMemUnmap, 10020) \
  X(cuMemcpy, 4000) X(cuMemcpy2DAsync, 3020) X(cuMemcpyAsync, 4000) X(cuMemcpyDtoDAsync, 3020) \
  X(cuMemcpyDtoH, 3020) X(cuMemcpyDtoHAsync, 3020) X(cuMemcpyHtoD, 3020) \
  X(cuMemcpyHtoDAsync, 3020) X(cuMemcpyPeerAsync, 4000) \
  X(cuMemsetD16Async, 3020) X(cuMemsetD32Async, 3020) X(cuMemsetD8, 3020) X(cuMemsetD8Async, 3020) \
  X(cuModuleGetFunction, 2000) X(cuModuleLoad, 2000) X(cuModuleLoadData, 2000) \
  X(cuModuleLoadDataEx, 2010) X(cuModuleUnload, 2000) \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050) X(cuPointerGetAttribute, 4000) \
  X(cuStreamBeginCapture, 10010) X(cuStreamCreate, 2000) X(cuStreamCreateWithPriority, 5050) \
  X(cuStreamDestroy, 4000) X(cuStreamEndCapture, 10000) X(cuStreamGetCtx, 9020) \
  X(cuStreamGetFlags, 5050) X(cuStreamGetId, 12000) X(cuStreamGetPriority, 5050) \
  X(cuStreamIsCapturing, 10000) X(cuStreamQuery, 2000) X(cuStreamSynchronize, 2000) \
  X(cuStreamWaitEvent, 3020) X(cuStreamWriteValue32, 11070) \
  X(cuThreadExchangeStreamCaptureMode, 10010)
// clang-format on

namespace snug::sim {

// cuda.h renames some of these to their _v2 symbols, here and wherever they are used alike.
enum class Call : size_t {
#define SNUG_SIM_ENUMERATOR(name, since) name,
  SNUG_SIM_DRIVER_CALLS(SNUG_SIM_ENUMERATOR)
#undef SNUG_SIM_ENUMERATOR
};

inline constexpr const char* kCallNames[] = {
#define SNUG_SIM_NAME(name, since) #name,
    SNUG_SIM_DRIVER_CALLS(SNUG_SIM_NAME)
#undef SNUG_SIM_NAME
};

}  // namespace snug::sim
