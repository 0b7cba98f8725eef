#include "snug_replay/trace.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <limits>
#include <sstream>
#include <stdexcept>
#include <string>
#include <unordered_map>

namespace snug::replay {
namespace {

// Keeps every sum of live bytes far from overflow.
constexpr std::uint64_t kMaxLiveBytes = std::uint64_t{1} << 60;
constexpr std::string_view kBlanks = " \t\r";

class Parser {
 public:
  void add(std::string_view line) {
    rest_ = line;
    if (at_end()) return;
    const auto kind = static_cast<OpKind>(rest_.front());
    rest_.remove_prefix(1);
    trace_.ops.push_back(operation(kind));
    if (!at_end()) throw std::runtime_error("too many fields");
  }

  Trace finish() && {
    trace_.slots = sizes_.size();
    trace_.streams = streams_.size();
    return std::move(trace_);
  }

 private:
  Op operation(OpKind kind) {
    switch (kind) {
      case OpKind::kAllocate:
        return allocate();
      case OpKind::kFree:
        return free();
      case OpKind::kRecordStream: {
        const std::uint32_t slot = live_block()->second;
        return {.kind = kind, .stream = stream(), .slot = slot};
      }
      case OpKind::kStep:
      case OpKind::kSynchronize:
      case OpKind::kTrim:
        number();
        return {.kind = kind};
    }
    throw std::runtime_error("unknown operation");
  }

  Op allocate() {
    if (empty_slots_.empty()) {
      empty_slots_.push_back(sizes_.size());
      sizes_.push_back(0);
    }
    const std::uint32_t slot = empty_slots_.back();
    empty_slots_.pop_back();
    if (!slots_.emplace(number(), slot).second) throw std::runtime_error("the block is live");
    const std::uint64_t bytes = number();
    if (bytes > kMaxLiveBytes - live_) throw std::runtime_error("more than 2^60 bytes are live");
    live_ += sizes_[slot] = bytes;
    return {.kind = OpKind::kAllocate, .stream = stream(), .slot = slot, .bytes = bytes};
  }

  Op free() {
    const auto block = live_block();
    const std::uint32_t slot = block->second;
    slots_.erase(block);
    empty_slots_.push_back(slot);
    live_ -= sizes_[slot];
    return {.kind = OpKind::kFree, .slot = slot};
  }

  std::unordered_map<std::uint64_t, std::uint32_t>::iterator live_block() {
    const auto block = slots_.find(number());
    if (block == slots_.end()) throw std::runtime_error("the block is not live");
    return block;
  }

  std::uint16_t stream() {
    const std::size_t index = streams_.try_emplace(number(), streams_.size()).first->second;
    if (index > std::numeric_limits<std::uint16_t>::max()) {
      throw std::runtime_error("more than 65536 streams");
    }
    return index;
  }

  std::uint64_t number() {
    at_end();
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc{}) throw std::runtime_error("expected an unsigned 64-bit number");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  // Skips blanks first.
  bool at_end() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(kBlanks), rest_.size()));
    return rest_.empty();
  }

  std::string_view rest_;
  Trace trace_;
  std::unordered_map<std::uint64_t, std::uint32_t> slots_;
  std::unordered_map<std::uint64_t, std::size_t> streams_{{0, 0}};
  std::vector<std::uint64_t> sizes_;
  std::vector<std::uint32_t> empty_slots_;
  std::uint64_t live_ = 0;
};

}  // namespace

LivePeak live_peak(const Trace& trace) {
  LivePeak peak;
  std::vector<std::uint64_t> sizes(trace.slots);
  std::uint64_t live = 0;
  for (std::size_t i = 0; i < trace.ops.size(); ++i) {
    const Op& op = trace.ops[i];
    if (op.kind == OpKind::kAllocate) live += sizes[op.slot] = rounded(op.bytes);
    if (op.kind == OpKind::kFree) live -= sizes[op.slot];
    if (live > peak.bytes) peak = {live, i};
  }
  return peak;
}

Trace parse_trace(std::string_view text) {
  Parser parser;
  for (std::size_t line = 1; !text.empty(); ++line) {
    const std::size_t length = std::min(text.find('\n'), text.size());
    try {
      parser.add(text.substr(0, length));
    } catch (const std::runtime_error& error) {
      throw std::runtime_error("trace line " + std::to_string(line) + ": " + error.what());
    }
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return std::move(parser).finish();
}

Trace read_trace(const std::filesystem::path& path) {
  const std::ifstream file(path);
  if (!file || std::filesystem::is_directory(path)) {
    throw std::runtime_error("cannot read " + path.string());
  }
  std::ostringstream text;
  text << file.rdbuf();
  return parse_trace(std::move(text).str());
}

std::ostream& operator<<(std::ostream& out, const Op& op) {
  out << static_cast<char>(op.kind) << ' ' << op.slot;
  if (op.kind == OpKind::kAllocate) out << ' ' << op.bytes;
  if (op.kind == OpKind::kAllocate || op.kind == OpKind::kRecordStream) out << ' ' << op.stream;
  return out;
}

}  // namespace snug::replay
