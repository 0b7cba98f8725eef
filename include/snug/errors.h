#pragma once

#include <cstddef>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "snug/export.h"
#include "snug/inspection.h"

namespace snug {

// Misuse, such as a double free. The allocator stays usable after this and every error below.
struct SNUG_API Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct SNUG_API ConfigError : Error {
  using Error::Error;
};

// A driver call failed for a reason other than memory. `code` is its `CUresult`.
struct SNUG_API DriverError : Error {
  DriverError(const std::string& message, int code) : Error(message), code(code) {}
  int code;
};

enum class Verdict {
  kLiveTensors,    // live blocks and the request exceed the card by `amount`, or all but fill it
  kHugeRequest,    // the request alone exceeds the card by `amount`
  kLeak,           // live memory grew by `amount`, step after step
  kLimit,          // the user's cap is short by `amount`
  kOutside,        // other processes or libraries hold `amount`
  kPools,          // private pools keep `amount` unused
  kPendingFrees,   // `amount` is freed but cannot be waited for, as during a capture
  kFragmentation,  // `amount` lies in slivers between live blocks
  kRefused,        // the card has `amount` free, but addresses, mappings or a supplier ran out
};

// Why a request failed. `live + pending + pools + slivers + outside + free == card`.
struct Diagnosis {
  int device = 0;
  std::size_t request = 0;
  std::size_t card = 0;
  std::size_t limit = 0;  // `card` if there is no cap

  std::size_t live = 0;
  std::size_t pending = 0;
  std::size_t pools = 0;  // unused bytes of private pools
  std::size_t slivers = 0;
  std::size_t outside = 0;
  std::size_t free = 0;

  Verdict verdict = Verdict::kLiveTensors;
  std::size_t amount = 0;

  std::size_t spilled = 0;
  std::size_t spill_budget = 0;
  std::size_t spill_needed = 0;  // a budget that serves this request; zero where none can
  std::vector<BlockInfo> largest;
};

// The text of an out-of-memory error. `origin` may name the source line behind a block's context.
SNUG_API std::string describe(const Diagnosis& diagnosis,
                              const std::function<std::string(const Context&)>& origin = {});

struct SNUG_API OutOfMemory : Error {
  explicit OutOfMemory(Diagnosis why) : Error(describe(why)), diagnosis(std::move(why)) {}
  Diagnosis diagnosis;
};

}  // namespace snug
