// Driver calls for plain device memory, pinned host memory, legacy IPC and pointer queries.
#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <string>

#include "api/process.h"

using namespace snug::sim;

namespace {

using Origin = Mapping::Origin;

// The importer opens the exporter's own descriptor through /proc.
struct IpcPayload {
  int64_t process;
  int64_t fd;
  uint64_t inode;
  uint64_t bytes;
};
static_assert(sizeof(IpcPayload) <= sizeof(CUipcMemHandle));

// The driver packs small allocations together, and gives larger ones whole pages.
uint64_t footprint(uint64_t bytes) {
  if (bytes > kDeviceAddressEnd) fail(CUDA_ERROR_OUT_OF_MEMORY);
  return round_up(bytes, bytes > kGranularity / 2 ? kGranularity : 512);
}

// Asking about a foreign pointer is how programs find out that it is one, so it breaks no rule.
Mapping& known_mapping(Machine& machine, uint64_t address,
                       CUresult code = CUDA_ERROR_INVALID_VALUE) {
  Mapping* mapping = machine.addresses.mapping_at(address);
  if (mapping == nullptr) fail(code);
  return *mapping;
}

CUresult remove_host_block(Call call, Origin origin, void* pointer) {
  return driver_call(call, [&](Machine& machine) {
    current_device();
    machine.captures.check_unsafe_call(caller());
    machine.addresses.remove_block(machine.addresses.block(origin, bits(pointer)));
  });
}

}  // namespace

