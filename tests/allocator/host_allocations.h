#pragma once

#include <cstddef>

namespace snug::model {

// How often this thread has called `operator new`, in this program or in any library.
std::size_t host_allocations();

}  // namespace snug::model
