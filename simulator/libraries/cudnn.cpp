// cuDNN's legacy interface: one algorithm for everything, which needs no workspace.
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

}  // namespace

#define SNUG_SIM_DESCRIPTOR(kind) \
  SNUG_SIM_PLACEHOLDER(cudnnCreate##kind##Descriptor, cudnnDestroy##kind##Descriptor)

#define SNUG_SIM_CONVOLUTION(pass)                                            \
  SNUG_SIM_ROUTINE(cudnnConvolution##pass)                                    \
  SNUG_SIM_NO_WORKSPACE(cudnnGetConvolution##pass##WorkspaceSize, 6, size_t)  \
  Status cudnnGetConvolution##pass##Algorithm_v7(SNUG_SIM_SKIP_6, int* count, \
                                                 AlgorithmResult* results) {  \
    return one_algorithm(count, results);                                     \
  }                                                                           \
  Status cudnnFindConvolution##pass##AlgorithmEx(SNUG_SIM_SKIP_9, int* count, \
                                                 AlgorithmResult* results) {  \
    return one_algorithm(count, results);                                     \
  }

extern "C" {

SNUG_SIM_HANDLE(cudnnCreate, cudnnDestroy, cudnnSetStream)
Status cudnnGetStream(LibraryHandle* handle, CUstream* stream) {
  return give(stream, handle->stream);
}

SNUG_SIM_DESCRIPTOR(Activation)
SNUG_SIM_DESCRIPTOR(Convolution)
SNUG_SIM_DESCRIPTOR(CTCLoss)
SNUG_SIM_DESCRIPTOR(Dropout)
SNUG_SIM_DESCRIPTOR(Filter)
SNUG_SIM_DESCRIPTOR(RNNData)
SNUG_SIM_DESCRIPTOR(SpatialTransformer)
SNUG_SIM_SUCCEEDS(cudnnRestoreDropoutDescriptor)
SNUG_SIM_SUCCEEDS(cudnnSetActivationDescriptor)
SNUG_SIM_SUCCEEDS(cudnnSetConvolutionGroupCount)
SNUG_SIM_SUCCEEDS(cudnnSetConvolutionMathType)
SNUG_SIM_SUCCEEDS(cudnnSetConvolutionNdDescriptor)
SNUG_SIM_SUCCEEDS(cudnnSetCTCLossDescriptor_v9)
SNUG_SIM_SUCCEEDS(cudnnSetCTCLossDescriptorEx)
SNUG_SIM_SUCCEEDS(cudnnSetDropoutDescriptor)
SNUG_SIM_SUCCEEDS(cudnnSetFilterNdDescriptor)
SNUG_SIM_SUCCEEDS(cudnnSetRNNDataDescriptor)
SNUG_SIM_SUCCEEDS(cudnnSetSpatialTransformerNdDescriptor)
SNUG_SIM_SUCCEEDS(cudnnSetTensorNdDescriptor)

SNUG_SIM_CONVOLUTION(Forward)
SNUG_SIM_CONVOLUTION(BackwardData)
SNUG_SIM_CONVOLUTION(BackwardFilter)
SNUG_SIM_ROUTINE(cudnnConvolutionBiasActivationForward)

SNUG_SIM_ROUTINE(cudnnBatchNormalizationForwardInference)
SNUG_SIM_ROUTINE(cudnnBatchNormalizationForwardTrainingEx)
SNUG_SIM_ROUTINE(cudnnBatchNormalizationBackwardEx)
SNUG_SIM_NO_WORKSPACE(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize, 8, size_t)
SNUG_SIM_NO_WORKSPACE(cudnnGetBatchNormalizationBackwardExWorkspaceSize, 10, size_t)
SNUG_SIM_NO_WORKSPACE(cudnnGetBatchNormalizationTrainingExReserveSpaceSize, 5, size_t)

SNUG_SIM_ROUTINE(cudnnCTCLoss)
SNUG_SIM_ROUTINE(cudnnCTCLoss_v8)
SNUG_SIM_NO_WORKSPACE(cudnnGetCTCLossWorkspaceSize, 8, size_t)
SNUG_SIM_NO_WORKSPACE(cudnnGetCTCLossWorkspaceSize_v8, 5, size_t)

SNUG_SIM_ROUTINE(cudnnSpatialTfGridGeneratorForward)
SNUG_SIM_ROUTINE(cudnnSpatialTfGridGeneratorBackward)
SNUG_SIM_ROUTINE(cudnnSpatialTfSamplerForward)
SNUG_SIM_ROUTINE(cudnnSpatialTfSamplerBackward)

}  // extern "C"
