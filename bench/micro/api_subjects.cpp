// snug_micro: the cases through the C++ API, beside the CUDA runtime's own two allocators.
#include <cuda_runtime_api.h>

#include <array>
#include <stdexcept>

#include "micro/cases.h"
#include "snug/allocator.h"

namespace snug::bench {
namespace {

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

cudaStream_t stream_at(std::size_t index) {
  static const auto streams = [] {
    std::array<cudaStream_t, kStreams> made{};
    for (auto& stream : made) check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return made;
  }();
  return streams[index];
}

class Snug {
 public:
  using Block = void*;
  Block allocate(std::size_t size) { return allocator_.allocate(size, stream_); }
  void free(Block block) { allocator_.deallocate(block); }
  void trim() { allocator_.trim(); }
  void use_stream(std::size_t index) { stream_ = Stream::lasting(0, stream_at(index)); }
  void record_stream(Block block, std::size_t index) {
    allocator_.record_stream(block, Stream::lasting(0, stream_at(index)));
  }

 private:
  static Allocator& shared() {
    static Allocator allocator(options_from_environment().value_or(Options{}));
    return allocator;
  }

  Allocator& allocator_ = shared();
  Stream stream_ = Stream::lasting(0);
};

class MallocAsync {
 public:
  struct Block {
    void* address;
    cudaStream_t stream;
  };
  Block allocate(std::size_t size) {
    Block block{nullptr, stream_};
    check(cudaMallocAsync(&block.address, size, stream_));
    return block;
  }
  void free(const Block& block) { check(cudaFreeAsync(block.address, block.stream)); }
  // The default pool gives its free memory back at each synchronization.
  void trim() { check(cudaDeviceSynchronize()); }
  void use_stream(std::size_t index) { stream_ = stream_at(index); }

 private:
  cudaStream_t stream_ = nullptr;
};

struct Malloc {
  using Block = void*;
  Block allocate(std::size_t size) {
    void* block = nullptr;
    check(cudaMalloc(&block, size));
    return block;
  }
  void free(Block block) { check(cudaFree(block)); }
  void trim() {}
};

}  // namespace
}  // namespace snug::bench

int main(int argc, char** argv) {
  using namespace snug::bench;
  register_cases<Snug>("api");
  register_cases<MallocAsync>("cudaMallocAsync");
  register_cases<Malloc>("cudaMalloc");
  return run_cases(argc, argv);
}
