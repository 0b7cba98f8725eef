// Private pools, captures and checkpoints.
#include "fixture.h"

namespace snug::model {

class Pools : public OnSimulator {
 protected:
  // Runs `body` in a real capture, which must stay valid. The graph is replayed by `replay`.
  void capture(Stream stream, const std::function<void()>& body) {
    snug->retain_pool(0, kPool);
    snug->begin_capture(0);
    MODEL_CUDA(cuStreamBeginCapture(stream.handle(), CU_STREAM_CAPTURE_MODE_GLOBAL));
    body();
    CUgraph graph = nullptr;
    MODEL_CUDA(cuStreamEndCapture(stream.handle(), &graph));
    snug->end_capture(0);
    MODEL_CUDA(cuGraphInstantiateWithFlags(&graph_, graph, 0));
    MODEL_CUDA(cuGraphDestroy(graph));
  }
  void replay(Stream stream) { MODEL_CUDA(cuGraphLaunch(graph_, stream.handle())); }

 private:
  CUgraphExec graph_ = nullptr;
};

TEST_F(Pools, AGraphKeepsEvenItsFreeMemoryUntilItsPoolIsReleased) {
  const Stream stream = new_stream();
  capture(stream, [&] { snug->deallocate(make(kCard / 2, stream, {.pool = kPool})); });
  snug->set_pool_lends(0, kPool, true);
  snug->trim();
  EXPECT_EQ(refusal(kCard * 3 / 4).verdict, Verdict::kPools);
  EXPECT_LE(fill(kCard / 4).size(), 2);
  replay(stream);
  snug->release_pool(0, kPool);
  make(kCard / 4);
}

TEST_F(Pools, AGraphKeepsTheViewOfItsInputMapped) {
  const Stream stream = new_stream();
  fragment();
  void* input = make(kCard / 2);
  ASSERT_EQ(kind_of(input), SegmentKind::kView);
  capture(stream, [&] { read(input, kCard / 2, stream); });
  snug->deallocate(input);
  const std::vector<void*> heirs = fill(kCard / 8, kCard / 2);
  snug->trim();
  EXPECT_GT(snug_sim_translate(0, bits(input), kCard / 2, nullptr, 0), 0);
  snug->release_pool(0, kPool);
  snug->trim();
  EXPECT_EQ(snug_sim_translate(0, bits(input), kCard / 2, nullptr, 0), 0);
}

TEST_F(Pools, WhileAGraphLivesASideStreamsFreedBlockGoesOnlyByAnUnmapOnAFullCard) {
  const Stream stream = new_stream();
  void* workspace = make(kCard / 4, stream);
  capture(stream, [&] { write(workspace, kCard / 4, stream); });
  snug->deallocate(workspace);
  snug_sim_configure("lag:0");
  snug_sim_drain();
  refusal(2 * kCard);
  void* block = make(kCard / 4);
  refusal(kCard);
  replay(stream);
  read(block, kCard / 4);
  MODEL_CUDA(cuCtxSynchronize());
  make(kCard * 5 / 8);
  EXPECT_GT(counter("cuMemUnmap"), 0);
}

TEST_F(Pools, OnceTheGraphsAreGoneSideStreamsShareAgain) {
  const Stream stream = new_stream();
  void* workspace = make(kCard / 4, stream);
  capture(stream, [&] { write(workspace, kCard / 4, stream); });
  snug->deallocate(workspace);
  snug->release_pool(0, kPool);
  snug_sim_configure("lag:0");
  snug_sim_drain();
  make(kCard / 4);
  EXPECT_LT(reserved(), kCard / 2);
}

TEST_F(Pools, NothingIsFencedPolledOrUnmappedDuringACapture) {
  const Stream stream = new_stream();
  void* recorded = make(8 * kMiB);
  snug->record_stream(recorded, new_stream());
  snug->deallocate(make(kCard / 2));
  capture(stream, [&] {
    snug_sim_reset_counters();
    snug->deallocate(recorded);
    snug->trim();
    make(kCard / 8, stream, {.pool = kPool});
    snug->allocate(kCard / 8, stream);
    snug->stats(0);
    for (const char* call : {"cuCtxRecordEvent", "cuEventRecord", "cuEventQuery", "cuMemUnmap"}) {
      EXPECT_EQ(counter(call), 0) << call;
    }
  });
  snug->trim();
  EXPECT_EQ(snug->stats(0).active.all.current, 2);
}

TEST_F(Pools, AnUnannouncedCaptureSurvivesAMissOnItsStream) {
  const Stream stream = new_stream();
  snug->deallocate(make(8 * kMiB));
  MODEL_CUDA(cuStreamBeginCapture(stream.handle(), CU_STREAM_CAPTURE_MODE_GLOBAL));
  make(kCard / 4, stream);
  EXPECT_EQ(counter("broken_captures"), 0);
  EXPECT_TRUE(says(error_of([&] { snug->trim(); }), "the allocator was not told of"));
  CUgraph graph = nullptr;
  cuStreamEndCapture(stream.handle(), &graph);
  snug_sim_reset_counters();  // of the capture that trimming broke
}

TEST_F(Pools, NoDeviceFencesAnotherThatIsCapturing) {
  boot("devices:2");
  const Stream stream = new_stream();
  void* block = make(kMiB, Stream::lasting(1));
  snug->record_stream(block, Stream(0, new_stream().handle()));
  capture(stream, [&] { snug->deallocate(block); });
  snug->trim();
  EXPECT_EQ(snug->usage(1).reserved, 0);
}

TEST_F(Pools, AGraphsStreamsDoNotShareMemory) {
  const Stream stream = new_stream();
  snug->retain_pool(0, kPool);
  void* first = make(kCard / 4, kMain, {.pool = kPool});
  snug->checkpoint(0, kPool);
  snug->deallocate(first);
  snug->deallocate(make(kMiB));
  snug->trim();
  make(kCard / 4, stream, {.pool = kPool});
  EXPECT_GE(reserved(), kCard / 2);
}

TEST_F(Pools, ACheckpointRestoresTheSameAddresses) {
  snug->retain_pool(0, kPool);
  const std::vector<void*> saved = {make(100, kMain, {.pool = kPool}),
                                    make(40 * kMiB, kMain, {.pool = kPool})};
  const Checkpoint checkpoint = snug->checkpoint(0, kPool);
  free_all(saved);
  snug->trim();
  void* later = make(30 * kMiB, kMain, {.pool = kPool});
  EXPECT_EQ(snug->restore(checkpoint), std::vector{later});
  EXPECT_EQ(snug->find_block(saved[0])->requested, 100);
  EXPECT_EQ(snug->find_block(saved[1])->requested, 40 * kMiB);
  EXPECT_EQ(snug->stats(0).allocation.all.current, 2);
}

TEST_F(Pools, LiveBlocksOutliveTheirPoolWhichThenLeavesNothing) {
  snug->retain_pool(0, kPool);
  void* block = make(8 * kMiB, kMain, {.pool = kPool});
  snug->release_pool(0, kPool);
  snug->trim();
  read(block, 8 * kMiB);
  snug->deallocate(block);
  snug->trim(kPool);
  EXPECT_EQ(counter("address_bytes") + counter("used_bytes"), 0);
  EXPECT_TRUE(snug->stats(0).reserved_bytes_by_pool.empty());
}

TEST_F(Pools, ALenderServesTheDefaultPoolWhenTheCardIsFull) {
  snug->retain_pool(0, kPool);
  snug->set_pool_lends(0, kPool, true);
  snug->deallocate(make(kCard, kMain, {.pool = kPool}));
  EXPECT_EQ(snug->segment_of(make(kCard / 2)).pool, kPool);
}

TEST_F(Pools, ASupplierMayUseTheAllocatorAndMayThrow) {
  bool broken = true;
  snug->retain_pool(0, kPool,
                    {.allocate =
                         [&](std::size_t size, Stream stream) {
                           if (broken) throw std::runtime_error("the supplier is broken");
                           return snug->allocate(size, stream);
                         },
                     .release = [&](void* segment) { snug->deallocate(segment); }});
  EXPECT_THROW(make(kMiB, kMain, {.pool = kPool}), std::runtime_error);
  broken = false;
  void* first = make(3 * kMiB, kMain, {.pool = kPool});
  free_all(fill(512, 512 * 500));  // enough blocks to rebuild the table
  EXPECT_EQ(kind_of(first), SegmentKind::kSupplied);
  snug->check_invariants();
  EXPECT_EQ(snug->deallocate(first).size, 3 * kMiB);
  snug->release_pool(0, kPool);
  snug->trim();
  EXPECT_EQ(snug->usage(0).allocated, 0);
}

TEST_F(Pools, MisuseIsNamed) {
  EXPECT_TRUE(says(error_of([&] { make(1, kMain, {.pool = kPool}); }), "no private pool (1, 0)"));
  EXPECT_TRUE(says(error_of([&] { snug->release_pool(0, kPool); }), "no private pool"));
  EXPECT_TRUE(says(error_of([&] { snug->retain_pool(0, {}); }), "the default pool"));
  EXPECT_TRUE(says(error_of([&] { snug->end_capture(0); }), "without a begin_capture"));
  void* live = make(kMiB);
  EXPECT_TRUE(says(error_of([&] { snug->allocate_at(live, 512, kMain, {}); }), "not free"));
}

}  // namespace snug::model
