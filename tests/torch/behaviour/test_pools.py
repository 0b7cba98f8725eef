import ctypes
import threading

import pytest
import torch
from torch.cuda import MemPool, use_mem_pool

from support import (
    GiB,
    MiB,
    block,
    capture,
    cuda_free,
    cuda_malloc,
    noise,
    only_free,
    overlap,
    segment_of,
    stat,
)


class Supplier:
    """A pool's own allocator, as vLLM's sleep mode and NCCL bring."""

    def __init__(self):
        self.segments = {}
        sizes = (ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)
        self._callbacks = (
            ctypes.CFUNCTYPE(ctypes.c_void_p, *sizes)(self._allocate),
            ctypes.CFUNCTYPE(None, ctypes.c_void_p, *sizes)(self._release),
        )
        addresses = [ctypes.cast(callback, ctypes.c_void_p).value for callback in self._callbacks]
        self.allocator = torch._C._cuda_customAllocator(*addresses)

    def _allocate(self, size, device, stream):
        if address := cuda_malloc(size):
            self.segments[address] = size
        return address

    def _release(self, address, size, device, stream):
        del self.segments[address]
        cuda_free(address)


# Outlives every pool, even one that a failed test keeps alive.
SUPPLIER = Supplier()


def test_a_scope_routes_its_own_thread_to_the_innermost_pool():
    outer, inner = MemPool(), MemPool()
    tensors = []
    with use_mem_pool(outer):
        assert outer.use_count() == 2
        with use_mem_pool(inner):
            tensors.append(block(100))
        tensors.append(block(100))
        thread = threading.Thread(target=lambda: tensors.append(block(100)))
        thread.start()
        thread.join()
    assert outer.use_count() == 1
    pools = [segment_of(tensor)["segment_pool_id"] for tensor in tensors]
    assert pools == [inner.id, outer.id, (0, 0)]
    assert {segment["segment_pool_id"] for segment in inner.snapshot()} == {inner.id}


def test_a_pool_cannot_be_entered_twice_or_left_unentered():
    pool = MemPool()
    with use_mem_pool(pool), pytest.raises(RuntimeError, match="already recording"):
        torch._C._cuda_beginAllocateCurrentThreadToPool(0, pool.id)
    with pytest.raises(RuntimeError, match="not currently recording"):
        torch._C._cuda_endAllocateToPool(0, pool.id)


def test_a_pool_gives_its_memory_back_when_it_dies():
    pool = MemPool()
    with use_mem_pool(pool):
        block(GiB)
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() >= GiB
    del pool
    assert torch.cuda.memory_reserved() < 64 * MiB


def test_a_custom_allocator_supplies_exactly_the_segments_of_its_pool():
    pool = MemPool(SUPPLIER.allocator)
    with use_mem_pool(pool):
        tensors = [block(100), block(5 * MiB), block(100 * MiB)]
    reported = {segment["address"]: segment["total_size"] for segment in pool.snapshot()}
    assert reported == SUPPLIER.segments
    assert not any(segment_of(tensor)["is_expandable"] for tensor in tensors)
    del tensors, pool
    assert SUPPLIER.segments == {}


def test_a_custom_allocator_may_be_asked_for_a_segment_during_a_capture():
    pool, source = MemPool(SUPPLIER.allocator), noise(4 * MiB).cuda()
    graph, output = capture(source.clone, pool=pool.id)
    assert output.data_ptr() in SUPPLIER.segments
    graph.replay()
    assert torch.equal(output.cpu(), source.cpu())


def test_a_custom_allocator_without_memory_is_an_ordinary_error():
    pool = MemPool(SUPPLIER.allocator)
    with only_free(GiB), use_mem_pool(pool), pytest.raises(torch.OutOfMemoryError):
        block(2 * GiB)


@pytest.mark.parametrize("lends", [True, False])
def test_a_full_card_borrows_only_from_a_pool_that_allows_it(lends):
    pool = MemPool(SUPPLIER.allocator, use_on_oom=lends)
    with only_free(GiB):
        with use_mem_pool(pool):
            address = block(800 * MiB).data_ptr()
        if lends:
            assert overlap(block(600 * MiB), address, 800 * MiB)
        else:
            with pytest.raises(torch.OutOfMemoryError):
                block(600 * MiB)


def test_an_unsplit_pool_gives_each_tensor_a_segment():
    pool = MemPool(no_split=True)
    with use_mem_pool(pool):
        tensors = [block(4 * MiB) for _ in range(3)]
    assert [len(segment_of(tensor)["blocks"]) for tensor in tensors] == [1, 1, 1]


@pytest.mark.pytorch_fails
def test_a_larger_request_inside_a_pool_reuses_what_the_pool_freed():
    pool = MemPool()
    with only_free(4 * GiB), use_mem_pool(pool):
        block(3 * GiB)
        block(3.5 * GiB)


@pytest.mark.snug
def test_a_pool_on_a_full_card_takes_over_the_default_cache(side):
    pool = MemPool()
    with only_free(4 * GiB):
        block(3 * GiB)
        with torch.cuda.stream(side), use_mem_pool(pool):
            block(3 * GiB)
    assert stat("num_ooms") == 0


@pytest.mark.skipif(torch.__version__ < "2.13", reason="new in 2.13")
def test_a_storage_returns_to_its_exact_address():
    pool = MemPool()
    with use_mem_pool(pool):
        block(40 * MiB)
        first, second = block(10 * MiB), block(10 * MiB)
        storage, address = second.untyped_storage(), second.data_ptr()
        storage.resize_(0)
        del first
        storage._resize_with_addr_(10 * MiB, address)
        assert storage.data_ptr() == address
        with pytest.raises(RuntimeError):
            block(0).untyped_storage()._resize_with_addr_(10 * MiB, address)
    pools = torch.cuda.memory_stats_as_nested_dict()["reserved_bytes_by_private_pools"]
    assert pools[pool.id]["all"]["current"] >= 40 * MiB


@pytest.mark.snug
@pytest.mark.skipif(torch.__version__ < "2.16", reason="new in 2.16")
def test_restoring_the_addresses_of_another_process_is_refused_with_the_remedy():
    segment = segment_of(block(MiB))
    with pytest.raises(RuntimeError, match="Unset SNUG_ALLOC_CONF"):
        torch.cuda.memory._restore_expandable_segments([segment], (0, 0))
