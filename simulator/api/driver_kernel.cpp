// Driver calls for modules and kernels. Any code loads, and every kernel does nothing.
#include "api/process.h"
#include "api/shared_calls.h"

using namespace snug::sim;

CUresult snug::sim::launch_opaque_kernel(CUstream handle) {
  if (published.keeps_up) {
    const auto live = peek_stream(handle);
    if (live && live->device == this_thread.device()) return standing_error();
  }
  return quiet_call("cuLaunchKernel", [&](Machine& machine) {
    const StreamPtr stream = find_stream(machine, handle);
    require(stream->device == current_device(), "the stream must be of the current context",
            CUDA_ERROR_INVALID_HANDLE);
    machine.captures.submit(stream, {});
  });
}

namespace {

template <typename Handle>
CUresult give_placeholder(Handle* handle) {
  static int placeholder;
  *handle = reinterpret_cast<Handle>(&placeholder);
  return standing_error();
}

int function_attribute(const Settings& settings, CUfunction_attribute attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return 1024;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return 32;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return 48 << 10;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return settings.capability;
    default:
      return 0;
  }
}

}  // namespace

extern "C" {

CUresult cuModuleLoad(CUmodule* module, const char*) { return give_placeholder(module); }

CUresult cuModuleLoadData(CUmodule* module, const void*) { return give_placeholder(module); }

CUresult cuModuleLoadDataEx(CUmodule* module, const void*, unsigned, CUjit_option*, void**) {
  return give_placeholder(module);
}

CUresult cuModuleUnload(CUmodule) { return standing_error(); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char*) {
  return give_placeholder(function);
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction) {
  return quiet_call("cuFuncGetAttribute", [&](Machine& machine) {
    out(value) = function_attribute(machine.settings, attribute);
  });
}

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return standing_error(); }

CUresult cuFuncSetCacheConfig(CUfunction, CUfunc_cache) { return standing_error(); }

CUresult cuCtxGetLimit(size_t* value, CUlimit) {
  *value = 1 << 20;
  return standing_error();
}

CUresult cuCtxSetLimit(CUlimit, size_t) { return standing_error(); }

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int threads, size_t) {
  *blocks = std::clamp(2048 / std::max(threads, 1), 1, 32);
  return standing_error();
}

CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, CUstream stream, void**, void**) {
  return launch_opaque_kernel(stream);
}

CUresult cuLaunchCooperativeKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned,
                                   unsigned, unsigned, CUstream stream, void**) {
  return launch_opaque_kernel(stream);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction, void**, void**) {
  return launch_opaque_kernel(config->hStream);
}

}  // extern "C"
