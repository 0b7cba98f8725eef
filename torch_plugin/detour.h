#pragma once

#include <atomic>

namespace snug::pytorch {

// One reason to leave the fast path, such as history or a pool scope. The fast path tests all such
// reasons with a single load.
class Detour {
 public:
  static bool any_open() { return open_count_.load(std::memory_order_acquire) != 0; }

  bool is_open() const { return open_.load(std::memory_order_acquire); }

  // The owner serialises these calls.
  void set_open(bool open) {
    if (open_.exchange(open) != open) open_count_ += open ? 1 : -1;
  }

 private:
  static inline std::atomic<int> open_count_ = 0;
  std::atomic<bool> open_ = false;
};

}  // namespace snug::pytorch
