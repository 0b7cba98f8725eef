"""Usage: python -m bench.workloads NAME STEPS TRACE

Runs one PyTorch job, on a real or a simulated GPU, and writes its allocations as a text trace.
No job looks at a computed value, so each makes the same requests on either.
"""

import random
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import cast

import torch
from examples.train import LONGEST, Block, LanguageModel, feed_forward
from torch import Tensor, nn
from torch.nn import functional

# A snapshot shows neither steps nor `record_stream`: their lines, by the allocations before them.
_notes: dict[int, list[str]] = defaultdict(list)


def _note(line: str) -> None:
    _notes[torch.cuda.memory_stats_as_nested_dict()["allocation"]["all"]["allocated"]].append(line)


def _record_stream(tensor: Tensor, stream: torch.cuda.Stream) -> None:
    tensor.record_stream(stream)
    _note(f"r {tensor.untyped_storage().data_ptr()} {stream.cuda_stream}\n")


def _train(model: nn.Module, loss_of_batch: Callable[[], Tensor]) -> Iterator[None]:
    optimizer = torch.optim.AdamW(model.parameters())
    while True:
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = loss_of_batch()
        torch.autograd.backward(loss)
        with torch.device("cpu"):  # where the step counters belong
            optimizer.step()
        optimizer.zero_grad()
        yield


def _tokens(batch: int, length: int) -> Tensor:
    return torch.zeros(batch, length, dtype=torch.long)


def llm_training() -> Iterator[None]:
    """Each batch is padded to its longest sequence."""
    model = LanguageModel(layers=12, width=1536)
    return _train(model, lambda: model(_tokens(6, random.randint(150, LONGEST))))


def experts() -> Iterator[None]:
    """Each layer routes a different number of tokens to each of its experts."""

    class Mixture(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.experts = nn.ModuleList(feed_forward(768) for _ in range(6))

        def forward(self, x: Tensor) -> Tensor:
            rows = x.flatten(0, 1)
            cuts = [0, *sorted(random.sample(range(1, len(rows)), 5)), len(rows)]
            routed = (rows.index_select(0, torch.arange(a, b)) for a, b in pairwise(cuts))
            outputs = [expert(part) for expert, part in zip(self.experts, routed, strict=True)]
            return torch.cat(outputs).view_as(x)

    model = LanguageModel(layers=6, width=768)
    for block in model.blocks:
        block.feed = Mixture()
    return _train(model, lambda: model(_tokens(16, 1025)))


def generation() -> Iterator[None]:
    """One step is a batch of prompts and their answers. The caches grow by copying."""
    model = LanguageModel(layers=16, width=2048).bfloat16().requires_grad_(False)
    while True:
        tokens = _tokens(random.randint(4, 40), random.randint(200, LONGEST))
        caches: dict[int, Tensor] = {}
        for _ in range(20):
            x = model.words(tokens)
            for layer, block in enumerate(cast(list[Block], model.blocks)):
                heads = block.heads(x)
                past = [caches[layer]] if layer in caches else []
                caches[layer] = torch.cat([*past, heads[1:]], dim=3)
                attended = functional.scaled_dot_product_attention(heads[0], *caches[layer])
                x = block.finish(x, attended)
            tokens = model.predict(x[:, -1:]).argmax(-1)
        yield


class _Segmenter(nn.Module):
    """One level of a U-Net for volumes, with all the levels below it."""

    def __init__(self, inputs: int, width: int, levels: int) -> None:
        super().__init__()
        self.encode = self._stage(inputs, width)
        self.below = _Segmenter(width, 2 * width, levels - 1) if levels > 1 else None
        self.decode = self._stage(3 * width if self.below else width, width)

    @staticmethod
    def _stage(inputs: int, width: int) -> nn.Module:
        return nn.Sequential(
            nn.Conv3d(inputs, width, 3, padding=1), nn.GroupNorm(8, width), nn.SiLU()
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.encode(x)
        if self.below:
            coarse = self.below(functional.max_pool3d(x, 2))
            x = torch.cat([x, functional.interpolate(coarse, size=x.shape[2:])], dim=1)
        return cast(Tensor, self.decode(x))


def segmentation() -> Iterator[None]:
    """Whole scans, each of its own size."""
    model = _Segmenter(1, 24, levels=5)
    sides = range(96, 209, 16)
    return _train(model, lambda: model(torch.empty(1, 1, *random.choices(sides, k=3))).mean())


def large_segmentation() -> Iterator[None]:
    """Batches of one shape, for a card that is too small for them."""
    model = _Segmenter(1, 32, levels=5)
    return _train(model, lambda: model(torch.empty(2, 1, 192, 192, 192)).mean())


def serving() -> Iterator[None]:
    """One step is a request, on whichever of six streams is next."""
    model = LanguageModel(layers=8, width=1024).bfloat16().requires_grad_(False)
    streams = [torch.cuda.Stream() for _ in range(6)]  # type: ignore[no-untyped-call]
    while True:
        with torch.cuda.stream(random.choice(streams)):
            model(_tokens(random.randint(1, 16), random.randint(32, 1024)))
        yield


def sharded_prefetch() -> Iterator[None]:
    """As FSDP: one stream gathers the next layer's weights, and another reduces its gradients."""
    ranks, width, compute = 8, 4096, torch.cuda.current_stream()
    gathering, reducing = (torch.cuda.Stream() for _ in range(2))  # type: ignore[no-untyped-call]
    shards = [torch.zeros(8 * width * width // ranks) for _ in range(24)]

    def gather(shard: Tensor) -> Tensor:
        with torch.cuda.stream(gathering):
            return shard.bfloat16().repeat(ranks).view(2, 4 * width, width)

    def prefetched(order: list[Tensor]) -> Iterator[Tensor]:
        ahead = gather(order[0])
        for following in [*order[1:], None]:
            compute.wait_stream(gathering)
            weights = ahead
            _record_stream(weights, compute)
            if following is not None:
                ahead = gather(following)
            yield weights

    def layer(x: Tensor, weights: Tensor) -> Tensor:
        return x + functional.gelu(x @ weights[0].T) @ weights[1]

    while True:
        saved = [torch.zeros(random.randint(2000, 8000), width, dtype=torch.bfloat16)]
        saved.extend(layer(saved[-1], weights) for weights in prefetched(shards))
        upstream = saved.pop()
        for shard, weights in zip(shards[::-1], prefetched(shards[::-1]), strict=True):
            inputs = saved.pop().requires_grad_(), weights.requires_grad_()
            upstream, gradient = torch.autograd.grad(layer(*inputs), inputs, upstream)
            reducing.wait_stream(compute)
            _record_stream(gradient, reducing)
            with torch.cuda.stream(reducing):
                shard -= gradient.float().view(ranks, -1).mean(0)
        gathering.wait_stream(reducing)
        yield


def _trace_lines() -> Iterator[str]:
    allocations = 0
    for event in torch.cuda.memory._snapshot()["device_traces"][0]:
        if event["action"] == "alloc":
            yield f"a {event['addr']} {event['size']} {event['stream']}\n"
            allocations += 1
            yield from _notes[allocations]
        elif event["action"] == "free_requested":
            yield f"f {event['addr']}\n"


def main(name: str, steps: str, trace: str) -> None:
    random.seed(name)
    torch.cuda.memory._record_memory_history(context=None)
    with torch.device("cuda"):
        job = globals()[name]()
        for _ in range(int(steps)):
            next(job)
            _note("m 0\n")
    Path(trace).write_text("".join(_trace_lines()))


if __name__ == "__main__":
    main(*sys.argv[1:])
