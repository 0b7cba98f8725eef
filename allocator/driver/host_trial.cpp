#include <numeric>
#include <vector>

#include "base/scope_exit.h"
#include "driver/cuda_api.h"
#include "driver/driver.h"
#include "snug/errors.h"

namespace snug {

// Callers take a spilled block for device memory, so it is named as such in every call here.
void Driver::try_host_memory() {
  constexpr std::size_t kPart = 1024;
  const auto refuse = [&](const std::string& why) {
    return ConfigError("SNUG_ALLOC_CONF: spill cannot work on device " + std::to_string(device_) +
                       ": " + why + ". Remove the spill option");
  };
  const auto host = allocate_host(Bytes(4 * kPart));
  if (!host) throw refuse("the driver has no pinned host memory");
  const ScopeExit give_host([&] { free_host(*host); });
  const auto card = allocate_plain(Bytes(kPart));
  if (!card) throw refuse("the card is too full to check it");
  const ScopeExit give_card([&] { free_plain(*card); });

  const DriverScope scope(context_);
  CUdeviceptr spilled = 0;
  SNUG_CUDA(cuMemHostGetDevicePointer, &spilled, host->pointer(), 0);
  if (spilled != host->value) throw refuse("it reaches host memory only at another address");
  CUstream stream = nullptr;
  SNUG_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  const ScopeExit destroy([&] { destroy_stream(stream); });

  constexpr unsigned char kFill = 0xA5;
  std::vector<unsigned char> sent(kPart);
  std::iota(sent.begin(), sent.end(), 1);
  std::vector<unsigned char> received(4 * kPart);
  try {
    SNUG_CUDA(cuMemcpyHtoDAsync, spilled, sent.data(), kPart, stream);
    SNUG_CUDA(cuMemcpyDtoDAsync, card->value, spilled, kPart, stream);
    SNUG_CUDA(cuMemcpyDtoDAsync, spilled + kPart, card->value, kPart, stream);
    SNUG_CUDA(cuMemcpyDtoDAsync, spilled + 2 * kPart, spilled + kPart, kPart, stream);
    SNUG_CUDA(cuMemcpyAsync, spilled + 3 * kPart, spilled + 2 * kPart, kPart, stream);
    SNUG_CUDA(cuMemsetD8Async, spilled, kFill, kPart, stream);
    SNUG_CUDA(cuMemcpyDtoHAsync, received.data(), spilled, received.size(), stream);
    SNUG_CUDA(cuStreamSynchronize, stream);
  } catch (const DriverError& error) {
    throw refuse(error.what());
  }
  std::vector<unsigned char> expected(kPart, kFill);
  for (int copy = 0; copy < 3; ++copy) expected.insert(expected.end(), sent.begin(), sent.end());
  if (received != expected) throw refuse("copies and fills of host memory gave wrong bytes");
}

}  // namespace snug
