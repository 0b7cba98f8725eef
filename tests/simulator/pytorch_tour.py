"""Correct PyTorch programs, one per function. Prints how each ended, as JSON."""

import ctypes
import json
import traceback

import torch
import torch.nn.functional as F
from torch import nn

MIB = 2**20
simulator = ctypes.CDLL("libcuda.so.1")
simulator.snug_sim_counter.restype = ctypes.c_uint64


def counter(name):
    return simulator.snug_sim_counter(name.encode())


def on_gpu(*shape, **options):
    return torch.empty(shape, device="cuda", **options)


def copies_keep_their_bytes():
    host = torch.arange(1e6)
    assert torch.equal(host.cuda().clone().cpu(), host)
    assert torch.equal(host.pin_memory().cuda(non_blocking=True).to("cuda:1").cpu(), host)


def a_full_card_is_recoverable():
    try:
        on_gpu(2**40)
    except torch.OutOfMemoryError as error:
        message = str(error)
    else:
        message = "the card has no end"
    assert "total capacity of 1024.00 MiB" in message, message
    kept = on_gpu(64 * MIB, dtype=torch.uint8)
    free, total = torch.cuda.mem_get_info()
    assert total - free == torch.cuda.memory_reserved() >= kept.nbytes


def record_stream_prevents_a_race():
    side = torch.cuda.Stream()
    for step in range(30):
        batch = torch.full((MIB,), float(step)).cuda()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            copy = batch.clone()
        batch.record_stream(side)
        torch.cuda.empty_cache()
    side.synchronize()
    assert copy[-1].item() == 29


def the_judge_sees_a_missing_record_stream():
    before = counter("violations")
    batch, side = on_gpu(1000), torch.cuda.Stream()
    with torch.cuda.stream(side):
        batch.clone()
    address = batch.data_ptr()
    del batch
    assert torch.ones(1000).cuda().data_ptr() == address
    torch.cuda.synchronize()
    assert counter("violations") == before + 1
    simulator.snug_sim_reset_counters()


def a_graph_replays_its_copies():
    source, side, graph = on_gpu(1000), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        middle = source.clone()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            result = middle.clone()
        torch.cuda.current_stream().wait_stream(side)
    for value in (3.0, 4.0):
        source.copy_(torch.full((1000,), value))
        graph.replay()
        assert result[0].item() == value


def overwrite(tensors):
    tensor = tensors.get()
    tensor.copy_(tensor.cpu() + 1)
    torch.cuda.synchronize()


def another_process_shares_a_tensor():
    # Expandable segments are shared by pidfd_getfd, which containers forbid.
    torch._C._accelerator_setAllocatorSettings("expandable_segments:False")
    with torch.cuda.stream(torch.cuda.Stream()):
        context = torch.multiprocessing.get_context("spawn")
        tensor, tensors = torch.ones(1000).cuda(), context.SimpleQueue()
        child = context.Process(target=overwrite, args=(tensors,))
        child.start()
        tensors.put(tensor)
        child.join()
        assert tensor[0].item() == 2


def layers_train():
    torch.backends.cudnn.benchmark = True
    for layer, batch in [
        (nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8)), on_gpu(2, 3, 16, 16)),
        (nn.TransformerEncoderLayer(64, 2), on_gpu(8, 2, 64)),
        (nn.LSTM(8, 16, 2, dropout=0.1, bidirectional=True, proj_size=4), on_gpu(5, 3, 8)),
    ]:
        with torch.autocast("cuda"):
            layer.cuda()(batch)[0].sum().backward()
        assert all(weight.grad.shape == weight.shape for weight in layer.parameters())


def recurrent_weights_survive_flattening():
    layer = nn.GRU(5, 7, 2, bidirectional=True)
    weights = [weight.clone() for weight in layer.parameters()]
    layer.cuda()
    assert len({weight.untyped_storage().data_ptr() for weight in layer.parameters()}) == 1
    assert all(map(torch.equal, weights, (weight.cpu() for weight in layer.parameters())))


def attention_is_fused():
    query = on_gpu(1, 8, 8192, 64, dtype=torch.half)  # Its scores alone would fill the card.
    assert F.scaled_dot_product_attention(query, query, query).shape == query.shape


def other_libraries_run():
    assert torch.fft.rfft(on_gpu(4, 64)).shape == (4, 33)
    assert torch.linalg.qr(on_gpu(8, 4)).R.shape == (4, 4)
    assert on_gpu(8).erfinv().shape == (8,)  # Compiled at run time.


def the_profiler_sees_allocations():
    with torch.profiler.profile(profile_memory=True) as profile:
        kept = on_gpu(MIB // 4)
    assert max(event.device_memory_usage for event in profile.events()) == kept.nbytes


def no_rule_was_broken():
    assert counter("violations") == counter("rejected_calls") == 0


def outcome(stop):
    try:
        stop()
    except Exception:
        return traceback.format_exc()
    return "ok"


if __name__ == "__main__":
    stops = [
        the_judge_sees_a_missing_record_stream,
        copies_keep_their_bytes,
        a_full_card_is_recoverable,
        record_stream_prevents_a_race,
        a_graph_replays_its_copies,
        layers_train,
        recurrent_weights_survive_flattening,
        attention_is_fused,
        other_libraries_run,
        the_profiler_sees_allocations,
        another_process_shares_a_tensor,
        no_rule_was_broken,
    ]
    print(json.dumps({stop.__name__: outcome(stop) for stop in stops}))
