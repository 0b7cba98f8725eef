// cuDNN's recurrent networks. PyTorch lays out its parameters as cuDNN tells it, so that layout is
// real. The space that training reserves for activations is not modelled.
#include <cstdint>

#include "libraries/stand_in.h"

using namespace snug::sim;

namespace {

struct TensorShape {
  int rows = 0;  // 0 for a parameter that does not exist.
  int columns = 0;

  size_t elements() const { return static_cast<size_t>(rows) * columns; }
};

// Each direction of each layer holds, in order: the gates' input matrices, their recurrent
// matrices, a projection, and a bias for each of the gates' matrices.
struct Network {
  int gates;
  int directions;
  int layers;
  int inputs;
  int hidden;
  int outputs;  // Less than `hidden` with a projection.
  size_t element_bytes;

  int projection() const { return 2 * gates; }

  TensorShape matrix(int layer, int index) const {
    if (index == projection())
      return outputs == hidden ? TensorShape{} : TensorShape{outputs, hidden};
    if (index >= gates) return {hidden, outputs};
    return {hidden, layer < directions ? inputs : outputs * directions};
  }

  size_t matrix_offset(int layer, int index) const {
    size_t elements = 0;
    for (int before = 0; before < index; ++before) elements += matrix(layer, before).elements();
    return (layer == 0 ? 0 : bias_offset(layer - 1, projection())) + elements * element_bytes;
  }

  size_t bias_offset(int layer, int index) const {
    return matrix_offset(layer, projection() + 1) + element_bytes * index * hidden;
  }
};

}  // namespace

extern "C" {

Status cudnnCreateTensorDescriptor(TensorShape** shape) { return give(shape, new TensorShape); }
Status cudnnDestroyTensorDescriptor(TensorShape* shape) { return destroy(shape); }

// Only for the shapes that cudnnGetRNNWeightParams fills in.
Status cudnnGetTensorNdDescriptor(const TensorShape* shape, int, int*, int* rank, int* sizes) {
  sizes[0] = 1;
  sizes[1] = shape->rows;
  sizes[2] = shape->columns;
  return give(rank, shape->rows != 0 ? 3 : 0);
}

Status cudnnCreateRNNDescriptor(Network** network) { return give(network, new Network{}); }
Status cudnnDestroyRNNDescriptor(Network* network) { return destroy(network); }

Status cudnnSetRNNDescriptor_v8(Network* network, int, int cell, int, int bidirectional, int,
                                int type, int, int, int inputs, int hidden, int outputs,
                                int layers) {
  enum Cell { kLstm = 2, kGru = 3 };
  enum Type { kFloat = 0, kDouble = 1 };
  const int gates = cell == kLstm ? 4 : cell == kGru ? 3 : 1;
  const size_t element_bytes = type == kFloat ? 4 : type == kDouble ? 8 : 2;
  return give(network,
              Network{gates, 1 + bidirectional, layers, inputs, hidden, outputs, element_bytes});
}

Status cudnnGetRNNWeightSpaceSize(void*, const Network* network, size_t* bytes) {
  return give(bytes, network->matrix_offset(network->layers * network->directions, 0));
}

Status cudnnGetRNNWeightParams(void*, const Network* network, int layer, size_t, uintptr_t weights,
                               int index, TensorShape* matrix_shape, uintptr_t* matrix,
                               TensorShape* bias_shape, uintptr_t* bias) {
  if (matrix_shape != nullptr) *matrix_shape = network->matrix(layer, index);
  if (matrix != nullptr) *matrix = weights + network->matrix_offset(layer, index);
  if (bias_shape != nullptr)
    *bias_shape = {index == network->projection() ? 0 : network->hidden, 1};
  if (bias != nullptr) *bias = weights + network->bias_offset(layer, index);
  return 0;
}

Status cudnnGetRNNTempSpaceSizes(SNUG_SIM_SKIP_4, size_t* workspace, size_t* reserve) {
  if (reserve != nullptr) *reserve = 0;
  return workspace != nullptr ? give(workspace, 0) : 0;
}

// PyTorch takes an empty state for a missing one.
Status cudnnDropoutGetStatesSize(void*, size_t* bytes) { return give(bytes, 512); }

SNUG_SIM_ROUTINE(cudnnRNNForward)
SNUG_SIM_ROUTINE(cudnnRNNBackwardData_v8)
SNUG_SIM_ROUTINE(cudnnRNNBackwardWeights_v8)

}  // extern "C"
