// cuFFT: a transform is one kernel that does nothing and needs no workspace.
#include "libraries/stand_in.h"

using namespace snug::sim;

namespace {

// PyTorch sets a plan's stream just before it runs the plan, so all plans can be the same.
constinit thread_local CUstream transform_stream = nullptr;

}  // namespace

extern "C" {

Status cufftCreate(int* plan) { return give(plan, 1); }
Status cufftSetStream(int, CUstream stream) { return give(&transform_stream, stream); }
Status cufftXtExec() { return run_on(transform_stream); }
SNUG_SIM_NO_WORKSPACE(cufftXtMakePlanMany, 12, size_t)
SNUG_SIM_SUCCEEDS(cufftDestroy)
SNUG_SIM_SUCCEEDS(cufftSetAutoAllocation)
SNUG_SIM_SUCCEEDS(cufftSetWorkArea)

}  // extern "C"
