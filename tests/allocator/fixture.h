#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/gpu.h"

namespace snug::model {

inline testing::AssertionResult says(const std::string& text, const std::string& words) {
  return testing::AssertionResult(text.find(words) != std::string::npos) << "it says: " << text;
}

// The message of the `Kind` that `call` throws.
template <class Kind = Error>
std::string error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Kind& error) {
    return error.what();
  }
  return "(no error)";
}

// A new allocator on a new machine. Every test ends by checking its invariants, that the judge saw
// no violation, and that destroying it leaves nothing in the driver.
class OnSimulator : public testing::Test {
 protected:
  static constexpr std::size_t kCard = kGiB;
  static constexpr Stream kMain = Stream::lasting(0);
  static constexpr PoolId kPool{1, 0};

  void SetUp() override { boot(); }
  void TearDown() override { shut_down(); }

  // Work runs far behind the host, unless `machine` says otherwise.
  void boot(const std::string& machine = "", const std::string& options = "headroom:0") {
    shut_down();
    reset_gpu("judge:count,lag:100000,card:" + std::to_string(kCard) + "," + machine);
    use_device(0);
    snug.emplace(*parse_options(options));
    booted_ = true;
  }

  void shut_down() {
    if (!std::exchange(booted_, false)) return;
    if (snug) snug->check_invariants();
    snug.reset();
    for (CUstream stream : std::exchange(streams_, {})) cuStreamDestroy(stream);
    EXPECT_EQ(counter("violations"), 0) << snug_sim_last_violation();
    check_driver_is_clean();
  }

  Stream new_stream(int device = 0) {
    return Stream::lasting(device, streams_.emplace_back(create_stream(device)));
  }

  // Queues a kernel that writes the whole block.
  static void* write(void* block, std::size_t size, Stream stream = kMain) {
    use_device(stream.device());
    MODEL_CUDA(snug_sim_write(stream.handle(), bits(block), size, bits(block)));
    return block;
  }
  // Queues one that reads it and, with real bytes, compares them.
  static void read(void* block, std::size_t size, Stream stream = kMain) {
    use_device(stream.device());
    MODEL_CUDA(snug_sim_verify(stream.handle(), bits(block), size, bits(block)));
  }
  void* make(std::size_t size, Stream stream = kMain, const Placement& placement = {}) {
    return write(snug->allocate(size, stream, placement), size, stream);
  }

  // Blocks of one size, until `total` is reached or no more fit.
  std::vector<void*> fill(std::size_t size, std::size_t total = SIZE_MAX, Stream stream = kMain) {
    std::vector<void*> blocks;
    try {
      while (blocks.size() < total / size) blocks.push_back(make(size, stream));
    } catch (const OutOfMemory&) {
      EXPECT_EQ(total, SIZE_MAX);
    }
    return blocks;
  }
  void free_all(const std::vector<void*>& blocks) {
    for (void* block : blocks) snug->deallocate(block);
  }
  // Fills the card and frees every other eighth, so that only a view can hold a quarter of it.
  std::vector<void*> fragment() {
    std::vector<void*> kept;
    for (const std::vector<void*> blocks = fill(kCard / 8, kCard); void* const& block : blocks) {
      (&block - blocks.data()) % 2 ? kept.push_back(block) : void(snug->deallocate(block));
    }
    return kept;
  }

  Diagnosis refusal(std::size_t size, const Placement& placement = {}) {
    try {
      snug->allocate(size, kMain, placement);
    } catch (const OutOfMemory& error) {
      return error.diagnosis;
    }
    throw Mismatch("the request was served");
  }

  SegmentKind kind_of(void* block) { return snug->segment_of(block).kind; }
  std::size_t reserved() { return snug->usage(0).reserved; }
  static std::uint64_t counter(const char* name) { return snug_sim_counter(name); }

  std::optional<Allocator> snug;

 private:
  bool booted_ = false;
  std::vector<CUstream> streams_;
};

}  // namespace snug::model
