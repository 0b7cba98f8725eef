// The experiments that time driver calls.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <functional>
#include <thread>

#include "driver.h"

namespace contract {
namespace {

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Prints the median cost of each step in the life of a handle.
void time_life_of_handle(const std::string& label, size_t bytes,
                         const CUmemAllocationProp& wanted) {
  std::array<std::vector<double>, 7> times;
  const CUdeviceptr at = reserve(bytes);
  for (int round = 0; round < 15; ++round) {
    Handle handle = 0;
    CUdeviceptr plain = 0;
    CUresult created = CUDA_SUCCESS;
    times[0].push_back(microseconds([&] { created = cu.cuMemCreate(&handle, bytes, &wanted, 0); }));
    if (created != CUDA_SUCCESS)
      return void(std::printf("  %-30s code %d\n", label.c_str(), created));
    times[1].push_back(microseconds([&] { MUST(cu.cuMemMap(at, bytes, 0, handle, 0)); }));
    times[2].push_back(microseconds([&] { MUST(grant(at, bytes)); }));
    times[3].push_back(microseconds([&] { MUST(cu.cuMemUnmap(at, bytes)); }));
    times[4].push_back(microseconds([&] { MUST(cu.cuMemRelease(handle)); }));
    times[5].push_back(microseconds([&] { MUST(cu.cuMemAlloc(&plain, bytes)); }));
    times[6].push_back(microseconds([&] { MUST(cu.cuMemFree(plain)); }));
  }
  std::printf("  %-30s", label.c_str());
  for (const auto& step : times) std::printf("%9.1f", median(step));
  std::printf("\n");
}

void time_batches() {
  constexpr size_t kCount = 512;
  std::vector<Handle> handles(kCount);
  std::ranges::generate(handles, [] { return create(cu.page); });
  const CUdeviceptr at = reserve(kCount * cu.page);
  for (const size_t batch : {size_t{1}, kCount}) {
    const auto over_all = [&](auto call) {
      return microseconds([&] {
        for (size_t i = 0; i < kCount; i += batch) MUST(call(at + i * cu.page, batch * cu.page));
      });
    };
    for (size_t i = 0; i < kCount; ++i)
      MUST(cu.cuMemMap(at + i * cu.page, cu.page, 0, handles[i], 0));
    const double access = over_all(grant);
    std::printf("  %3zu mappings a call: access %.1f, unmap %.1f for each mapping\n", batch,
                access / kCount, over_all(cu.cuMemUnmap) / kCount);
  }
  for (const Handle handle : handles) MUST(cu.cuMemRelease(handle));
}

void time_fences() {
  CUstream stream = new_stream();
  CUevent event = new_event();
  const auto show = [&](const std::string& name, auto call) {
    std::vector<double> times(101);
    std::ranges::generate(times, [&] {
      keep_busy(stream, 0);
      return microseconds(call);
    });
    std::printf("  %-38s%9.2f\n", name.c_str(), median(times));
  };
  show("cuMemGetInfo", free_bytes);
  show("cuEventRecord", [&] { MUST(cu.cuEventRecord(event, stream)); });
  show("cuEventQuery", [&] { cu.cuEventQuery(event); });
  if (cu.cuCtxRecordEvent == nullptr) return;
  const auto fence = [&] { MUST(cu.cuCtxRecordEvent(cu.context, event)); };
  show("cuCtxRecordEvent, 1 stream", fence);
  // As many as PyTorch makes for its stream pools.
  for (int i = 0; i < 128; ++i) keep_busy(new_stream(), 0);
  show("cuCtxRecordEvent, 129 streams", fence);
}

}  // namespace

void time_each_call() {
  std::printf(
      "  Median microseconds.\n  %-30s   create      map   access    unmap  release   malloc     "
      "free\n",
      "");
  for (const size_t mib : {2, 20, 64, 128, 1024}) {
    time_life_of_handle(std::to_string(mib) + " MiB", mib * kMiB, properties());
  }
  time_life_of_handle("20 MiB, exportable", 20 * kMiB, properties(kDescriptor));
  CUmemAllocationProp rdma = properties();
  rdma.allocFlags.gpuDirectRDMACapable = 1;
  time_life_of_handle("20 MiB, for RDMA", 20 * kMiB, rdma);
  time_batches();
  time_fences();

  // Far below the driver's ceiling on mappings, which other processes may share.
  const size_t most = std::min<size_t>(30'000, free_bytes() * 3 / 4 / cu.page);
  size_t live = 0;
  double spent = 0;
  for (const size_t wanted : {std::min<size_t>(4000, most), most}) {
    for (; live < wanted && spent < 3e6; ++live) spent += microseconds([] { create(cu.page); });
    time_life_of_handle("20 MiB, " + std::to_string(live) + " live handles", 20 * kMiB,
                        properties());
  }
}

void time_calls_beside_a_kernel() {
  constexpr int kKernelMilliseconds = 100;
  std::printf("  Each call beside a %d ms kernel, with a fill queued behind it.\n",
              kKernelMilliseconds);
  CUstream side = new_stream();
  for (const unsigned flags : {CU_STREAM_NON_BLOCKING, CU_STREAM_DEFAULT}) {
    std::printf("  On a %s stream:\n", flags == CU_STREAM_DEFAULT ? "blocking" : "non-blocking");
    CUstream stream = new_stream(flags);
    const Handle busy = create(cu.page);
    const CUdeviceptr at = reserve(2 * cu.page);
    const CUdeviceptr next = at + cu.page;
    MUST(cu.cuMemMap(at, cu.page, 0, busy, 0));
    MUST(grant(at, cu.page));
    Handle handle = 0;
    CUdeviceptr other = 0;
    const std::pair<const char*, std::function<void()>> steps[] = {
        {"create", [&] { handle = create(cu.page); }},
        {"map in the same reservation", [&] { MUST(cu.cuMemMap(next, cu.page, 0, handle, 0)); }},
        {"set access there", [&] { MUST(grant(next, cu.page)); }},
        {"unmap there", [&] { MUST(cu.cuMemUnmap(next, cu.page)); }},
        {"release", [&] { MUST(cu.cuMemRelease(handle)); }},
        {"map an alias of the busy handle", [&] { other = map_together({busy}, cu.page); }},
        {"unmap that alias", [&] { MUST(cu.cuMemUnmap(other, cu.page)); }},
        {"cuMemAlloc", [&] { MUST(cu.cuMemAlloc(&other, cu.page)); }},
        {"cuMemFree", [&] { MUST(cu.cuMemFree(other)); }},
    };
    for (const auto& [name, step] : steps) {
      keep_busy(stream, kKernelMilliseconds);
      fill(at, cu.page, 0, stream);
      std::atomic<bool> done = false;
      double slowest_launch = 0;
      std::jthread launcher([&] {
        cu.cuCtxPushCurrent(cu.context);
        for (int i = 0; i < 200 && !done; ++i) {
          slowest_launch = std::max(slowest_launch, microseconds([&] { keep_busy(side, 0); }));
          std::this_thread::sleep_for(std::chrono::microseconds(50));
        }
      });
      const double took = microseconds(step);
      const bool waited = cu.cuStreamQuery(stream) == CUDA_SUCCESS;
      done = true;
      launcher.join();
      std::printf("    %-32s %9.0f us, %-13s another thread's slowest launch %.0f us\n", name, took,
                  waited ? "waited;" : "did not wait;", slowest_launch);
      MUST(cu.cuCtxSynchronize());
    }
    if (cu.cuCtxRecordEvent == nullptr) continue;
    keep_busy(stream, kKernelMilliseconds);
    MUST(cu.cuCtxRecordEvent(cu.context, new_event()));
    keep_busy(side, 0);
    MUST(cu.cuStreamSynchronize(side));
    std::printf("    after cuCtxRecordEvent, another stream's next kernel %s\n",
                cu.cuStreamQuery(stream) == CUDA_SUCCESS ? "waited" : "did not wait");
    MUST(cu.cuCtxSynchronize());
  }
}

void time_reuse_after_release() {
  constexpr size_t kBytes = 1024 * kMiB;
  EXPECT(free_bytes() > 2 * kBytes);
  // Leaves room for one such allocation but not for two.
  create((free_bytes() - kBytes * 3 / 2) / cu.page * cu.page);
  for (const bool plain : {false, true}) {
    Handle handle = create(kBytes);
    CUdeviceptr address = map_together({handle}, kBytes);
    fill(address, cu.page, 1);
    MUST(cu.cuCtxSynchronize());
    MUST(cu.cuMemUnmap(address, kBytes));
    MUST(cu.cuMemRelease(handle));
    const double took = microseconds([&] {
      if (plain) return MUST(cu.cuMemAlloc(&address, kBytes));
      handle = create(kBytes);
    });
    if (!plain) address = map_together({handle}, kBytes);
    std::printf("  %s of 1 GiB right after a release on a full card: %.0f us, %s\n",
                plain ? "cuMemAlloc" : "cuMemCreate", took,
                holds(address, cu.page, 0) ? "zeroed" : "not zeroed");
    if (plain) return;
    MUST(cu.cuMemUnmap(address, kBytes));
    MUST(cu.cuMemRelease(handle));
  }
}

}  // namespace contract