extern "C" {

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return driver_call(Call::cuMemGetInfo, [&](Machine& machine) {
    const uint64_t free_bytes = machine.physical.free_bytes(current_device());
    if (free != nullptr) *free = free_bytes;
    if (total != nullptr) *total = machine.settings.card;
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return driver_call(Call::cuMemAlloc, [&](Machine& machine) {
    const int device = current_device();
    require(address != nullptr && bytes != 0,
            "the result needs a place, and the size must not be 0");
    machine.captures.check_unsafe_call(caller());
    *address = machine.addresses.add_device_block(
        Origin::kMemAlloc, machine.physical.create(device, footprint(bytes)), bytes, device);
    ++machine.totals.mallocs;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return driver_call(Call::cuMemFree, [&](Machine& machine) {
    current_device();
    if (address == 0) return;
    machine.captures.check_unsafe_call(caller());
    // Programs, PyTorch among them, rely on this wait for every device that can reach the memory.
    Marker pending;
    const Mapping& block = machine.addresses.block(Origin::kMemAlloc, address);
    for (int device = 0; device < published.devices; ++device) {
      if (machine.addresses.may_access(block, device, false)) {
        pending.join(machine.scheduler.context_tail(device));
      }
    }
    // A copy by any other device is the driver's own work, of which it keeps track.
    pending.clock.join(block.uses);
    machine.scheduler.synchronize(pending);
    machine.addresses.remove_block(machine.addresses.block(Origin::kMemAlloc, address));
    ++machine.totals.frees;
  });
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  return driver_call(Call::cuMemHostAlloc, [&](Machine& machine) {
    const int device = current_device();
    out(pointer) = nullptr;
    if (bytes == 0) return;
    machine.captures.check_unsafe_call(caller());
    auto physical = machine.physical.create(kHost, bytes);
    *pointer = physical->storage->data();
    machine.addresses.add_host_block(Origin::kHostAlloc, std::move(physical),
                                     {bits(*pointer), bytes}, device);
  });
}

CUresult cuMemFreeHost(void* pointer) {
  if (pointer == nullptr) return standing_error();
  return remove_host_block(Call::cuMemFreeHost, Origin::kHostAlloc, pointer);
}

CUresult cuMemHostRegister(void* pointer, size_t bytes, unsigned /*flags*/) {
  return driver_call(Call::cuMemHostRegister, [&](Machine& machine) {
    const int device = current_device();
    require(pointer != nullptr && !is_device_address(bits(pointer)) && bytes != 0,
            "the range must be host memory");
    machine.captures.check_unsafe_call(caller());
    machine.addresses.add_host_block(Origin::kHostRegister, machine.physical.adopt_host(bytes),
                                     {bits(pointer), bytes}, device);
  });
}

CUresult cuMemHostUnregister(void* pointer) {
  return remove_host_block(Call::cuMemHostUnregister, Origin::kHostRegister, pointer);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned flags) {
  return driver_call(Call::cuMemHostGetDevicePointer, [&](Machine& machine) {
    current_device();
    require(flags == 0 && known_mapping(machine, bits(pointer)).physical->device == kHost,
            "the pointer must be pinned host memory, and the flags 0");
    out(address) = bits(pointer);
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  return driver_call(Call::cuMemGetAddressRange, [&](Machine& machine) {
    current_device();
    const Mapping& mapping = known_mapping(machine, address, CUDA_ERROR_NOT_FOUND);
    if (base != nullptr) *base = mapping.address;
    if (bytes != nullptr) *bytes = mapping.bytes;
  });
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  return driver_call(Call::cuPointerGetAttribute, [&](Machine& machine) {
    const Mapping& mapping = known_mapping(machine, address);
    const int device = mapping.physical->device;
    const auto give = [&]<typename T>(T value) {
      out(static_cast<T*>(data)) = value;
      return CUDA_SUCCESS;
    };
    switch (attribute) {
      case CU_POINTER_ATTRIBUTE_CONTEXT:
        return give(mapping.origin == Origin::kMemMap ? nullptr : context_of(std::max(device, 0)));
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return give(device == kHost ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
      case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return give(address);
      case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        return device == kHost ? give(address) : CUDA_ERROR_INVALID_VALUE;
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return give(device == kHost ? mapping.pinned_by : device);
      case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return give(0U);
      case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        return give(unsigned{mapping.origin == Origin::kMemAlloc});
      case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return give(machine.addresses.extent_of(mapping).address);
      case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        return give(machine.addresses.extent_of(mapping).bytes);
      case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        return give(mapping.address);
      case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        return give(mapping.bytes);
      case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
        return give(mapping.physical->id);
      default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
  });
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  return driver_call(Call::cuIpcGetMemHandle, [&](Machine& machine) {
    current_device();
    const Mapping& block = known_mapping(machine, address);
    require(block.origin == Origin::kMemAlloc, "the memory must come from cuMemAlloc");
    const int fd = machine.physical.share(*block.physical);
    const IpcPayload payload{getpid(), fd, SharedFile::read(fd).inode, block.bytes};
    out(handle) = {};
    std::memcpy(handle->reserved, &payload, sizeof payload);
  });
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned /*flags*/) {
  return driver_call(Call::cuIpcOpenMemHandle, [&](Machine& machine) {
    const int device = current_device();
    IpcPayload payload{};
    std::memcpy(&payload, handle.reserved, sizeof payload);
    require(payload.process != getpid(), "a process cannot open its own handle",
            CUDA_ERROR_INVALID_CONTEXT);
    const std::string path =
        "/proc/" + std::to_string(payload.process) + "/fd/" + std::to_string(payload.fd);
    const Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY));
    if (file.get() < 0 || SharedFile::read(file.get()).inode != payload.inode) {
      fail(CUDA_ERROR_INVALID_HANDLE);
    }
    auto physical = machine.physical.import_descriptor(file.get());
    if (physical->device != device && !machine.settings.peers) {
      fail(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    }
    if (Mapping* opened = machine.addresses.opened_block(*physical)) {
      out(address) = opened->address;
      ++opened->opens;
      return;
    }
    const uint64_t bytes = std::min(payload.bytes, physical->bytes);
    out(address) = machine.addresses.add_device_block(Origin::kIpcOpen, physical, bytes, device);
  });
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return driver_call(Call::cuIpcCloseMemHandle, [&](Machine& machine) {
    // It waits as cuMemFree does: PyTorch closes a handle after waiting for one stream only.
    machine.scheduler.synchronize(machine.scheduler.context_tail(current_device()));
    Mapping& block = machine.addresses.block(Origin::kIpcOpen, address);
    if (--block.opens == 0) machine.addresses.remove_block(block);
  });
}

}  // extern "C"
