// Fork, exit, and what is decided once in a process.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <future>

#include "fixture.h"

namespace snug::model {

using Process = OnSimulator;

// Runs `body` in a new process, which must then exit in the ordinary way and print just `log`.
void expect_clean_exit(void (*body)(), const std::string& log = "") {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((body(), std::exit(0)), testing::ExitedWithCode(0), "^" + log + "$");
}

// Leaves live blocks, a pending free and a running server behind.
void* leave_work(Allocator& allocator) {
  const Stream main = Stream::lasting(0);
  void* pending = allocator.allocate(8 * kMiB, main);
  allocator.record_stream(pending, Stream::lasting(0, create_stream(0)));
  allocator.deallocate(pending);
  void* live = allocator.allocate(16 * kMiB, main);
  MODEL_CUDA(snug_sim_write(nullptr, bits(live), 16 * kMiB, 0));
  allocator.share(live);
  return live;
}

TEST_F(Process, AForkedChildFreesNothingAndIsToldWhyItCannotAllocate) {
  void* block = make(kMiB);
  // The fork comes while another thread holds the device's lock.
  std::promise<void> locked;
  std::promise<void> forked;
  snug->set_listener([&](const Event&) {
    locked.set_value();
    forked.get_future().wait();
  });
  auto holder = std::async(std::launch::async, [&] { snug->snapshot(0); });
  locked.get_future().wait();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    const bool ignored = snug->deallocate(block).size == 0;
    const bool told = says(error_of([&] { snug->allocate(1, kMain); }), "'spawn'") &&
                      says(error_of([&] { snug->stats(0); }), "'spawn'");
    snug->trim();
    snug.reset();
    _exit(ignored && told ? 0 : 1);
  }
  forked.set_value();
  holder.get();
  snug->set_listener({});
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  read(block, kMiB);
}

TEST(NewProcess, ExitsQuietlyWhenTheAllocatorOutlivesTheDriver) {
  expect_clean_exit([] {
    static Allocator allocator;
    static void* live = nullptr;
    std::atexit([] { allocator.deallocate(live); });
    reset_gpu("lag:1000");
    live = leave_work(allocator);
    allocator.record_stream(live, Stream::lasting(0, create_stream(0)));
  });
}

TEST(NewProcess, ExitsQuietlyWhenTheAllocatorIsNeverDestroyed) {
  expect_clean_exit([] {
    reset_gpu("lag:1000");
    static auto* const allocator = new Allocator;
    leave_work(*allocator);
  });
}

TEST(NewProcess, LogsAStickyErrorOnceWhenItCannotGiveMemoryBack) {
  const auto body = [] {
    reset_gpu("lag:1000");
    Allocator allocator;
    leave_work(allocator);
    snug_sim_set_sticky_error(CUDA_ERROR_ILLEGAL_ADDRESS);
  };
  expect_clean_exit(body, "snugalloc: [^\n]*ILLEGAL_ADDRESS[^\n]*\n");
}

TEST(NewProcess, DoesWithoutFencesOnADriverThatLacksThem) {
  expect_clean_exit([] {
    reset_gpu("lag:1000,ctx_events:off,card:" + std::to_string(kGiB));
    Allocator allocator;
    for (CUstream stream : {create_stream(0), create_stream(0)}) {
      void* block = allocator.allocate(kGiB, Stream(0, stream));
      MODEL_CUDA(snug_sim_write(stream, bits(block), kGiB, 0));
      allocator.deallocate(block);
    }
    MODEL_CHECK(allocator.stats(0).num_sync_all_streams == 1);
  });
}

}  // namespace snug::model
