#pragma once

#include <cstdio>
#include <string>

#include "base/units.h"
#include "snug/errors.h"

// For `check_invariants()`, which reports rather than aborts so that tests can show it failing.
#define SNUG_INVARIANT(condition) ::snug::require((condition), #condition, __FILE_NAME__, __LINE__)

namespace snug {

inline void require(bool holds, const char* condition, const char* file, int line) {
  if (holds) return;
  throw Error("snugalloc: broken invariant at " + std::string(file) + ":" + std::to_string(line) +
              ": " + condition);
}

inline std::string hex(Address address) {
  char text[24];
  std::snprintf(text, sizeof text, "%#zx", address.value);
  return text;
}

inline void log_line(const std::string& text) {
  std::fprintf(stderr, "snugalloc: %s\n", text.c_str());
}

}  // namespace snug
