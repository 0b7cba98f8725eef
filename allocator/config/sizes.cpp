#include <charconv>

#include "base/units.h"
#include "config/text.h"
#include "snug/errors.h"
#include "snug/options.h"

namespace snug {
namespace {

constexpr Bytes kLargestSize = 1_GiB * (1 << 20);

// Zero for an unknown unit.
Bytes unit_size(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "bytes") return 1_B;
  const std::size_t power = std::string_view("kmgt").find(unit.front());
  unit.remove_prefix(1);
  const bool known = unit.empty() || unit == "b" || unit == "i" || unit == "ib";
  return known && power != std::string_view::npos ? Bytes(1024ULL << 10 * power) : 0_B;
}

}  // namespace

std::size_t parse_size(std::string_view text) {
  const std::string size = tidy(text);
  const auto refuse = [&](const std::string& why) { return ConfigError(quote(text) + " " + why); };
  if (size.starts_with('-')) throw refuse("is negative, which a size cannot be");

  const char* const end =
      size.data() + std::min(size.find_first_not_of("0123456789."), size.size());
  double number = 0;
  const auto [stop, status] = std::from_chars(size.data(), end, number, std::chars_format::fixed);
  const std::string unit = tidy(std::string_view(end, size.data() + size.size()));
  if (status == std::errc::invalid_argument || stop != end || !unit_size(unit)) {
    throw refuse("is not a size; write a number and a unit, as in 512MiB or 1.5GiB");
  }
  const double bytes = number * static_cast<double>(unit_size(unit).count);
  if (status != std::errc() || bytes > static_cast<double>(kLargestSize.count)) {
    throw refuse("is out of range; the largest size is 1024TiB");
  }
  // Nobody means 16 bytes by "16", and guessing between MiB and GiB would be worse.
  if (unit.empty() && bytes > 0 && bytes < static_cast<double>((1_MiB).count)) {
    throw refuse("needs a unit, as in " + size + "MiB or " + size + "GiB");
  }
  return static_cast<std::size_t>(bytes);
}

std::string format_size(std::size_t bytes) {
  const Bytes size(bytes);
  if (size <= 1_KiB) return std::to_string(bytes) + " bytes";
  const Bytes unit = size <= 1_MiB ? 1_KiB : size <= 1_GiB ? 1_MiB : 1_GiB;
  const char* name = size <= 1_MiB ? "KiB" : size <= 1_GiB ? "MiB" : "GiB";
  char text[32];
  const double number = static_cast<double>(bytes) / static_cast<double>(unit.count);
  char* end = std::to_chars(text, std::end(text), number, std::chars_format::fixed, 2).ptr;
  return std::string(text, end) + " " + name;
}

}  // namespace snug
