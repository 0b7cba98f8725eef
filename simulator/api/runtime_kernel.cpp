// Runtime calls for kernels, with the hidden ones that nvcc generates.
#include "api/runtime.h"

using namespace snug::sim;

namespace {

// Of a <<<...>>> only the stream matters. It is a stack because evaluating a kernel's arguments may
// launch another kernel.
struct PendingLaunches {
  std::array<cudaStream_t, 8> streams;
  size_t depth;
};
constinit thread_local PendingLaunches pending{};

cudaError_t launch(cudaStream_t stream) { return in_context(launch_opaque_kernel, stream); }

CUresult get_function_attributes(cudaFuncAttributes* attributes) {
  *attributes = {};
  for (const auto& [field, attribute] : {
           std::pair{&attributes->maxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
           std::pair{&attributes->numRegs, CU_FUNC_ATTRIBUTE_NUM_REGS},
           std::pair{&attributes->ptxVersion, CU_FUNC_ATTRIBUTE_PTX_VERSION},
           std::pair{&attributes->binaryVersion, CU_FUNC_ATTRIBUTE_BINARY_VERSION},
           std::pair{&attributes->maxDynamicSharedSizeBytes,
                     CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES},
       }) {
    if (const CUresult error = cuFuncGetAttribute(field, attribute, nullptr)) return error;
  }
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void*) {
  static void* placeholder;
  return &placeholder;
}
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaRegisterFunction() {}
void __cudaRegisterVar() {}
char __cudaInitModule() { return 1; }

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(function));
  return cudaSuccess;
}

unsigned __cudaPushCallConfiguration(dim3, dim3, size_t, cudaStream_t stream) {
  pending.streams[pending.depth++ % pending.streams.size()] = stream;
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3*, dim3*, size_t* shared_bytes, cudaStream_t* stream) {
  *shared_bytes = 0;
  *stream = pending.streams[--pending.depth % pending.streams.size()];
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3, dim3, void**, size_t, cudaStream_t stream) {
  return launch(stream);
}

cudaError_t cudaLaunchKernel(const void*, dim3, dim3, void**, size_t, cudaStream_t stream) {
  return launch(stream);
}

cudaError_t cudaLaunchCooperativeKernel(const void*, dim3, dim3, void**, size_t,
                                        cudaStream_t stream) {
  return launch(stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void*, void**) {
  return launch(config->stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  return in_context(get_function_attributes, attributes);
}

cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) {
  return in_context(standing_error);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void*, int threads,
                                                          size_t shared_bytes) {
  return in_context(cuOccupancyMaxActiveBlocksPerMultiprocessor, blocks, nullptr, threads,
                    shared_bytes);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* kernel,
                                                                   int threads, size_t shared_bytes,
                                                                   unsigned /*flags*/) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared_bytes);
}

}  // extern "C"
