// The one vocabulary of allocator operations, for replay, benchmarks, model tests and fuzzers.
//
// The text form has one operation a line:
//   a ID BYTES STREAM   allocate block ID on a stream
//   f ID                free it
//   r ID STREAM         record_stream: another stream uses the block too
//   m 0                 mark the end of a step
//   s 0                 wait for the device, as `torch.cuda.synchronize` does
//   e 0                 give back unused memory, as `empty_cache` does
// IDs and streams are any unsigned 64-bit numbers. Stream 0 is the default stream.
#pragma once

#include <cstdint>
#include <filesystem>
#include <ostream>
#include <string_view>
#include <vector>

namespace snug::replay {

enum class OpKind : char {
  kAllocate = 'a',
  kFree = 'f',
  kRecordStream = 'r',
  kStep = 'm',
  kSynchronize = 's',
  kTrim = 'e',
};

// A field that the kind does not use is zero.
struct Op {
  OpKind kind = OpKind::kStep;
  std::uint16_t stream = 0;
  std::uint32_t slot = 0;  // names a live block; free for another once that one is freed
  std::uint64_t bytes = 0;
  friend bool operator==(const Op&, const Op&) = default;
};

// Every free and record_stream names a live slot, and every allocation an empty one.
struct Trace {
  std::vector<Op> ops;
  std::uint32_t slots = 0;    // more than any `Op::slot`
  std::uint32_t streams = 1;  // more than any `Op::stream`
};

// What a request counts as in live bytes.
constexpr std::uint64_t rounded(std::uint64_t bytes) { return (bytes + 511) / 512 * 512; }

struct LivePeak {
  std::uint64_t bytes = 0;  // no allocator can do with less
  std::size_t op = 0;       // the first operation after which that much is live
};
LivePeak live_peak(const Trace& trace);

// Both renumber blocks and streams densely, and throw `std::runtime_error` naming a bad line.
Trace parse_trace(std::string_view text);
Trace read_trace(const std::filesystem::path& path);

// Writes one line of the text form, without its newline.
std::ostream& operator<<(std::ostream& out, const Op& op);

}  // namespace snug::replay
