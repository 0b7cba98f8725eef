#include "snug/options.h"

#include <array>
#include <charconv>
#include <cstdlib>
#include <numeric>
#include <set>
#include <vector>

#include "base/units.h"
#include "config/text.h"
#include "snug/errors.h"

namespace snug {
namespace {

constexpr std::size_t kLongestText = 4096;

std::optional<bool> as_switch(std::string_view word) {
  if (word == "on" || word == "1" || word == "true" || word == "yes") return true;
  if (word == "off" || word == "0" || word == "false" || word == "no") return false;
  return std::nullopt;
}

bool parse_switch(std::string_view word) {
  if (const auto value = as_switch(word)) return *value;
  throw ConfigError(quote(word) + " is neither on nor off");
}

std::size_t parse_limit(std::string_view word) {
  const std::size_t limit = parse_size(word);
  if (Bytes(limit) < kPage) throw ConfigError(quote(word) + " is below the least, 2MiB");
  return limit;
}

std::size_t parse_spill(std::string_view word) {
  const auto value = as_switch(word);
  if (value == true) throw ConfigError("give it a budget of host memory, as in spill:16GiB");
  return value ? 0 : parse_size(word);
}

Segments parse_segments(std::string_view word) {
  if (word == "auto") return Segments::kAuto;
  if (word == "virtual") return Segments::kVirtual;
  if (word == "plain") return Segments::kPlain;
  throw ConfigError(quote(word) + " is not auto, virtual or plain");
}

std::size_t parse_mappings(std::string_view word) {
  constexpr std::size_t kFewest = 64;
  constexpr std::size_t kMost = 500000;
  std::size_t count = 0;
  const auto [stop, status] = std::from_chars(word.begin(), word.end(), count);
  if (stop != word.end() || count < kFewest || count > kMost) {
    throw ConfigError(quote(word) + " is not a whole number from " + std::to_string(kFewest) +
                      " to " + std::to_string(kMost));
  }
  return count;
}

struct Key {
  std::string_view name;
  void (*set)(Options&, std::string_view);
};

template <auto kField, auto kParse>
void set(Options& options, std::string_view value) {
  options.*kField = kParse(value);
}

constexpr std::array kKeys = {
    Key{"limit", set<&Options::limit, parse_limit>},
    Key{"headroom", set<&Options::headroom, parse_size>},
    Key{"spill", set<&Options::spill, parse_spill>},
    Key{"spill_learning", set<&Options::spill_learning, parse_switch>},
    Key{"fences", set<&Options::fences, parse_switch>},
    Key{"stitching", set<&Options::stitching, parse_switch>},
    Key{"segments", set<&Options::segments, parse_segments>},
    Key{"max_mappings", set<&Options::max_mappings, parse_mappings>},
};

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == b[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

const Key& find_key(const std::string& name) {
  const Key& nearest =
      *std::ranges::min_element(kKeys, {}, [&](Key key) { return edit_distance(name, key.name); });
  if (nearest.name == name) return nearest;
  std::string all;
  for (const Key& key : kKeys) all += ", " + std::string(key.name);
  throw ConfigError("unknown option " + quote(name) + "; did you mean " + quote(nearest.name) +
                    "? It takes on, off" + all +
                    ". PyTorch's own options go in PYTORCH_CUDA_ALLOC_CONF");
}

void apply(const std::string& item, Options& options, std::set<std::string>& seen) {
  const std::size_t colon = item.find_first_of(":=");
  std::string name = tidy(item.substr(0, colon));
  std::ranges::replace(name, '-', '_');
  const Key& key = find_key(name);
  const std::string value = colon == std::string::npos ? "" : tidy(item.substr(colon + 1));
  if (value.empty()) throw ConfigError(name + " needs a value, as in " + name + ":VALUE");
  if (!seen.insert(name).second) throw ConfigError(name + " is given twice");
  try {
    key.set(options, value);
  } catch (const ConfigError& error) {
    throw ConfigError(name + ": " + error.what());
  }
}

std::vector<std::string> split_items(std::string_view text) {
  std::vector<std::string> items;
  while (!text.empty()) {
    const std::size_t comma = std::min(text.find_first_of(",;"), text.size());
    std::string item = tidy(text.substr(0, comma));
    text.remove_prefix(std::min(comma + 1, text.size()));
    // Read as two items, "1,5GiB" would get an error that names the wrong cause.
    if (!item.empty() && std::isdigit(static_cast<unsigned char>(item.back())) && !text.empty() &&
        std::isdigit(static_cast<unsigned char>(text.front())) && !as_switch(item)) {
      throw ConfigError("a comma follows " + quote(item) +
                        "; write numbers without one, as in 1.5GiB or 1500MiB");
    }
    if (!item.empty()) items.push_back(std::move(item));
  }
  return items;
}

std::optional<Options> parse_items(std::string_view text) {
  if (text.size() > kLongestText) {
    throw ConfigError("longer than " + std::to_string(kLongestText) + " characters");
  }
  Options options;
  std::set<std::string> seen;
  std::optional<bool> on;
  for (const std::string& item : split_items(text)) {
    if (const auto value = as_switch(item)) {
      if (on && on != value) throw ConfigError("it says both on and off");
      on = value;
    } else {
      apply(item, options, seen);
    }
  }
  return on.value_or(!seen.empty()) ? std::optional(options) : std::nullopt;
}

}  // namespace

std::optional<Options> parse_options(std::string_view text) {
  try {
    return parse_items(text);
  } catch (const ConfigError& error) {
    throw ConfigError(std::string("SNUG_ALLOC_CONF: ") + error.what());
  }
}

std::optional<Options> options_from_environment() {
  const char* text = std::getenv("SNUG_ALLOC_CONF");
  return text ? parse_options(text) : std::nullopt;
}

}  // namespace snug
