// The driver's virtual memory management calls. None needs a current context.
#include <unistd.h>

#include <bit>
#include <span>

#include "api/process.h"

using namespace snug::sim;

namespace {

template <typename Body>
CUresult vmm_call(Call call, Body&& body) {
  return driver_call(call, [&](Machine& machine) {
    if (!machine.settings.vmm) fail(CUDA_ERROR_NOT_SUPPORTED);
    return body(machine);
  });
}

int device_at(const Machine& machine, const CUmemLocation& location) {
  if (location.type != CU_MEM_LOCATION_TYPE_DEVICE) fail(CUDA_ERROR_NOT_SUPPORTED);
  return machine.checked_device(location.id);
}

int device_for(const Machine& machine, const CUmemAllocationProp* properties) {
  require(properties != nullptr && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED,
          "the allocation type must be pinned");
  require(properties->win32HandleMetaData == nullptr, "the Win32 metadata must be null");
  return device_at(machine, properties->location);
}

// Real drivers that wait here make no promise to, so the judge learns nothing from it.
void wait_if_blocking(Machine& machine) {
  if (!machine.settings.blocking_unmap) return;
  for (int device = 0; device < published.devices; ++device) {
    machine.scheduler.finish(machine.scheduler.context_tail(device));
  }
}

}  // namespace

extern "C" {

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags /*option*/) {
  return vmm_call(Call::cuMemGetAllocationGranularity, [&](Machine& machine) {
    device_for(machine, properties);
    out(granularity) = kGranularity;
  });
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
  return vmm_call(Call::cuMemAddressReserve, [&](Machine& machine) {
    require(address != nullptr && flags == 0, "the result needs a place, and the flags must be 0");
    require(bytes != 0 && (bytes | hint) % getpagesize() == 0,
            "the size and the hint must be multiples of the host page");
    require(alignment == 0 || std::has_single_bit(alignment),
            "the alignment must be 0 or a power of two");
    *address = machine.addresses.reserve(bytes, alignment);
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  return vmm_call(Call::cuMemAddressFree, [&](Machine& machine) {
    machine.addresses.free_reservation({address, bytes});
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes,
                     const CUmemAllocationProp* properties, unsigned long long flags) {
  return vmm_call(Call::cuMemCreate, [&](Machine& machine) {
    require(handle != nullptr && flags == 0, "the result needs a place, and the flags must be 0");
    const int device = device_for(machine, properties);
    require(bytes != 0 && bytes % kGranularity == 0,
            "the size must be a multiple of the granularity");
    if ((properties->requestedHandleTypes & ~CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) != 0) {
      fail(CUDA_ERROR_NOT_SUPPORTED);
    }
    *handle = machine.addresses.add_handle(machine.physical.create(device, bytes), *properties);
    ++machine.totals.creates;
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return vmm_call(Call::cuMemRelease, [&](Machine& machine) {
    machine.captures.check_unsafe_call(caller());
    machine.addresses.release_handle(handle);
    machine.physical.collect_exports();
  });
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  return vmm_call(Call::cuMemMap, [&](Machine& machine) {
    require(flags == 0, "the flags must be 0");
    require(offset == 0, "the offset must be 0", CUDA_ERROR_NOT_SUPPORTED);
    machine.addresses.map({address, bytes}, handle);
  });
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  return vmm_call(Call::cuMemUnmap, [&](Machine& machine) {
    machine.captures.check_unsafe_call(caller());
    wait_if_blocking(machine);
    machine.addresses.unmap({address, bytes});
    machine.physical.collect_exports();
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc* grants,
                        size_t count) {
  if (const CUresult error = standing_error()) return error;
  Session session;
  const CUresult injected = session.admit(Call::cuMemSetAccess);
  return session.run("cuMemSetAccess", [&](Machine& machine) {
    require(grants != nullptr && count != 0, "at least one grant is needed");
    wait_if_blocking(machine);
    std::vector<Mapping*> mappings = machine.addresses.whole_mappings({address, bytes});
    // The real call works mapping by mapping, so a failure can leave it half done.
    if (injected != CUDA_SUCCESS) mappings.resize(mappings.size() / 2);
    for (Mapping* mapping : mappings) {
      for (const CUmemAccessDesc& grant : std::span(grants, count)) {
        machine.addresses.set_access(*mapping, device_at(machine, grant.location), grant.flags);
      }
    }
    return injected;
  });
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location,
                        CUdeviceptr address) {
  return vmm_call(Call::cuMemGetAccess, [&](Machine& machine) {
    const int device = device_at(machine, out(location));
    const Mapping* mapping = machine.addresses.mapping_at(address);
    if (mapping == nullptr) fail(CUDA_ERROR_INVALID_VALUE);
    out(flags) = (mapping->writers & only(device)) != 0   ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                 : (mapping->readers & only(device)) != 0 ? CU_MEM_ACCESS_FLAGS_PROT_READ
                                                          : CU_MEM_ACCESS_FLAGS_PROT_NONE;
  });
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  return vmm_call(Call::cuMemRetainAllocationHandle, [&](Machine& machine) {
    out(handle) = machine.addresses.retain_handle_at(bits(address));
  });
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties,
                                                CUmemGenericAllocationHandle handle) {
  return vmm_call(Call::cuMemGetAllocationPropertiesFromHandle, [&](Machine& machine) {
    out(properties) = machine.addresses.handle(handle).properties;
  });
}

CUresult cuMemExportToShareableHandle(void* descriptor, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  return vmm_call(Call::cuMemExportToShareableHandle, [&](Machine& machine) {
    const Handle& exported = machine.addresses.handle(handle);
    require(descriptor != nullptr && flags == 0,
            "the result needs a place, and the flags must be 0");
    require(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR &&
                exported.properties.requestedHandleTypes == type,
            "the handle type must have been requested at creation");
    *static_cast<int*>(descriptor) = machine.physical.export_descriptor(exported.physical);
  });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* descriptor,
                                        CUmemAllocationHandleType type) {
  return vmm_call(Call::cuMemImportFromShareableHandle, [&](Machine& machine) {
    if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) fail(CUDA_ERROR_NOT_SUPPORTED);
    require(bits(descriptor) <= INT32_MAX, "the descriptor must be passed by value");
    auto physical = machine.physical.import_descriptor(static_cast<int>(bits(descriptor)));
    CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, type};
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = physical->device;
    out(handle) = machine.addresses.add_handle(std::move(physical), properties);
  });
}

}  // extern "C"
