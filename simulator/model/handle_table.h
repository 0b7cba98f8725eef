#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "model/failure.h"

namespace snug::sim {

// Gives objects opaque, non-null handle values. Like the real driver it reuses a value at once,
// which exposes callers that key on it.
template <typename T>
class HandleTable {
 public:
  static constexpr uint64_t kStride = 16;

  HandleTable(const char* noun, uint64_t first) : noun_(noun), first_(first) {}

  uint64_t add(std::shared_ptr<T> object) {
    if (vacant_.empty()) {
      vacant_.push_back(objects_.size());
      objects_.emplace_back();
    }
    const size_t index = vacant_.back();
    vacant_.pop_back();
    objects_[index] = std::move(object);
    return first_ + index * kStride;
  }

  // The reference lasts until the table changes.
  const std::shared_ptr<T>& at(uint64_t handle) const {
    if (handle == 0) reject(CUDA_ERROR_INVALID_HANDLE, std::string("the ") + noun_ + " is null");
    const uint64_t index = (handle - first_) / kStride;
    if (handle % kStride != 0 || index >= objects_.size() || !objects_[index]) {
      violate(CUDA_ERROR_INVALID_HANDLE,
              std::string(noun_) + " " + hex(handle) + " was destroyed or never existed");
    }
    return objects_[index];
  }

  std::shared_ptr<T> take(uint64_t handle) {
    at(handle);
    vacant_.push_back((handle - first_) / kStride);
    return std::move(objects_[vacant_.back()]);
  }

  size_t size() const { return objects_.size() - vacant_.size(); }

 private:
  const char* noun_;
  uint64_t first_;
  std::vector<std::shared_ptr<T>> objects_;
  std::vector<size_t> vacant_;
};

}  // namespace snug::sim
