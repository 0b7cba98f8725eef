#pragma once

#include <functional>
#include <string>

namespace snug::replay {

struct Outcome {
  bool fits = false;
  std::string json;
};

// Runs `work` in a forked process, and returns its outcome or throws its error here. PyTorch's
// allocator cannot be reset, so this is the only way to give each replay a fresh one.
Outcome isolated(const std::function<Outcome()>& work);

}  // namespace snug::replay
