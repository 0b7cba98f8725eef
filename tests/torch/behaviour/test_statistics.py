import pytest
import torch

from support import GiB, MiB, block, busy, cuda_free, cuda_malloc, free_bytes, only_free, stat

SIZED = "allocation segment active inactive_split allocated_bytes reserved_bytes active_bytes"
SIZED += " inactive_split_bytes requested_bytes"


def test_every_statistic_is_present_and_its_pools_add_up():
    _tensors = [block(100), block(30 * MiB)]
    stats = torch.cuda.memory_stats()
    for name in SIZED.split():
        small, large = (stats[f"{name}.{pool}_pool.current"] for pool in ("small", "large"))
        assert stats[f"{name}.all.current"] == small + large, name
        assert stats[f"{name}.all.peak"] >= small + large, name
    assert stats["num_device_alloc"] > 0
    assert stats["max_split_size"] == -1
    assert stats["num_alloc_retries"] == stats["oversize_allocations.current"] == 0


def test_sizes_are_rounded_and_split_at_one_mebibyte():
    _tensors = [block(1), block(MiB), block(MiB + 1)]
    assert stat("allocated_bytes.small_pool.allocated") == 512 + MiB
    assert stat("allocated_bytes.large_pool.allocated") == MiB + 512
    assert stat("requested_bytes.all.allocated") == 2 * MiB + 2


def test_peaks_and_totals_reset_separately():
    before = torch.cuda.memory_allocated()
    _kept = block(2 * MiB)
    block(40 * MiB)
    torch.cuda.reset_accumulated_memory_stats()
    assert stat("allocation.all.allocated") == 0
    assert torch.cuda.max_memory_allocated() == before + 42 * MiB
    torch.cuda.reset_peak_memory_stats()
    assert torch.cuda.max_memory_allocated() == before + 2 * MiB


def test_a_pending_free_is_active_but_not_allocated(side):
    with busy(side):
        block(20 * MiB).record_stream(side)
        assert stat("active_bytes.all.current") - torch.cuda.memory_allocated() == 20 * MiB


def test_reserved_bytes_are_what_the_driver_lost():
    free, reserved = free_bytes(), torch.cuda.memory_reserved()
    _tensors = [block(size) for size in (1, 5 * MiB, 300 * MiB)]
    assert torch.cuda.memory_reserved() - reserved == pytest.approx(
        free - free_bytes(), abs=4 * MiB
    )


def test_the_summary_shows_the_peak():
    block(3 * GiB)
    (line,) = (row for row in torch.cuda.memory_summary().splitlines() if "Allocated memory" in row)
    assert "3072 MiB" in line


def test_the_accelerator_interface_sees_the_same_allocator():
    tensor = block(64 * MiB)
    assert torch.accelerator.memory_allocated() == torch.cuda.memory_allocated() >= 64 * MiB
    assert torch.accelerator.get_memory_info()[1] == torch.cuda.mem_get_info()[1]
    del tensor
    torch.accelerator.empty_cache()
    assert torch.cuda.memory_reserved() < 64 * MiB


def test_the_memory_fraction_caps_reserved_bytes():
    total = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction(0.25)
    try:
        assert torch.cuda.get_per_process_memory_fraction() == pytest.approx(0.25)
        block(total * 0.24)
        with pytest.raises(torch.OutOfMemoryError):
            block(total * 0.26)
        assert torch.cuda.max_memory_reserved() <= total * 0.25
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    block(total * 0.26)


def test_empty_cache_gives_back_every_round_of_large_blocks():
    reserved = torch.cuda.memory_reserved()
    for _ in range(20):
        tensors = [block(500 * MiB) for _ in range(10)]
        del tensors
        torch.cuda.empty_cache()
        assert torch.cuda.memory_reserved() == reserved


@pytest.mark.pytorch_fails
def test_a_hidden_workspace_does_not_pin_a_large_freed_block():
    block(4 * GiB)
    square = torch.empty(8, 8, device="cuda")
    torch.nn.functional.linear(square, square)
    _survivor = block(2 * MiB)  # some versions free the workspace at once
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= 256 * MiB


@pytest.mark.pytorch_fails
def test_another_library_can_allocate_after_the_card_was_filled_and_freed():
    with only_free(2 * GiB):
        tensors = []
        with pytest.raises(torch.OutOfMemoryError):  # noqa: PT012
            while True:
                tensors.append(block(4 * MiB))
        del tensors[1:]
        torch.cuda.synchronize()
        tensors.clear()
        address = cuda_malloc(24 * MiB)
        assert address
        cuda_free(address)
