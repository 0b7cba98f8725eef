// What cuda.h leaves open. These print what the driver does and assert nothing about it.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <thread>

#include "driver.h"

namespace contract {
namespace {

void show(const char* what, long long value) { std::printf("  %-58s %lld\n", what, value); }

// Each mistake gets four reserved pages, with a two-page handle mapped at their start.
void misuse() {
  const size_t page = cu.page;
  const auto attempt = [&](const char* what, auto mistake) {
    const CUdeviceptr at = reserve(4 * page);
    MUST(cu.cuMemMap(at, 2 * page, 0, create(2 * page), 0));
    MUST(grant(at, 2 * page));
    const CUresult result = mistake(at, create(2 * page));
    std::string access;
    for (size_t i = 0; i < 4; ++i) {
      const CUmemLocation device = properties().location;
      unsigned long long flags = 0;
      const bool known = cu.cuMemGetAccess(&flags, &device, at + i * page) == CUDA_SUCCESS;
      access += known ? std::to_string(flags) : "-";
    }
    std::printf("  %-34s code %3d, then access by page %s\n", what, result, access.c_str());
  };
  using At = CUdeviceptr;
  attempt("map half a handle",
          [&](At at, Handle spare) { return cu.cuMemMap(at + 2 * page, page, 0, spare, 0); });
  attempt("map from an offset",
          [&](At at, Handle spare) { return cu.cuMemMap(at + 2 * page, page, page, spare, 0); });
  attempt("map over a mapping",
          [&](At at, Handle spare) { return cu.cuMemMap(at, 2 * page, 0, spare, 0); });
  attempt("set access on half a mapping", [&](At at, Handle) { return grant(at, page); });
  attempt("set access over a gap", [&](At at, Handle) { return grant(at, 4 * page); });
  attempt("unmap half a mapping", [&](At at, Handle) { return cu.cuMemUnmap(at, page); });
  attempt("unmap over a gap", [&](At at, Handle) { return cu.cuMemUnmap(at, 4 * page); });
  attempt("unmap twice", [&](At at, Handle) {
    MUST(cu.cuMemUnmap(at, 2 * page));
    return cu.cuMemUnmap(at, 2 * page);
  });
  attempt("free addresses that are mapped",
          [&](At at, Handle) { return cu.cuMemAddressFree(at, 4 * page); });
}

// What one call in a capture works on. It is all made before the capture begins.
struct Scene {
  CUstream capturing;
  CUstream idle;
  CUevent completed;
  Handle spare = create(cu.page);
  CUdeviceptr vacant = reserve(cu.page);
  CUdeviceptr mapped = map_together({create(cu.page)}, cu.page);
};

// Returns "code", with a "!" if the capture did not survive.
std::string call_in_capture(const std::function<CUresult(Scene&)>& call, Scene scene,
                            CUstreamCaptureMode mode, bool other_thread) {
  MUST(cu.cuEventRecord(scene.completed, scene.idle));
  MUST(cu.cuEventSynchronize(scene.completed));
  MUST(cu.cuStreamBeginCapture(scene.capturing, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CUresult result = CUDA_SUCCESS;
  const auto run = [&] {
    cu.cuCtxPushCurrent(cu.context);
    cu.cuThreadExchangeStreamCaptureMode(&mode);
    result = call(scene);
    cu.cuThreadExchangeStreamCaptureMode(&mode);
    cu.cuCtxPopCurrent(nullptr);
  };
  other_thread ? std::thread(run).join() : run();
  return std::to_string(result) + (abandon_capture(scene.capturing) == CUDA_SUCCESS ? " " : "!");
}

void capture() {
  const CUmemAllocationProp plain = properties();
  size_t bytes = 0;
  unsigned long long id = 0;
  const std::pair<const char*, std::function<CUresult(Scene&)>> calls[] = {
      {"cuMemAddressReserve",
       [](Scene& s) { return cu.cuMemAddressReserve(&s.vacant, cu.page, 0, 0, 0); }},
      {"cuMemAddressFree", [](Scene& s) { return cu.cuMemAddressFree(s.vacant, cu.page); }},
      {"cuMemCreate", [&](Scene& s) { return cu.cuMemCreate(&s.spare, cu.page, &plain, 0); }},
      {"cuMemMap", [](Scene& s) { return cu.cuMemMap(s.vacant, cu.page, 0, s.spare, 0); }},
      {"cuMemSetAccess", [](Scene& s) { return grant(s.mapped, cu.page); }},
      {"cuMemUnmap", [](Scene& s) { return cu.cuMemUnmap(s.mapped, cu.page); }},
      {"cuMemRelease", [](Scene& s) { return cu.cuMemRelease(s.spare); }},
      {"cuMemAlloc", [](Scene& s) { return cu.cuMemAlloc(&s.vacant, cu.page); }},
      {"cuMemGetInfo", [&](Scene&) { return cu.cuMemGetInfo(&bytes, &bytes); }},
      {"cuEventQuery", [](Scene& s) { return cu.cuEventQuery(s.completed); }},
      {"cuEventSynchronize", [](Scene& s) { return cu.cuEventSynchronize(s.completed); }},
      {"cuStreamSynchronize, other", [](Scene& s) { return cu.cuStreamSynchronize(s.idle); }},
      {"cuStreamGetId, capturing", [&](Scene& s) { return cu.cuStreamGetId(s.capturing, &id); }},
      {"wait on a completed event",
       [](Scene& s) { return cu.cuStreamWaitEvent(s.capturing, s.completed, 0); }},
      {"cuCtxSynchronize", [](Scene&) { return cu.cuCtxSynchronize(); }},
      {"cuCtxRecordEvent",
       [](Scene& s) {
         return cu.cuCtxRecordEvent != nullptr ? cu.cuCtxRecordEvent(cu.context, s.completed)
                                               : CUDA_ERROR_NOT_FOUND;
       }},
  };
  std::printf("  Codes during a global capture, by the caller's mode; ! if the capture broke.\n");
  std::printf("  %-28s%-24s%s\n", "", "  capturing thread", "  another thread");
  std::printf("  %-28s  global   local relaxed  global   local relaxed\n", "");
  CUstream capturing = new_stream();
  CUstream idle = new_stream();
  for (const auto& [name, call] : calls) {
    std::printf("  %-28s", name);
    for (const bool other_thread : {false, true}) {
      for (const auto mode : {CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
                              CU_STREAM_CAPTURE_MODE_RELAXED}) {
        std::printf(
            "%8s",
            call_in_capture(call, {capturing, idle, new_event()}, mode, other_thread).c_str());
      }
    }
    std::printf("\n");
  }
}

CUresult try_create() {
  const CUmemAllocationProp plain = properties();
  Handle handle = 0;
  return cu.cuMemCreate(&handle, cu.page, &plain, 0);
}

void lifetimes() {
  CUstream stream = new_stream();
  CUevent event = new_event();
  keep_busy(stream, 100);
  MUST(cu.cuEventRecord(event, stream));
  MUST(cu.cuStreamDestroy(stream));
  show("query of an event whose busy stream was destroyed", cu.cuEventQuery(event));
  show("the next stream has the same handle", new_stream() == stream);
  show("wait for that event", cu.cuEventSynchronize(event));

  unsigned long long here = 0;
  unsigned long long there = 0;
  MUST(cu.cuStreamGetId(CU_STREAM_PER_THREAD, &here));
  const Handle spare = create(cu.page);
  const CUdeviceptr vacant = reserve(cu.page);
  std::thread([&] {
    size_t bytes = 0;
    show("without a context: cuMemCreate", try_create());
    show("without a context: cuMemMap", cu.cuMemMap(vacant, cu.page, 0, spare, 0));
    show("without a context: cuMemSetAccess", grant(vacant, cu.page));
    show("without a context: cuMemUnmap", cu.cuMemUnmap(vacant, cu.page));
    show("without a context: cuEventQuery", cu.cuEventQuery(event));
    show("without a context: cuMemGetInfo", cu.cuMemGetInfo(&bytes, &bytes));
    cu.cuCtxPushCurrent(cu.context);
    cu.cuStreamGetId(CU_STREAM_PER_THREAD, &there);
  }).join();
  show("two threads' per-thread streams have the same id", here == there);

  if (const pid_t child = fork(); child != 0) {
    waitpid(child, nullptr, 0);
  } else {
    alarm(5);
    show("after fork: cuInit", cu.cuInit(0));
    show("after fork: cuMemCreate", try_create());
    std::_Exit(0);
  }
  std::atexit([] { show("in an exit handler set after cuInit: cuMemCreate", try_create()); });
}

void sharing() {
  constexpr size_t kBytes = 256 * kMiB;
  const auto before = static_cast<long long>(free_bytes());
  const auto held = [&] { return (before - static_cast<long long>(free_bytes())) >> 20; };
  Handle handle = create(kBytes, kDescriptor);
  const CUdeviceptr address = map_together({handle}, kBytes);
  const int fd = export_descriptor(handle);
  CUipcMemHandle legacy;
  show("cuIpcGetMemHandle on mapped memory", cu.cuIpcGetMemHandle(&legacy, address));
  int other = -1;
  show("export of a handle made without that type",
       cu.cuMemExportToShareableHandle(&other, create(cu.page), kDescriptor, 0));

  MUST(cu.cuMemRelease(handle));
  const CUresult retained =
      cu.cuMemRetainAllocationHandle(&handle, reinterpret_cast<void*>(address));
  show("retain after release", retained);
  if (retained == CUDA_SUCCESS) {
    const CUdeviceptr again = reserve(kBytes);
    const CUresult mapped = cu.cuMemMap(again, kBytes, 0, handle, 0);
    show("map the retained handle", mapped);
    if (mapped == CUDA_SUCCESS) MUST(cu.cuMemUnmap(again, kBytes));
    MUST(cu.cuMemRelease(handle));
  }
  MUST(cu.cuMemUnmap(address, kBytes));
  show("MiB held, of 258, with only the descriptor left", held());
  close(fd);
  show("MiB held once it is closed", held());
}

// The allocator plans with the free figure, which cuda.h does not promise can all be had.
void brim() {
  for (size_t bytes = 1024 * kMiB; bytes >= cu.page; bytes /= 8) {
    Handle handle = 0;
    CUresult result = CUDA_SUCCESS;
    while (result == CUDA_SUCCESS && free_bytes() >= bytes) {
      result = cu.cuMemCreate(&handle, bytes, &cu.chunk, 0);
    }
    std::printf("  chunks of %4zu MiB: last code %d, %zu KiB left free\n", bytes / kMiB, result,
                free_bytes() >> 10);
  }
}

}  // namespace

std::span<const Case> experiments() {
  static constexpr Case kExperiments[] = {
      {"waiting", time_calls_beside_a_kernel},
      {"costs", time_each_call},
      {"misuse", misuse},
      {"capture", capture},
      {"reuse", time_reuse_after_release},
      {"brim", brim},
      {"lifetimes", lifetimes},
      {"sharing", sharing},
  };
  return kExperiments;
}

}  // namespace contract
