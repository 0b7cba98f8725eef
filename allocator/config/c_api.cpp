#include "snug/c_api.h"

#include <cstdio>

#include "snug/errors.h"
#include "snug/options.h"

namespace {

template <class Parse>
int reporting(char* error, size_t capacity, Parse parse) {
  try {
    return parse();
  } catch (const snug::ConfigError& failure) {
    std::snprintf(error, capacity, "%s", failure.what());
    return -1;
  }
}

}  // namespace

int snug_parse_size(const char* text, uint64_t* bytes, char* error, size_t capacity) {
  return reporting(error, capacity, [&] {
    *bytes = snug::parse_size(text);
    return 0;
  });
}

int snug_check_options(const char* text, char* error, size_t capacity) {
  return reporting(error, capacity, [&] { return snug::parse_options(text) ? 1 : 0; });
}
