// What the runtime and the library stand-ins need of the driver beyond its public functions.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "api/calls.h"
#include "model/work.h"

namespace snug::sim {

inline constexpr int kGreatestStreamPriority = -5;

// Queues a kernel that does nothing. Takes no lock while the device keeps up.
CUresult launch_opaque_kernel(CUstream stream);

struct Rows {
  uint64_t count = 1;
  uint64_t target_pitch = 0;
  uint64_t source_pitch = 0;
};

// Queues a copy or a fill, once for each row.
CUresult transfer_async(Call call, Work work, CUstream stream, Rows rows = {});
// Runs one on the legacy stream, and waits for it if the real call would.
CUresult transfer(Call call, const Work& work);

CUresult capture_info(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                      CUgraph* graph);

// Makes device 0's context current if the thread has none, as each runtime call does.
CUresult bind_runtime_context();

struct ErrorText {
  int code;
  const char* driver_name;
  const char* runtime_name;
  const char* description;
};
// Null for an unknown code. The driver and the runtime number these errors alike.
const ErrorText* error_text(int code);

}  // namespace snug::sim
