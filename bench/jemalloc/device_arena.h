#pragma once

#include <cstddef>

// A jemalloc arena over device 0's memory, as a peer. jemalloc knows no streams, so it suits one
// stream only. Linking it replaces `malloc` too, which is why it has programs of its own.
//
// Pages of 2 MiB are mapped as jemalloc commits them and are never given back: decay is off, as a
// purge would have to wait for the device. Each thread has a thread cache for this arena alone.
namespace snug::bench::jemalloc {

// Returns null when the card is full.
void* allocate(std::size_t size);
void free(void* block);

}  // namespace snug::bench::jemalloc
