#include "model/settings.h"

#include <algorithm>
#include <charconv>
#include <stdexcept>
#include <string>

namespace snug::sim {
namespace {

struct Key {
  std::string_view name;
  uint64_t Settings::*field;
  uint64_t least;
  uint64_t most;
};

constexpr uint64_t kHuge = uint64_t{1} << 62;
constexpr Key kKeys[] = {
    {"card", &Settings::card, 0, kHuge},
    {"devices", &Settings::devices, 0, kMaxDevices},
    {"peers", &Settings::peers, 0, 1},
    {"host_memory", &Settings::host_memory, 0, kHuge},
    {"real_bytes", &Settings::real_bytes, 0, 1},
    {"judge", &Settings::judge, kJudgeOff, kJudgeCounts},
    {"lag", &Settings::lag, 0, kHuge},
    {"lag_seed", &Settings::lag_seed, 0, UINT64_MAX},
    {"vmm", &Settings::vmm, 0, 1},
    {"ctx_events", &Settings::ctx_events, 0, 1},
    {"address_space", &Settings::address_space, 0, uint64_t{1} << 47},
    {"withheld", &Settings::withheld, 0, kHuge},
    {"max_mappings", &Settings::max_mappings, 0, kHuge},
    {"false_rdma", &Settings::false_rdma, 0, 1},
    {"blocking_unmap", &Settings::blocking_unmap, 0, 1},
    {"capability", &Settings::capability, 50, 129},
};

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

const Key& find_key(std::string_view name) {
  const Key* key = std::ranges::find(kKeys, name, &Key::name);
  if (key != std::end(kKeys)) return *key;
  std::string message = "unknown setting '" + std::string(name) + "'; the settings are";
  for (const Key& known : kKeys) message.append(" ").append(known.name);
  throw std::invalid_argument(message);
}

uint64_t parse_value(const Key& key, std::string_view text) {
  const bool is_judge = key.field == &Settings::judge;
  const bool is_switch = key.most == 1 || is_judge;
  if (is_switch && (text == "on" || text == "off")) return text == "on";
  if (is_judge && text == "count") return kJudgeCounts;
  uint64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error == std::errc{} && stop == end && value >= key.least && value <= key.most) return value;
  const std::string expected = is_judge    ? "on, off or count"
                               : is_switch ? "on or off"
                                           : "a number from " + std::to_string(key.least) + " to " +
                                                 std::to_string(key.most);
  throw std::invalid_argument("'" + std::string(key.name) + "' takes " + expected + ", not '" +
                              std::string(text) + "'");
}

}  // namespace

Settings Settings::with(std::string_view conf) const {
  Settings changed = *this;
  while (!conf.empty()) {
    const std::string_view item = conf.substr(0, conf.find(','));
    conf.remove_prefix(std::min(item.size() + 1, conf.size()));
    if (trim(item).empty()) continue;
    const std::string_view name = item.substr(0, item.find(':'));
    const Key& key = find_key(trim(name));
    changed.*key.field =
        parse_value(key, trim(item.substr(std::min(name.size() + 1, item.size()))));
  }
  return changed;
}

uint64_t Settings::get(std::string_view key) const { return this->*find_key(key).field; }

}  // namespace snug::sim
