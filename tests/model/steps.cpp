// snug_steps: a long job of ever-changing shapes, which fails if anything that it holds creeps up.
#include <malloc.h>

#include <deque>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <map>
#include <random>

#include "model/gpu.h"

namespace snug::model {
namespace {

constexpr std::size_t kQuarters = 4;
constexpr std::size_t kLayers = 6;
constexpr std::size_t kTrimPeriod = 250;
constexpr std::size_t kKeptOutputs = 32;

using Levels = std::map<std::string, std::size_t>;

// Training with variable lengths on a tight card, with a prefetching stream, outputs that outlive
// their step, and now and then a new stream, a private pool or a shared block.
class Job {
 public:
  Job() {
    for (std::size_t i = 0; i < kLayers; ++i) allocator_.allocate(24 * kMiB, main_);
  }
  ~Job() {
    cuStreamDestroy(prefetch_.handle());
    cuStreamDestroy(passing_.handle());
  }

  void step(std::size_t number) {
    const std::size_t tokens = 64 + dice_() % 1985;
    void* batch = make(tokens * 4 * kKiB, prefetch_);
    allocator_.record_stream(batch, main_);
    std::vector<void*> saved{batch};
    for (std::size_t layer = 0; layer < kLayers; ++layer) {
      void* scores = make(tokens * tokens * 24, main_);
      for (const std::size_t width : {16, 8192, 32768})
        saved.push_back(make(tokens * width, main_));
      allocator_.deallocate(scores);
    }
    outputs_.push_back(make(tokens * (1 + dice_() % 1024), main_));
    for (; !saved.empty(); saved.pop_back()) {
      void* gradient = make(tokens * 8192, saved.size() % 8 ? main_ : passing_);
      if (saved.size() % 5 == 0) allocator_.record_stream(gradient, passing_);
      allocator_.deallocate(saved.back());
      allocator_.deallocate(gradient);
    }
    for (; outputs_.size() > kKeptOutputs; outputs_.pop_front()) {
      allocator_.deallocate(outputs_.front());
    }
    if (number % 10 == 0) renew_stream();
    if (number % 25 == 0) use_a_pool({number + 1, 0});
    if (number % 50 == 0) allocator_.open_shared(0, allocator_.share(outputs_.back()).handle);
    if (number % kTrimPeriod == kTrimPeriod - 1) allocator_.trim();
  }

  Levels levels() {
    allocator_.check_invariants();
    const Stats stats = allocator_.stats(0);
    const struct mallinfo2 heap = mallinfo2();
    return {
        {"reserved MiB", stats.reserved_bytes.all.current / kMiB},
        {"host heap KiB", (heap.uordblks + heap.hblkhd) / kKiB},
        {"mappings", snug_sim_counter("mappings")},
        {"address space MiB", snug_sim_counter("address_bytes") / kMiB},
        {"events", snug_sim_counter("events")},
        {"descriptors", std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {})}};
  }

  std::int64_t views_made() { return allocator_.stats(0).num_views_made; }

 private:
  void* make(std::size_t size, Stream stream, const Placement& placement = {}) {
    void* block = placement.pool == PoolId{} ? allocator_.allocate(size, stream)
                                             : allocator_.allocate(size, stream, placement);
    MODEL_CUDA(snug_sim_write(stream.handle(), bits(block), size, 0));
    return block;
  }

  void renew_stream() {
    MODEL_CUDA(cuStreamDestroy(passing_.handle()));
    passing_ = Stream(0, create_stream(0));
  }

  void use_a_pool(PoolId pool) {
    allocator_.retain_pool(0, pool);
    allocator_.deallocate(make(6 * kMiB, main_, {.pool = pool}));
    allocator_.release_pool(0, pool);
  }

  Allocator allocator_;
  const Stream main_ = Stream::lasting(0);
  const Stream prefetch_ = Stream::lasting(0, create_stream(0));
  Stream passing_{0, create_stream(0)};
  std::deque<void*> outputs_;
  std::mt19937_64 dice_;
};

struct Series {
  std::size_t mean(std::size_t quarter) const { return sums[quarter] / counts[quarter]; }
  // The first quarter is the warm-up, and the others differ a little by chance.
  bool is_flat() const { return mean(kQuarters - 1) <= mean(1) + mean(1) / 10 + 2; }

  std::array<std::size_t, kQuarters> sums{};
  std::array<std::size_t, kQuarters> counts{};
  std::size_t peak = 0;
};

int play(std::size_t steps) {
  if (steps < kQuarters * kTrimPeriod) throw std::invalid_argument("needs 1000 steps or more");
  reset_gpu("lag:40,lag_seed:1,card:" + std::to_string(900 * kMiB));
  Job job;
  std::map<std::string, Series> all;
  for (std::size_t step = 0; step < steps; ++step) {
    job.step(step);
    if (step % 23 != 0) continue;
    for (const auto& [name, level] : job.levels()) {
      Series& series = all[name];
      series.sums[step * kQuarters / steps] += level;
      ++series.counts[step * kQuarters / steps];
      series.peak = std::max(series.peak, level);
    }
  }

  std::cout << steps << " simulated steps made " << job.views_made()
            << " views. The mean of each quarter, and the peak:\n";
  bool flat = true;
  for (const auto& [name, series] : all) {
    std::cout << std::setw(18) << name;
    for (std::size_t i = 0; i < kQuarters; ++i) std::cout << std::setw(8) << series.mean(i);
    std::cout << std::setw(10) << series.peak << (series.is_flat() ? "\n" : "  GROWS\n");
    flat &= series.is_flat();
  }
  return flat ? 0 : 1;
}

}  // namespace
}  // namespace snug::model

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw std::invalid_argument("usage: snug_steps STEPS");
    return snug::model::play(std::stoull(argv[1]));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
