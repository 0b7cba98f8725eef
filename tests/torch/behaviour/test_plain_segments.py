import ctypes
import threading

import pytest
import torch

import snugalloc
from support import MiB, block, capture, driver, has_legacy_ipc_handle, segment_of


def test_a_plain_tensor_has_a_legacy_ipc_handle_even_in_a_graph():
    block(100 * MiB)
    with snugalloc.plain_segments():
        tensors = [block(100), block(30 * MiB)]
        _graph, captured = capture(lambda: block(MiB).copy_(tensors[1][:MiB]))
    assert all(has_legacy_ipc_handle(tensor) for tensor in [*tensors, captured])


def test_a_plain_tensor_lies_in_one_driver_allocation():
    with snugalloc.plain_segments():
        tensor = block(100 * MiB)
    base, size = ctypes.c_uint64(), ctypes.c_size_t()
    address = ctypes.c_uint64(tensor.data_ptr())
    assert driver.cuMemGetAddressRange_v2(ctypes.byref(base), ctypes.byref(size), address) == 0
    assert base.value + size.value >= tensor.data_ptr() + tensor.nbytes
    assert not segment_of(tensor)["is_expandable"]


@pytest.mark.snug
def test_the_scope_nests_and_covers_only_its_own_thread():
    tensors = []
    with snugalloc.plain_segments():
        with snugalloc.plain_segments():
            thread = threading.Thread(target=lambda: tensors.append(block(100)))
            thread.start()
            thread.join()
        tensors.append(block(100))
    tensors.append(block(100))
    assert [has_legacy_ipc_handle(tensor) for tensor in tensors] == [False, True, False]


def test_expandable_segments_can_be_toggled_at_run_time():
    tensors = []
    try:
        for settings in ("expandable_segments:True", "expandable_segments:False", ""):
            torch._C._accelerator_setAllocatorSettings(settings)
            tensors.append(block(500 * MiB))
    finally:
        torch._C._accelerator_setAllocatorSettings(f"expandable_segments:{snugalloc.is_active()}")
    assert [has_legacy_ipc_handle(tensor) for tensor in tensors] == [False, True, True]
