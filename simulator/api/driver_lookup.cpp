// Finds driver functions by name, and the texts of errors.
#include <algorithm>
#include <string_view>

#include "api/process.h"
#include "api/shared_calls.h"

using namespace snug::sim;

namespace {

// From CUDA 13 on, these two names stand for functions that take a context.
template <typename Body>
CUresult with_context(CUcontext context, Body body) {
  if (context == nullptr) return body();
  if (const CUresult error = cuCtxPushCurrent(context)) return error;
  const CUresult result = body();
  cuCtxPopCurrent(nullptr);
  return result;
}

CUresult synchronize_context(CUcontext context) { return with_context(context, cuCtxSynchronize); }

CUresult get_context_device(CUdevice* device, CUcontext context) {
  return with_context(context, [&] { return cuCtxGetDevice(device); });
}

struct Symbol {
  std::string_view name;
  int since;
  void* function;
};

// The later versions of a name come first.
const auto& symbols() {
  static const Symbol kSymbols[] = {
      {"cuCtxSynchronize", 13000, reinterpret_cast<void*>(synchronize_context)},
      {"cuCtxGetDevice", 13000, reinterpret_cast<void*>(get_context_device)},
#define SNUG_SIM_SYMBOL(name, since) {#name, since, reinterpret_cast<void*>(name)},
      SNUG_SIM_DRIVER_CALLS(SNUG_SIM_SYMBOL)
#undef SNUG_SIM_SYMBOL
  };
  return kSymbols;
}

#define SNUG_SIM_ERROR(driver, runtime, description) \
  { CUDA_##driver, "CUDA_" #driver, "cuda" #runtime, description }
constexpr ErrorText kErrors[] = {
    SNUG_SIM_ERROR(SUCCESS, Success, "no error"),
    SNUG_SIM_ERROR(ERROR_INVALID_VALUE, ErrorInvalidValue, "invalid argument"),
    SNUG_SIM_ERROR(ERROR_OUT_OF_MEMORY, ErrorMemoryAllocation, "out of memory"),
    SNUG_SIM_ERROR(ERROR_NOT_INITIALIZED, ErrorInitializationError, "initialization error"),
    SNUG_SIM_ERROR(ERROR_DEINITIALIZED, ErrorCudartUnloading, "driver shutting down"),
    SNUG_SIM_ERROR(ERROR_NO_DEVICE, ErrorNoDevice, "no CUDA-capable device is detected"),
    SNUG_SIM_ERROR(ERROR_INVALID_DEVICE, ErrorInvalidDevice, "invalid device ordinal"),
    SNUG_SIM_ERROR(ERROR_INVALID_CONTEXT, ErrorDeviceUninitialized, "invalid device context"),
    SNUG_SIM_ERROR(ERROR_ECC_UNCORRECTABLE, ErrorECCUncorrectable, "uncorrectable ECC error"),
    SNUG_SIM_ERROR(ERROR_PEER_ACCESS_UNSUPPORTED, ErrorPeerAccessUnsupported,
                   "these devices cannot be peers"),
    SNUG_SIM_ERROR(ERROR_OPERATING_SYSTEM, ErrorOperatingSystem, "a system call failed"),
    SNUG_SIM_ERROR(ERROR_INVALID_HANDLE, ErrorInvalidResourceHandle, "invalid resource handle"),
    SNUG_SIM_ERROR(ERROR_ILLEGAL_STATE, ErrorIllegalState, "not possible in the present state"),
    SNUG_SIM_ERROR(ERROR_NOT_FOUND, ErrorSymbolNotFound, "not found"),
    SNUG_SIM_ERROR(ERROR_NOT_READY, ErrorNotReady, "device not ready"),
    SNUG_SIM_ERROR(ERROR_ILLEGAL_ADDRESS, ErrorIllegalAddress,
                   "an illegal memory access was encountered"),
    SNUG_SIM_ERROR(ERROR_PEER_ACCESS_ALREADY_ENABLED, ErrorPeerAccessAlreadyEnabled,
                   "peer access is already enabled"),
    SNUG_SIM_ERROR(ERROR_PEER_ACCESS_NOT_ENABLED, ErrorPeerAccessNotEnabled,
                   "peer access has not been enabled"),
    SNUG_SIM_ERROR(ERROR_CONTEXT_IS_DESTROYED, ErrorContextIsDestroyed, "context is destroyed"),
    SNUG_SIM_ERROR(ERROR_ASSERT, ErrorAssert, "device-side assert triggered"),
    SNUG_SIM_ERROR(ERROR_HOST_MEMORY_ALREADY_REGISTERED, ErrorHostMemoryAlreadyRegistered,
                   "the host memory is already pinned"),
    SNUG_SIM_ERROR(ERROR_LAUNCH_FAILED, ErrorLaunchFailure, "unspecified launch failure"),
    SNUG_SIM_ERROR(ERROR_NOT_PERMITTED, ErrorNotPermitted, "operation not permitted"),
    SNUG_SIM_ERROR(ERROR_NOT_SUPPORTED, ErrorNotSupported, "operation not supported"),
    SNUG_SIM_ERROR(ERROR_STREAM_CAPTURE_UNSUPPORTED, ErrorStreamCaptureUnsupported,
                   "operation not permitted when stream is capturing"),
    SNUG_SIM_ERROR(ERROR_STREAM_CAPTURE_INVALIDATED, ErrorStreamCaptureInvalidated,
                   "operation failed due to a previous error during capture"),
    SNUG_SIM_ERROR(ERROR_STREAM_CAPTURE_MERGE, ErrorStreamCaptureMerge,
                   "two captures would be merged"),
    SNUG_SIM_ERROR(ERROR_STREAM_CAPTURE_UNMATCHED, ErrorStreamCaptureUnmatched,
                   "the capture began on another stream"),
    SNUG_SIM_ERROR(ERROR_STREAM_CAPTURE_UNJOINED, ErrorStreamCaptureUnjoined,
                   "capturing stream has unjoined work"),
    SNUG_SIM_ERROR(ERROR_STREAM_CAPTURE_ISOLATION, ErrorStreamCaptureIsolation,
                   "a capture would depend on work outside it"),
    SNUG_SIM_ERROR(ERROR_STREAM_CAPTURE_IMPLICIT, ErrorStreamCaptureImplicit,
                   "the legacy stream would depend on a capture"),
    SNUG_SIM_ERROR(ERROR_CAPTURED_EVENT, ErrorCapturedEvent,
                   "the event was last recorded in a capture"),
    SNUG_SIM_ERROR(ERROR_STREAM_CAPTURE_WRONG_THREAD, ErrorStreamCaptureWrongThread,
                   "the capture began on another thread"),
    SNUG_SIM_ERROR(ERROR_UNKNOWN, ErrorUnknown, "unknown error"),
};
#undef SNUG_SIM_ERROR

CUresult give_text(CUresult code, const char* ErrorText::*field, const char** text) {
  const ErrorText* error = error_text(code);
  *text = error != nullptr ? error->*field : nullptr;
  return error != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

const ErrorText* snug::sim::error_text(int code) {
  const ErrorText* error = std::ranges::find(kErrors, code, &ErrorText::code);
  return error != std::end(kErrors) ? error : nullptr;
}

extern "C" {

CUresult cuGetErrorName(CUresult code, const char** name) {
  return give_text(code, &ErrorText::driver_name, name);
}

CUresult cuGetErrorString(CUresult code, const char** description) {
  return give_text(code, &ErrorText::description, description);
}

// NVIDIA's own libraries ask for their private interfaces here, and give up cleanly if refused.
CUresult cuGetExportTable(const void** table, const CUuuid* /*id*/) {
  *table = nullptr;
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* status) {
  return Session().run("cuGetProcAddress", [&](Machine& machine) {
    if (flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) fail(CUDA_ERROR_NOT_SUPPORTED);
    require(name != nullptr, "the name must not be null");
    out(function) = nullptr;
    auto outcome = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    for (const Symbol& symbol : symbols()) {
      if (symbol.name != name || *function != nullptr) continue;
      if (symbol.name == "cuCtxRecordEvent" && !machine.settings.ctx_events) continue;
      if (symbol.since <= version) *function = symbol.function;
      outcome = *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS
                                     : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    }
    if (status != nullptr) *status = outcome;
  });
}

}  // extern "C"
