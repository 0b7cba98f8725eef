// The public C++ interface, and the switch for programs that link or preload the plugin.
#include <cstdio>
#include <cstdlib>

#include "plain_policy.h"
#include "snug/torch.h"
#include "torch_allocator.h"
#include "versions.h"

namespace snug::pytorch {
namespace {

// PyTorch has room for one hook, and its own CUDA settings are parsed by it.
void follow_torch_settings() {
  auto& hook = c10::CachingAllocator::AcceleratorAllocatorConfig::getConfigParserHook();
  hook = [previous = hook](const std::string& settings) {
    previous(settings);
    plain_policy::follow_settings(settings);
    TorchAllocator::installed()->update_limits();
  };
}

}  // namespace

void enable(const Options& options) {
  check_loaded_version();
  caching::CUDAAllocator& current = *caching::get();
  if (current.name() == "cudaMallocAsync") {
    throw ConfigError(
        "snugalloc and backend:cudaMallocAsync both replace PyTorch's allocator. Remove the "
        "backend from PYTORCH_CUDA_ALLOC_CONF or PYTORCH_ALLOC_CONF, or unset SNUG_ALLOC_CONF.");
  }
  if (current.name() != "native") {
    throw ConfigError("PyTorch's allocator was already replaced by '" + current.name() +
                      "'. Use either that one or snugalloc.");
  }
  // PyTorch initialises an allocator only once, and its tensors, observers and peers stay with it.
  if (current.initialized()) {
    throw ConfigError(
        "It is too late to enable or configure snugalloc: PyTorch has already initialised CUDA. "
        "Enable it before the first use of CUDA, or start the program with SNUG_ALLOC_CONF set.");
  }
  const bool is_first = TorchAllocator::installed() == nullptr;
  make_allocator(options, is_active() ? TorchAllocator::installed()->native() : current).install();
  if (is_first) follow_torch_settings();
  plain_policy::configure(options.segments);
}

bool is_active() { return caching::get() == TorchAllocator::installed(); }

Allocator& allocator() {
  if (!is_active()) throw Error("snugalloc is off. Set SNUG_ALLOC_CONF=on to turn it on.");
  return TorchAllocator::installed()->core();
}

PlainSegments::PlainSegments() { plain_policy::begin_scope(); }
PlainSegments::~PlainSegments() { plain_policy::end_scope(); }

namespace {

// Runs after the initialisers of libc10_cuda, on which this library depends. Nothing could catch
// an exception here, and running on with another allocator would hide the mistake.
[[gnu::constructor]] void obey_environment() {
  try {
    if (const auto options = options_from_environment()) enable(*options);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "snugalloc: %s\n", error.what());
    std::_Exit(EXIT_FAILURE);
  }
}

}  // namespace
}  // namespace snug::pytorch
