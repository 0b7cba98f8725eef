// cuBLAS and cuBLASLt: every routine is one kernel that does nothing.
#include <cstdint>

#include "libraries/stand_in.h"

using namespace snug::sim;

namespace {

struct HeuristicResult {
  uint64_t algorithm[8];
  size_t workspace_bytes;
  Status state;
  float waves;
  int reserved[4];
};

}  // namespace

#define SNUG_SIM_ALL_TYPES(name)  \
  SNUG_SIM_ROUTINE(cublasS##name) \
  SNUG_SIM_ROUTINE(cublasD##name) \
  SNUG_SIM_ROUTINE(cublasC##name) \
  SNUG_SIM_ROUTINE(cublasZ##name)

extern "C" {

SNUG_SIM_HANDLE(cublasCreate_v2, cublasDestroy_v2, cublasSetStream_v2)
Status cublasGetStream_v2(LibraryHandle* handle, CUstream* stream) {
  return give(stream, handle->stream);
}
Status cublasSetMathMode(LibraryHandle* handle, int mode) { return give(&handle->math_mode, mode); }
Status cublasGetMathMode(LibraryHandle* handle, int* mode) { return give(mode, handle->math_mode); }
Status cublasSetPointerMode_v2(LibraryHandle* handle, int mode) {
  return give(&handle->pointer_mode, mode);
}
Status cublasGetPointerMode_v2(LibraryHandle* handle, int* mode) {
  return give(mode, handle->pointer_mode);
}
SNUG_SIM_SUCCEEDS(cublasSetWorkspace_v2)
SNUG_SIM_SUCCEEDS(cublasSetSmCountTarget)

SNUG_SIM_ALL_TYPES(gemm_v2)
SNUG_SIM_ALL_TYPES(gemmStridedBatched)
SNUG_SIM_ALL_TYPES(gemv_v2)
SNUG_SIM_ALL_TYPES(trsm_v2)
SNUG_SIM_ALL_TYPES(trsmBatched)
SNUG_SIM_ALL_TYPES(getrfBatched)
SNUG_SIM_ALL_TYPES(getrsBatched)
SNUG_SIM_ALL_TYPES(geqrfBatched)
SNUG_SIM_ROUTINE(cublasSgemmEx)
SNUG_SIM_ROUTINE(cublasGemmEx)
SNUG_SIM_ROUTINE(cublasGemmStridedBatchedEx)
SNUG_SIM_ROUTINE(cublasSdot_v2)
SNUG_SIM_ROUTINE(cublasDdot_v2)
SNUG_SIM_ROUTINE(cublasCdotc_v2)
SNUG_SIM_ROUTINE(cublasCdotu_v2)
SNUG_SIM_ROUTINE(cublasZdotc_v2)
SNUG_SIM_ROUTINE(cublasZdotu_v2)
SNUG_SIM_ROUTINE(cublasDotEx)

SNUG_SIM_PLACEHOLDER(cublasLtCreate, cublasLtDestroy)
SNUG_SIM_PLACEHOLDER(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy)
SNUG_SIM_PLACEHOLDER(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy)
SNUG_SIM_PLACEHOLDER(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy)
SNUG_SIM_SUCCEEDS(cublasLtMatmulDescSetAttribute)
SNUG_SIM_SUCCEEDS(cublasLtMatmulPreferenceSetAttribute)
SNUG_SIM_SUCCEEDS(cublasLtMatrixLayoutSetAttribute)

Status cublasLtMatmulAlgoGetHeuristic(SNUG_SIM_SKIP_8, HeuristicResult* results, int* count) {
  *results = {};
  return give(count, 1);
}

Status cublasLtMatmul(SNUG_SIM_SKIP_15, CUstream stream) { return run_on(stream); }

}  // extern "C"
