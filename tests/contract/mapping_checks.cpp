// What stitching and growth rely on.
#include "driver.h"

namespace contract {
namespace {

void two_addresses_reach_the_same_bytes() {
  const Handle first = new_chunk(cu.page);
  const Handle second = new_chunk(cu.page);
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
  const CUdeviceptr copy = map_together({new_chunk(cu.page), new_chunk(cu.page)}, cu.page);
  MUST(cu.cuMemcpyAsync(copy + half / 2, view + half, cu.page, nullptr));
  EXPECT(holds(copy + half / 2, cu.page, 3));
}

void chunks_of_any_size_form_one_range() {
  size_t free = 0;
  size_t total = 0;
  MUST(cu.cuMemGetInfo(&free, &total));
  const size_t arena = 2 * total / cu.page * cu.page;
  constexpr size_t kPages[] = {1, 32, 3, 8};
  const size_t bytes = (1 + 32 + 3 + 8) * cu.page;
  const CUdeviceptr home = reserve(arena) + arena - bytes;
  size_t mapped = 0;
  for (const size_t pages : kPages) {
    MUST(cu.cuMemMap(home + mapped, pages * cu.page, 0, new_chunk(pages * cu.page), 0));
    mapped += pages * cu.page;
  }
  MUST(grant(home, bytes));
  fill(home, bytes, 15);
  EXPECT(holds(home, bytes, 15));
}

void host_and_pitched_copies_cross_a_seam() {
  constexpr size_t kBytes = 4096;
  const CUdeviceptr seam =
      map_together({new_chunk(cu.page), new_chunk(cu.page)}, cu.page) + cu.page;
  const CUdeviceptr block = seam - kBytes / 2;
  const std::vector<uint32_t> pageable(kBytes / 4, 16);
  MUST(cu.cuMemcpyAsync(block, reinterpret_cast<CUdeviceptr>(pageable.data()), kBytes, nullptr));
  const CUdeviceptr host = pinned(kBytes);
  MUST(cu.cuMemcpyAsync(host, block, kBytes, nullptr));
  EXPECT(holds(host, kBytes, 16));

  fill(host, kBytes, 17);
  copy_two_rows(seam - 96, host);
  EXPECT(holds(seam - 96, 64, 17) && holds(seam - 32, 64, 16) && holds(seam + 32, 64, 17));
}

void an_event_orders_access_through_an_alias() {
  const Handle handle = new_chunk(cu.page);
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
  const Handle handle = new_chunk(cu.page);
  const CUdeviceptr home = map_together({handle}, cu.page);
  CUstream stream = new_stream();
  keep_busy(stream, 20);
  fill(home, cu.page, 4, stream);
  const CUdeviceptr unused = map_together({handle}, cu.page);
  MUST(cu.cuMemUnmap(unused, cu.page));
  EXPECT(holds(map_together({handle}, cu.page), cu.page, 4, stream));
}

void part_of_a_view_can_be_unmapped_beside_live_work() {
  const CUdeviceptr view = map_together({new_chunk(cu.page), new_chunk(cu.page)}, cu.page);
  CUstream stream = new_stream();
  keep_busy(stream, 20);
  fill(view, cu.page, 6, stream);
  MUST(cu.cuMemUnmap(view + cu.page, cu.page));
  EXPECT(holds(view, cu.page, 6, stream));
}

void an_unmapped_address_takes_another_chunk() {
  const Handle first = new_chunk(cu.page);
  const Handle second = new_chunk(cu.page);
  const CUdeviceptr address = map_together({first, second}, cu.page);
  fill(address + cu.page, cu.page, 5);
  MUST(cu.cuCtxSynchronize());
  MUST(cu.cuMemUnmap(address, cu.page));
  MUST(cu.cuMemUnmap(address + cu.page, cu.page));
  MUST(cu.cuMemMap(address, cu.page, 0, second, 0));
  MUST(grant(address, cu.page));
  EXPECT(holds(address, cu.page, 5));
  MUST(cu.cuMemUnmap(address, cu.page));
  MUST(cu.cuMemAddressFree(address, 2 * cu.page));
}

void memory_outlives_its_release_until_it_is_unmapped() {
  constexpr size_t kBytes = 256 * kMiB;
  const Handle handle = new_chunk(kBytes);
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
  MUST(cu.cuMemRelease(new_chunk(cu.page)));
}

void a_view_belongs_to_its_device() {
  const CUdeviceptr view = map_together({new_chunk(cu.page), new_chunk(cu.page)}, cu.page);
  int device = -1;
  CUmemorytype type{};
  MUST(cu.cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, view + cu.page + 1));
  MUST(cu.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, view));
  EXPECT(device == 0 && type == CU_MEMORYTYPE_DEVICE);
}

}  // namespace

std::span<const Case> mapping_checks() {
  static constexpr Case kChecks[] = {
      CONTRACT_CASE(two_addresses_reach_the_same_bytes),
      CONTRACT_CASE(chunks_of_any_size_form_one_range),
      CONTRACT_CASE(host_and_pitched_copies_cross_a_seam),
      CONTRACT_CASE(an_event_orders_access_through_an_alias),
      CONTRACT_CASE(mapping_an_alias_leaves_queued_work_alone),
      CONTRACT_CASE(part_of_a_view_can_be_unmapped_beside_live_work),
      CONTRACT_CASE(an_unmapped_address_takes_another_chunk),
      CONTRACT_CASE(memory_outlives_its_release_until_it_is_unmapped),
      CONTRACT_CASE(a_full_card_is_an_ordinary_error),
      CONTRACT_CASE(a_view_belongs_to_its_device),
  };
  return kChecks;
}

}  // namespace contract
