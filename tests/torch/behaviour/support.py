"""What the behaviour tests need of a GPU, whether simulated or real."""

import contextlib
import ctypes

import torch

MiB = 1 << 20
GiB = 1 << 30

driver = ctypes.CDLL("libcuda.so.1")
SIMULATED = hasattr(driver, "snug_sim_counter")
if SIMULATED:
    driver.snug_sim_counter.restype = ctypes.c_uint64


def driver_count(name):
    return driver.snug_sim_counter(name.encode())


def block(size, stream=None, device="cuda"):
    with torch.cuda.stream(stream):
        return torch.empty(int(size), dtype=torch.uint8, device=device)


def noise(size, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(256, (size,), dtype=torch.uint8, generator=generator)


def stat(name, device=None):
    return torch.cuda.memory_stats(device)[name]


def free_bytes():
    return torch.cuda.mem_get_info()[0]


def overlap(tensor, address, size):
    return tensor.data_ptr() < address + size and address < tensor.data_ptr() + tensor.nbytes


def segment_of(tensor):
    (segment,) = (
        segment
        for segment in torch.cuda.memory_snapshot()
        if overlap(tensor, segment["address"], segment["total_size"])
    )
    return segment


def cuda_malloc(size):
    """Memory that PyTorch knows nothing of; None if the card is full."""
    address = ctypes.c_uint64()
    failed = driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size))
    return None if failed else address.value


def cuda_free(address):
    assert driver.cuMemFree_v2(ctypes.c_uint64(address)) == 0


def has_legacy_ipc_handle(tensor):
    handle = ctypes.create_string_buffer(64)
    return driver.cuIpcGetMemHandle(handle, ctypes.c_uint64(tensor.data_ptr())) == 0


def touch(tensor, stream=None):
    """Queues a write to the tensor. The simulator judges these, but not PyTorch's kernels."""
    handle = ctypes.c_void_p((stream or torch.cuda.current_stream(tensor.device)).cuda_stream)
    address, size = ctypes.c_uint64(tensor.data_ptr()), ctypes.c_size_t(min(tensor.nbytes, 4096))
    assert driver.cuMemsetD8Async(address, 1, size, handle) == 0


@contextlib.contextmanager
def busy(stream):
    """Work queued on the stream inside this scope is unfinished unless the host waits for it."""
    handle = ctypes.c_void_p(stream.cuda_stream)
    with torch.cuda.stream(stream):
        if SIMULATED:
            driver.snug_sim_set_stream_state(handle, 1)
        torch.cuda._sleep(1_000_000_000)
    try:
        yield
    finally:
        if SIMULATED:
            with torch.cuda.stream(stream):
                driver.snug_sim_set_stream_state(handle, 0)
        stream.synchronize()


@contextlib.contextmanager
def only_free(size):
    """Takes all of the current card but `size`, as another program would."""
    ballast = cuda_malloc((free_bytes() - int(size)) // (2 * MiB) * (2 * MiB))
    try:
        yield
    finally:
        cuda_free(ballast)


@contextlib.contextmanager
def stitched(size=192 * MiB):
    """A tensor that snugalloc can serve only by joining two holes."""
    with only_free(2 * size + 256 * MiB):
        parts = [block(size * 3 // 4), block(size // 2), block(size * 3 // 4)]
        parts.append(block(free_bytes() - 32 * MiB))
        del parts[2], parts[0]
        yield block(size)


def capture(function, **options):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, **options):
        result = function()
    return graph, result
