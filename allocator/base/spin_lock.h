#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

namespace snug {

// One atomic exchange per critical section, where a mutex needs two. Most sections last tens of
// nanoseconds; a waiter behind a long one, which calls the driver, sleeps.
class SpinLock {
 public:
  void lock() {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]]
      contend();
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::noinline]] void contend() {
    constexpr int kYields = 32;
    for (int tries = 0;; ++tries) {
      if (tries < kYields) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      }
      if (!held_.load(std::memory_order_relaxed) &&
          !held_.exchange(true, std::memory_order_acquire)) {
        return;
      }
    }
  }

  std::atomic<bool> held_ = false;
};

// Lets go of a held lock for a scope.
class Unlocked {
 public:
  explicit Unlocked(SpinLock& lock) : lock_(lock) { lock_.unlock(); }
  ~Unlocked() { lock_.lock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  SpinLock& lock_;
};

}  // namespace snug
