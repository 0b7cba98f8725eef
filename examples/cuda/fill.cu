#include "fill.h"

__global__ void fill_kernel(float* data, std::size_t count, float value) {
  const std::size_t index = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) data[index] = value;
}

void fill(float* data, std::size_t count, float value, cudaStream_t stream) {
  constexpr unsigned kThreads = 256;
  fill_kernel<<<(count + kThreads - 1) / kThreads, kThreads, 0, stream>>>(data, count, value);
}
