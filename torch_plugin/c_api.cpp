// What the Python package calls through ctypes. As in snug/c_api.h, a function that can fail
// returns -1 and writes its message to `error`.
#include <cstdio>
#include <string>

#include "plain_policy.h"
#include "snug/torch.h"

namespace {

template <typename Function>
int reporting_errors(char* error, std::size_t capacity, Function function) {
  try {
    function();
    return 0;
  } catch (const std::exception& failure) {
    std::snprintf(error, capacity, "%s", failure.what());
    return -1;
  }
}

using StatVisitor = void (*)(const char* name, std::int64_t value);

void visit_stats(const snug::Stats& stats, StatVisitor visit) {
  const auto visit_each = [&](const std::string& name, const snug::Stat& stat) {
    visit((name + ".current").c_str(), stat.current);
    visit((name + ".peak").c_str(), stat.peak);
    visit((name + ".allocated").c_str(), stat.allocated);
    visit((name + ".freed").c_str(), stat.freed);
  };
  visit_each("stitched_bytes", stats.stitched_bytes);
  visit_each("mappings", stats.mappings);
  visit_each("spilled_bytes", stats.spilled_bytes);
  visit_each("host_reserved_bytes", stats.host_reserved_bytes);
  visit("num_views_made", stats.num_views_made);
  visit("num_view_hits", stats.num_view_hits);
  visit("num_fences", stats.num_fences);
}

}  // namespace

extern "C" {

namespace pytorch = snug::pytorch;

// `conf` must say on.
SNUG_API int snug_torch_enable(const char* conf, char* error, std::size_t capacity) {
  return reporting_errors(error, capacity,
                          [&] { pytorch::enable(snug::parse_options(conf).value()); });
}

SNUG_API int snug_torch_is_active() { return pytorch::is_active(); }

SNUG_API void snug_torch_prefer_plain_segments(const char* library) {
  pytorch::plain_policy::prefer_for(library);
}

SNUG_API void snug_torch_begin_plain_segments() { pytorch::plain_policy::begin_scope(); }
SNUG_API void snug_torch_end_plain_segments() { pytorch::plain_policy::end_scope(); }

SNUG_API int snug_torch_visit_stats(int device, StatVisitor visit, char* error,
                                    std::size_t capacity) {
  return reporting_errors(error, capacity,
                          [&] { visit_stats(pytorch::allocator().stats(device), visit); });
}

SNUG_API int snug_torch_check_invariants(char* error, std::size_t capacity) {
  return reporting_errors(error, capacity, [] { pytorch::allocator().check_invariants(); });
}
}
