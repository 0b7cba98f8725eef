import os
import threading

import pytest
import torch

import snugalloc
from support import GiB, MiB, block, free_bytes, noise, stat, stitched


def test_the_intended_allocator_is_in_place():
    assert snugalloc.is_active() == ("SNUG_ALLOC_CONF" in os.environ)
    assert torch.cuda.get_allocator_backend() == "native"


def test_an_empty_tensor_takes_no_memory():
    assert block(0).data_ptr() == 0
    assert stat("allocation.all.allocated") == 0


def test_live_tensors_are_aligned_and_keep_their_bytes():
    sizes = [1, 511, 513, 70_000, MiB, MiB + 1, 3 * MiB] * 3
    tensors = [noise(size, seed).cuda() for seed, size in enumerate(sizes)]
    for seed, tensor in enumerate(tensors):
        assert tensor.data_ptr() % 512 == 0
        assert torch.equal(tensor.cpu(), noise(tensor.numel(), seed))


@pytest.mark.snug
def test_a_stitched_tensor_keeps_its_bytes():
    with stitched() as tensor:
        assert snugalloc.stats()["stitched_bytes.current"] >= tensor.nbytes
        data = noise(MiB).repeat(tensor.nbytes // MiB)
        assert torch.equal(tensor.copy_(data).cpu(), data)


def test_resizing_and_lazy_cloning_keep_the_bytes():
    data = noise(1000)
    tensor = data.cuda().resize_(5 * MiB)
    clone = tensor._lazy_clone()
    clone[:1000].copy_(noise(1000, seed=1))
    assert clone.data_ptr() != tensor.data_ptr()
    assert torch.equal(tensor[:1000].cpu(), data)


def test_threads_allocate_and_free_each_others_tensors():
    before = torch.cuda.memory_allocated()
    shared = [block(1)]

    def work(seed):
        stream = torch.cuda.Stream()
        for step in range(500):
            shared.append(block(1 + (seed + step) * 7919 % (3 * MiB), stream))
            shared.pop(0)

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    shared.clear()
    assert stat("allocation.all.allocated") == 2001
    assert torch.cuda.memory_allocated() == before


def test_raw_allocations_are_counted_and_freed_once():
    before = torch.cuda.memory_allocated()
    address = torch.cuda.caching_allocator_alloc(1000)
    assert torch.cuda.memory_allocated() == before + 1024
    torch.cuda.caching_allocator_delete(address)
    assert torch.cuda.memory_allocated() == before
    with pytest.raises(RuntimeError, match="pointer"):
        torch.cuda.caching_allocator_delete(address)


def test_with_caching_off_memory_comes_from_the_driver_and_returns_at_once():
    cached = block(MiB)
    free = free_bytes()
    torch.cuda.memory.caching_allocator_enable(False)
    try:
        tensor = block(GiB)
        assert free_bytes() <= free - GiB
        del tensor, cached
        assert free_bytes() == free
    finally:
        torch.cuda.memory.caching_allocator_enable(True)
    assert stat("allocation.all.allocated") == stat("allocation.all.freed") == 1


def test_a_convolution_trains_with_cudnn_benchmarking_on():
    layer = torch.nn.Conv2d(8, 16, 3).cuda()
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        layer(torch.empty(4, 8, 32, 32, device="cuda")).sum().backward()
    assert layer.weight.grad.shape == layer.weight.shape
    assert stat("num_ooms") == 0


def test_the_sanitizer_hears_of_each_allocation(run_python):
    # The hooks cannot be turned off again, hence the process.
    source = """
        import torch, torch.cuda._gpu_trace as trace
        torch._C._activate_gpu_trace()
        made, freed = [], []
        trace.register_callback_for_memory_allocation(made.append)
        trace.register_callback_for_memory_deallocation(freed.append)
        address = torch.empty(10, device="cuda").data_ptr()
        assert made == freed == [address]
    """
    run_python(source, allocator="snug" if snugalloc.is_active() else None)
