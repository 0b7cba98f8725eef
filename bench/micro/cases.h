// The microbenchmark cases, for any allocator. Each keeps a number of blocks live and, over and
// over, frees a random one and allocates another of a random size. That is one timed pair.
#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <vector>

namespace snug::bench {

// One thread's way into an allocator. It may also have `use_stream(index)`,
// `record_stream(block, index)` and `record_history(on)`, which bring the cases that need them.
template <class T>
concept Subject = requires(T subject, typename T::Block block) {
  { subject.allocate(std::size_t{}) } -> std::same_as<typename T::Block>;
  subject.free(block);
  subject.trim();
};

inline constexpr int kStreams = 8;
inline constexpr std::size_t kHotBlocks = 100;
inline constexpr int kPairs = 20000;

struct Sizes {
  const char* name;
  double large_share;  // above 1 MiB and up to 32 MiB; the rest are 512 bytes to 1 MiB
  std::size_t most_live;
};

struct Case {
  Sizes sizes;
  std::size_t live = 1000;  // over all threads
  int threads = 1;
  bool mostly_idle = false;  // only `kHotBlocks` change, so the processor's caches hold them
  bool streams = false;
  bool record_stream = false;
  bool history = false;

  std::string name() const {
    return sizes.name + (", " + std::to_string(live) + " live") +
           (mostly_idle ? ", " + std::to_string(kHotBlocks) + " changing" : "") +
           (threads > 1 ? ", " + std::to_string(threads) + " threads" : "") +
           (streams ? ", " + std::to_string(kStreams) + " streams" : "") +
           (record_stream ? ", record_stream" : "") + (history ? ", history on" : "");
  }
};

template <Subject S>
class Churn {
 public:
  Churn(const Case& spec, int seed) : case_(spec), random_(seed + 1) {
    std::uniform_real_distribution<double> unit;
    for (std::uint32_t& size : sizes_) {
      const bool large = unit(random_) < spec.sizes.large_share;
      size = std::exp2(large ? 20 + 5 * unit(random_) : 9 + 11 * unit(random_)) + large;
    }
    blocks_.reserve(spec.live / spec.threads);
  }
  Churn(const Churn&) = delete;
  Churn& operator=(const Churn&) = delete;
  ~Churn() {
    for (auto& block : blocks_) subject_.free(block);
    subject_.trim();
  }

  void fill() {
    if constexpr (requires { subject_.use_stream(0); }) subject_.use_stream(0);
    if constexpr (requires { subject_.record_history(true); }) {
      subject_.record_history(case_.history);
    }
    while (blocks_.size() < case_.live / case_.threads) blocks_.push_back(allocate());
    changing_ = blocks_.size();
    for (int i = 0; i < 2 * kPairs; ++i) pair();  // leaves holes, and warms the allocator up
    if (case_.mostly_idle) changing_ = kHotBlocks;
  }

  void pair() {
    auto& block = blocks_[std::uint64_t{random_()} * changing_ / (random_.max() + 1)];
    if constexpr (requires { subject_.record_stream(block, 1); }) {
      if (case_.record_stream) subject_.record_stream(block, 1);
    }
    subject_.free(block);
    block = allocate();
  }

 private:
  typename S::Block allocate() {
    ++count_;
    if constexpr (requires { subject_.use_stream(0); }) {
      if (case_.streams) subject_.use_stream(count_ % kStreams);
    }
    return subject_.allocate(sizes_[count_ % kSizeCount]);
  }

  static constexpr std::size_t kSizeCount = 4096;

  Case case_;
  S subject_;
  std::minstd_rand random_;
  std::vector<std::uint32_t> sizes_ = std::vector<std::uint32_t>(kSizeCount);
  std::vector<typename S::Block> blocks_;
  std::size_t changing_ = 0;
  std::size_t count_ = 0;
};

// Keeps a case's blocks from one repetition to the next, since a million take long to allocate.
template <Subject S>
class Runner {
 public:
  static constexpr int kRepetitions = 5;

  explicit Runner(const Case& spec) : case_(spec) {}

  void run(benchmark::State& state) {
    state.SetLabel(case_.name());
    Churn<S>* churn = nullptr;
    try {
      churn = &prepare(state.thread_index());
    } catch (const std::exception& error) {  // A real card is too small for some cases.
      return state.SkipWithError(error.what());
    }
    for ([[maybe_unused]] auto iteration : state) churn->pair();
    state.counters["p999_ns"] = {tail(*churn), benchmark::Counter::kAvgThreads};

    const std::lock_guard lock(mutex_);
    if (++runs_ == kRepetitions * case_.threads) churns_.clear();
  }

 private:
  Churn<S>& prepare(int thread) {
    const std::lock_guard lock(mutex_);
    while (std::ssize(churns_) < case_.threads) {
      auto churn = std::make_unique<Churn<S>>(case_, churns_.size());
      churn->fill();
      churns_.push_back(std::move(churn));
    }
    return *churns_[thread];
  }

  // A pass of its own, because reading the clock costs as much as a fast pair.
  static double tail(Churn<S>& churn) {
    std::vector<std::chrono::duration<double, std::nano>> times(kPairs);
    auto before = std::chrono::steady_clock::now();
    for (auto& time : times) {
      churn.pair();
      const auto after = std::chrono::steady_clock::now();
      time = after - before;
      before = after;
    }
    const auto percentile = times.end() - kPairs / 1000;
    std::nth_element(times.begin(), percentile, times.end());
    return percentile->count();
  }

  Case case_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Churn<S>>> churns_;
  int runs_ = 0;
};

// Registers every case that `S` can run, as "`prefix`/name".
template <Subject S>
void register_cases(const std::string& prefix) {
  constexpr Sizes kSmall{"small", 0, 1000000};
  constexpr Sizes kLarge{"large", 1, 10000};
  constexpr Sizes kMixed{"mixed", 0.1, 100000};

  std::vector<Case> cases;
  for (const Sizes& sizes : {kSmall, kLarge, kMixed}) {
    for (std::size_t live = 100; live <= sizes.most_live; live *= 10) {
      cases.push_back({sizes, live});
    }
  }
  cases.push_back({.sizes = kSmall, .live = kSmall.most_live, .mostly_idle = true});
  for (const int threads : {2, 4, 8}) cases.push_back({.sizes = kMixed, .threads = threads});
  if constexpr (requires(S subject) { subject.use_stream(0); }) {
    cases.push_back({.sizes = kMixed, .streams = true});
  }
  if constexpr (requires(S subject, typename S::Block block) { subject.record_stream(block, 1); }) {
    cases.push_back({.sizes = kMixed, .record_stream = true});
  }
  if constexpr (requires(S subject) { subject.record_history(true); }) {
    cases.push_back({.sizes = kMixed, .history = true});
  }

  for (const Case& spec : cases) {
    const auto runner = std::make_shared<Runner<S>>(spec);
    benchmark::RegisterBenchmark((prefix + "/" + spec.name()).c_str(),
                                 [runner](benchmark::State& state) { runner->run(state); })
        ->Iterations(kPairs)
        ->Repetitions(Runner<S>::kRepetitions)
        ->Threads(spec.threads);
  }
}

// Runs what is registered, with Google Benchmark's arguments, and returns the exit status.
inline int run_cases(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
}

}  // namespace snug::bench
