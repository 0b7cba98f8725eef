// Settings, profiles, counters, faults and the life of a process.
#include <cuda_runtime_api.h>

#include <cstdlib>

#include "fixture.h"

using Machine = SimulatedGpu;

TEST_F(Machine, WrongSettingsAreNamedAndChangeNothing) {
  for (const auto& [conf, words] : {std::pair{"lag:7,crad:1", "unknown setting 'crad'"},
                                    {"card:16GiB", "not '16GiB'"},
                                    {"card:-1", "not '-1'"},
                                    {"card", "not ''"},
                                    {"devices:17", "from 0 to 16"},
                                    {"vmm:count", "on or off"},
                                    {"devices:2", "only in a reset"}}) {
    const char* message = snug_sim_configure(conf);
    ASSERT_NE(message, nullptr) << conf;
    EXPECT_NE(std::string(message).find(words), std::string::npos) << message;
  }
  EXPECT_EQ(snug_sim_setting("lag"), 0);
  EXPECT_STREQ(snug_sim_configure(" lag : 7 ,"), nullptr);
  EXPECT_EQ(snug_sim_setting("lag"), 7);
}

TEST_F(Machine, DriverTimeIsPricedPerHandleAndMapping) {
  const Handle handle = create();
  OK(cuMemUnmap(map({handle, handle, handle}), 3 * kPage));
  OK(cuMemRelease(handle));
  OK(cuMemFree(allocate()));
  EXPECT_EQ(snug_sim_counter("driver_us"), 29 + 3 * (2 + 38 + 34) + 23 + 69 + 57);
  EXPECT_EQ(snug_sim_counter("cuMemUnmap"), 1);
  EXPECT_EQ(snug_sim_counter("unmaps"), 3);
  snug_sim_reset_counters();
  EXPECT_EQ(snug_sim_counter("calls") + snug_sim_counter("peak_used_bytes"), 0);
  EXPECT_EQ(snug_sim_counter("address_bytes"), 3 * kPage);
  EXPECT_DEATH(snug_sim_counter("cuMemMpa"), "no counter or driver call is named cuMemMpa");
}

TEST_F(Machine, AFaultHitsOneCall) {
  snug_sim_fail_call("cuMemCreate", 2, CUDA_ERROR_UNKNOWN);
  const Handle handle = create();
  const CUdeviceptr at = map_without_access({handle, handle});
  EXPECT_EQ(try_create(), CUDA_ERROR_UNKNOWN);
  OK(try_create());
  snug_sim_fail_call(nullptr, 1, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(grant(at, 2 * kPage), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(snug_sim_translate(0, at, kPage, nullptr, 0), 1);
  EXPECT_EQ(snug_sim_translate(0, at + kPage, kPage, nullptr, 0), 0);
  EXPECT_EQ(snug_sim_counter("injected_faults"), 2);
}

TEST_F(Machine, ProfilesTakeAbilitiesAway) {
  boot("vmm:off");
  EXPECT_EQ(try_create(), CUDA_ERROR_NOT_SUPPORTED);

  boot("ctx_events:off");
  void* function = &function;
  OK(cuGetProcAddress("cuCtxRecordEvent", &function, 12050, 0, nullptr));
  EXPECT_EQ(function, nullptr);

  boot("address_space:" + std::to_string(kPage));
  CUdeviceptr address = reserve(kPage);
  EXPECT_EQ(cuMemAddressReserve(&address, kPage, 0, 0, 0), CUDA_ERROR_OUT_OF_MEMORY);

  boot("max_mappings:1");
  address = map();
  const CUdeviceptr second = map_without_access({create()});
  EXPECT_EQ(grant(second, kPage), CUDA_ERROR_OUT_OF_MEMORY);
  OK(cuMemUnmap(address, kPage));
  OK(grant(second, kPage));

  boot("false_rdma:on");
  CUmemAllocationProp rdma = properties();
  rdma.allocFlags.gpuDirectRDMACapable = 1;
  EXPECT_EQ(grant(map_without_access({create(kPage, rdma)}), kPage), CUDA_ERROR_UNKNOWN);

  boot("blocking_unmap:on,lag:100");
  address = map();
  CUevent event = record(new_stream());
  OK(cuMemUnmap(address, kPage));
  OK(cuEventQuery(event));
}

TEST_F(Machine, OnlyTheRuntimeMakesAContextForANewThread) {
  std::thread([] {
    CUdeviceptr address = 0;
    EXPECT_EQ(cuMemAlloc(&address, 1), CUDA_ERROR_INVALID_CONTEXT);
    OK(try_create());
    OK(cudaFree(nullptr));
    OK(cuMemAlloc(&address, 1));
  }).join();
}

TEST_F(Machine, TheRuntimeKeepsAnErrorUntilAskedAndAStickyOneForever) {
  void* pointer = nullptr;
  EXPECT_EQ(cudaMalloc(&pointer, SIZE_MAX), cudaErrorMemoryAllocation);
  OK(cudaDeviceSynchronize());
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
  OK(cudaGetLastError());
  snug_sim_set_sticky_error(700);
  EXPECT_EQ(cudaLaunchKernel(nullptr, {}, {}, nullptr, 0, nullptr), cudaErrorIllegalAddress);
  cudaGetLastError();
  EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
}

TEST_F(Machine, AForkedChildCannotUseTheDriver) {
  EXPECT_EXIT(std::_Exit(10 * cuInit(0) + try_create()), testing::ExitedWithCode(33), "");
}
