// cuDNN's legacy interface: one algorithm for everything, which needs no workspace.
#include <cstdlib>

#include "libraries/stand_in.h"

using namespace snug::sim;

namespace {

struct AlgorithmResult {
  int algorithm = 1;
  Status status = 0;
  float milliseconds = 1;
  size_t workspace_bytes = 0;
  int deterministic = 1;
  int math_type = 0;
  int reserved[3] = {};
};

Status one_algorithm(int* count, AlgorithmResult* results) {
  *results = {};
  return give(count, 1);
}

// The graph interface is not simulated, so PyTorch is told to leave it alone.
[[gnu::constructor]] void choose_legacy_interface() {
  setenv("TORCH_CUDNN_V8_API_DISABLED", "1", 1);
}

}  // namespace

#define SNUG_SIM_DESCRIPTOR(kind) \
  SNUG_SIM_PLACEHOLDER(cudnnCreate##kind##Descriptor, cudnnDestroy##kind##Descriptor)

#define SNUG_SIM_CONVOLUTION(pass)                                                                \
  SNUG_SIM_ROUTINE(cudnnConvolution##pass)                                                        \
  Status cudnnGetConvolution##pass##Algorithm_v7(void*, void*, void*, void*, void*, int,          \
                                                 int* count, AlgorithmResult* results) {          \
    return one_algorithm(count, results);                                                         \
  }                                                                                               \
  Status cudnnFindConvolution##pass##AlgorithmEx(void*, void*, void*, void*, void*, void*, void*, \
                                                 void*, int, int* count,                          \
                                                 AlgorithmResult* results) {                      \
    return one_algorithm(count, results);                                                         \
  }                                                                                               \
  Status cudnnGetConvolution##pass##WorkspaceSize(void*, void*, void*, void*, void*, int,         \
                                                  size_t* bytes) {                                \
    return give(bytes, 0);                                                                        \
  }

extern "C" {

Status cudnnCreate(LibraryHandle** handle) { return give(handle, new LibraryHandle); }
Status cudnnDestroy(LibraryHandle* handle) { return destroy(handle); }
Status cudnnSetStream(LibraryHandle* handle, CUstream stream) {
  return give(&handle->stream, stream);
}
Status cudnnGetStream(LibraryHandle* handle, CUstream* stream) {
  return give(stream, handle->stream);
}

SNUG_SIM_DESCRIPTOR(Activation)
SNUG_SIM_DESCRIPTOR(Convolution)
SNUG_SIM_DESCRIPTOR(Filter)
SNUG_SIM_DESCRIPTOR(SpatialTransformer)
SNUG_SIM_DESCRIPTOR(Tensor)
SNUG_SIM_SUCCEEDS(cudnnSetActivationDescriptor)
SNUG_SIM_SUCCEEDS(cudnnSetConvolutionGroupCount)
SNUG_SIM_SUCCEEDS(cudnnSetConvolutionMathType)
SNUG_SIM_SUCCEEDS(cudnnSetConvolutionNdDescriptor)
SNUG_SIM_SUCCEEDS(cudnnSetFilterNdDescriptor)
SNUG_SIM_SUCCEEDS(cudnnSetSpatialTransformerNdDescriptor)
SNUG_SIM_SUCCEEDS(cudnnSetTensorNdDescriptor)

SNUG_SIM_CONVOLUTION(Forward)
SNUG_SIM_CONVOLUTION(BackwardData)
SNUG_SIM_CONVOLUTION(BackwardFilter)
SNUG_SIM_ROUTINE(cudnnConvolutionBiasActivationForward)

SNUG_SIM_ROUTINE(cudnnBatchNormalizationForwardInference)
SNUG_SIM_ROUTINE(cudnnBatchNormalizationForwardTrainingEx)
SNUG_SIM_ROUTINE(cudnnBatchNormalizationBackwardEx)

Status cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(void*, int, int, void*, void*,
                                                                void*, void*, void*,
                                                                size_t* bytes) {
  return give(bytes, 0);
}

Status cudnnGetBatchNormalizationBackwardExWorkspaceSize(void*, int, int, void*, void*, void*,
                                                         void*, void*, void*, void*,
                                                         size_t* bytes) {
  return give(bytes, 0);
}

Status cudnnGetBatchNormalizationTrainingExReserveSpaceSize(void*, int, int, void*, void*,
                                                            size_t* bytes) {
  return give(bytes, 0);
}

SNUG_SIM_ROUTINE(cudnnSpatialTfGridGeneratorForward)
SNUG_SIM_ROUTINE(cudnnSpatialTfGridGeneratorBackward)
SNUG_SIM_ROUTINE(cudnnSpatialTfSamplerForward)
SNUG_SIM_ROUTINE(cudnnSpatialTfSamplerBackward)

}  // extern "C"
