// Any text is either read to sensible values, whatever its case and padding, or clearly refused.
#include <algorithm>
#include <cctype>

#include "model/gpu.h"

namespace snug::model {
namespace {

constexpr std::size_t kLargestSize = std::size_t{1} << 50;

// The values that `text` sets, as text.
std::string outcome(const std::string& text) {
  try {
    const std::optional<Options> options = parse_options(text);
    if (!options) return "off";
    std::string values;
    for (const std::size_t value :
         {options->limit.value_or(0), options->headroom.value_or(0), options->spill,
          options->max_mappings, static_cast<std::size_t>(options->segments)}) {
      MODEL_CHECK(value <= kLargestSize);
      values += std::to_string(value) + " ";
    }
    for (const bool on : {options->spill_learning, options->fences, options->stitching}) {
      values += on ? '1' : '0';
    }
    MODEL_CHECK(options->limit.value_or(kDriverPage) >= kDriverPage);
    return values;
  } catch (const ConfigError& error) {
    const std::string message = error.what();
    MODEL_CHECK(message.starts_with("SNUG_ALLOC_CONF: ") && message.size() < 500);
    MODEL_CHECK(std::ranges::all_of(message, [](unsigned char c) { return std::isprint(c); }));
    return "refused";
  }
}

void check(std::string text) {
  try {
    const std::size_t size = parse_size(text);
    MODEL_CHECK(size <= kLargestSize && parse_size(std::to_string(size) + "B") == size);
  } catch (const ConfigError&) {
  }
  const std::string as_typed = outcome(text);
  for (char& letter : text) letter = std::toupper(static_cast<unsigned char>(letter));
  MODEL_CHECK(outcome(" '" + text + ",' ") == as_typed);
}

}  // namespace
}  // namespace snug::model

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  snug::model::check({data, data + size});
  return 0;
}
