// Just enough JSON for results, which hold numbers but no free text.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>

namespace snug::replay {

class Json {
 public:
  static Json object() { return {'{', '}'}; }
  static Json array() { return {'[', ']'}; }

  template <class Value>
  Json& add(std::string_view key, const Value& value) {
    separate();
    ((text_ += '"') += key) += "\":";
    text_ += encode(value);
    return *this;
  }

  template <class Value>
  Json& add(const Value& value) {
    separate();
    text_ += encode(value);
    return *this;
  }

  // Adds the members of another object, given as its text.
  Json& merge(std::string_view object) {
    separate();
    text_ += object.substr(1, object.size() - 2);
    return *this;
  }

  std::string str() const { return text_ + close_; }

 private:
  Json(char open, char close) : text_(1, open), close_(close) {}

  void separate() {
    if (text_.size() > 1) text_ += ',';
  }

  static std::string encode(const Json& value) { return value.str(); }
  static std::string encode(bool value) { return value ? "true" : "false"; }
  static std::string encode(double value) { return std::to_string(value); }
  static std::string encode(std::integral auto value) { return std::to_string(value); }
  template <class Value>
  static std::string encode(const std::optional<Value>& value) {
    return value ? encode(*value) : "null";
  }

  std::string text_;
  char close_;
};

}  // namespace snug::replay
