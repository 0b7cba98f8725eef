// Controls and observes the simulated GPU. A plain C interface, exported by the simulator's
// libcuda.so.1: link the CMake target snug_sim, or use ctypes.CDLL("libcuda.so.1").
//
// Every function is thread-safe. Streams are CUstream handles; null is the legacy stream of the
// calling thread's current context, or of device 0 if it has none. Misuse, such as an unknown
// counter or device, aborts with a message.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// ---- The machine ----
//
// Settings are "key:value,...", as in the environment variable SNUG_SIM_CONF, which applies at
// start; docs/simulator.md lists them. `devices` and `real_bytes` change only in a reset.

// Replaces the machine by a new one with the default settings changed by `conf`. All memory,
// streams, events, graphs, counters and faults are gone, and the calling thread has no current
// context; context handles stay valid. Returns null, or a message if `conf` is wrong.
const char* snug_sim_reset(const char* conf);

// Changes the named settings of the running machine, such as "card:1073741824" or "lag:8".
// Returns null, or a message if `conf` is wrong; nothing changes then.
const char* snug_sim_configure(const char* conf);

// The present value of a setting; a switch is 0 or 1, and judge:count is 2.
uint64_t snug_sim_setting(const char* key);

// The host_memory setting. An allocator can look this up to learn the simulated host's size.
uint64_t snug_sim_host_memory(void);

// Sets how much of a card another process holds. Returns 0, or 2 if that much is not free.
int snug_sim_set_foreign_bytes(int device, uint64_t bytes);
uint64_t snug_sim_foreign_bytes(int device);

// ---- Counters ----
//
// Totals since the last reset of the counters:
//   "cuMemMap", ...    calls of that driver function, named without _v2. Runtime calls count as the
//                      driver calls that they stand for: cudaMalloc as "cuMemAlloc".
//   "calls"            all of those. Calls that only read or set the thread's own state are neither
//                      counted nor failed: the context stack, the capture mode, error names,
//                      cuStreamIsCapturing and cuStreamGetId. Nor are kernel launches.
//   "creates", "maps", "access_grants", "unmaps", "releases", "mallocs", "frees"
//                      work done, per handle or mapping (and per device granted)
//   "driver_us"        that work priced at 29, 2, 38, 34, 23, 69 and 57 microseconds: a model
//   "device_syncs"     cuCtxSynchronize calls (cuMemFree waits too, but counts under "frees")
//   "blocked_waits"    host waits on a stream, event or device that found unfinished work
//   "stream_waits"     cuStreamWaitEvent calls
//   "rejected_calls"   calls refused for breaking a documented rule; each prints a line
//   "broken_captures"  captures invalidated
//   "violations"       see the judge below
//   "injected_faults"  failures delivered by snug_sim_fail_call
// Present levels:
//   "handles", "mappings", "reservations", "address_bytes", "allocations" (cuMemAlloc), "events",
//   "streams", "queued_ops", "host_bytes", "peak_host_bytes", "stalled_threads", and
//   "used_bytes", "peak_used_bytes" (this process, all devices)
uint64_t snug_sim_counter(const char* name);

// Bytes of one card that this process holds, now and at most.
uint64_t snug_sim_used_bytes(int device);
uint64_t snug_sim_peak_used_bytes(int device);

// Zeroes the totals and lowers each peak to the present level.
void snug_sim_reset_counters(void);

// ---- Kernels ----
//
// Real kernels do nothing here and are not judged. These stand in for them: they are queued on
// `stream`, judged, and captured into graphs. They return a CUresult.

// Writes a range. With real bytes, fills it with a sequence made from `pattern` and the distance
// from `address`.
int snug_sim_write(void* stream, uint64_t address, uint64_t bytes, uint64_t pattern);

// Reads a range.
int snug_sim_read(void* stream, uint64_t address, uint64_t bytes);

// Reads a range. With real bytes, it is a violation if, when the kernel runs, the range is not a
// prefix of what snug_sim_write makes of `pattern`.
int snug_sim_verify(void* stream, uint64_t address, uint64_t bytes, uint64_t pattern);

// ---- Time ----
//
// The clock ticks once for each kernel, copy or fill. Work and event records complete `lag` ticks
// after they were queued, or as soon as the host waits for them. Progress made by the functions
// below tells the host nothing: to the judge, only a query or a wait orders it after the work.

// Lets time pass, for a replay that launches nothing.
void snug_sim_tick(uint64_t ticks);

enum {
  SNUG_SIM_RUNNING = 0,
  SNUG_SIM_HELD = 1,     // Time does not move the stream; a host wait does.
  SNUG_SIM_STALLED = 2,  // A host wait really blocks, until another thread moves the stream.
};
void snug_sim_set_stream_state(void* stream, int state);

// Completes the next `count` kernels, copies or fills of a stream in any state, with whatever they
// wait for and the event records that follow them.
void snug_sim_advance(void* stream, uint64_t count);

// Completes all queued work of all streams.
void snug_sim_drain(void);

// ---- Physical memory ----

typedef struct snug_sim_piece {
  uint64_t memory;  // Names one physical allocation; never reused.
  uint64_t offset;
  uint64_t bytes;
  int32_t device;  // -1 for pinned host memory.
} snug_sim_piece;

// Writes up to `capacity` of the pieces behind a range, in order, and returns how many there are.
// Returns 0 unless every byte is mapped and `device` may access it.
size_t snug_sim_translate(int device, uint64_t address, uint64_t bytes, snug_sim_piece* pieces,
                          size_t capacity);

// ---- Faults ----

// Makes the `nth` coming call (1 is the next) of the named driver function, or of any if `name` is
// null, return `code` and do nothing, except that cuMemSetAccess first grants half of its mappings.
// One fault is armed at a time; an `nth` of 0 disarms it.
void snug_sim_fail_call(const char* name, uint64_t nth, int code);

// As after a kernel's bad access: calls return `code`, usually 700, until a reset or a `code` of 0.
void snug_sim_set_sticky_error(int code);

// ---- The judge ----
//
// A violation is undefined behaviour on a real GPU: unordered access to one physical byte, an
// access to unmapped memory, unmapping under work that the host has not seen finish, a dead handle.

// The message of the latest violation under judge:count, or "". Like the other messages, it
// is valid until this thread is given the next.
const char* snug_sim_last_violation(void);

#ifdef __cplusplus
}
#endif
