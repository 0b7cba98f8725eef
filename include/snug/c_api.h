// The settings parser for callers without C++, such as the `snug` command.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "snug/export.h"

#ifdef __cplusplus
extern "C" {
#endif

// On bad input both return -1 and write the cause to `error`, cut to `capacity`.

// Returns 0.
SNUG_API int snug_parse_size(const char* text, uint64_t* bytes, char* error, size_t capacity);

// Returns 1 if this value of `SNUG_ALLOC_CONF` switches snugalloc on, and 0 if not.
SNUG_API int snug_check_options(const char* text, char* error, size_t capacity);

#ifdef __cplusplus
}
#endif
