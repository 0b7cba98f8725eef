#include <unistd.h>

#include "fixture.h"

using Memory = SimulatedGpu;

TEST_F(Memory, BrokenMappingRulesAreRejectedAndChangeNothing) {
  const Handle handle = create(2 * kPage);
  const CUdeviceptr at = reserve(5 * kPage);
  ASSERT_EQ(reserve(kPage), at + 5 * kPage);
  OK(cuMemMap(at, 2 * kPage, 0, handle, 0));
  const CUresult results[] = {
      try_create(kPage + 4096),
      cuMemMap(at + 2 * kPage, kPage, 0, handle, 0),
      cuMemMap(at + 2 * kPage, 2 * kPage, kPage, handle, 0),
      cuMemMap(at + 2 * kPage + 4096, 2 * kPage, 0, handle, 0),
      cuMemMap(at + kPage, 2 * kPage, 0, handle, 0),
      cuMemMap(at + 4 * kPage, 2 * kPage, 0, handle, 0),
      grant(at, kPage),
      grant(at, 3 * kPage),
      cuMemUnmap(at + kPage, kPage),
      cuMemUnmap(at, 3 * kPage),
      cuMemUnmap(allocate(), kPage),
      cuMemAddressFree(at, 5 * kPage),
      cuMemAddressFree(at + 2 * kPage, kPage),
      cuMemFree(at),
      cuMemsetD8Async(at, 0, 1, nullptr),
  };
  for (const CUresult& result : results) EXPECT_NE(result, CUDA_SUCCESS) << &result - results;
  EXPECT_EQ(snug_sim_counter("rejected_calls"), std::size(results));
  OK(cuMemUnmap(at, 2 * kPage));
  OK(cuMemAddressFree(at, 5 * kPage));
}

TEST_F(Memory, TheCardIsSharedWithAnotherProcessAndCanBeResized) {
  boot("card:" + std::to_string(4 * kPage));
  allocate(kPage + 1);
  EXPECT_EQ(snug_sim_set_foreign_bytes(0, 3 * kPage), CUDA_ERROR_OUT_OF_MEMORY);
  OK(snug_sim_set_foreign_bytes(0, kPage));
  EXPECT_EQ(try_create(2 * kPage), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_STREQ(snug_sim_configure(("card:" + std::to_string(6 * kPage)).c_str()), nullptr);
  OK(cuMemRelease(create(3 * kPage)));
  size_t free = 0;
  OK(cuMemGetInfo(&free, nullptr));
  EXPECT_EQ(free, 3 * kPage);
  EXPECT_EQ(snug_sim_used_bytes(0), 2 * kPage);
  EXPECT_EQ(snug_sim_peak_used_bytes(0), 5 * kPage);
}

TEST_F(Memory, AnExportedDescriptorKeepsMemoryAliveAndImportsTheSameBytes) {
  constexpr auto kType = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  boot("real_bytes:on");
  Handle handle = create();
  const CUdeviceptr at = map({handle});
  OK(snug_sim_write(nullptr, at, kPage, 7));
  OK(cuCtxSynchronize());
  int fd = -1;
  OK(cuMemExportToShareableHandle(&fd, handle, kType, 0));
  OK(cuMemUnmap(at, kPage));
  OK(cuMemRelease(handle));
  OK(cuMemImportFromShareableHandle(&handle, reinterpret_cast<void*>(intptr_t{fd}), kType));
  const CUdeviceptr imported = map({handle});
  OK(snug_sim_verify(nullptr, imported, kPage, 7));
  OK(cuCtxSynchronize());
  OK(cuMemUnmap(imported, kPage));
  OK(cuMemRelease(handle));
  EXPECT_EQ(snug_sim_used_bytes(0), kPage);
  close(fd);
  EXPECT_EQ(snug_sim_used_bytes(0), 0);
}

TEST_F(Memory, LegacyIpcRefusesMappedMemory) {
  CUipcMemHandle handle;
  OK(cuIpcGetMemHandle(&handle, allocate()));
  EXPECT_EQ(cuIpcGetMemHandle(&handle, map()), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Memory, TranslatesToPhysicalPieces) {
  const Handle shared = create();
  snug_sim_piece home{};
  snug_sim_piece view[2] = {};
  ASSERT_EQ(snug_sim_translate(0, map({shared}), 1, &home, 1), 1);
  ASSERT_EQ(snug_sim_translate(0, map({create(), shared}) + 10, kPage, view, 2), 2);
  EXPECT_NE(view[0].memory, home.memory);
  EXPECT_EQ(view[0].offset, 10);
  EXPECT_EQ(view[1].memory, home.memory);
  EXPECT_EQ(view[1].bytes, 10);
  EXPECT_EQ(snug_sim_translate(0, map_without_access({shared}), 1, &home, 1), 0);
}

TEST_F(Memory, WithoutRealBytesOnlySmallAllocationsKeepContents) {
  const CUdeviceptr large = allocate();
  const CUdeviceptr small = allocate(1024);
  OK(cuMemsetD8(large, 9, 1));
  OK(cuMemsetD8(small, 9, 1));
  EXPECT_EQ(byte_at(large), 0);
  EXPECT_EQ(byte_at(small), 9);
  boot("real_bytes:on");
  EXPECT_NE(byte_at(allocate()), 0);
}

TEST_F(Memory, PinnedMemoryIsBoundedButMayExceedTheRealHost) {
  constexpr size_t kBytes = size_t{128} << 30;
  boot("host_memory:" + std::to_string(kBytes));
  void* host = nullptr;
  void* more = nullptr;
  OK(cuMemHostAlloc(&host, kBytes, CU_MEMHOSTALLOC_DEVICEMAP));
  EXPECT_EQ(cuMemHostAlloc(&more, 1, 0), CUDA_ERROR_OUT_OF_MEMORY);
  OK(cuMemsetD8(reinterpret_cast<CUdeviceptr>(host), 1, kBytes));
  OK(cuMemFreeHost(host));
  EXPECT_EQ(snug_sim_counter("host_bytes"), 0);
}

TEST_F(Memory, PeerAccessDoesNotCoverMappings) {
  boot("devices:2");
  const CUdeviceptr plain = allocate();
  const CUdeviceptr mapped = map();
  const auto reachable = [](CUdeviceptr at) {
    return snug_sim_translate(1, at, 1, nullptr, 0) != 0;
  };
  OK(cuCtxSetCurrent(context(1)));
  const CUdeviceptr local = allocate();
  EXPECT_FALSE(reachable(plain));
  OK(cuCtxEnablePeerAccess(context(0), 0));
  EXPECT_TRUE(reachable(plain));
  EXPECT_FALSE(reachable(mapped));
  EXPECT_EQ(cuMemcpyAsync(local, mapped, 8, nullptr), CUDA_ERROR_INVALID_VALUE);
  OK(cuMemcpyPeerAsync(local, context(1), mapped, context(0), 8, nullptr));
  OK(grant(mapped, kPage, 1));
  EXPECT_TRUE(reachable(mapped));

  boot("devices:2,peers:off");
  EXPECT_EQ(cuCtxEnablePeerAccess(context(1), 0), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
  EXPECT_NE(grant(map(), kPage, 1), CUDA_SUCCESS);
}

TEST_F(Memory, AddressesWrapAroundWithoutOverlap) {
  constexpr size_t kQuarter = size_t{1} << 45;
  const CUdeviceptr first = reserve(kQuarter);
  const CUdeviceptr second = reserve(kQuarter);
  reserve(2 * kQuarter);
  OK(cuMemAddressFree(second, kQuarter));
  EXPECT_EQ(reserve(kPage), first + kQuarter);
}
