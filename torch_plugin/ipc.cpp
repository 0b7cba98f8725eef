#include "ipc.h"

namespace snug::pytorch {
namespace {

// PyTorch's handles are a version byte, a type byte and a payload, or else a bare CUDA handle.
constexpr std::size_t kHeaderSize = 2;
constexpr char kCudaMallocType = 'c';
// A type that PyTorch does not know, so that a receiver without snugalloc raises an error.
constexpr std::string_view kVirtualHeader = "\1snug";

}  // namespace

caching::ShareableHandle to_torch(SharedBlock block) {
  if (block.handle.size() != CUDA_IPC_HANDLE_SIZE) {
    block.handle.insert(0, kVirtualHeader);
    TORCH_INTERNAL_ASSERT(block.handle.size() != CUDA_IPC_HANDLE_SIZE);
  }
  return {static_cast<std::ptrdiff_t>(block.offset), std::move(block.handle)};
}

std::optional<std::string_view> unframe(std::string_view handle) {
  if (handle.size() == CUDA_IPC_HANDLE_SIZE) return handle;
  if (handle.starts_with(kVirtualHeader)) return handle.substr(kVirtualHeader.size());
  if (handle.size() == kHeaderSize + CUDA_IPC_HANDLE_SIZE && handle[1] == kCudaMallocType) {
    return handle.substr(kHeaderSize);
  }
  return std::nullopt;
}

}  // namespace snug::pytorch
