"""Jobs that do not fit a card of 2 GiB. Runs each in a process of its own and prints the outcomes.

The processes are forks made before CUDA starts, which spares each the import of torch.
"""

import ctypes
import json
import multiprocessing
import traceback
from multiprocessing.reduction import ForkingPickler

import pytest
import torch

import snugalloc

MiB = 1 << 20
CARD = 2048 * MiB
JOBS = {}


def job(conf="on"):
    return lambda function: JOBS.update({function.__name__: (function, conf)})


def block(mebibytes):
    return torch.empty(int(mebibytes * MiB), dtype=torch.uint8, device="cuda")


def spilled():
    return snugalloc.stats()["spilled_bytes.allocated"]


def step(share_of_card):
    return [block(share_of_card * CARD / MiB / 20) for _ in range(20)]


@job()
def live_tensors():
    step(1.2)


@job()
def huge_request():
    block(3072)


@job()
def leak():
    outputs = []
    while True:
        step(0.25)
        outputs.append(block(20))


@job("limit:1GiB")
def limit_option():
    step(0.6)


@job()
def memory_fraction():
    torch.cuda.set_per_process_memory_fraction(0.5)
    step(0.6)


@job()
def another_process():
    ctypes.CDLL("libcuda.so.1").snug_sim_set_foreign_bytes(0, ctypes.c_uint64(CARD // 2))
    step(0.6)


@job()
def one_pool_for_each_graph():
    graphs = [torch.cuda.CUDAGraph() for _ in range(3)]
    for graph in graphs:
        with torch.cuda.graph(graph):
            block(500)[:1].copy_(block(1)[:1])
    block(800)


@job()
def pending_frees_in_a_capture():
    tensor = block(1500)
    tensor.record_stream(torch.cuda.Stream())
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        del tensor
        block(1500)


@job("segments:plain")
def slivers():
    block(1800)
    pairs = [(block(2), block(16)) for _ in range(100)]
    _survivors = [survivor for survivor, _ in pairs]
    del pairs
    block(400)


@job()
def address_space():
    block(1)
    ctypes.CDLL("libcuda.so.1").snug_sim_configure(b"max_mappings:4")
    block(1500)


@job("spill:1GiB")
def spill_serves_one_oversized_batch_and_later_steps_are_on_the_card():
    step(0.9)
    assert spilled() == 0
    tensors = step(1.1)
    assert 0.1 * CARD <= spilled() <= 0.2 * CARD
    assert torch.cuda.memory_allocated() > CARD >= torch.cuda.max_memory_reserved()
    data = torch.arange(MiB).to(torch.uint8)
    for tensor in tensors:
        assert torch.equal(tensor[:MiB].copy_(data).clone().cpu(), data)
    del tensors, tensor

    before = spilled()
    for _ in range(5):
        step(0.9)
    assert spilled() == before
    torch.cuda.empty_cache()
    assert snugalloc.stats()["host_reserved_bytes.current"] == 0


@job("spill:4GiB")
def spill_shows_in_statistics_and_snapshots_apart_from_reserved():
    torch.cuda.memory._record_memory_history(stacks="python")
    tensor = block(3072)
    stats = snugalloc.stats()
    assert stats["spilled_bytes.current"] == stats["host_reserved_bytes.current"] == tensor.nbytes
    assert (torch.cuda.memory_allocated(), torch.cuda.memory_reserved()) == (tensor.nbytes, 0)
    snapshot = torch.cuda.memory._snapshot()
    assert [segment["address"] for segment in snapshot["segments"]] == [tensor.data_ptr()]
    assert "total_allocated: 3.0GiB" in torch.cuda._memory_viz.segsum(snapshot)
    del tensor
    assert snugalloc.stats()["spilled_bytes.current"] == 0


@job("spill:4GiB")
def spill_keeps_bytes_across_streams_and_devices():
    data = torch.arange(MiB)
    tensor = block(3072).view(torch.int64)[-MiB:].copy_(data)
    assert torch.equal(tensor.to("cuda:1").cpu(), data)
    assert torch.equal(tensor.copy_(data.neg().to("cuda:1")).cpu(), -data)

    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    tensor.record_stream(side)
    with torch.cuda.stream(side):
        read_late = tensor.clone()
    del tensor
    block(3072).view(torch.int64)[-MiB:].copy_(data)
    side.synchronize()
    assert torch.equal(read_late.cpu(), -data)


@job("spill:4GiB")
def spill_lets_a_model_train_that_exceeds_the_card():
    layers = (torch.nn.Linear(4096, 4096, device="cuda") for _ in range(8))
    model = torch.nn.Sequential(*layers)
    for rows in (1024, 16384, 1024):
        before = spilled()
        model(torch.empty(rows, 4096, device="cuda")).sum().backward()
        model.zero_grad()
        assert (spilled() > before) == (rows == 16384)


@job("spill:256MiB")
def spill_stops_at_its_budget():
    with pytest.raises(torch.OutOfMemoryError, match=r"(?s)budget of 256\.00 MiB.*spill:1GiB"):
        step(1.3)
    assert 0 < snugalloc.stats()["host_reserved_bytes.peak"] <= 256 * MiB


@job("spill:4GiB")
def spill_serves_neither_a_capture_nor_another_process():
    with pytest.raises(RuntimeError, match="spilled to host memory"):
        ForkingPickler.dumps(block(3072))
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        block(1)[:1].copy_(block(1)[:1])
        with pytest.raises(torch.OutOfMemoryError, match="never spilled"):
            block(3072)


@job()
def spill_refuses_a_budget_that_the_machine_cannot_back():
    with pytest.raises(RuntimeError, match="choose a smaller budget"):
        snugalloc.enable("spill:4000GiB")
    block(1)


def outcome(name):
    function, conf = JOBS[name]
    try:
        snugalloc.enable(conf)
        function()
    except torch.OutOfMemoryError as error:
        return str(error)
    except BaseException:
        return traceback.format_exc()
    return "finished"


if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        print(json.dumps({name: pool.apply(outcome, (name,)) for name in JOBS}))
