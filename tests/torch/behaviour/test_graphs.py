import contextlib
import ctypes
import functools
import gc
import threading

import pytest
import torch

from support import GiB, MiB, block, capture, driver, noise, overlap, segment_of, stat, touch

pytestmark = pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")


def temporary(size, stream=None):
    tensor = block(size, stream)
    touch(tensor, stream)
    return tensor.data_ptr()


def test_a_replay_goes_through_the_temporaries_of_its_capture():
    source, result = block(3 * MiB), block(3 * MiB)
    graph, _ = capture(lambda: result.copy_(source.clone()))
    torch.cuda.empty_cache()
    bystanders = [noise(3 * MiB, seed=9).cuda() for _ in range(8)]
    for seed in range(2):
        source.copy_(noise(3 * MiB, seed))
        graph.replay()
        assert torch.equal(result.cpu(), noise(3 * MiB, seed))
    assert all(torch.equal(other.cpu(), noise(3 * MiB, seed=9)) for other in bystanders)


def test_a_graph_keeps_its_memory_until_it_dies():
    graph, address = capture(lambda: temporary(GiB))
    torch.cuda.empty_cache()
    assert not overlap(block(GiB), address, GiB)
    graph.replay()
    del graph
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() < 64 * MiB


def test_a_freed_workspace_that_a_graph_still_writes_stays_with_its_stream(side):
    """PyTorch frees a stream's cuBLAS workspace when any one graph of that stream dies."""
    workspace = block(32 * MiB, side)
    address = workspace.data_ptr()
    graph, _ = capture(functools.partial(touch, workspace), stream=side)
    del workspace
    torch.cuda.synchronize()
    tensors = [block(30 * MiB) for _ in range(3)]
    assert not any(overlap(tensor, address, 32 * MiB) for tensor in tensors)
    graph.replay()


def test_an_output_outlives_its_graph():
    source = noise(2 * MiB).cuda()
    graph, output = capture(source.clone)
    assert segment_of(output)["segment_pool_id"] == graph.pool()
    graph.replay()
    del graph
    torch.cuda.empty_cache()
    assert torch.equal(output.cpu(), source.cpu())


def test_graphs_that_share_a_pool_cost_one_peak():
    pool = torch.cuda.graph_pool_handle()
    _graphs = [capture(lambda: temporary(500 * MiB), pool=pool) for _ in range(8)]
    assert torch.cuda.memory_reserved() < 600 * MiB


@pytest.mark.parametrize(
    "sizes",
    [pytest.param([1, 2, 3, 4], marks=pytest.mark.pytorch_fails), [4, 3, 2, 1]],
    ids=["rising", "falling"],
)
def test_a_shared_pool_costs_its_peak_in_any_capture_order(sizes):
    pool = torch.cuda.graph_pool_handle()
    graphs = [capture(lambda size=size: temporary(size * GiB), pool=pool)[0] for size in sizes]
    assert torch.cuda.memory_reserved() < 4.1 * GiB
    for graph in graphs:
        graph.replay()


def test_a_capture_may_fork_to_a_side_stream(side):
    def fork_and_join():
        origin = torch.cuda.current_stream()
        shared = block(20 * MiB)
        side.wait_stream(origin)
        shared.record_stream(side)
        touch(shared, side)
        address = shared.data_ptr()
        del shared
        on_side, on_origin = block(20 * MiB, side), block(20 * MiB)
        touch(on_origin)
        origin.wait_stream(side)
        return address, on_side, on_origin

    graph, (address, on_side, on_origin) = capture(fork_and_join)
    assert not overlap(on_origin, address, 20 * MiB)
    assert segment_of(on_side)["segment_pool_id"] == graph.pool()
    graph.replay()


def test_a_capture_on_an_external_stream_reuses_its_temporaries():
    handle = ctypes.c_void_p()
    assert driver.cuStreamCreate(ctypes.byref(handle), 1) == 0
    stream = torch.cuda.ExternalStream(handle.value)
    graph, _ = capture(lambda: [temporary(50 * MiB) for _ in range(4)], stream=stream)
    assert torch.cuda.memory_reserved() < 100 * MiB
    graph.replay()


def churn():
    """Gives the allocator every reason to fence, poll and unmap."""
    streams = [torch.cuda.Stream(priority=-1) for _ in range(2)]
    for step in range(12):
        block((100 + step) * MiB, streams[step % 2])


def test_another_thread_may_allocate_during_a_capture():
    def allocate_meanwhile():
        thread = threading.Thread(target=churn)
        thread.start()
        thread.join()
        temporary(MiB)

    churn()
    graph, _ = capture(allocate_meanwhile, capture_error_mode="thread_local")
    graph.replay()
    assert stat("allocation.large_pool.allocated") == 24


def test_a_capture_that_pytorch_does_not_know_of_survives_inside_a_pool(side):
    pool, graph = torch.cuda.MemPool(), ctypes.c_void_p()
    handle = ctypes.c_void_p(side.cuda_stream)
    churn()
    with torch.cuda.use_mem_pool(pool):
        assert driver.cuStreamBeginCapture_v2(handle, 2) == 0
        temporary(200 * MiB, side)
    churn()
    assert driver.cuStreamEndCapture(handle, ctypes.byref(graph)) == 0
    assert driver.cuGraphDestroy(graph) == 0


