// Settings as people type them.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace snug {

// Without the spaces and quotes around it, in lower case.
inline std::string tidy(std::string_view text) {
  constexpr std::string_view kPadding = " \t\r\n\"'";
  text.remove_prefix(std::min(text.find_first_not_of(kPadding), text.size()));
  std::string result(text.substr(0, text.find_last_not_of(kPadding) + 1));
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

// For an error message: short, and with nothing that a terminal would act on.
inline std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 60;
  std::string shown(text.substr(0, kLongest));
  std::ranges::replace_if(
      shown, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return "'" + shown + (text.size() > kLongest ? "...'" : "'");
}

}  // namespace snug
