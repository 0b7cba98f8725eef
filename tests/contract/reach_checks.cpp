// What sharing, peers and spill rely on: memory that another process, device or the host reaches.
#include <unistd.h>

#include "driver.h"

namespace contract {
namespace {

void a_descriptor_shares_bytes_with_another_process() {
  if (cu.chunk.requestedHandleTypes != kDescriptor) throw Skipped("needs exportable memory");
  const Handle handle = new_chunk(cu.page);
  const CUdeviceptr address = map_together({handle}, cu.page);
  fill(address, cu.page, 10);
  MUST(cu.cuCtxSynchronize());
  const int fd = export_descriptor(handle);
  EXPECT(run_self({"--import"}, fd));
  close(fd);
  EXPECT(holds(address, cu.page, 11));
}

void a_peer_can_be_let_into_a_view_that_is_in_use() {
  int reachable = 0;
  if (cu.cuDeviceCanAccessPeer(&reachable, 1, 0) != CUDA_SUCCESS || reachable == 0) {
    throw Skipped("needs a second GPU with peer access");
  }
  CUcontext peer = nullptr;
  MUST(cu.cuDevicePrimaryCtxRetain(&peer, 1));
  const std::vector<Handle> chunks = {new_chunk(cu.page), new_chunk(cu.page)};
  const CUdeviceptr home = map_together(chunks, cu.page);
  const CUdeviceptr view = map_together(chunks, cu.page);
  CUstream stream = new_stream();
  keep_busy(stream, 20);
  fill(view, 2 * cu.page, 18, stream);
  MUST(grant_to(1, view, 2 * cu.page));
  EXPECT(holds(view, 2 * cu.page, 18, stream));
  on_another_thread(peer, [&] {
    MUST(cu.cuCtxEnablePeerAccess(cu.context, 0));
    CUdeviceptr source = 0;
    MUST(cu.cuMemAlloc(&source, cu.page));
    fill(source, cu.page, 19);
    MUST(cu.cuMemcpyAsync(view + cu.page / 2, source, cu.page, nullptr));
    MUST(cu.cuCtxSynchronize());
  });
  EXPECT(holds(home + cu.page / 2, cu.page, 19));
}

void pinned_memory_takes_every_copy_and_fill() {
  constexpr size_t kBytes = 4096;
  const CUdeviceptr first = pinned(kBytes);
  const CUdeviceptr second = pinned(kBytes);
  const CUdeviceptr device = map_together({new_chunk(cu.page)}, cu.page);
  MUST(cu.cuMemsetD8Async(first, 0x0c, kBytes, nullptr));
  EXPECT(holds(first, kBytes, 0x0c0c0c0c));
  fill(first, kBytes, 13);
  MUST(cu.cuMemcpyAsync(second, first, kBytes, nullptr));
  MUST(cu.cuMemcpyAsync(device, second, kBytes, nullptr));
  EXPECT(holds(device, kBytes, 13) && word_at(second + kBytes - 4) == 13);

  fill(device, kBytes, 14);
  copy_two_rows(first, device);
  EXPECT(holds(first, 64, 14) && holds(first + 64, 64, 13) && holds(first + 128, 64, 14));
  MUST(cu.cuMemFreeHost(&word_at(first)));
}

// PyTorch names a spilled block as device memory, and the driver may do such a copy on the CPU.
void copies_of_pinned_memory_keep_the_order_of_their_stream() {
  constexpr size_t kBytes = 4096;
  const CUdeviceptr first = pinned(kBytes);
  const CUdeviceptr second = pinned(kBytes);
  const std::vector<uint32_t> pageable(kBytes / 4, 21);
  CUstream stream = new_stream();
  const auto slow_fill = [&](uint32_t word) {
    keep_busy(stream, 20);
    fill(first, kBytes, word, stream);
  };
  slow_fill(20);
  MUST(cu.cuMemcpyDtoDAsync(second, first, kBytes, stream));
  EXPECT(holds(second, kBytes, 20, stream));

  slow_fill(0);
  MUST(cu.cuMemcpyHtoDAsync(first, pageable.data(), kBytes, stream));
  EXPECT(holds(first, kBytes, 21, stream));

  slow_fill(22);
  uint32_t word = 0;
  MUST(cu.cuMemcpyDtoHAsync(&word, first, sizeof word, stream));
  MUST(cu.cuStreamSynchronize(stream));
  EXPECT(word == 22);
}

}  // namespace

// Twice, as for two tensors that lie in one chunk.
void import_and_overwrite(int fd) {
  const auto import = [&] {
    Handle handle = 0;
    MUST(cu.cuMemImportFromShareableHandle(&handle, reinterpret_cast<void*>(intptr_t{fd}),
                                           kDescriptor));
    const CUdeviceptr address = map_together({handle}, cu.page);
    MUST(cu.cuMemRelease(handle));
    return address;
  };
  const CUdeviceptr first = import();
  const CUdeviceptr second = import();
  close(fd);
  EXPECT(holds(first, cu.page, 10));
  MUST(cu.cuMemUnmap(first, cu.page));
  fill(second, cu.page, 11);
  MUST(cu.cuCtxSynchronize());
}

std::span<const Case> reach_checks() {
  static constexpr Case kChecks[] = {
      CONTRACT_CASE(a_descriptor_shares_bytes_with_another_process),
      CONTRACT_CASE(a_peer_can_be_let_into_a_view_that_is_in_use),
      CONTRACT_CASE(pinned_memory_takes_every_copy_and_fill),
      CONTRACT_CASE(copies_of_pinned_memory_keep_the_order_of_their_stream),
  };
  return kChecks;
}

}  // namespace contract
