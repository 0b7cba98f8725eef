// Blocks in pinned host memory.
#include <filesystem>
#include <fstream>

#include "fixture.h"
#include "spill/host_memory.h"

namespace snug::model {

class Spill : public OnSimulator {
 protected:
  static constexpr std::size_t kBlock = 16 * kMiB;

  // With a full card, and a budget of four blocks.
  void SetUp() override {
    boot("devices:2", "spill:64M");
    on_card = fill(kCard / 4, kCard);
  }

  std::vector<void*> on_card;
};

TEST_F(Spill, WhatDoesNotFitLivesOnTheHostWithOneLine) {
  boot("real_bytes:on", "spill:64M,limit:2M");
  testing::internal::CaptureStderr();
  const std::vector<void*> blocks = fill(4 * kMiB, 8 * kMiB);
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_TRUE(says(log, "live in host memory"));
  EXPECT_EQ(std::ranges::count(log, '\n'), 1);
  for (void* block : blocks) {
    EXPECT_EQ(kind_of(block), SegmentKind::kHost);
    read(block, 4 * kMiB);
  }
  EXPECT_EQ(snug->stats(0).spilled_bytes.current, 8 * kMiB);
  EXPECT_EQ(reserved(), 0);
  EXPECT_TRUE(says(error_of([&] { snug->share(blocks[0]); }), "spilled to host memory"));
}

TEST_F(Spill, TheBudgetIsNeverExceeded) {
  EXPECT_EQ(fill(kBlock).size(), 4);
  const Diagnosis why = refusal(kBlock);
  EXPECT_EQ(why.spilled, 4 * kBlock);
  EXPECT_EQ(why.spill_needed, 5 * kBlock);
  EXPECT_TRUE(says(describe(why), "of a budget of 64.00 MiB"));
  EXPECT_EQ(counter("peak_host_bytes"), 4 * kBlock);
}

TEST_F(Spill, DevicesShareTheBudgetAndGiveWayToEachOther) {
  const Stream other = Stream::lasting(1);
  make(kCard, other);
  void* block = make(3 * kBlock);
  EXPECT_THROW(make(3 * kBlock, other), OutOfMemory);
  snug->deallocate(block);
  EXPECT_EQ(kind_of(make(3 * kBlock, other)), SegmentKind::kHost);
}

TEST_F(Spill, ABudgetBeyondTheHostIsRefusedAtOnce) {
  snug_sim_configure("host_memory:1073741824");
  EXPECT_TRUE(says(error_of<ConfigError>([] { Allocator({.spill = 2 * kGiB}); }),
                   "2.00 GiB is more than the 1024.00 MiB of host memory"));
}

TEST_F(Spill, AHostThatCannotPinIsNamed) {
  snug_sim_configure("host_memory:1048576");
  EXPECT_TRUE(says(describe(refusal(kBlock)), "the host had no memory to pin"));
  snug_sim_configure("host_memory:1073741824");
  EXPECT_EQ(fill(kBlock).size(), 4);
}

TEST_F(Spill, CapturesPoolsAndPlainMemoryAreNeverSpilled) {
  snug->retain_pool(0, kPool);
  EXPECT_EQ(refusal(kBlock, {.pool = kPool}).spill_needed, 0);
  EXPECT_EQ(refusal(kBlock, {.plain = true}).spill_needed, 0);
  snug->begin_capture(0);
  EXPECT_TRUE(says(describe(refusal(kBlock)), "never spilled"));
  snug->end_capture(0);
}

TEST_F(Spill, TrimmingReturnsHostMemory) {
  free_all(fill(kBlock, 4 * kBlock));
  EXPECT_EQ(counter("host_bytes"), 4 * kBlock);
  snug->trim();
  EXPECT_EQ(counter("host_bytes"), 0);
}

TEST_F(Spill, HostMemoryReturnsByItselfOnceThePeakIsOver) {
  snug_sim_configure("lag:4");
  snug->deallocate(make(kBlock));
  free_all(on_card);
  snug_sim_drain();
  for (int step = 0; step < 1000; ++step) {
    void* block = make(kBlock);
    ASSERT_EQ(kind_of(block), SegmentKind::kHome);
    snug->deallocate(block);
  }
  EXPECT_EQ(counter("host_bytes"), 0);
}

TEST_F(Spill, ARepeatingStepLearnsToSpillWhatLiesIdle) {
  const auto spilled_in_last_step = [&](const std::string& learning) {
    boot("lag:0", "spill:1G,spill_learning:" + learning);
    for (int step = 0; step < 8; ++step) {
      snug->reset_accumulated_stats(0);
      const std::vector<void*> saved = fill(120 * kMiB, 960 * kMiB);
      for (int i = 0; i < 20; ++i) snug->deallocate(make(100 * kMiB + i * kMiB));
      free_all(saved);
    }
    return snug->stats(0).spilled_bytes.allocated;
  };
  EXPECT_LT(spilled_in_last_step("on") * 4, spilled_in_last_step("off"));
}

TEST(HostMemory, IsBoundByTheMachineAndEveryCgroupAbove) {
  namespace fs = std::filesystem;
  const fs::path root = fs::path(testing::TempDir()) / ("snug-" + std::to_string(getpid()));
  const auto put = [&](const std::string& file, const std::string& text) {
    fs::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text << '\n';
  };
  const auto read = [&] {
    const auto host = read_host_memory(root);
    return std::pair(host.total.count / kKiB, host.available.count / kKiB);
  };
  put("proc/meminfo", "MemTotal: 1000 kB\nMemFree: 1 kB\nMemAvailable: 900 kB");
  EXPECT_EQ(read(), std::pair(1000UL, 900UL));

  put("proc/self/cgroup", "0::/pod/job");
  put("sys/fs/cgroup/pod/job/memory.max", "max");
  put("sys/fs/cgroup/pod/memory.max", "512000");
  put("sys/fs/cgroup/pod/memory.current", "307200");
  put("sys/fs/cgroup/pod/memory.stat", "file_mapped 1\nfile 102400");
  EXPECT_EQ(read(), std::pair(500UL, 300UL));

  put("proc/self/cgroup", "3:cpu:/other\n2:memory:/job");
  put("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "204800");
  EXPECT_EQ(read(), std::pair(200UL, 200UL));
  fs::remove_all(root);
}

}  // namespace snug::model
