import ctypes

import pytest
import torch

from support import GiB, MiB, block, busy, driver, only_free, overlap, stat, touch


def test_a_block_is_reused_at_once_on_its_own_stream(side):
    with busy(side):
        address = block(20 * MiB, side).data_ptr()
        assert block(20 * MiB, side).data_ptr() == address


def test_a_block_in_use_is_not_given_to_another_stream(side):
    with busy(side):
        tensor = block(20 * MiB, side)
        touch(tensor, side)
        address = tensor.data_ptr()
        del tensor
        other = block(20 * MiB)
        touch(other)
        assert not overlap(other, address, 20 * MiB)


@pytest.mark.parametrize("size", [4096, 20 * MiB])
def test_record_stream_delays_reuse_until_the_stream_has_finished(side, size):
    with busy(side):
        tensor = block(size)
        tensor.record_stream(side)
        touch(tensor, side)
        address = tensor.data_ptr()
        del tensor
        assert not any(overlap(other, address, size) for other in [block(size) for _ in range(9)])
    torch.cuda.empty_cache()
    assert stat("active_bytes.all.current") == torch.cuda.memory_allocated()


@pytest.mark.parametrize("handle_first", [True, False])
def test_a_stream_is_the_same_by_handle_as_by_id(handle_first):
    stream = torch.cuda.Stream(priority=-1)
    names = [torch.cuda.ExternalStream(stream.cuda_stream), stream]
    first, second = names if handle_first else reversed(names)
    with busy(stream):
        address = block(20 * MiB, first).data_ptr()
        assert block(20 * MiB, second).data_ptr() == address
        assert torch.cuda.caching_allocator_alloc(20 * MiB, stream=stream) == address
        torch.cuda.caching_allocator_delete(address)


@pytest.mark.snug
def test_a_stream_may_be_destroyed_before_its_tensors():
    for _ in range(3):
        handle = ctypes.c_void_p()
        assert driver.cuStreamCreate(ctypes.byref(handle), 1) == 0
        external = torch.cuda.ExternalStream(handle.value)
        tensors = [block(20 * MiB, external), block(20 * MiB)]
        touch(tensors[0], external)
        tensors[1].record_stream(external)
        assert driver.cuStreamDestroy_v2(handle) == 0
        del tensors
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() < 20 * MiB


@pytest.mark.pytorch_fails
def test_memory_freed_on_one_stream_serves_another(side):
    block(GiB, torch.cuda.Stream())
    torch.cuda.synchronize()
    block(GiB, side)
    assert torch.cuda.max_memory_reserved() < 1.2 * GiB


@pytest.mark.pytorch_fails
def test_a_stream_used_once_strands_nothing(side):
    block(2 * GiB, side)
    for _ in range(3):
        torch.cuda.synchronize()
        _step = [block(100 * MiB) for _ in range(10)]
    assert torch.cuda.max_memory_reserved() < 2.3 * GiB


def test_a_stalled_stream_does_not_hold_up_frees_on_a_fast_one(side):
    fast = torch.cuda.Stream()
    with busy(side):
        block(100 * MiB).record_stream(side)
        for _ in range(50):
            block(100 * MiB).record_stream(fast)
            fast.synchronize()
        assert torch.cuda.max_memory_reserved() < 600 * MiB


def test_frees_that_pile_up_behind_a_slow_stream_do_not_end_the_job(side):
    with only_free(GiB), busy(side):
        for _ in range(40):
            tensor = block(100 * MiB)
            tensor.record_stream(side)
            touch(tensor, side)
    assert stat("num_ooms") == 0


@pytest.mark.pytorch_fails
def test_alternating_streams_on_a_full_card_never_flush_the_cache(side):
    with only_free(2 * GiB):
        for _ in range(6):
            for stream in (side, torch.cuda.default_stream()):
                touch(block(1.2 * GiB, stream), stream)
    assert stat("num_device_free") == stat("num_sync_all_streams") == 0


@pytest.mark.snug
def test_a_request_that_a_pending_free_can_serve_succeeds_the_first_time(side):
    with only_free(GiB):
        block(900 * MiB)
        _kept, tensor = block(400 * MiB), block(500 * MiB)
        with busy(side):
            tensor.record_stream(side)
            touch(tensor, side)
            del tensor
            touch(block(500 * MiB))


def test_prefetching_shards_on_a_side_stream_reaches_a_steady_state(side):
    """The pattern of FSDP: gather on one stream, compute on another, reduce on a third."""
    compute, reduce = torch.cuda.current_stream(), torch.cuda.Stream()
    peaks = []
    for _ in range(12):
        for size in (24 * MiB, 96 * MiB, 50 * MiB):
            gathered = block(size, side)
            touch(gathered, side)
            compute.wait_stream(side)
            gathered.record_stream(compute)
            gradient = block(size)
            touch(gathered)
            touch(gradient)
            reduce.wait_stream(compute)
            gradient.record_stream(reduce)
            touch(gradient, reduce)
        torch.cuda.synchronize()
        peaks.append(torch.cuda.max_memory_reserved())
    assert peaks[-1] == peaks[7] < GiB
