// A CUDA program without PyTorch. Under a cap of 1 GiB it frees every other block, and still gets
// one block that is larger than any of the holes.
#include <cuda_runtime_api.h>
#include <snug/allocator.h>

#include <iostream>
#include <stdexcept>
#include <vector>

#include "fill.h"

namespace {

constexpr std::size_t kMiB = 1 << 20;

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

void run() {
  snug::Allocator allocator({.limit = 1024 * kMiB});
  cudaStream_t handle = nullptr;
  check(cudaStreamCreate(&handle));
  const snug::Stream stream(0, handle);

  std::vector<void*> blocks(8);
  for (void*& block : blocks) block = allocator.allocate(120 * kMiB, stream);
  for (std::size_t i = 0; i < blocks.size(); i += 2) allocator.deallocate(blocks[i]);

  constexpr std::size_t kCount = 400 * kMiB / sizeof(float);
  auto* data = static_cast<float*>(allocator.allocate(kCount * sizeof(float), stream));
  fill(data, kCount, 1.5F, handle);
  float last = 0;
  check(cudaMemcpyAsync(&last, data + kCount - 1, sizeof last, cudaMemcpyDeviceToHost, handle));
  allocator.deallocate(data);  // No need to wait: other streams get it only when this one is done.
  check(cudaStreamSynchronize(handle));
  check(cudaStreamDestroy(handle));

  const snug::Stats stats = allocator.stats(0);
  std::cout << "last element " << last << ", stitched " << stats.stitched_bytes.peak / kMiB
            << " MiB, peak reserved " << stats.reserved_bytes.all.peak / kMiB << " MiB\n";
}

}  // namespace

int main() {
  try {
    run();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
