// Driver calls about devices and contexts.
#include <cstdio>
#include <cstring>

#include "api/process.h"

using namespace snug::sim;

namespace {

constexpr int kLastVersionWithoutContextEvents = 12040;

// Figures are those of an A100. Whatever is not listed is 0, which mostly means "not supported".
int attribute_of(const Settings& settings, CUdevice_attribute attribute, int device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return settings.capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return settings.capability % 10;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
      return settings.vmm;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
      return 1 + device;
    default:
      break;
  }
  static constexpr std::pair<CUdevice_attribute, int> kFixed[] = {
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 64},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, INT32_MAX},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 65535},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 65535},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 163 << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 164 << 10},
      {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, 1 << 10},
      {CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY, 64 << 10},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
      {CU_DEVICE_ATTRIBUTE_MAX_PITCH, INT32_MAX},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 64 << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 64 << 10},
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1'410'000},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 1'215'000},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 5120},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 40 << 20},
      {CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT, 512},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 108},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, 32},
      {CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT, 3},
      {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 1},
      {CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1},
      {CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS, 1},
      {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 1},
      {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
      {CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, -1},
  };
  const auto* fixed =
      std::ranges::find(kFixed, attribute, &std::pair<CUdevice_attribute, int>::first);
  return fixed != std::end(kFixed) ? fixed->second : 0;
}

int checked_context(CUcontext context) {
  const int device = device_of(context);
  require(device != kNoContext, "the context must be a retained one", CUDA_ERROR_INVALID_CONTEXT);
  return device;
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  Session session;
  if (const CUresult error = session.admit(Call::cuInit)) return error;
  return session.initialize();
}

CUresult cuDriverGetVersion(int* version) {
  return Session().run("cuDriverGetVersion", [&](Machine& machine) {
    // Later than any toolkit, so that no program finds the driver too old.
    out(version) = machine.settings.ctx_events ? 13090 : kLastVersionWithoutContextEvents;
  });
}

CUresult cuDeviceGetCount(int* count) {
  return driver_call(Call::cuDeviceGetCount,
                     [&](Machine& machine) { out(count) = machine.settings.devices; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return driver_call(Call::cuDeviceGet,
                     [&](Machine& machine) { out(device) = machine.checked_device(ordinal); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return driver_call(Call::cuDeviceGetAttribute, [&](Machine& machine) {
    out(value) = attribute_of(machine.settings, attribute, machine.checked_device(device));
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return driver_call(Call::cuDeviceGetName, [&](Machine& machine) {
    machine.checked_device(device);
    std::snprintf(&out(name), length, "Simulated GPU");
  });
}

CUresult cuDeviceGetPCIBusId(char* text, int length, CUdevice device) {
  return driver_call(Call::cuDeviceGetPCIBusId, [&](Machine& machine) {
    std::snprintf(&out(text), length, "0000:%02X:00.0", 1 + machine.checked_device(device));
  });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return driver_call(Call::cuDeviceGetUuid, [&](Machine& machine) {
    out(uuid) = CUuuid{"snug-simulator"};
    uuid->bytes[15] = static_cast<char>(machine.checked_device(device));
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return driver_call(Call::cuDeviceTotalMem, [&](Machine& machine) {
    machine.checked_device(device);
    out(bytes) = machine.settings.card;
  });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return driver_call(Call::cuDeviceCanAccessPeer, [&](Machine& machine) {
    out(can) =
        machine.checked_device(device) != machine.checked_device(peer) && machine.settings.peers;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return driver_call(Call::cuDevicePrimaryCtxRetain, [&](Machine& machine) {
    out(context) = context_of(machine.checked_device(device));
    ++published.context_references[device];
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return driver_call(Call::cuDevicePrimaryCtxRelease, [&](Machine& machine) {
    checked_context(context_of(machine.checked_device(device)));
    --published.context_references[device];
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  if (const CUresult error = published.lifetime) return error;
  if (device < 0 || device >= published.devices) return CUDA_ERROR_INVALID_DEVICE;
  *flags = 0;
  *active = published.context_references[device] > 0;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (const CUresult error = published.lifetime) return error;
  const int device = device_of(context);
  if (device == kNoContext) return CUDA_ERROR_INVALID_CONTEXT;
  if (this_thread.depth == this_thread.contexts.size()) die("contexts are pushed but never popped");
  this_thread.contexts[this_thread.depth++] = static_cast<int8_t>(device);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (const CUresult error = published.lifetime) return error;
  if (this_thread.depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (context != nullptr) *context = context_of(this_thread.device());
  --this_thread.depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  if (const CUresult error = published.lifetime) return error;
  if (context != nullptr && device_of(context) == kNoContext) return CUDA_ERROR_INVALID_CONTEXT;
  if (this_thread.depth != 0) --this_thread.depth;
  return context != nullptr ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  if (const CUresult error = published.lifetime) return error;
  *context = context_of(this_thread.device());
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  if (const CUresult error = published.lifetime) return error;
  if (this_thread.depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  *device = this_thread.device();
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  return driver_call(Call::cuCtxSynchronize, [](Machine& machine) {
    ++machine.totals.device_syncs;
    machine.wait_for_device(current_device());
  });
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent handle) {
  return driver_call(Call::cuCtxRecordEvent, [&](Machine& machine) {
    if (!machine.settings.ctx_events) fail(CUDA_ERROR_NOT_SUPPORTED);
    const int device = checked_context(context);
    Event& event = *machine.events.at(bits(handle));
    require(event.device == device, "the event must be of that context", CUDA_ERROR_INVALID_HANDLE);
    machine.captures.check_whole_context(device);
    event.mark_recorded();
    *event.marker = machine.scheduler.record_context(device);
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  return driver_call(Call::cuCtxEnablePeerAccess, [&](Machine& machine) {
    require(flags == 0, "the flags must be 0");
    const int owner = checked_context(peer);
    if (!machine.settings.peers || owner == current_device()) {
      return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    }
    return machine.addresses.set_peer_access(current_device(), owner, true)
               ? CUDA_SUCCESS
               : CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
  });
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
  return driver_call(Call::cuCtxDisablePeerAccess, [&](Machine& machine) {
    return machine.addresses.set_peer_access(current_device(), checked_context(peer), false)
               ? CUDA_SUCCESS
               : CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
  });
}

}  // extern "C"
