#include "fixture.h"

using Streams = SimulatedGpu;

TEST_F(Streams, WorkCompletesLagTicksLater) {
  boot("lag:3");
  for (CUevent (*make)() : {+[] { return record(new_stream()); }, +[] { return fence(); }}) {
    CUevent event = make();
    snug_sim_tick(2);
    EXPECT_EQ(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    OK(cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
    OK(cuEventQuery(event));
  }
}

TEST_F(Streams, RandomLagFollowsItsSeed) {
  const auto delays = [&](const char* conf) {
    boot(conf);
    std::vector<int> ticks(20);
    for (int& count : ticks) {
      for (CUevent event = record(nullptr); cuEventQuery(event) != CUDA_SUCCESS; ++count)
        snug_sim_tick(1);
      EXPECT_LE(count, 9);
    }
    return ticks;
  };
  EXPECT_EQ(delays("lag:9,lag_seed:1"), delays("lag:9,lag_seed:1"));
  EXPECT_NE(delays("lag:9,lag_seed:1"), delays("lag:9,lag_seed:2"));
}

TEST_F(Streams, PollingAloneMakesProgress) {
  boot("lag:4");
  CUevent event = record(nullptr);
  int polls = 0;
  while (polls < 10'000 && cuEventQuery(event) != CUDA_SUCCESS) ++polls;
  EXPECT_LT(polls, 10'000);
}

TEST_F(Streams, AHeldStreamMovesOnlyWhenAdvancedOrAwaited) {
  const CUdeviceptr at = map();
  CUstream held = new_stream();
  CUstream follower = new_stream();
  snug_sim_set_stream_state(held, SNUG_SIM_HELD);
  OK(snug_sim_read(held, at, 1));
  OK(cuStreamWaitEvent(follower, record(held), 0));
  OK(snug_sim_read(held, at, 1));
  CUevent all = fence();
  snug_sim_tick(100);
  EXPECT_EQ(cuStreamQuery(follower), CUDA_ERROR_NOT_READY);
  snug_sim_advance(held, 1);
  OK(cuStreamQuery(follower));
  EXPECT_EQ(cuEventQuery(all), CUDA_ERROR_NOT_READY);
  OK(cuEventSynchronize(all));
  OK(cuEventSynchronize(all));
  EXPECT_EQ(snug_sim_counter("blocked_waits"), 1);
  EXPECT_EQ(cuEventQuery(fence()), CUDA_ERROR_NOT_READY);
}

TEST_F(Streams, AStalledStreamBlocksItsWaiterButNoOtherThread) {
  CUstream stream = new_stream();
  snug_sim_set_stream_state(stream, SNUG_SIM_STALLED);
  std::jthread waiter([event = record(stream)] { OK(cuEventSynchronize(event)); });
  while (snug_sim_counter("stalled_threads") == 0) std::this_thread::yield();
  OK(try_create());
  snug_sim_set_stream_state(stream, SNUG_SIM_RUNNING);
}

TEST_F(Streams, BytesMoveWhenTheWorkRunsButPageableSourcesAreReadAtOnce) {
  boot("real_bytes:on,lag:100");
  const CUdeviceptr at = map();
  void* pinned = nullptr;
  OK(cuMemHostAlloc(&pinned, 1, 0));
  uint8_t pageable = 5;
  OK(cuMemcpyHtoDAsync(at, &pageable, 1, nullptr));
  pageable = 6;
  OK(cuMemcpyDtoHAsync(pinned, at, 1, nullptr));
  EXPECT_EQ(*static_cast<uint8_t*>(pinned), 0);
  snug_sim_drain();
  EXPECT_EQ(*static_cast<uint8_t*>(pinned), 5);
}

TEST_F(Streams, EventsAndContextWaitsBelongToOneDevice) {
  boot("devices:2,lag:100");
  CUstream first = new_stream();
  CUevent pending = record(first);
  OK(cuCtxSetCurrent(context(1)));
  EXPECT_EQ(cuEventRecord(new_event(), first), CUDA_ERROR_INVALID_HANDLE);
  OK(cuCtxSynchronize());
  EXPECT_EQ(cuEventQuery(pending), CUDA_ERROR_NOT_READY);
  OK(cuStreamWaitEvent(nullptr, pending, 0));
  OK(cuCtxSynchronize());
  OK(cuEventQuery(pending));
}
