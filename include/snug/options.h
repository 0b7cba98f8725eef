#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "snug/export.h"

namespace snug {

enum class Segments {
  kAuto,     // virtual memory, unless the plugin sees a library that needs `cudaMalloc` memory
  kVirtual,  // virtual memory wherever the device has it
  kPlain,    // `cudaMalloc` only
};

// Each field is the key of the same name in `SNUG_ALLOC_CONF`; see docs/configuration.md.
struct Options {
  // The most device memory to reserve on each device.
  std::optional<std::size_t> limit;
  // Device memory to leave to other libraries while the job can spare it.
  std::optional<std::size_t> headroom;
  // Pinned host memory, over all devices, for blocks that do not fit. Zero turns spilling off.
  std::size_t spill = 0;
  // Whether a repeating step spills its longest-lived blocks, rather than whatever overflows.
  bool spill_learning = true;
  // Off for programs that capture CUDA graphs without telling the allocator.
  bool fences = true;
  bool stitching = true;
  Segments segments = Segments::kAuto;
  // Bounds mappings times the devices that may access them, over the whole process.
  std::size_t max_mappings = 32000;
};

// Reads a value of `SNUG_ALLOC_CONF`. Returns nothing if it says off. Throws `ConfigError`.
SNUG_API std::optional<Options> parse_options(std::string_view text);

// The same for the variable itself; unset means off.
SNUG_API std::optional<Options> options_from_environment();

// Reads a size such as `16GiB`, `2 g` or `1.5GB`; all units are binary. Throws `ConfigError`.
SNUG_API std::size_t parse_size(std::string_view text);

// Writes a size as PyTorch does: `20.00 MiB`.
SNUG_API std::string format_size(std::size_t bytes);

}  // namespace snug
