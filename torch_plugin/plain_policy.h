// Decides when PyTorch's requests get `cudaMalloc` memory rather than virtual memory.
#pragma once

#include <string>
#include <string_view>

#include "snug/options.h"

namespace snug::pytorch::plain_policy {

// Takes the `segments` option, and forgets which libraries were seen.
void configure(Segments segments);

// Takes PyTorch's settings, as the program changes them while it runs.
void follow_settings(const std::string& settings);

// Looks for signs that the process needs plain segments. Call it once CUDA is in use: scripts set
// variables after importing torch.
void read_environment();

// Makes plain segments the default, unless the `segments` option says otherwise.
void prefer_for(std::string_view library);

// Scopes belong to the calling thread, and nest.
void begin_scope();
void end_scope();

bool wants_plain();

}  // namespace snug::pytorch::plain_policy
