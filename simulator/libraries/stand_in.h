// Stand-ins for the NVIDIA libraries that PyTorch calls. The real ones carry a private copy of the
// runtime, which cannot run on the simulator. Their headers need not be installed: a function is
// declared with only the leading arguments that it looks at, which the C calling convention allows.
#pragma once

#include <cuda.h>

#include <type_traits>

#include "api/shared_calls.h"

namespace snug::sim {

// In every one of these libraries, 0 is success and 1 a failure.
using Status = int;

struct LibraryHandle {
  CUstream stream = nullptr;
  int math_mode = 0;
  int pointer_mode = 0;
};

inline Status run_on(CUstream stream) {
  const bool launched =
      bind_runtime_context() == CUDA_SUCCESS && launch_opaque_kernel(stream) == CUDA_SUCCESS;
  return launched ? 0 : 1;
}

template <typename T, typename Value>
Status give(T* place, Value value) {
  *place = value;
  return 0;
}

template <typename T>
Status destroy(T* object) {
  delete object;
  return 0;
}

// For objects whose contents never matter.
inline Status give_placeholder(void** object) {
  static int placeholder;
  return give(object, &placeholder);
}

}  // namespace snug::sim

#define SNUG_SIM_SUCCEEDS(name) \
  int name() { return 0; }

#define SNUG_SIM_ROUTINE(name) \
  int name(snug::sim::LibraryHandle* handle) { return snug::sim::run_on(handle->stream); }

#define SNUG_SIM_PLACEHOLDER(create, destroy)                               \
  int create(void** object) { return snug::sim::give_placeholder(object); } \
  SNUG_SIM_SUCCEEDS(destroy)

#define SNUG_SIM_HANDLE(create, release, set_stream)                                   \
  int create(snug::sim::LibraryHandle** handle) {                                      \
    return snug::sim::give(handle, new snug::sim::LibraryHandle);                      \
  }                                                                                    \
  int release(snug::sim::LibraryHandle* handle) { return snug::sim::destroy(handle); } \
  int set_stream(snug::sim::LibraryHandle* handle, CUstream stream) {                  \
    return snug::sim::give(&handle->stream, stream);                                   \
  }

// SNUG_SIM_SKIP_n stands for n arguments that are integers or pointers.
#define SNUG_SIM_SKIP_4 void*, void*, void*, void*
#define SNUG_SIM_SKIP_5 SNUG_SIM_SKIP_4, void*
#define SNUG_SIM_SKIP_6 SNUG_SIM_SKIP_5, void*
#define SNUG_SIM_SKIP_7 SNUG_SIM_SKIP_6, void*
#define SNUG_SIM_SKIP_8 SNUG_SIM_SKIP_7, void*
#define SNUG_SIM_SKIP_9 SNUG_SIM_SKIP_8, void*
#define SNUG_SIM_SKIP_10 SNUG_SIM_SKIP_9, void*
#define SNUG_SIM_SKIP_11 SNUG_SIM_SKIP_10, void*
#define SNUG_SIM_SKIP_12 SNUG_SIM_SKIP_11, void*
#define SNUG_SIM_SKIP_13 SNUG_SIM_SKIP_12, void*
#define SNUG_SIM_SKIP_14 SNUG_SIM_SKIP_13, void*
#define SNUG_SIM_SKIP_15 SNUG_SIM_SKIP_14, void*

// A query whose result, after `skipped` arguments, is that no workspace is needed.
#define SNUG_SIM_NO_WORKSPACE(name, skipped, Size)                   \
  int name(SNUG_SIM_SKIP_##skipped, std::add_pointer_t<Size> size) { \
    return snug::sim::give(size, 0);                                 \
  }
