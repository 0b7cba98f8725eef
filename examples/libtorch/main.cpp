// A LibTorch program that knows nothing of snugalloc. Each batch is larger than the last, so
// PyTorch's default allocator cannot reuse what the earlier ones freed.
#include <ATen/ops/mm.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/relu.h>
#include <c10/cuda/CUDACachingAllocator.h>

#include <iostream>

int main() {
  const at::TensorOptions on_gpu(at::kCUDA);
  const at::Tensor weights = at::randn({1024, 1024}, on_gpu);
  for (int rows = 10000; rows <= 50000; rows += 10000) {
    const at::Tensor output = at::relu(at::mm(at::randn({rows, 1024}, on_gpu), weights));
    std::cout << rows << " rows, mean " << output.mean().item<float>() << '\n';
  }

  const auto stats = c10::cuda::CUDACachingAllocator::getDeviceStats(0);
  std::cout << "peak allocated " << (stats.allocated_bytes[0].peak >> 20) << " MiB, peak reserved "
            << (stats.reserved_bytes[0].peak >> 20) << " MiB\n";
}
