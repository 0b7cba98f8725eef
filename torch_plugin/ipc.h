// Frames shared blocks so that processes with and without snugalloc understand each other wherever
// the memory allows it.
#pragma once

#include "c10_types.h"
#include "snug/allocator.h"

namespace snug::pytorch {

caching::ShareableHandle to_torch(SharedBlock block);

// The allocator's own handle within `handle`; nothing for one of PyTorch's expandable segments.
std::optional<std::string_view> unframe(std::string_view handle);

}  // namespace snug::pytorch
