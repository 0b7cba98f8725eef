#include "driver/cuda_api.h"

#include <dlfcn.h>
#include <pthread.h>

#include <string>
#include <string_view>

#include "driver/driver.h"
#include "snug/errors.h"

namespace snug {
namespace {

CudaApi load() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    throw DriverError(std::string("snugalloc: cannot load the NVIDIA driver: ") + dlerror(),
                      CUDA_ERROR_NO_DEVICE);
  }
  const auto look_up =
      reinterpret_cast<PFN_cuGetProcAddress_v12000>(dlsym(library, "cuGetProcAddress_v2"));
  const auto entry = [&](const char* name, int version) {
    void* address = nullptr;
    if (look_up) look_up(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
    if (!address && std::string_view(name) != "cuCtxRecordEvent") {
      throw DriverError(std::string("snugalloc: needs an NVIDIA driver for CUDA 12 or later; ") +
                            "this one lacks " + name,
                        CUDA_ERROR_NOT_FOUND);
    }
    return address;
  };
  CudaApi api;
#define SNUG_LOAD(name, version) \
  api.name = reinterpret_cast<decltype(api.name)>(entry(#name, version));
  SNUG_CUDA_CALLS(SNUG_LOAD)
#undef SNUG_LOAD
  pthread_atfork(nullptr, nullptr, [] { forked_after_cuda = true; });
  return api;
}

// For errors whose cause lies outside the call that meets them.
const char* advice_for(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_LAUNCH_FAILED:
      return ". An earlier kernel failed; run with CUDA_LAUNCH_BLOCKING=1 to see which";
    case CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED:
      return ". A CUDA graph is being captured that the allocator was not told of; set "
             "SNUG_ALLOC_CONF=fences:off, and leave room on the card for such a capture";
    default:
      return "";
  }
}

}  // namespace

const CudaApi& cuda() {
  static const CudaApi api = load();
  return api;
}

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  cuda().cuGetErrorName(result, &name);
  throw DriverError("snugalloc: " + std::string(call) + " failed with " +
                        (name ? name : "an unknown error") + " (" + std::to_string(result) + ")" +
                        advice_for(result),
                    result);
}

bool capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = cuda().cuStreamIsCapturing(stream, &status);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return true;
  check(result, "cuStreamIsCapturing");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

DriverScope::DriverScope(CUcontext context) {
  SNUG_CUDA(cuCtxPushCurrent, context);
  const CUresult result = cuda().cuThreadExchangeStreamCaptureMode(&mode_);
  if (result != CUDA_SUCCESS) cuda().cuCtxPopCurrent(&context);
  check(result, "cuThreadExchangeStreamCaptureMode");
}

DriverScope::~DriverScope() {
  CUcontext popped = nullptr;
  cuda().cuThreadExchangeStreamCaptureMode(&mode_);
  cuda().cuCtxPopCurrent(&popped);
}

}  // namespace snug
