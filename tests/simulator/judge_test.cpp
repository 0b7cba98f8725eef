// Each rule of the judge fires on a wrong program, and not on the nearest right one.
#include <malloc.h>

#include <bitset>
#include <random>

#include "fixture.h"

using Judge = SimulatedGpu;

TEST_F(Judge, OnlyTwoReadsMayBeUnordered) {
  const auto access = [](bool writes, CUstream stream, CUdeviceptr at) {
    OK(writes ? snug_sim_write(stream, at, 8, 0) : snug_sim_read(stream, at, 8));
  };
  for (const bool first_writes : {false, true}) {
    for (const bool second_writes : {false, true}) {
      const CUdeviceptr at = map();
      access(first_writes, new_stream(), at);
      access(second_writes, new_stream(), at + 7);
      EXPECT_EQ(bool(violated("unordered access")), first_writes || second_writes);
    }
  }
}

TEST_F(Judge, SeesOneByteThroughTwoAddresses) {
  const Handle shared = create();
  const CUdeviceptr home = map({shared});
  const CUdeviceptr view = map({create(), shared});
  CUstream other = new_stream();
  OK(snug_sim_write(new_stream(), home + 100, 100, 0));
  OK(snug_sim_write(other, view, kPage + 100, 0));
  EXPECT_EQ(new_violation(), "");
  OK(snug_sim_write(other, view, kPage + 101, 0));
  EXPECT_TRUE(violated("in bytes 100 to 101"));
}

TEST_F(Judge, OneOperationMayNotReachAByteTwice) {
  const Handle handle = create();
  OK(snug_sim_write(nullptr, map({handle, handle}), 2 * kPage, 0));
  EXPECT_TRUE(violated("unordered access"));
  OK(cuMemcpyAsync(map({handle}), map({handle}), 8, nullptr));
  EXPECT_TRUE(violated("unordered access"));
}

TEST_F(Judge, EveryKindOfOrderingCounts) {
  using Order = void (*)(CUstream, CUstream);
  const Order orders[] = {
      [](CUstream first, CUstream second) { OK(cuStreamWaitEvent(second, record(first), 0)); },
      [](CUstream first, CUstream second) {
        CUstream between = new_stream();
        OK(cuStreamWaitEvent(between, record(first), 0));
        OK(cuStreamWaitEvent(second, record(between), 0));
      },
      [](CUstream, CUstream second) { OK(cuStreamWaitEvent(second, fence(), 0)); },
      [](CUstream first, CUstream) { OK(cuStreamSynchronize(first)); },
      [](CUstream first, CUstream) { OK(cuStreamQuery(first)); },
      [](CUstream first, CUstream) { OK(cuEventSynchronize(record(first))); },
      [](CUstream first, CUstream) { OK(cuEventQuery(record(first))); },
      [](CUstream, CUstream) { OK(cuEventQuery(fence())); },
      [](CUstream, CUstream) { OK(cuCtxSynchronize()); },
      [](CUstream, CUstream) { OK(cuMemFree(allocate())); },
  };
  for (const Order& order : orders) {
    const CUdeviceptr at = map();
    CUstream first = new_stream();
    CUstream second = new_stream();
    OK(snug_sim_write(first, at, kPage, 0));
    order(first, second);
    OK(snug_sim_write(second, at, kPage, 0));
    EXPECT_EQ(new_violation(), "") << "order " << &order - orders;
  }
}

TEST_F(Judge, AnEventOrdersOnlyWhatCameBeforeItAndOnlyIfLookedAt) {
  const CUdeviceptr at = map();
  CUstream stream = new_stream();
  CUevent early = fence();
  OK(snug_sim_write(stream, at, 8, 0));
  fence();
  snug_sim_drain();
  OK(cuEventSynchronize(early));
  OK(snug_sim_read(new_stream(), at, 8));
  EXPECT_TRUE(violated("a read on stream"));
}

