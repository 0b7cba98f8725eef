import pytest
import torch

import snugalloc
from support import MiB, block, busy, noise, stitched, touch

pytestmark = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")


def test_each_device_has_its_own_statistics():
    before = torch.cuda.memory_allocated(0)
    tensor = block(10 * MiB, device="cuda:1")
    assert tensor.device.index == 1
    assert (torch.cuda.memory_allocated(0), torch.cuda.memory_allocated(1)) == (before, 10 * MiB)


def test_tensors_made_before_and_after_peer_access_cross_both_ways():
    data = noise(3 * MiB)
    early = data.to("cuda:0")
    assert torch.equal(early.to("cuda:1").to("cuda:0").cpu(), data)
    late = block(200 * MiB, device="cuda:1")[-data.numel() :]
    assert torch.equal(late.copy_(early).cpu(), data)


@pytest.mark.snug
def test_a_stitched_tensor_crosses_devices():
    with stitched() as tensor:
        assert snugalloc.stats(0)["stitched_bytes.current"] > 0
        data = noise(MiB).repeat(tensor.nbytes // MiB)
        assert torch.equal(tensor.copy_(data.to("cuda:1")).to("cuda:1").cpu(), data)


def test_empty_cache_waits_for_work_on_a_device_that_is_not_current():
    stream = torch.cuda.Stream(device=1)
    with busy(stream):
        tensor = block(100 * MiB, stream, "cuda:1")
        with torch.cuda.device(1):
            touch(tensor, stream)
        del tensor
        torch.cuda.empty_cache()
        assert stream.query()
    assert torch.cuda.memory_reserved(1) == 0


def test_replicas_that_reduce_into_buckets_reach_a_steady_state():
    """The pattern of DDP: long-lived buckets, and gradients copied to them on a side stream."""
    buckets = [block(25 * MiB, device="cuda:0") for _ in range(2)]
    reducer = torch.cuda.Stream(device=1)
    peaks = []
    for step in range(10):
        for bucket in buckets:
            gradient = noise(MiB, step).to("cuda:1")
            reducer.wait_stream(torch.cuda.current_stream(1))
            gradient.record_stream(reducer)
            with torch.cuda.stream(reducer):
                bucket[:MiB].copy_(gradient, non_blocking=True)
        assert torch.equal(buckets[1][:MiB].cpu(), noise(MiB, step))
        peaks.append(torch.cuda.max_memory_reserved(1))
    assert peaks[-1] == peaks[4]
