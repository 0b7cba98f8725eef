import gc
import sys

import pytest
import torch

import snugalloc
from snugalloc import _native


def pytest_runtest_setup(item):
    if item.get_closest_marker("snug") and not snugalloc.is_active():
        pytest.skip("PyTorch's own allocator does not have this")
    if item.get_closest_marker("pytorch_fails") and not snugalloc.is_active():
        failures = (AssertionError, torch.OutOfMemoryError)
        item.add_marker(pytest.mark.xfail(raises=failures, strict=True))


def clean_up():
    for name in ("last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
    gc.collect()
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.ipc_collect()
    for device in range(torch.cuda.device_count()):
        torch.cuda.synchronize(device)
    torch.cuda.empty_cache()
    for device in range(torch.cuda.device_count()):
        torch.cuda.reset_peak_memory_stats(device)
        torch.cuda.reset_accumulated_memory_stats(device)


@pytest.fixture(autouse=True, scope="session")
def _started():
    torch.cuda.init()
    gc.collect()
    gc.freeze()  # keeps the collection before each test quick


@pytest.fixture(autouse=True)
def _empty_card():
    clean_up()
    yield
    if snugalloc.is_active():
        _native.check_invariants()


@pytest.fixture
def history():
    torch.cuda.memory._record_memory_history(stacks="python")
    yield
    torch.cuda.memory._record_memory_history(None)


@pytest.fixture
def side():
    return torch.cuda.Stream()