TEST_F(Judge, TheLegacyStreamOrdersBlockingStreamsOnly) {
  const CUdeviceptr at = map();
  OK(snug_sim_write(new_stream(CU_STREAM_DEFAULT), at, 8, 0));
  OK(cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
  OK(snug_sim_write(CU_STREAM_PER_THREAD, at, 8, 0));
  OK(snug_sim_write(nullptr, at, 8, 0));
  EXPECT_EQ(new_violation(), "");
  OK(snug_sim_write(new_stream(), at, 8, 0));
  EXPECT_TRUE(violated("unordered access"));
}

TEST_F(Judge, AReusedStreamHandleInheritsNoOrder) {
  const CUdeviceptr at = map();
  CUstream stream = new_stream();
  OK(snug_sim_write(stream, at, 8, 0));
  OK(cuStreamDestroy(stream));
  ASSERT_EQ(new_stream(), stream);
  OK(snug_sim_write(stream, at, 8, 0));
  EXPECT_TRUE(violated("unordered access"));
}

TEST_F(Judge, UnmappingNeedsTheHostToHaveSeenTheWorkFinish) {
  const Handle handle = create();
  const CUdeviceptr used = map({handle});
  const CUdeviceptr fenced = map({handle});
  const CUdeviceptr idle = map({handle});
  OK(snug_sim_read(nullptr, fenced, 8));
  OK(cuEventQuery(fence()));
  OK(snug_sim_read(nullptr, used, 8));
  OK(cuMemUnmap(fenced, kPage));
  OK(cuMemUnmap(idle, kPage));
  EXPECT_EQ(new_violation(), "");
  OK(cuMemUnmap(used, kPage));
  EXPECT_TRUE(violated("has not seen finish"));
}

TEST_F(Judge, FreeingPinnedMemoryNeedsTheSameButCuMemFreeWaits) {
  void* host = nullptr;
  OK(cuMemHostAlloc(&host, 64, 0));
  const CUdeviceptr device = allocate();
  OK(snug_sim_write(new_stream(), device, 8, 0));
  OK(cuMemFree(device));
  EXPECT_EQ(new_violation(), "");
  OK(cuMemcpyHtoDAsync(map(), host, 64, new_stream()));
  OK(cuMemFreeHost(host));
  EXPECT_TRUE(violated("has not seen finish"));
}

TEST_F(Judge, AKernelsBadAccessIsSticky) {
  EXPECT_EQ(snug_sim_read(nullptr, map(), kPage + 1), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_TRUE(violated("is not mapped"));
  EXPECT_EQ(try_create(), CUDA_ERROR_ILLEGAL_ADDRESS);
  snug_sim_set_sticky_error(0);
  EXPECT_EQ(snug_sim_read(nullptr, map_without_access({create()}), 1), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_TRUE(violated("may not access"));
}

TEST_F(Judge, DeadHandlesAreViolations) {
  CUstream stream = new_stream();
  CUevent event = new_event();
  const Handle handle = create();
  map({handle});
  OK(cuStreamDestroy(stream));
  OK(cuEventDestroy(event));
  OK(cuMemRelease(handle));
  EXPECT_NE(cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr), CUDA_SUCCESS);
  EXPECT_TRUE(violated("stream"));
  EXPECT_NE(cuEventQuery(event), CUDA_SUCCESS);
  EXPECT_TRUE(violated("event"));
  EXPECT_NE(cuMemRelease(handle), CUDA_SUCCESS);
  EXPECT_TRUE(violated("already released"));
  EXPECT_NE(cuMemMap(reserve(kPage), kPage, 0, handle, 0), CUDA_SUCCESS);
  EXPECT_TRUE(violated("already released"));
}

TEST_F(Judge, VerifyFindsTheFirstWrongByte) {
  boot("real_bytes:on");
  const CUdeviceptr at = map({create(), create()});
  OK(snug_sim_write(nullptr, at + 3, kPage + 11, 42));
  OK(snug_sim_verify(nullptr, at + 3, kPage + 10, 42));
  EXPECT_EQ(new_violation(), "");
  OK(cuMemsetD8Async(at + kPage + 5, ~byte_at(at + kPage + 5), 1, nullptr));
  OK(snug_sim_verify(nullptr, at + 3, kPage + 11, 42));
  EXPECT_TRUE(violated("byte 2097154 of"));
}

// The oracle keeps every access, and for each stream the set of accesses that it follows.
TEST_F(Judge, AgreesWithABruteForceOracleUpToTheFirstRace) {
  struct Access {
    uint64_t begin, end;
    bool writes;
  };
  constexpr size_t kStreams = 3;
  constexpr size_t kSteps = 400;
  int races = 0;
  for (unsigned seed = 1; seed <= 200; ++seed) {
    boot("lag:6,lag_seed:" + std::to_string(seed));
    std::mt19937 random(seed);
    const CUdeviceptr at = map();
    const CUstream streams[kStreams] = {new_stream(), new_stream(), new_stream()};
    std::vector<Access> accesses;
    std::bitset<kSteps> follows[kStreams];
    bool raced = false;
    for (size_t step = 0; step < kSteps && !raced; ++step) {
      const size_t s = random() % kStreams;
      const size_t other = random() % kStreams;
      if (const unsigned choice = random() % 32; choice == 0) {
        OK(cuStreamSynchronize(streams[s]));
        for (auto& known : follows) known |= follows[s];
      } else if (choice < 8) {
        OK(cuStreamWaitEvent(streams[s], record(streams[other]), 0));
        follows[s] |= follows[other];
      } else {
        const uint64_t begin = random() % (seed * 2000);
        const Access now{begin, begin + 1 + random() % 32, random() % 3 == 0};
        for (size_t i = 0; i < accesses.size(); ++i) {
          const Access& old = accesses[i];
          raced |= !follows[s][i] && (old.writes || now.writes) && old.begin < now.end &&
                   now.begin < old.end;
        }
        follows[s].set(accesses.size());
        accesses.push_back(now);
        OK(now.writes ? snug_sim_write(streams[s], at + begin, now.end - begin, 0)
                      : snug_sim_read(streams[s], at + begin, now.end - begin));
        ASSERT_EQ(!new_violation().empty(), raced) << "seed " << seed << ", step " << step;
      }
    }
    races += raced;
  }
  EXPECT_GT(races, 20);
  EXPECT_LT(races, 180);
}

TEST_F(Judge, ItsOwnMemoryStaysFlat) {
  boot("lag:3");
  const CUdeviceptr at = map();
  uint64_t offset = 0;
  const auto heap_after = [&](int rounds) {
    for (int round = 0; round < rounds; ++round) {
      CUstream stream = new_stream();
      OK(snug_sim_write(stream, at + (offset += 16), 8, 0));
      OK(cuStreamDestroy(stream));
      if (round % 8 == 0) {
        OK(cuCtxSynchronize());
      }
    }
    return mallinfo2().uordblks;
  };
  const size_t settled = heap_after(1000);
  EXPECT_LE(heap_after(20'000), settled + (64 << 10));
}

TEST_F(Judge, AbortsByDefaultAndCanBeSwitchedOff) {
  const auto race = [&](const char* judge) {
    boot(judge);
    const CUdeviceptr at = map();
    snug_sim_write(new_stream(), at, 8, 0);
    snug_sim_write(new_stream(), at, 8, 0);
  };
  EXPECT_DEATH(race("judge:on"), "simulated GPU: violation: unordered access");
  race("judge:off");
}
