#pragma once

#include <string>

#include "snug/inspection.h"

namespace snug::pytorch {

// The innermost Python frame outside PyTorch, as `file:line in function`, or "" if the context has
// no Python frame. Takes the GIL.
std::string source_line(const Context& context);

}  // namespace snug::pytorch
