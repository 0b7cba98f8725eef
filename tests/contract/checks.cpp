// What the allocator relies on. A failure on a real GPU means that it is not safe there.
#include <unistd.h>

#include <cstdio>
#include <thread>

#include "driver.h"

namespace contract {
namespace {

uint32_t& word_at(CUdeviceptr pinned_address) {
  return *reinterpret_cast<uint32_t*>(pinned_address);
}

void two_addresses_reach_the_same_bytes() {
  const Handle first = create(cu.page);
  const Handle second = create(cu.page);
  const CUdeviceptr home = map_together({first, second}, cu.page);
  const CUdeviceptr view = map_together({second, first}, cu.page);
  fill(home, cu.page, 1);
  fill(home + cu.page, cu.page, 2);
  EXPECT(holds(view, cu.page, 2) && holds(view + cu.page, cu.page, 1));

  // One fill and one copy, each across a seam between handles.
  const size_t half = cu.page / 2;
  fill(view + half, cu.page, 3);
  EXPECT(holds(home, half, 3) && holds(home + half, half, 1));
  EXPECT(holds(home + cu.page, half, 2) && holds(home + cu.page + half, half, 3));
  const CUdeviceptr copy = map_together({create(cu.page), create(cu.page)}, cu.page);
  MUST(cu.cuMemcpyAsync(copy + half / 2, view + half, cu.page, nullptr));
  EXPECT(holds(copy + half / 2, cu.page, 3));
}

void an_event_orders_access_through_an_alias() {
  const Handle handle = create(cu.page);
  const CUdeviceptr home = map_together({handle}, cu.page);
  const CUdeviceptr view = map_together({handle}, cu.page);
  CUstream writer = new_stream();
  CUstream reader = new_stream();
  CUevent written = new_event();
  for (uint32_t round = 1; round <= 10; ++round) {
    keep_busy(writer, 2);
    fill(home, cu.page, round, writer);
    MUST(cu.cuEventRecord(written, writer));
    MUST(cu.cuStreamWaitEvent(reader, written, 0));
    EXPECT(holds(view, cu.page, round, reader));
  }
}

void mapping_an_alias_leaves_queued_work_alone() {
  const Handle handle = create(cu.page);
  const CUdeviceptr home = map_together({handle}, cu.page);
  CUstream stream = new_stream();
  keep_busy(stream, 20);
  fill(home, cu.page, 4, stream);
  const CUdeviceptr unused = map_together({handle}, cu.page);
  MUST(cu.cuMemUnmap(unused, cu.page));
  EXPECT(holds(map_together({handle}, cu.page), cu.page, 4, stream));
}

void one_unmap_covers_adjacent_mappings() {
  const Handle first = create(cu.page);
  const Handle second = create(cu.page);
  const CUdeviceptr address = map_together({first, second}, cu.page);
  fill(address + cu.page, cu.page, 5);
  MUST(cu.cuCtxSynchronize());
  MUST(cu.cuMemUnmap(address, 2 * cu.page));
  MUST(cu.cuMemMap(address, cu.page, 0, second, 0));
  MUST(grant(address, cu.page));
  EXPECT(holds(address, cu.page, 5));
  MUST(cu.cuMemUnmap(address, cu.page));
  MUST(cu.cuMemAddressFree(address, 2 * cu.page));
}

void part_of_a_view_can_be_unmapped_beside_live_work() {
  const CUdeviceptr view = map_together({create(cu.page), create(cu.page)}, cu.page);
  CUstream stream = new_stream();
  keep_busy(stream, 20);
  fill(view, cu.page, 6, stream);
  MUST(cu.cuMemUnmap(view + cu.page, cu.page));
  EXPECT(holds(view, cu.page, 6, stream));
}

void memory_outlives_its_release_until_it_is_unmapped() {
  constexpr size_t kBytes = 256 * kMiB;
  const Handle handle = create(kBytes);
  const CUdeviceptr address = map_together({handle}, kBytes);
  MUST(cu.cuMemRelease(handle));
  fill(address, cu.page, 7);
  EXPECT(holds(address, cu.page, 7));
  const size_t before = free_bytes();
  MUST(cu.cuMemUnmap(address, kBytes));
  EXPECT(free_bytes() >= before + kBytes / 2);
}

void a_full_card_is_an_ordinary_error() {
  const size_t too_much = (free_bytes() / cu.page + 1024) * cu.page;
  const CUmemAllocationProp plain = properties();
  Handle handle = 0;
  CUdeviceptr address = 0;
  EXPECT(cu.cuMemCreate(&handle, too_much, &plain, 0) == CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT(cu.cuMemAlloc(&address, too_much) == CUDA_ERROR_OUT_OF_MEMORY);
  MUST(cu.cuMemRelease(create(cu.page)));
}

void a_context_event_covers_every_stream() {
  if (cu.cuCtxRecordEvent == nullptr) return void(std::puts("(this driver has no such events)"));
  const CUdeviceptr source = map_together({create(cu.page)}, cu.page);
  const CUdeviceptr arrived = pinned(sizeof(uint32_t));
  fill(source, cu.page, 8);
  MUST(cu.cuCtxSynchronize());
  CUevent fence = new_event();
  const auto covers = [&](CUstream stream, auto before_the_fence) {
    word_at(arrived) = 0;
    keep_busy(stream, 50);
    MUST(cu.cuMemcpyAsync(arrived, source, sizeof(uint32_t), stream));
    before_the_fence();
    // The fence comes from another thread than the work.
    CUresult recorded = CUDA_ERROR_UNKNOWN;
    std::thread([&] {
      cu.cuCtxPushCurrent(cu.context);
      recorded = cu.cuCtxRecordEvent(cu.context, fence);
    }).join();
    MUST(recorded);
    MUST(cu.cuEventSynchronize(fence));
    return word_at(arrived) == 8;
  };
  const auto nothing = [] {};
  EXPECT(covers(CU_STREAM_LEGACY, nothing));
  EXPECT(covers(CU_STREAM_PER_THREAD, nothing));
  EXPECT(covers(new_stream(CU_STREAM_DEFAULT), nothing));
  EXPECT(covers(new_stream(), nothing));
  CUstream doomed = new_stream();
  EXPECT(covers(doomed, [&] { MUST(cu.cuStreamDestroy(doomed)); }));
}

void a_context_event_is_pending_while_work_runs() {
  if (cu.cuCtxRecordEvent == nullptr) return void(std::puts("(this driver has no such events)"));
  CUstream busy = new_stream();
  CUevent fence = new_event();
  keep_busy(busy, 500);
  MUST(cu.cuCtxRecordEvent(cu.context, fence));
  EXPECT(cu.cuEventQuery(fence) == CUDA_ERROR_NOT_READY);
  MUST(cu.cuCtxSynchronize());
  MUST(cu.cuEventQuery(fence));
}

void an_event_outlives_its_stream_whose_id_is_not_reused() {
  CUstream stream = new_stream();
  CUevent event = new_event();
  MUST(cu.cuEventQuery(event));
  unsigned long long old_id = 0;
  unsigned long long new_id = 0;
  MUST(cu.cuStreamGetId(stream, &old_id));
  keep_busy(stream, 10);
  MUST(cu.cuEventRecord(event, stream));
  MUST(cu.cuStreamDestroy(stream));
  MUST(cu.cuStreamGetId(new_stream(), &new_id));
  MUST(cu.cuEventSynchronize(event));
  EXPECT(new_id != old_id);
}

void a_relaxed_thread_can_map_during_a_capture() {
  CUstream stream = new_stream();
  MUST(cu.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  MUST(cu.cuThreadExchangeStreamCaptureMode(&mode));
  free_bytes();
  CUdeviceptr plain = 0;
  MUST(cu.cuMemAlloc(&plain, cu.page));
  const CUdeviceptr mapped = map_together({create(cu.page)}, cu.page);
  MUST(cu.cuThreadExchangeStreamCaptureMode(&mode));
  fill(mapped, cu.page, 9, stream);
  MUST(cu.cuMemcpyAsync(plain, mapped, cu.page, stream));
  CUgraph graph = nullptr;
  MUST(cu.cuStreamEndCapture(stream, &graph));

  CUgraphExec exec = nullptr;
  MUST(cu.cuGraphInstantiateWithFlags(&exec, graph, 0));
  fill(plain, cu.page, 0, stream);
  MUST(cu.cuGraphLaunch(exec, stream));
  EXPECT(holds(plain, cu.page, 9, stream));
}

void a_descriptor_shares_bytes_with_another_process() {
  const Handle handle = create(cu.page, kDescriptor);
  const CUdeviceptr address = map_together({handle}, cu.page);
  fill(address, cu.page, 10);
  MUST(cu.cuCtxSynchronize());
  const int fd = export_descriptor(handle);
  EXPECT(run_self({"--import"}, fd));
  close(fd);
  EXPECT(holds(address, cu.page, 11));
}

void pinned_memory_takes_every_copy_and_fill() {
  constexpr size_t kBytes = 4096;
  const CUdeviceptr first = pinned(kBytes);
  const CUdeviceptr second = pinned(kBytes);
  const CUdeviceptr device = map_together({create(cu.page)}, cu.page);
  MUST(cu.cuMemsetD8Async(first, 0x0c, kBytes, nullptr));
  EXPECT(holds(first, kBytes, 0x0c0c0c0c));
  fill(first, kBytes, 13);
  MUST(cu.cuMemcpyAsync(second, first, kBytes, nullptr));
  MUST(cu.cuMemcpyAsync(device, second, kBytes, nullptr));
  EXPECT(holds(device, kBytes, 13) && word_at(second + kBytes - 4) == 13);

  fill(device, kBytes, 14);
  CUDA_MEMCPY2D rows{};
  rows.srcMemoryType = rows.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  rows.srcDevice = device;
  rows.dstDevice = first;
  rows.srcPitch = rows.WidthInBytes = 64;
  rows.dstPitch = 128;
  rows.Height = 2;
  MUST(cu.cuMemcpy2DAsync(&rows, nullptr));
  EXPECT(holds(first, 64, 14) && holds(first + 64, 64, 13) && holds(first + 128, 64, 14));
  MUST(cu.cuMemFreeHost(&word_at(first)));
}

void a_view_belongs_to_its_device() {
  const CUdeviceptr view = map_together({create(cu.page), create(cu.page)}, cu.page);
  int device = -1;
  CUmemorytype type{};
  MUST(cu.cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, view + cu.page + 1));
  MUST(cu.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, view));
  EXPECT(device == 0 && type == CU_MEMORYTYPE_DEVICE);
}

}  // namespace

void import_and_overwrite(int fd) {
  Handle handle = 0;
  MUST(cu.cuMemImportFromShareableHandle(&handle, reinterpret_cast<void*>(intptr_t{fd}),
                                         kDescriptor));
  close(fd);
  const CUdeviceptr address = map_together({handle}, cu.page);
  MUST(cu.cuMemRelease(handle));
  EXPECT(holds(address, cu.page, 10));
  fill(address, cu.page, 11);
  MUST(cu.cuCtxSynchronize());
}

std::span<const Case> checks() {
#define CONTRACT_CASE(name) \
  Case { #name, name }
  static constexpr Case kChecks[] = {
      CONTRACT_CASE(two_addresses_reach_the_same_bytes),
      CONTRACT_CASE(an_event_orders_access_through_an_alias),
      CONTRACT_CASE(mapping_an_alias_leaves_queued_work_alone),
      CONTRACT_CASE(one_unmap_covers_adjacent_mappings),
      CONTRACT_CASE(part_of_a_view_can_be_unmapped_beside_live_work),
      CONTRACT_CASE(memory_outlives_its_release_until_it_is_unmapped),
      CONTRACT_CASE(a_full_card_is_an_ordinary_error),
      CONTRACT_CASE(a_context_event_covers_every_stream),
      CONTRACT_CASE(a_context_event_is_pending_while_work_runs),
      CONTRACT_CASE(an_event_outlives_its_stream_whose_id_is_not_reused),
      CONTRACT_CASE(a_descriptor_shares_bytes_with_another_process),
      CONTRACT_CASE(pinned_memory_takes_every_copy_and_fill),
      CONTRACT_CASE(a_view_belongs_to_its_device),
      // Last, since a failure leaves its capture open.
      CONTRACT_CASE(a_relaxed_thread_can_map_during_a_capture),
  };
#undef CONTRACT_CASE
  return kChecks;
}

}  // namespace contract
