// Runtime calls about devices and errors.
#include <utility>

#include "api/runtime.h"

using namespace snug::sim;

namespace {

// The runtime retains each context that it uses, and never releases it.
CUresult retain_once(int device) {
  static std::array<std::atomic<bool>, kMaxDevices> retained;
  if (device < 0 || device >= published.devices) return CUDA_ERROR_INVALID_DEVICE;
  if (retained[device]) return CUDA_SUCCESS;
  CUcontext context = nullptr;
  const CUresult result = cuDevicePrimaryCtxRetain(&context, device);
  if (result == CUDA_SUCCESS) retained[device] = true;
  return result;
}

CUresult set_device(int device) {
  const CUresult error = retain_once(device);
  return error != CUDA_SUCCESS ? error : cuCtxSetCurrent(context_of(device));
}

CUresult get_properties(cudaDeviceProp* properties, int device) {
  cudaDeviceProp& p = *properties = {};
  CUresult result = cuDeviceGetName(p.name, sizeof p.name, device);
  if (result == CUDA_SUCCESS) result = cuDeviceGetUuid(&p.uuid, device);
  if (result == CUDA_SUCCESS) result = cuDeviceTotalMem(&p.totalGlobalMem, device);
  const auto get = [&](auto& field, cudaDeviceAttr attribute) {
    int value = 0;
    if (result != CUDA_SUCCESS) return;
    result = cuDeviceGetAttribute(&value, static_cast<CUdevice_attribute>(attribute), device);
    field = value;
  };
  get(p.major, cudaDevAttrComputeCapabilityMajor);
  get(p.minor, cudaDevAttrComputeCapabilityMinor);
  get(p.multiProcessorCount, cudaDevAttrMultiProcessorCount);
  get(p.warpSize, cudaDevAttrWarpSize);
  get(p.maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock);
  get(p.maxThreadsPerMultiProcessor, cudaDevAttrMaxThreadsPerMultiProcessor);
  get(p.maxBlocksPerMultiProcessor, cudaDevAttrMaxBlocksPerMultiprocessor);
  get(p.maxThreadsDim[0], cudaDevAttrMaxBlockDimX);
  get(p.maxThreadsDim[1], cudaDevAttrMaxBlockDimY);
  get(p.maxThreadsDim[2], cudaDevAttrMaxBlockDimZ);
  get(p.maxGridSize[0], cudaDevAttrMaxGridDimX);
  get(p.maxGridSize[1], cudaDevAttrMaxGridDimY);
  get(p.maxGridSize[2], cudaDevAttrMaxGridDimZ);
  get(p.sharedMemPerBlock, cudaDevAttrMaxSharedMemoryPerBlock);
  get(p.sharedMemPerBlockOptin, cudaDevAttrMaxSharedMemoryPerBlockOptin);
  get(p.sharedMemPerMultiprocessor, cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  get(p.reservedSharedMemPerBlock, cudaDevAttrReservedSharedMemoryPerBlock);
  get(p.regsPerBlock, cudaDevAttrMaxRegistersPerBlock);
  get(p.regsPerMultiprocessor, cudaDevAttrMaxRegistersPerMultiprocessor);
  get(p.totalConstMem, cudaDevAttrTotalConstantMemory);
  get(p.memPitch, cudaDevAttrMaxPitch);
  get(p.textureAlignment, cudaDevAttrTextureAlignment);
  get(p.l2CacheSize, cudaDevAttrL2CacheSize);
  get(p.memoryBusWidth, cudaDevAttrGlobalMemoryBusWidth);
  get(p.pciBusID, cudaDevAttrPciBusId);
  get(p.asyncEngineCount, cudaDevAttrAsyncEngineCount);
  get(p.canMapHostMemory, cudaDevAttrCanMapHostMemory);
  get(p.canUseHostPointerForRegisteredMem, cudaDevAttrCanUseHostPointerForRegisteredMem);
  get(p.concurrentKernels, cudaDevAttrConcurrentKernels);
  get(p.cooperativeLaunch, cudaDevAttrCooperativeLaunch);
  get(p.hostRegisterSupported, cudaDevAttrHostRegisterSupported);
  get(p.ipcEventSupported, cudaDevAttrIpcEventSupport);
  get(p.streamPrioritiesSupported, cudaDevAttrStreamPrioritiesSupported);
  get(p.unifiedAddressing, cudaDevAttrUnifiedAddressing);
  return result;
}

const char* text_of(cudaError_t code, const char* ErrorText::*field) {
  const ErrorText* error = error_text(code);
  return error != nullptr ? error->*field : "unrecognized error code";
}

}  // namespace

CUresult snug::sim::bind_runtime_context() {
  if (this_thread.depth != 0) return CUDA_SUCCESS;
  const CUresult error = start_driver();
  return error != CUDA_SUCCESS ? error : set_device(0);
}

extern "C" {

cudaError_t cudaPeekAtLastError() {
  const int sticky = published.sticky_error;
  return static_cast<cudaError_t>(sticky != 0 ? sticky : this_thread.runtime_error);
}

cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  this_thread.runtime_error = cudaSuccess;
  return error;
}

const char* cudaGetErrorName(cudaError_t code) { return text_of(code, &ErrorText::runtime_name); }

const char* cudaGetErrorString(cudaError_t code) { return text_of(code, &ErrorText::description); }

cudaError_t cudaDriverGetVersion(int* version) { return noted(cuDriverGetVersion(version)); }

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* status) {
  return in_driver(cuGetProcAddress, name, function, version, flags,
                   reinterpret_cast<CUdriverProcAddressQueryResult*>(status));
}

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* status) {
  return cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, flags, status);
}

cudaError_t cudaGetDeviceCount(int* count) {
  const CUresult result = start_driver();
  *count = result == CUDA_SUCCESS ? published.devices.load() : 0;
  return noted(result);
}

cudaError_t cudaGetDevice(int* device) {
  *device = std::max(this_thread.device(), 0);
  return noted(start_driver());
}

cudaError_t cudaSetDevice(int device) { return in_driver(set_device, device); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return in_driver(get_properties, properties, device);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return in_driver(cuDeviceGetAttribute, value, static_cast<CUdevice_attribute>(attribute), device);
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int length, int device) {
  return in_driver(cuDeviceGetPCIBusId, text, length, device);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least != nullptr) *least = 0;
  if (greatest != nullptr) *greatest = kGreatestStreamPriority;
  return in_context(standing_error);
}

cudaError_t cudaDeviceSynchronize() { return in_context(cuCtxSynchronize); }

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return in_driver(cuDeviceCanAccessPeer, can, device, peer);
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return in_context([&] {
    const CUresult error = retain_once(peer);
    return error != CUDA_SUCCESS ? error : cuCtxEnablePeerAccess(context_of(peer), flags);
  });
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  return in_context(cuCtxDisablePeerAccess, context_of(peer));
}

cudaError_t cudaProfilerStart() { return in_context(standing_error); }

cudaError_t cudaProfilerStop() { return in_context(standing_error); }

}  // extern "C"
