#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace snug {

// Hands out objects without touching the host's allocator once it has met its peak. An object comes
// back as it was given, except for `link_next`.
template <class Node>
class Recycler {
 public:
  Node* take() {
    if (!spare_) [[unlikely]]
      refill();
    Node* node = spare_;
    spare_ = node->link_next;
    return node;
  }

  void give(Node* node) {
    node->link_next = spare_;
    spare_ = node;
  }

 private:
  static constexpr std::size_t kBatch = 128;

  [[gnu::noinline]] void refill() {
    Node* batch = batches_.emplace_back(std::make_unique<Node[]>(kBatch)).get();
    for (std::size_t i = kBatch; i-- > 0;) give(batch + i);
  }

  Node* spare_ = nullptr;
  std::vector<std::unique_ptr<Node[]>> batches_;
};

}  // namespace snug
