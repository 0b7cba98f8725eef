#include "model/gpu.h"

#include <array>
#include <atomic>

namespace snug::model {

void mismatch(const std::string& what, const char* file, int line) {
  throw Mismatch(std::string(file) + ":" + std::to_string(line) + ": failed: " + what);
}

void reset_gpu(const std::string& settings) {
  if (const char* error = snug_sim_reset(settings.c_str())) throw std::invalid_argument(error);
  MODEL_CUDA(cuInit(0));
}

void use_device(int device) {
  static std::array<std::atomic<CUcontext>, Allocator::kMaxDevices> retained{};
  CUcontext context = retained[device];
  // A fault that was meant for the allocator may land here, in a supplier.
  while (!context && cuDevicePrimaryCtxRetain(&context, device) != CUDA_SUCCESS) continue;
  retained[device] = context;
  MODEL_CUDA(cuCtxSetCurrent(context));
}

CUstream create_stream(int device) {
  use_device(device);
  CUstream stream = nullptr;
  MODEL_CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

void order_after(Stream later, Stream earlier) {
  use_device(earlier.device());
  CUevent event = nullptr;
  MODEL_CUDA(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  MODEL_CUDA(cuEventRecord(event, earlier.handle()));
  use_device(later.device());
  MODEL_CUDA(cuStreamWaitEvent(later.handle(), event, 0));
  MODEL_CUDA(cuEventDestroy(event));
}

std::vector<snug_sim_piece> pieces_of(int device, const void* address, std::size_t size) {
  std::vector<snug_sim_piece> pieces(8);
  for (;;) {
    const std::size_t room = pieces.size();
    pieces.resize(snug_sim_translate(device, bits(address), size, pieces.data(), room));
    MODEL_CHECK(!pieces.empty());
    if (pieces.size() <= room) return pieces;
  }
}

Supplier card_supplier(int device) {
  const auto relaxed = [device](auto call) {
    use_device(device);
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    cuThreadExchangeStreamCaptureMode(&mode);
    call();
    cuThreadExchangeStreamCaptureMode(&mode);
  };
  return {.allocate =
              [=](std::size_t size, Stream /*stream*/) {
                CUdeviceptr segment = 0;
                relaxed([&] { cuMemAlloc(&segment, size); });
                return reinterpret_cast<void*>(segment);
              },
          .release =
              [=](void* segment) {
                relaxed([&] {  // twice, in case an injected fault lands here
                  if (cuMemFree(bits(segment)) != CUDA_SUCCESS) cuMemFree(bits(segment));
                });
              }};
}

void check_driver_is_clean() {
  for (const char* name :
       {"rejected_calls", "violations", "broken_captures", "handles", "mappings", "reservations",
        "allocations", "events", "streams", "host_bytes", "used_bytes"}) {
    if (const std::uint64_t count = snug_sim_counter(name)) {
      throw Mismatch("the driver ends with " + std::to_string(count) + " " + name);
    }
  }
}

}  // namespace snug::model
