// The part of NVML that PyTorch uses, as a library of its own. The simulator's libcuda.so.1 loads
// it and provides its control functions.
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "snug_sim/control.h"

namespace {

enum Status { kSuccess = 0, kInvalidArgument = 2, kNotSupported = 3, kInsufficientSize = 7 };

// A device's handle is its ordinal plus one, as is its PCI bus.
using Device = uintptr_t;

struct ProcessInfo {
  unsigned pid;
  unsigned long long used_bytes;
};

Status give_device(uint64_t ordinal, Device* device) {
  if (ordinal >= snug_sim_setting("devices")) return kInvalidArgument;
  *device = ordinal + 1;
  return kSuccess;
}

}  // namespace

extern "C" {

Status nvmlInit() { return kSuccess; }
Status nvmlInit_v2() { return kSuccess; }
Status nvmlInitWithFlags() { return kSuccess; }
Status nvmlShutdown() { return kSuccess; }
const char* nvmlErrorString() { return "not available on the simulated GPU"; }

Status nvmlSystemGetCudaDriverVersion_v2(int* version) {
  *version = 13000;
  return kSuccess;
}

Status nvmlDeviceGetCount_v2(unsigned* count) {
  *count = snug_sim_setting("devices");
  return kSuccess;
}

Status nvmlDeviceGetHandleByIndex_v2(unsigned ordinal, Device* device) {
  return give_device(ordinal, device);
}

Status nvmlDeviceGetHandleByPciBusId_v2(const char* text, Device* device) {
  const char* bus = std::strchr(text, ':');
  return bus != nullptr ? give_device(std::strtoul(bus + 1, nullptr, 16) - 1, device)
                        : kInvalidArgument;
}

Status nvmlDeviceGetComputeRunningProcesses(Device device, unsigned* count, ProcessInfo* list) {
  const int ordinal = static_cast<int>(device - 1);
  std::vector<ProcessInfo> found = {
      {static_cast<unsigned>(getpid()), snug_sim_used_bytes(ordinal)}};
  if (const uint64_t foreign = snug_sim_foreign_bytes(ordinal)) found.push_back({0, foreign});
  const bool fits = found.size() <= *count;
  *count = found.size();
  if (fits) std::memcpy(list, found.data(), found.size() * sizeof *list);
  return fits ? kSuccess : kInsufficientSize;
}

Status nvmlDeviceGetNvLinkRemoteDeviceType() { return kNotSupported; }
Status nvmlDeviceGetNvLinkRemotePciInfo_v2() { return kNotSupported; }

// The caller has set the structure's version; the rest, zeroed by it, says "no fabric".
Status nvmlDeviceGetGpuFabricInfoV() { return kSuccess; }

}  // extern "C"
