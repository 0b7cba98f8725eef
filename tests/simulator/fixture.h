#pragma once

#include <cuda.h>
#include <gtest/gtest.h>

#include <string>
#include <thread>
#include <vector>

#include "snug_sim/control.h"

#define OK(call) EXPECT_EQ(static_cast<int>(call), 0)

inline constexpr size_t kPage = size_t{2} << 20;

// A fresh machine whose judge counts. A test fails if it leaves a violation unclaimed.
class SimulatedGpu : public testing::Test {
 protected:
  using Handle = CUmemGenericAllocationHandle;

  void SetUp() override { boot(""); }
  void TearDown() override { EXPECT_EQ(new_violation(), ""); }

  void boot(const std::string& conf) {
    ASSERT_STREQ(snug_sim_reset(("judge:count," + conf).c_str()), nullptr);
    claimed_ = 0;
    OK(cuInit(0));
    OK(cuCtxSetCurrent(context()));
  }

  // The latest violation since the last call, or "".
  std::string new_violation() {
    const uint64_t before = std::exchange(claimed_, snug_sim_counter("violations"));
    return claimed_ > before ? snug_sim_last_violation() : "";
  }
  testing::AssertionResult violated(const char* words) {
    const std::string message = new_violation();
    return testing::AssertionResult(message.find(words) != std::string::npos) << message;
  }

  static CUcontext context(int device = 0) {
    CUcontext context = nullptr;
    OK(cuDevicePrimaryCtxRetain(&context, device));
    return context;
  }
  static CUmemAllocationProp properties() {
    CUmemAllocationProp result{CU_MEM_ALLOCATION_TYPE_PINNED,
                               CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR};
    result.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    return result;
  }
  static CUresult try_create(size_t bytes = kPage,
                             const CUmemAllocationProp& wanted = properties()) {
    Handle handle = 0;
    return cuMemCreate(&handle, bytes, &wanted, 0);
  }
  static Handle create(size_t bytes = kPage, const CUmemAllocationProp& wanted = properties()) {
    Handle handle = 0;
    OK(cuMemCreate(&handle, bytes, &wanted, 0));
    return handle;
  }
  static CUdeviceptr reserve(size_t bytes) {
    CUdeviceptr address = 0;
    OK(cuMemAddressReserve(&address, bytes, 0, 0, 0));
    return address;
  }
  static CUresult grant(CUdeviceptr address, size_t bytes, int device = 0) {
    CUmemAccessDesc access{properties().location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    access.location.id = device;
    return cuMemSetAccess(address, bytes, &access, 1);
  }
  // Maps one-page handles side by side.
  static CUdeviceptr map_without_access(const std::vector<Handle>& handles) {
    const CUdeviceptr address = reserve(handles.size() * kPage);
    for (size_t i = 0; i < handles.size(); ++i)
      OK(cuMemMap(address + i * kPage, kPage, 0, handles[i], 0));
    return address;
  }
  static CUdeviceptr map(const std::vector<Handle>& handles = {create()}) {
    const CUdeviceptr address = map_without_access(handles);
    OK(grant(address, handles.size() * kPage));
    return address;
  }
  static CUdeviceptr allocate(size_t bytes = kPage) {
    CUdeviceptr address = 0;
    OK(cuMemAlloc(&address, bytes));
    return address;
  }
  static CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
    CUstream stream = nullptr;
    OK(cuStreamCreate(&stream, flags));
    return stream;
  }
  static CUevent new_event() {
    CUevent event = nullptr;
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    return event;
  }
  static CUevent record(CUstream stream) {
    CUevent event = new_event();
    OK(cuEventRecord(event, stream));
    return event;
  }
  static CUevent fence() {
    CUevent event = new_event();
    OK(cuCtxRecordEvent(context(), event));
    return event;
  }
  static uint8_t byte_at(CUdeviceptr address) {
    uint8_t byte = 0xff;
    OK(cuMemcpyDtoH(&byte, address, 1));
    return byte;
  }

 private:
  uint64_t claimed_ = 0;
};
