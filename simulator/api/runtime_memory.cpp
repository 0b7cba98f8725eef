// Runtime calls for memory, copies and fills.
#include <bit>

#include "api/runtime.h"

using namespace snug::sim;

namespace {

CUdeviceptr* as_address(void** pointer) { return reinterpret_cast<CUdeviceptr*>(pointer); }

Work copy_of(void* target, const void* source, size_t bytes, cudaMemcpyKind kind) {
  Work work = Work::copy(bits(target), bits(source), bytes);
  if (kind == cudaMemcpyDefault) return work;
  const auto side = [&](cudaMemcpyKind host_side) {
    return kind == cudaMemcpyHostToHost || kind == host_side ? Work::Side::kHost
                                                             : Work::Side::kDevice;
  };
  work.target_side = side(cudaMemcpyDeviceToHost);
  work.source_side = side(cudaMemcpyHostToDevice);
  return work;
}

CUresult get_pointer_attributes(cudaPointerAttributes* attributes, const void* pointer) {
  *attributes = {cudaMemoryTypeUnregistered, cudaInvalidDeviceId};
  const CUresult result = cuPointerGetAttribute(&attributes->device,
                                                CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, bits(pointer));
  const bool on_host = !is_device_address(bits(pointer));
  if (on_host) attributes->hostPointer = const_cast<void*>(pointer);
  if (result != CUDA_SUCCESS) return result == CUDA_ERROR_INVALID_VALUE ? CUDA_SUCCESS : result;
  attributes->type = on_host ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
  attributes->devicePointer = const_cast<void*>(pointer);
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return in_context(cuMemGetInfo, free, total);
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  if (bytes != 0) return in_context(cuMemAlloc, as_address(pointer), bytes);
  *pointer = nullptr;
  return in_context(standing_error);
}

cudaError_t cudaFree(void* pointer) { return in_context(cuMemFree, bits(pointer)); }

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return in_context(cuMemHostAlloc, pointer, bytes, flags);
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return cudaHostAlloc(pointer, bytes, 0);
}

cudaError_t cudaFreeHost(void* pointer) { return in_context(cuMemFreeHost, pointer); }

cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned flags) {
  return in_context(cuMemHostRegister, pointer, bytes, flags);
}

cudaError_t cudaHostUnregister(void* pointer) { return in_context(cuMemHostUnregister, pointer); }

cudaError_t cudaHostGetDevicePointer(void** address, void* pointer, unsigned flags) {
  return in_context(cuMemHostGetDevicePointer, as_address(address), pointer, flags);
}

cudaError_t cudaMallocManaged(void**, size_t, unsigned) { return noted(CUDA_ERROR_NOT_SUPPORTED); }

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return in_driver(get_pointer_attributes, attributes, pointer);
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  return in_context(cuIpcGetMemHandle, reinterpret_cast<CUipcMemHandle*>(handle), bits(pointer));
}

cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned flags) {
  return in_context(cuIpcOpenMemHandle, as_address(pointer), std::bit_cast<CUipcMemHandle>(handle),
                    flags);
}

cudaError_t cudaIpcCloseMemHandle(void* pointer) {
  return in_context(cuIpcCloseMemHandle, bits(pointer));
}

cudaError_t cudaMemcpy(void* target, const void* source, size_t bytes, cudaMemcpyKind kind) {
  return in_context(transfer, Call::cuMemcpy, copy_of(target, source, bytes, kind));
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return in_context(transfer_async, Call::cuMemcpyAsync, copy_of(target, source, bytes, kind),
                    stream, Rows{});
}

cudaError_t cudaMemcpy2DAsync(void* target, size_t target_pitch, const void* source,
                              size_t source_pitch, size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return in_context(transfer_async, Call::cuMemcpy2DAsync, copy_of(target, source, width, kind),
                    stream, Rows{height, target_pitch, source_pitch});
}

cudaError_t cudaMemcpyPeerAsync(void* target, int target_device, const void* source,
                                int source_device, size_t bytes, cudaStream_t stream) {
  return in_context(cuMemcpyPeerAsync, bits(target), context_of(target_device), bits(source),
                    context_of(source_device), bytes, stream);
}

cudaError_t cudaMemset(void* target, int value, size_t bytes) {
  return in_context(cuMemsetD8, bits(target), value, bytes);
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream) {
  return in_context(cuMemsetD8Async, bits(target), value, bytes, stream);
}

// Only kernels read a __device__ variable, so its value is dropped.
cudaError_t cudaMemcpyToSymbol(const void*, const void*, size_t, size_t, cudaMemcpyKind) {
  return in_context(standing_error);
}

// Stream-ordered allocation works, but its pool is not modelled: nothing is cached, a free waits
// for the device, and the pool's figures are the card's.

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t) {
  return cudaMalloc(pointer, bytes);
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t) { return cudaFree(pointer); }

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  *pool = reinterpret_cast<cudaMemPool_t>(uintptr_t{1} + device);
  return in_driver(standing_error);
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  if (attribute < cudaMemPoolAttrReservedMemCurrent) return noted(CUDA_ERROR_NOT_SUPPORTED);
  return noted(quiet_call("cudaMemPoolGetAttribute", [&](Machine& machine) {
    const Gauge& used = machine.physical.used(machine.checked_device(bits(pool) - 1));
    const bool peak =
        attribute == cudaMemPoolAttrReservedMemHigh || attribute == cudaMemPoolAttrUsedMemHigh;
    out(static_cast<uint64_t*>(value)) = peak ? used.peak : used.level;
  }));
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) {
  return in_driver(standing_error);
}

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t, const cudaMemAccessDesc*, size_t) {
  return in_driver(standing_error);
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, size_t) { return in_driver(standing_error); }

}  // extern "C"
