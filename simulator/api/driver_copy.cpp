// Driver calls for copies and fills.
#include "api/process.h"
#include "api/shared_calls.h"

using namespace snug::sim;

CUresult snug::sim::transfer_async(Call call, Work work, CUstream handle, Rows rows) {
  return driver_call(call, [&](Machine& machine) {
    current_device();
    const StreamPtr stream = find_stream(machine, handle);
    if (rows.count > 1) {
      require(work.bytes <= std::min(rows.target_pitch, rows.source_pitch),
              "a row must fit in both pitches");
      if (work.bytes == rows.target_pitch && work.bytes == rows.source_pitch) {
        work.bytes *= std::exchange(rows.count, 1);
      }
    }
    for (uint64_t row = 0; row < rows.count && work.bytes != 0; ++row) {
      machine.captures.submit(stream, work);
      work.target += rows.target_pitch;
      work.source += rows.source_pitch;
    }
  });
}

CUresult snug::sim::transfer(Call call, const Work& work) {
  if (const CUresult error = transfer_async(call, work, nullptr)) return error;
  const bool stays_on_device =
      is_device_address(work.target) && (!work.reads() || is_device_address(work.source));
  if (stays_on_device) return CUDA_SUCCESS;
  return quiet_call(kCallNames[static_cast<size_t>(call)], [](Machine& machine) {
    machine.scheduler.synchronize(machine.scheduler.tail(find_stream(machine, nullptr)));
  });
}

namespace {

template <typename Unit>
CUresult fill_async(Call call, uint64_t target, Unit value, uint64_t count, CUstream stream) {
  if (target % sizeof value != 0) return CUDA_ERROR_INVALID_VALUE;
  return transfer_async(call, Work::fill(target, value, count), stream);
}

}  // namespace

extern "C" {

CUresult cuMemcpy(CUdeviceptr target, CUdeviceptr source, size_t bytes) {
  return transfer(Call::cuMemcpy, Work::copy(target, source, bytes));
}

CUresult cuMemcpyHtoD(CUdeviceptr target, const void* source, size_t bytes) {
  return transfer(Call::cuMemcpyHtoD, Work::copy(target, bits(source), bytes));
}

CUresult cuMemcpyDtoH(void* target, CUdeviceptr source, size_t bytes) {
  return transfer(Call::cuMemcpyDtoH, Work::copy(bits(target), source, bytes));
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
  return transfer_async(Call::cuMemcpyAsync, Work::copy(target, source, bytes), stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void* source, size_t bytes, CUstream stream) {
  return transfer_async(Call::cuMemcpyHtoDAsync, Work::copy(target, bits(source), bytes), stream);
}

CUresult cuMemcpyDtoHAsync(void* target, CUdeviceptr source, size_t bytes, CUstream stream) {
  return transfer_async(Call::cuMemcpyDtoHAsync, Work::copy(bits(target), source, bytes), stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
  return transfer_async(Call::cuMemcpyDtoDAsync, Work::copy(target, source, bytes), stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr target, CUcontext /*target_context*/, CUdeviceptr source,
                           CUcontext /*source_context*/, size_t bytes, CUstream stream) {
  Work work = Work::copy(target, source, bytes);
  work.between_peers = true;
  return transfer_async(Call::cuMemcpyPeerAsync, work, stream);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* copy, CUstream stream) {
  if (copy == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (copy->srcMemoryType == CU_MEMORYTYPE_ARRAY || copy->dstMemoryType == CU_MEMORYTYPE_ARRAY) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  const uint64_t target =
      copy->dstMemoryType == CU_MEMORYTYPE_HOST ? bits(copy->dstHost) : copy->dstDevice;
  const uint64_t source =
      copy->srcMemoryType == CU_MEMORYTYPE_HOST ? bits(copy->srcHost) : copy->srcDevice;
  const Work first_row =
      Work::copy(target + copy->dstY * copy->dstPitch + copy->dstXInBytes,
                 source + copy->srcY * copy->srcPitch + copy->srcXInBytes, copy->WidthInBytes);
  return transfer_async(Call::cuMemcpy2DAsync, first_row, stream,
                        {copy->Height, copy->dstPitch, copy->srcPitch});
}

CUresult cuMemsetD8(CUdeviceptr target, unsigned char value, size_t count) {
  return transfer(Call::cuMemsetD8, Work::fill(target, value, count));
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t count, CUstream stream) {
  return fill_async(Call::cuMemsetD8Async, target, value, count, stream);
}

CUresult cuMemsetD16Async(CUdeviceptr target, unsigned short value, size_t count, CUstream stream) {
  return fill_async(Call::cuMemsetD16Async, target, value, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr target, unsigned value, size_t count, CUstream stream) {
  return fill_async(Call::cuMemsetD32Async, target, value, count, stream);
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr target, cuuint32_t value,
                              unsigned /*flags*/) {
  return fill_async(Call::cuStreamWriteValue32, target, value, 1, stream);
}

}  // extern "C"
