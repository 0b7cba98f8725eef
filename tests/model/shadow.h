#pragma once

#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "model/gpu.h"

namespace snug::model {

// The live blocks, in the driver's physical coordinates. It learns nothing from the allocator but
// their addresses. Adding and removing are thread-safe.
class Shadow {
 public:
  struct Entry {
    int device;
    std::size_t requested;
    std::vector<snug_sim_piece> pieces;
  };

  // The block must be aligned and mapped, and share no byte with another or with itself. Returns
  // its pieces, which last until it is removed.
  const std::vector<snug_sim_piece>& add(void* block, int device, std::size_t requested);
  // The same memory must still be behind it.
  void remove(void* block);

  const std::unordered_map<void*, Entry>& blocks() const { return blocks_; }

 private:
  std::mutex mutex_;
  std::unordered_map<void*, Entry> blocks_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::uint64_t> ends_;  // by memory and offset
};

}  // namespace snug::model
