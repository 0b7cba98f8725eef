// Whatever goes wrong, there is a clear error, nothing leaks, and the allocator stays usable.
#include "fixture.h"
#include "model/program.h"

namespace snug::model {

using Failures = OnSimulator;

// The model checks the outcome of each call, and that nothing is left at the end.
TEST(EachDriverCall, FailsInTurn) {
  constexpr std::size_t kRunLength = 150;
  constexpr std::size_t kRuns = 4;
  std::size_t runs = 0;
  for (std::uint64_t seed = 1; runs < kRuns; ++seed) {
    Scenario scenario(seed);
    if (scenario.real_bytes || scenario.scarce || scenario.card > 128 * kMiB) continue;
    if ((scenario.devices > 1) != (runs % 2) || (scenario.options.spill > 0) != (runs / 2))
      continue;
    ++runs;
    scenario.features = ~0U;
    const std::vector<std::vector<Op>> ops = {scenario.operations(kRunLength)};
    for (const int code : {CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_UNKNOWN}) {
      Tally tally;
      std::uint64_t position = 0;
      while (tally["faults"] == position) {
        scenario.faults = {.first = ++position, .code = code};
        testing::internal::CaptureStderr();
        const std::string error = error_of<std::exception>([&] { run(scenario, ops, tally); });
        const std::string log = testing::internal::GetCapturedStderr();
        ASSERT_EQ(error, "(no error)") << "seed " << seed << ", call " << position << "\n" << log;
      }
      EXPECT_GT(position, 100);
    }
  }
}

TEST_F(Failures, AFailedCallIsNamedAndRolledBack) {
  make(kMiB);
  const std::size_t before = reserved();
  for (const char* call : {"cuMemGetInfo", "cuMemCreate", "cuMemMap", "cuMemSetAccess"}) {
    snug_sim_fail_call(call, 1, CUDA_ERROR_UNKNOWN);
    EXPECT_TRUE(says(error_of<DriverError>([&] { make(kCard / 2); }),
                     call + std::string(" failed with CUDA_ERROR_UNKNOWN (999)")));
    EXPECT_EQ(snug_sim_used_bytes(0), before);
  }
  make(kCard / 2);
}

TEST_F(Failures, AnotherProcessTakesMemoryAndGivesItBack) {
  void* block = make(kCard / 4);
  snug_sim_set_foreign_bytes(0, kCard - reserved());
  EXPECT_EQ(refusal(kCard / 4).verdict, Verdict::kOutside);
  snug->deallocate(block);
  make(kCard / 4);
  snug_sim_set_foreign_bytes(0, 0);
  make(kCard / 2);
}

TEST_F(Failures, MemoryTakenBetweenTheQuestionAndTheGrowthIsAskedForAgain) {
  make(kMiB);
  snug_sim_fail_call("cuMemCreate", 2, CUDA_ERROR_OUT_OF_MEMORY);
  make(kCard / 2);
  EXPECT_EQ(counter("injected_faults"), 1);
  EXPECT_EQ(reserved(), snug_sim_used_bytes(0));
}

TEST_F(Failures, MemoryThatIsOnlyReportedAsFreeCountsAsAFullCard) {
  boot("withheld:" + std::to_string(7 * kMiB));
  const std::vector<void*> blocks = fill(2 * kMiB);
  EXPECT_GE(blocks.size() * 2 * kMiB, kCard - 16 * kMiB);
  EXPECT_EQ(refusal(2 * kMiB).verdict, Verdict::kLiveTensors);
  free_all(blocks);
  make(kCard - 16 * kMiB, new_stream());
}

TEST_F(Failures, OtherCodesForNoMemoryAreTakenAsSuch) {
  boot("", "spill:64M");
  make(kMiB);
  snug_sim_fail_call("cuMemSetAccess", 1, CUDA_ERROR_NOT_READY);
  make(kCard - 16 * kMiB);
  EXPECT_EQ(counter("injected_faults"), 1);
  snug_sim_fail_call("cuMemHostAlloc", 1, CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(error_of<DriverError>([&] { make(32 * kMiB); }), "(no error)");
  EXPECT_EQ(counter("injected_faults"), 2);
}

TEST_F(Failures, AfterAStickyErrorFreesAndReportsStillWork) {
  const Stream side = new_stream();
  const std::vector<void*> blocks = fill(kCard / 8, kCard);
  for (void* block : blocks) snug->record_stream(block, side);
  snug->deallocate(blocks[0]);
  snug_sim_set_sticky_error(CUDA_ERROR_ILLEGAL_ADDRESS);
  free_all({blocks.begin() + 1, blocks.end()});
  EXPECT_TRUE(says(error_of<DriverError>([&] { make(kCard); }), "An earlier kernel failed"));
  EXPECT_TRUE(says(error_of<DriverError>([&] { snug->trim(); }), "ILLEGAL_ADDRESS"));
  EXPECT_EQ(snug->stats(0).allocation.all.current, 0);
  EXPECT_FALSE(snug->snapshot(0).empty());
  snug->check_invariants();

  snug_sim_set_sticky_error(0);  // which no real driver does, but it shows that nothing was lost
  make(kCard);
}

TEST_F(Failures, AStickyErrorIsNotTakenForAMissingFeature) {
  snug_sim_set_sticky_error(CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_TRUE(says(error_of<DriverError>([&] { snug->allocate(1, kMain); }), "ILLEGAL_ADDRESS"));
  snug_sim_set_sticky_error(0);
  EXPECT_TRUE(snug->has_virtual_memory(0));
}

TEST_F(Failures, ASmallAddressSpaceIsUsedUpBeforeTheRefusal) {
  boot("address_space:" + std::to_string(kCard / 2));
  const std::vector<void*> blocks = fill(16 * kMiB);
  EXPECT_GE(blocks.size() * 16 * kMiB, kCard / 2 * 3 / 4);
  EXPECT_EQ(refusal(16 * kMiB).verdict, Verdict::kRefused);
  free_all(blocks);
  make(kCard / 4);
}

TEST_F(Failures, WithNoAddressesForAViewChunksAreExchanged) {
  fragment();
  snug_sim_configure(("address_space:" + std::to_string(counter("address_bytes"))).c_str());
  EXPECT_EQ(kind_of(make(kCard / 4)), SegmentKind::kHome);
}

TEST_F(Failures, WithNoMappingsForAViewChunksAreExchanged) {
  fragment();
  snug_sim_configure(("max_mappings:" + std::to_string(counter("mappings"))).c_str());
  EXPECT_EQ(kind_of(make(kCard / 4)), SegmentKind::kHome);
}

TEST_F(Failures, ADoubleOrForeignFreeIsRefused) {
  Allocator other;
  int on_stack = 0;
  for (const std::size_t size : {kKiB, 8 * kMiB}) {
    void* live = make(size);
    void* pending = make(size);
    void* foreign = other.allocate(size, kMain);
    void* freed = make(size);
    snug->record_stream(pending, new_stream());
    free_all({freed, pending});
    void* inner = static_cast<char*>(live) + 512;
    for (void* wrong : {freed, pending, foreign, inner, static_cast<void*>(&on_stack)}) {
      EXPECT_TRUE(says(error_of([&] { snug->deallocate(wrong); }), "invalid device pointer"));
      EXPECT_THROW(snug->record_stream(wrong, kMain), Error);
      EXPECT_THROW(snug->share(wrong), Error);
      EXPECT_FALSE(snug->find_block(wrong));
    }
    EXPECT_EQ(snug->deallocate(live).size, size);
  }
}

TEST_F(Failures, AMissingDeviceIsNamed) {
  for (const int device : {-1, Allocator::kMaxDevices}) {
    EXPECT_TRUE(says(error_of([&] { snug->allocate(1, Stream::lasting(device)); }), "no device"));
  }
  EXPECT_TRUE(says(error_of([&] { snug->allocate(1, Stream::lasting(1)); }), "INVALID_DEVICE"));
  EXPECT_TRUE(says(error_of([&] { snug->enable_peer_access(1, 0); }), "INVALID_DEVICE"));
  snug_sim_reset_counters();  // of the refused calls
  make(1);
}

TEST_F(Failures, ASharedBlockThatCannotBeOpenedSaysWhy) {
  const auto opening = [&](const std::string& handle) {
    return error_of([&] { snug->open_shared(0, handle); });
  };
  std::optional<Allocator> exporter(std::in_place);
  void* block = exporter->allocate(8 * kMiB, kMain);
  const std::string handle = exporter->share(block).handle;
  EXPECT_EQ(opening(handle), "(no error)");
  EXPECT_TRUE(says(opening(""), "not the handle"));
  EXPECT_TRUE(says(opening(handle + "x"), "not the handle"));
  exporter->deallocate(block);
  exporter->trim();
  EXPECT_TRUE(says(opening(handle), "has freed it since"));
  exporter.reset();
  EXPECT_TRUE(says(opening(handle), "has ended"));
}

}  // namespace snug::model
