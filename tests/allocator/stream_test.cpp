// When memory may change streams. The judge objects to whatever comes too early.
#include <future>
#include <thread>

#include "fixture.h"

namespace snug::model {

using Streams = OnSimulator;

TEST_F(Streams, ItsOwnStreamReusesABlockAtOnce) {
  snug->deallocate(make(kCard));
  make(kCard);
  EXPECT_EQ(counter("blocked_waits"), 0);
}

TEST_F(Streams, AnotherStreamGetsABlockOnlyOnceTheWorkIsDone) {
  const Stream second = new_stream();
  const Stream third = new_stream();
  snug->deallocate(make(kCard / 4));
  make(kCard / 4, second);
  EXPECT_GE(reserved(), kCard / 2);

  snug_sim_drain();
  const std::size_t before = reserved();
  make(kCard / 4, third);
  EXPECT_EQ(reserved(), before);
  EXPECT_EQ(counter("blocked_waits") + counter("stream_waits") + counter("device_syncs"), 0);
}

TEST_F(Streams, AFenceCoversAReaderThatWasNeverRecorded) {
  const Stream reader = new_stream();
  void* block = make(kCard);
  order_after(reader, kMain);
  read(block, kCard, reader);
  snug->deallocate(block);
  make(kCard, new_stream());
  EXPECT_GT(counter("blocked_waits"), 0);
}

TEST_F(Streams, WithoutFencesMemoryChangesStreamsByADeviceSync) {
  boot("", "fences:off");
  snug->deallocate(make(kCard));
  make(kCard, new_stream());
  EXPECT_EQ(counter("cuCtxRecordEvent"), 0);
  EXPECT_EQ(counter("device_syncs"), 1);
}

TEST_F(Streams, AStalledStreamHoldsUpOnlyItsOwnRecordedBlocks) {
  const Stream stalled = new_stream();
  const Stream quick = new_stream();
  void* blocks[] = {make(kCard / 2), make(kCard / 2)};
  for (int i = 0; const Stream stream : {stalled, quick}) {
    order_after(stream, kMain);
    read(blocks[i], kCard / 2, stream);
    snug->record_stream(blocks[i], stream);
    snug->deallocate(blocks[i++]);
  }
  EXPECT_EQ(snug->stats(0).active.all.current, 2);
  snug_sim_advance(quick.handle(), 1);
  EXPECT_EQ(make(kCard / 2), blocks[1]);
  EXPECT_EQ(counter("blocked_waits"), 0);
  EXPECT_EQ(make(kCard / 2), blocks[0]);
  EXPECT_EQ(counter("blocked_waits"), 1);
}

TEST_F(Streams, AStepThatRunsAheadOfTheDeviceOnAFullCardStopsStitching) {
  boot("lag:60,lag_seed:1");
  const Stream gatherer = new_stream();
  make(300 * kMiB);
  const auto step = [&] {
    for (std::size_t layer = 0; layer < 12; ++layer) {
      const std::size_t size = (90 + layer % 3 * 17) * kMiB + 512;
      void* weights = make(size, gatherer);
      order_after(kMain, gatherer);
      snug->record_stream(weights, kMain);
      void* activations = make((41 + layer % 4 * 9) * kMiB + 512);
      read(weights, size);
      free_all({weights, activations});
    }
  };
  for (int i = 0; i < 100; ++i) step();
  snug->reset_accumulated_stats(0);
  for (int i = 0; i < 100; ++i) step();
  EXPECT_EQ(snug->stats(0).num_views_made, 0);
}

TEST_F(Streams, ARequestThatCanBeStitchedDoesNotHangOnAStalledStream) {
  const Stream stalled = new_stream();
  while (snug->stats(0).mappings.allocated < 20000) {  // until it is wary of stitching
    const std::vector<void*> blocks = fill(kCard / 8, kCard);
    free_all({blocks[0], blocks[2], blocks[4], blocks[6]});
    free_all({make(kCard / 2), blocks[1], blocks[3], blocks[5], blocks[7]});
    snug->trim();
  }
  snug->reset_accumulated_stats(0);
  snug_sim_reset_counters();
  const std::vector<void*> blocks = fill(kCard / 8, kCard);
  snug_sim_set_stream_state(stalled.handle(), SNUG_SIM_HELD);
  order_after(stalled, kMain);
  read(blocks[0], kCard / 8, stalled);
  snug->record_stream(blocks[0], stalled);
  free_all({blocks[0], blocks[2], blocks[4], blocks[6]});
  make(kCard / 4);
  EXPECT_GT(counter("cuEventQuery"), 1000);
  EXPECT_EQ(counter("blocked_waits"), 0);
  EXPECT_EQ(snug->stats(0).num_views_made, 1);
}

TEST_F(Streams, OtherThreadsGoOnWhileOneWaitsForMemory) {
  const Stream stalled = new_stream();
  void* own = make(kCard / 4);
  snug->deallocate(make(kCard / 2, stalled));
  snug_sim_set_stream_state(stalled.handle(), SNUG_SIM_STALLED);
  auto waiter = std::async(std::launch::async, [&] { return snug->allocate(kCard / 2, kMain); });
  while (counter("stalled_threads") == 0) std::this_thread::yield();
  snug->deallocate(own);
  make(kCard / 4);
  snug_sim_set_stream_state(stalled.handle(), SNUG_SIM_HELD);
  snug_sim_drain();
  write(waiter.get(), kCard / 2);
}

TEST_F(Streams, TheHeirOfADestroyedStreamsHandleIsAnotherStream) {
  const Stream first(0, create_stream(0));
  snug->deallocate(make(kCard, first));
  cuStreamDestroy(first.handle());
  const Stream heir(0, new_stream().handle());
  ASSERT_EQ(heir.handle(), first.handle());
  make(kCard, heir);
  EXPECT_GT(counter("blocked_waits"), 0);
}

TEST_F(Streams, ARecordedStreamMayBeDestroyedBeforeTheFree) {
  for (const int device : {0, 1}) {
    boot("devices:2");
    snug->enable_peer_access(1, 0);
    void* block = make(kCard);
    const Stream reader(device, create_stream(device));
    order_after(reader, kMain);
    read(block, kCard, reader);
    snug->record_stream(block, reader);
    cuStreamDestroy(reader.handle());
    snug->deallocate(block);
    EXPECT_EQ(make(kCard), block);
  }
}

TEST_F(Streams, EachThreadHasAPerThreadStreamOfItsOwn) {
  for (int thread = 0; thread < 2; ++thread) {
    std::thread([&] { snug->deallocate(make(kCard, Stream(0, CU_STREAM_PER_THREAD))); }).join();
  }
  EXPECT_GT(counter("blocked_waits"), 0);
}

TEST_F(Streams, AStreamOfAMissingDeviceIsRefusedAtOnce) {
  void* block = make(kCard);
  EXPECT_TRUE(
      says(error_of([&] { snug->record_stream(block, Stream::lasting(5)); }), "INVALID_DEVICE"));
  snug_sim_reset_counters();  // of the refused call
  snug->deallocate(block);
  make(kCard);
}

TEST_F(Streams, TheDestructorWaitsForPeers) {
  boot("devices:2");
  snug->enable_peer_access(1, 0);
  write(snug->allocate(kMiB, kMain), kMiB, new_stream(1));
  snug.reset();
  EXPECT_EQ(counter("queued_ops"), 0);
}

}  // namespace snug::model
