// Each cause of running out of memory gets its own verdict and advice.
#include "fixture.h"

namespace snug::model {

class Verdicts : public OnSimulator {
 protected:
  Diagnosis expect(Verdict verdict, std::size_t size, const std::string& words) {
    Diagnosis why = refusal(size);
    const std::string text = describe(why);
    EXPECT_EQ(why.verdict, verdict) << text;
    EXPECT_TRUE(says(text, words));
    EXPECT_TRUE(text.starts_with("CUDA out of memory. Tried to allocate ")) << text;
    EXPECT_EQ(why.live + why.pending + why.pools + why.slivers + why.outside + why.free, kCard);
    EXPECT_EQ(snug->stats(0).num_ooms, ++refusals_);
    return why;
  }

 private:
  int refusals_ = 0;
};

TEST_F(Verdicts, LiveTensors) {
  make(100 * kMiB);
  make(700 * kMiB, kMain, {.context = std::make_shared<std::string>("train.py:7")});
  const Diagnosis why = expect(Verdict::kLiveTensors, 300 * kMiB, "exceed the card by at least 76");
  EXPECT_TRUE(says(describe(why), "SNUG_ALLOC_CONF=spill:1GiB would have served"));
  const auto origin = [](const Context& line) { return *static_cast<std::string*>(line.get()); };
  EXPECT_TRUE(says(describe(why, origin), "700.00 MiB from train.py:7\n  100.00 MiB"));
  make(200 * kMiB);
}

TEST_F(Verdicts, HugeRequest) {
  EXPECT_EQ(expect(Verdict::kHugeRequest, 3 * kCard, "this one request").amount, 2 * kCard);
  for (const std::size_t size : {std::size_t{1} << 47, SIZE_MAX / 2, SIZE_MAX - 511, SIZE_MAX}) {
    expect(Verdict::kHugeRequest, size, "this one request");
  }
}

TEST_F(Verdicts, Leak) {
  make(100 * kMiB);
  while (snug->usage(0).allocated < kCard - 100 * kMiB) {
    snug->deallocate(make(64 * kMiB));
    make(4 * kMiB);
  }
  expect(Verdict::kLeak, 128 * kMiB, ".detach()");
}

TEST_F(Verdicts, ADeepForwardPassIsNoLeak) {
  fill(4 * kMiB, kCard);
  expect(Verdict::kLiveTensors, 4 * kMiB, "smaller batch");
}

TEST_F(Verdicts, Limit) {
  snug->set_limit(0, kCard / 2);
  make(kCard / 4);
  EXPECT_EQ(expect(Verdict::kLimit, kCard / 2, "your own cap of 512.00 MiB").amount, kCard / 4);
}

TEST_F(Verdicts, Outside) {
  snug_sim_set_foreign_bytes(0, kCard / 2);
  expect(Verdict::kOutside, kCard * 3 / 4, "another process or library holds 512.00 MiB");
}

TEST_F(Verdicts, Pools) {
  snug->retain_pool(0, kPool);
  snug->deallocate(make(kCard / 2, kMain, {.pool = kPool}));
  snug->checkpoint(0, kPool);
  EXPECT_GE(expect(Verdict::kPools, kCard * 3 / 4, "graph and user pools").amount, kCard / 2);
}

TEST_F(Verdicts, PendingFrees) {
  snug->deallocate(make(kCard / 2, new_stream()));
  snug->begin_capture(0);
  expect(Verdict::kPendingFrees, kCard * 3 / 4, "empty_cache() just before the capture");
  snug->end_capture(0);
  make(kCard * 3 / 4);
}

TEST_F(Verdicts, Fragmentation) {
  const std::vector<void*> blocks = fill(kMiB / 2);
  for (std::size_t i = 0; i < blocks.size(); i += 2) snug->deallocate(blocks[i]);
  const Diagnosis why = refusal(kCard / 4);
  EXPECT_EQ(why.verdict, Verdict::kFragmentation);
  EXPECT_GT(why.amount, kCard / 3);
  EXPECT_TRUE(says(describe(why), "slivers between live tensors"));
}

TEST_F(Verdicts, HolesThatCouldBeStitchedAreNoFragmentation) {
  make(512);
  snug->deallocate(make(kCard / 2));
  expect(Verdict::kLiveTensors, kCard - 1024, "all but fill the card");
}

TEST_F(Verdicts, Refused) {
  make(kMiB);
  snug_sim_configure(("max_mappings:" + std::to_string(counter("mappings"))).c_str());
  expect(Verdict::kRefused, kCard / 2, "address space (ulimit -v) or of mappings");
}

TEST_F(Verdicts, TheReclaimerIsAskedBeforeAnyIsGiven) {
  void* garbage = nullptr;
  snug->set_reclaimer([&] { return snug->deallocate(std::exchange(garbage, nullptr)).size > 0; });
  garbage = make(kCard);
  make(kCard / 2);
  EXPECT_EQ(garbage, nullptr);
  expect(Verdict::kLiveTensors, kCard, "live tensors");
}

}  // namespace snug::model
