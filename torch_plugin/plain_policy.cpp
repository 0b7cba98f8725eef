#include "plain_policy.h"

#include <c10/core/AllocatorConfig.h>
#include <c10/util/env.h>

#include <cstdio>
#include <mutex>

#include "detour.h"

namespace snug::pytorch::plain_policy {
namespace {

using TorchConfig = c10::CachingAllocator::AcceleratorAllocatorConfig;

constinit struct {
  std::mutex mutex;
  Segments segments = Segments::kAuto;
  bool library_needs_plain = false;
  std::optional<bool> expandable;  // the latest explicit `expandable_segments`
  bool logged = false;
  int scopes = 0;
  Detour everywhere;
  Detour in_scopes;
} policy;

thread_local int scope_depth = 0;

// PyTorch's own getter cannot tell an explicit False from its default.
std::optional<bool> expandable_setting(const std::string& settings) {
  const c10::CachingAllocator::ConfigTokenizer tokens(settings);
  std::optional<bool> value;
  for (std::size_t i = 0; i + 2 < tokens.size(); ++i) {
    if (tokens[i] == "expandable_segments") value = tokens.toBool(i + 2);
  }
  return value;
}

// PyTorch reads the first of these that is set.
std::string first_variable(const char* name, const char* other_name) {
  return c10::utils::get_env(name).value_or(c10::utils::get_env(other_name).value_or(""));
}

bool nccl_registers_segments() {
  const std::string value = first_variable("TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK",
                                           "NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK");
  // Its true values are 1, y, yes, t and true, and it turns itself off under expandable segments.
  return value.find_first_of("1yYtT") == 0 && !TorchConfig::use_expandable_segments();
}

void apply(std::string_view reason, const char* remedy) {
  const bool plain = policy.segments != Segments::kPlain &&
                     (policy.library_needs_plain || policy.expandable == false);
  policy.everywhere.set_open(plain);
  if (!plain || std::exchange(policy.logged, true)) return;
  std::fprintf(stderr, "snugalloc: new memory is plain cudaMalloc segments because of %.*s; %s\n",
               static_cast<int>(reason.size()), reason.data(), remedy);
}

constexpr const char* kExpandableOff = "expandable_segments:False";
constexpr const char* kToggleBack = "setting it to True ends this";
constexpr const char* kOverride = "SNUG_ALLOC_CONF=segments:virtual overrides this";

}  // namespace

void configure(Segments segments) {
  const std::lock_guard lock(policy.mutex);
  policy.segments = segments;
  policy.library_needs_plain = false;
  apply(kExpandableOff, kToggleBack);
}

void follow_settings(const std::string& settings) {
  const auto expandable = expandable_setting(settings);
  if (!expandable.has_value()) return;
  const std::lock_guard lock(policy.mutex);
  policy.expandable = expandable;
  apply(kExpandableOff, kToggleBack);
}

void read_environment() {
  if (nccl_registers_segments()) prefer_for("NCCL's registration hook");
  if (c10::utils::get_env("LD_PRELOAD").value_or("").find("torch_memory_saver") !=
      std::string::npos) {
    prefer_for("torch_memory_saver");
  }

  const std::lock_guard lock(policy.mutex);
  if (policy.segments != Segments::kAuto || policy.expandable.has_value()) return;
  policy.expandable =
      expandable_setting(first_variable("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"));
  apply(kExpandableOff, kOverride);
}

void prefer_for(std::string_view library) {
  const std::lock_guard lock(policy.mutex);
  if (policy.segments != Segments::kAuto) return;
  policy.library_needs_plain = true;
  apply(library, kOverride);
}

void begin_scope() {
  ++scope_depth;
  const std::lock_guard lock(policy.mutex);
  policy.in_scopes.set_open(++policy.scopes > 0);
}

void end_scope() {
  --scope_depth;
  const std::lock_guard lock(policy.mutex);
  policy.in_scopes.set_open(--policy.scopes > 0);
}

bool wants_plain() {
  return policy.everywhere.is_open() || (policy.in_scopes.is_open() && scope_depth > 0);
}

}  // namespace snug::pytorch::plain_policy
