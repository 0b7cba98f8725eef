// cuSOLVER's common factorizations of real matrices: kernels that do nothing and need no workspace.
#include "libraries/stand_in.h"

using namespace snug::sim;

#define SNUG_SIM_REAL_ROUTINE(name)   \
  SNUG_SIM_ROUTINE(cusolverDnS##name) \
  SNUG_SIM_ROUTINE(cusolverDnD##name)

#define SNUG_SIM_REAL_SOLVER(name, skipped)                           \
  SNUG_SIM_REAL_ROUTINE(name)                                         \
  SNUG_SIM_NO_WORKSPACE(cusolverDnS##name##_bufferSize, skipped, int) \
  SNUG_SIM_NO_WORKSPACE(cusolverDnD##name##_bufferSize, skipped, int)

#define SNUG_SIM_GENERIC_SOLVER(name, skipped)                                      \
  SNUG_SIM_ROUTINE(cusolverDnX##name)                                               \
  Status cusolverDnX##name##_bufferSize(SNUG_SIM_SKIP_##skipped, size_t* on_device, \
                                        size_t* on_host) {                          \
    *on_device = 0;                                                                 \
    return give(on_host, 0);                                                        \
  }

extern "C" {

SNUG_SIM_HANDLE(cusolverDnCreate, cusolverDnDestroy, cusolverDnSetStream)
SNUG_SIM_PLACEHOLDER(cusolverDnCreateParams, cusolverDnDestroyParams)
SNUG_SIM_PLACEHOLDER(cusolverDnCreateGesvdjInfo, cusolverDnDestroyGesvdjInfo)
SNUG_SIM_PLACEHOLDER(cusolverDnCreateSyevjInfo, cusolverDnDestroySyevjInfo)
SNUG_SIM_SUCCEEDS(cusolverDnXgesvdjSetMaxSweeps)
SNUG_SIM_SUCCEEDS(cusolverDnXgesvdjSetSortEig)
SNUG_SIM_SUCCEEDS(cusolverDnXgesvdjSetTolerance)
SNUG_SIM_SUCCEEDS(cusolverDnXsyevjSetSortEig)

SNUG_SIM_REAL_ROUTINE(getrs)
SNUG_SIM_REAL_ROUTINE(potrfBatched)
SNUG_SIM_REAL_ROUTINE(potrsBatched)
SNUG_SIM_REAL_SOLVER(getrf, 5)
SNUG_SIM_REAL_SOLVER(orgqr, 7)
SNUG_SIM_REAL_SOLVER(syevj, 7)
SNUG_SIM_REAL_SOLVER(syevjBatched, 7)
SNUG_SIM_REAL_SOLVER(gesvdjBatched, 11)
SNUG_SIM_REAL_SOLVER(gesvdj, 12)

SNUG_SIM_ROUTINE(cusolverDnXpotrs)
SNUG_SIM_GENERIC_SOLVER(potrf, 8)
SNUG_SIM_GENERIC_SOLVER(geqrf, 10)
SNUG_SIM_GENERIC_SOLVER(syevd, 11)
SNUG_SIM_GENERIC_SOLVER(syevBatched, 11)

}  // extern "C"
