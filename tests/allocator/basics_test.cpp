// Hits, stitching, caps, trimming, headroom and statistics, on one stream.
#include <array>

#include "fixture.h"
#include "host_allocations.h"

namespace snug::model {

using Basics = OnSimulator;

TEST_F(Basics, NothingOpensTheDeviceBeforeAnAllocation) {
  snug_sim_reset_counters();
  EXPECT_EQ(snug->allocate(0, kMain), nullptr);
  EXPECT_EQ(snug->deallocate(nullptr).size, 0);
  EXPECT_EQ(snug->stats(0).reserved_bytes.all.peak, 0);
  EXPECT_TRUE(snug->snapshot(0).empty());
  snug->trim();
  EXPECT_EQ(counter("calls"), 0);
}

TEST_F(Basics, AHitMakesNoDriverCallAndNoHostAllocation) {
  constexpr std::array kSizes = {std::size_t{1}, 4 * kKiB,  100 * kKiB, kMiB,
                                 kMiB + 1,       20 * kMiB, 200 * kMiB};
  for (const char* machine : {"vmm:on", "vmm:off"}) {
    boot(machine);
    const auto step = [&] {
      std::array<void*, kSizes.size()> blocks{};
      for (std::size_t i = 0; i < blocks.size(); ++i) blocks[i] = snug->allocate(kSizes[i], kMain);
      for (void* block : blocks) snug->deallocate(block);
    };
    const std::size_t when_cold = host_allocations();
    for (int i = 0; i < 10; ++i) step();
    snug_sim_reset_counters();
    const std::size_t when_warm = host_allocations();
    for (int i = 0; i < 1000; ++i) step();
    EXPECT_EQ(host_allocations(), when_warm) << machine;
    EXPECT_GT(when_warm, when_cold);
    EXPECT_EQ(counter("calls"), 0) << machine;
  }
}

TEST_F(Basics, HolesAreStitchedWithoutMovingOrGrowing) {
  const std::vector<void*> kept = fragment();
  snug_sim_reset_counters();
  void* block = make(kCard / 4);
  EXPECT_EQ(kind_of(block), SegmentKind::kView);
  EXPECT_EQ(counter("creates") + counter("unmaps") + counter("blocked_waits"), 0);
  for (void* each : kept) read(each, kCard / 8);

  snug->deallocate(block);
  snug_sim_reset_counters();
  make(kCard / 4);
  EXPECT_EQ(counter("calls"), 0);
  EXPECT_EQ(snug->stats(0).num_view_hits, 1);
}

TEST_F(Basics, ARepeatingStepOnATightCardStopsMapping) {
  const auto step = [&] {
    std::vector<void*> saved;
    for (std::size_t layer = 0; layer < 12; ++layer) {
      void* scratch = make((30 + 5 * layer) * kMiB + 512);
      saved.push_back(make((70 - layer) * kMiB + 1024));
      saved.push_back(make(3000 * (layer + 1)));
      snug->deallocate(scratch);
    }
    for (std::size_t i = 0; i < saved.size(); i += 4) snug->deallocate(std::exchange(saved[i], {}));
    saved.push_back(make(560 * kMiB));
    free_all(saved);
  };
  for (int i = 0; i < 20; ++i) step();
  EXPECT_GT(snug->stats(0).num_views_made, 0);
  snug_sim_reset_counters();
  for (int i = 0; i < 20; ++i) step();
  EXPECT_EQ(counter("driver_us"), 0);
}

TEST_F(Basics, AHugeBlockTakesFewChunksAndItsMemoryServesSmallOnesLater) {
  boot("card:" + std::to_string(16 * kGiB));
  for (int round = 0; round < 3; ++round) {
    snug_sim_reset_counters();
    snug->deallocate(make(12 * kGiB));
    EXPECT_LT(counter("creates"), 12 * kGiB / (32 * kMiB));
    const std::vector<void*> blocks = fill(24 * kMiB, 10 * kGiB);
    snug_sim_drain();
    snug->stats(0);
    EXPECT_LT(reserved(), 15 * kGiB);
    free_all(blocks);
  }
  EXPECT_EQ(fill(64 * kMiB).size(), 16 * kGiB / (64 * kMiB));
}

TEST_F(Basics, WithoutStitchingIdleChunksAreExchanged) {
  boot("", "stitching:off");
  fragment();
  EXPECT_EQ(kind_of(make(kCard / 4)), SegmentKind::kHome);
  EXPECT_EQ(snug->stats(0).num_views_made, 0);
}

TEST_F(Basics, ViewsKeepToTheMappingBudget) {
  fragment();
  const std::uint64_t budget = counter("mappings") * 3 + 64;
  boot("lag:0", "max_mappings:" + std::to_string(budget));
  fragment();
  for (std::size_t size = kCard / 8 + kMiB; size < kCard / 2; size += 5 * kMiB) {
    snug->deallocate(make(size));
    ASSERT_LE(counter("mappings"), budget);
  }
  EXPECT_GT(counter("maps"), budget);
}

TEST_F(Basics, TrimmingGivesBackAllButWhatIsLive) {
  const std::vector<void*> kept = fragment();
  snug->deallocate(make(kCard / 4));
  snug->deallocate(make(100));
  snug->trim();
  EXPECT_LT(reserved(), kCard * 3 / 4);
  EXPECT_EQ(reserved(), snug_sim_used_bytes(0));
  for (void* block : kept) read(block, kCard / 8);
  free_all(kept);
  snug->trim();
  EXPECT_EQ(reserved() + counter("used_bytes") + counter("mappings"), 0);
}

TEST_F(Basics, TheLowerOfTwoCapsHolds) {
  boot("", "limit:256M");
  snug->set_limit(0, 512 * kMiB);
  const std::vector<void*> blocks = fill(16 * kMiB);
  EXPECT_EQ(blocks.size(), 16);
  free_all(blocks);
  snug->trim();
  snug->set_limit(0, 64 * kMiB);
  EXPECT_EQ(snug->largest_available(kMain), 64 * kMiB);
  EXPECT_EQ(fill(16 * kMiB).size(), 4);
  snug->set_limit(0, std::nullopt);
  EXPECT_EQ(fill(16 * kMiB).size(), 12);
}

TEST_F(Basics, HeadroomGoesBackOnAnyCallOnceItsFenceHasPassed) {
  void* small = nullptr;
  const std::function<void()> calls[] = {[&] { snug->allocate(100, kMain); },
                                         [&] { snug->deallocate(small); }, [&] { snug->stats(0); }};
  for (const auto& call : calls) {
    boot("", "headroom:128M");
    small = make(100);
    snug->deallocate(make(100));
    free_all(fill(kCard / 16));
    ASSERT_GT(reserved(), kCard - 128 * kMiB);
    snug_sim_drain();
    call();
    EXPECT_LE(snug_sim_used_bytes(0), kCard - 128 * kMiB);

    snug->deallocate(snug->allocate(100, kMain));
    snug_sim_reset_counters();
    snug->deallocate(snug->allocate(100, kMain));
    EXPECT_EQ(counter("calls"), 0);
  }
}

TEST_F(Basics, StatisticsCountAndReset) {
  void* large = make(3 * kMiB);
  make(1000);
  EXPECT_EQ(snug->deallocate(large).size, 3 * kMiB);
  Stats stats = snug->stats(0);
  EXPECT_EQ(stats.allocated_bytes.small.current, 1024);
  EXPECT_EQ(stats.requested_bytes.all.current, 1000);
  EXPECT_EQ(stats.allocated_bytes.all.peak, 3 * kMiB + 1024);
  EXPECT_EQ(stats.allocation.large.freed, 1);

  snug->reset_peak_stats(0);
  snug->reset_accumulated_stats(0);
  make(1000);
  stats = snug->stats(0);
  EXPECT_EQ(stats.allocated_bytes.all.peak, 2048);
  EXPECT_EQ(stats.allocation.all.allocated, 1);
  EXPECT_EQ(stats.allocation.all.freed, 0);
}

TEST_F(Basics, ADeviceWithoutVirtualMemoryGetsPlainSegmentsAndOneLine) {
  boot("vmm:off,real_bytes:on");
  testing::internal::CaptureStderr();
  const std::vector<void*> blocks = {make(100), make(5 * kMiB), make(30 * kMiB)};
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_TRUE(says(log, "cannot map virtual memory"));
  EXPECT_EQ(std::ranges::count(log, '\n'), 1);
  EXPECT_FALSE(snug->has_virtual_memory(0));
  for (void* block : blocks) {
    EXPECT_EQ(kind_of(block), SegmentKind::kPlain);
    read(block, 100);
  }
  free_all(blocks);
  EXPECT_NE(snug->allocate(kCard, kMain), nullptr);  // for which the cached segments must go
}

TEST_F(Basics, AFalselyAdvertisedFeatureIsDoneWithout) {
  boot("false_rdma:on");
  EXPECT_EQ(kind_of(make(8 * kMiB)), SegmentKind::kHome);

  boot("false_rdma:on");  // and a card that is too full for the first trial
  snug_sim_set_foreign_bytes(0, kCard);
  EXPECT_EQ(refusal(8 * kMiB).verdict, Verdict::kOutside);
  snug_sim_set_foreign_bytes(0, 0);
  EXPECT_EQ(kind_of(make(8 * kMiB)), SegmentKind::kHome);
}

TEST_F(Basics, APeerReachesHomesAndViewsPastAndFuture) {
  boot("devices:2");
  const std::vector<void*> kept = fragment();
  void* earlier = make(kCard / 4);
  EXPECT_EQ(snug_sim_translate(1, bits(earlier), kCard / 4, nullptr, 0), 0);
  snug->enable_peer_access(1, 0);
  snug->trim();
  for (void* block : {kept.front(), earlier, make(kCard / 8)}) {
    EXPECT_GT(snug_sim_translate(1, bits(block), kCard / 8, nullptr, 0), 0);
  }
}

}  // namespace snug::model
