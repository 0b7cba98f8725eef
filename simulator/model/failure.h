// How a simulated call goes wrong. The model throws; the entry points turn that into a CUresult.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <utility>

namespace snug::sim {

struct Failure {
  enum class Kind {
    kOrdinary,   // A correct program can meet it, such as a full card.
    kRejected,   // A documented rule was broken, and the driver says so.
    kViolation,  // Undefined behaviour on a real GPU.
  };
  Kind kind;
  CUresult code;
  std::string reason;
};

[[noreturn]] inline void fail(CUresult code) { throw Failure{Failure::Kind::kOrdinary, code, {}}; }

[[noreturn]] inline void reject(CUresult code, std::string rule) {
  throw Failure{Failure::Kind::kRejected, code, std::move(rule)};
}

[[noreturn]] inline void violate(CUresult code, std::string what) {
  throw Failure{Failure::Kind::kViolation, code, std::move(what)};
}

inline void require(bool holds, const char* rule, CUresult code = CUDA_ERROR_INVALID_VALUE) {
  if (!holds) reject(code, rule);
}

inline void log_line(const std::string& text) {
  std::fprintf(stderr, "simulated GPU: %s\n", text.c_str());
}

[[noreturn]] inline void die(const std::string& text) {
  log_line(text);
  std::abort();
}

inline std::string hex(uint64_t value) {
  std::ostringstream text;
  text << "0x" << std::hex << value;
  return text.str();
}

}  // namespace snug::sim