def test_a_pool_entered_during_a_capture_wins_and_the_capture_goes_on():
    def body():
        with torch.cuda.use_mem_pool(pool):
            inside = block(5 * MiB)
        churn()
        return inside, block(5 * MiB).copy_(inside)

    pool = torch.cuda.MemPool()
    graph, tensors = capture(body, capture_error_mode="relaxed")
    assert [segment_of(tensor)["segment_pool_id"] for tensor in tensors] == [pool.id, graph.pool()]
    graph.replay()


def test_running_out_of_memory_does_not_invalidate_a_capture():
    def overreach():
        with pytest.raises(torch.OutOfMemoryError):
            block(torch.cuda.get_device_properties(0).total_memory - MiB)
        return block(MiB).copy_(source)

    source = noise(MiB).cuda()
    graph, output = capture(overreach)
    graph.replay()
    assert torch.equal(output.cpu(), source.cpu())


def raise_an_error():
    raise RuntimeError("from the model")


@pytest.mark.parametrize(
    "failure", [raise_an_error, pytest.param(torch.cuda.synchronize, marks=pytest.mark.snug)]
)
def test_a_failed_capture_leaves_nothing_behind(failure):
    if failure is torch.cuda.synchronize and torch.__version__.startswith("2.13."):
        pytest.skip("this version keeps a reference to the pool of an invalidated capture")
    with torch.cuda.stream(torch.cuda.current_stream()), pytest.raises(RuntimeError):
        capture(lambda: (temporary(GiB), failure()))
    with contextlib.suppress(RuntimeError):  # CUDA reports the failure once more
        block(1).zero_()
    gc.collect()
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() < 64 * MiB
    capture(lambda: temporary(MiB))[0].replay()


def test_a_checkpoint_brings_back_its_tensors_after_the_pool_has_grown():
    pool = torch.cuda.graph_pool_handle()
    _first, outputs = capture(lambda: [block(n) for n in (600, 3 * MiB, 70 * MiB)], pool=pool)
    addresses = [output.data_ptr() for output in outputs]
    state = torch._C._cuda_getCheckpointState(0, pool)
    allocated = torch.cuda.memory_allocated()
    assert torch._C._cuda_checkPoolLiveAllocations(0, pool, set(addresses))

    construct = torch._C._construct_storage_from_data_pointer
    revived = [construct(output.data_ptr(), output.device, output.nbytes) for output in outputs]
    storages = [storage._cdata for storage in revived]
    del outputs
    _second, later = capture(lambda: [block(n) for n in (2000, 200 * MiB)], pool=pool)
    assert not torch._C._cuda_checkPoolLiveAllocations(0, pool, set(addresses))

    stale = [tensor.untyped_storage()._cdata for tensor in later]
    torch._C._cuda_setCheckpointPoolState(0, state, stale, storages)
    assert torch._C._cuda_checkPoolLiveAllocations(0, pool, set(addresses))
    generator_state = 1024  # which 2.12 allocates for each graph
    assert 0 <= torch.cuda.memory_allocated() - allocated <= generator_state
    assert all(torch._C._has_Standard_Deleter(storage) for storage in storages)
    del revived
    assert torch._C._cuda_checkPoolLiveAllocations(0, pool, set())


def test_graph_trees_record_replay_and_branch():
    """The machinery of `reduce-overhead`, around a function that needs no compiler."""
    from torch._inductor import config, cudagraph_trees

    def graphed(function, static=()):
        options = {"device_index": 0, "is_backward": False, "is_inference": True}
        options["stack_traces"] = [None]
        return cudagraph_trees.cudagraphify_impl(function, [source], static, **options)

    source = noise(2 * MiB).cuda()
    with config.patch({"triton.slow_path_cudagraph_asserts": True}):
        root = graphed(lambda inputs: [inputs.pop().clone()], static=(0,))
        branches = [graphed(lambda inputs, n=n: [inputs.pop()[:n].clone()]) for n in (999, MiB)]
        for step in range(8):
            cudagraph_trees.mark_step_begin()
            source.copy_(noise(2 * MiB, step))
            (output,) = branches[step // 4](root([source]))
            assert torch.equal(output.cpu(), noise(2 * MiB, step)[: output.numel()])
            del output
        (tree,) = cudagraph_trees.get_manager(0).get_roots()
        assert tree.num_descendants() == 2
    del tree
    cudagraph_trees.reset_cudagraph_trees()


def test_a_model_compiled_to_reduce_overhead_trains_through_graphs(monkeypatch, tmp_path):
    from torch._inductor import config, cudagraph_trees

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    # Matrix products alone leave Triton nothing to compile.
    layers = (torch.nn.Linear(512, 512, bias=False, device="cuda") for _ in range(2))
    model = torch.compile(torch.nn.Sequential(*layers), mode="reduce-overhead")
    batch, reserved = torch.empty(64, 512, device="cuda"), []
    with config.patch(compile_threads=1, fx_graph_cache=False):
        for _ in range(6):
            model(batch).backward(batch)
            model.zero_grad()
            reserved.append(torch.cuda.memory_reserved())
    assert [root.num_descendants() for root in cudagraph_trees.get_manager(0).get_roots()] == [1]
    assert reserved[-1] == reserved[2]
    torch._dynamo.reset()
