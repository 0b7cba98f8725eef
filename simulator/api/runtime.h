// The CUDA runtime is a thin layer on the driver. Their handles are the same types, and they number
// their errors, flags and attributes alike.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "api/process.h"
#include "api/shared_calls.h"

namespace snug::sim {

// Keeps an error for cudaGetLastError.
inline cudaError_t noted(CUresult result) {
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) this_thread.runtime_error = result;
  return static_cast<cudaError_t>(result);
}

inline CUresult start_driver() {
  return published.lifetime == CUDA_SUCCESS ? CUDA_SUCCESS : cuInit(0);
}

// Calls `function` with a context current.
template <typename Function, typename... Arguments>
cudaError_t in_context(Function function, Arguments... arguments) {
  const CUresult bound = this_thread.depth != 0 ? CUDA_SUCCESS : bind_runtime_context();
  return noted(bound != CUDA_SUCCESS ? bound : function(arguments...));
}

// Calls `function` without making a context.
template <typename Function, typename... Arguments>
cudaError_t in_driver(Function function, Arguments... arguments) {
  const CUresult started = start_driver();
  return noted(started != CUDA_SUCCESS ? started : function(arguments...));
}

}  // namespace snug::sim
