"""Some of the cases of cases.h with `torch.empty`. Prints JSON as Google Benchmark does."""

import gc
import json
import random
import time
from collections.abc import Callable, Iterator
from itertools import cycle, pairwise

import torch

LIVE = 1000
PAIRS = 10000
REPETITIONS = 5
LARGE_SHARES = {"small": 0.0, "large": 1.0, "mixed": 0.1}


def churn(sizes: str, variant: str) -> Callable[[], None]:
    def draw() -> int:
        large = random.random() < LARGE_SHARES[sizes]
        return int(2 ** (random.uniform(20, 25) if large else random.uniform(9, 20))) + large

    random.seed(0)
    requests = cycle([draw() for _ in range(4096)])
    victims = cycle(random.choices(range(LIVE), k=10007))
    streams = [torch.cuda.Stream() for _ in range(8)]  # type: ignore[no-untyped-call]
    turns, device = cycle(streams), torch.device("cuda", 0)
    blocks: list[torch.Tensor | None] = [None] * LIVE

    def pair() -> None:
        victim = next(victims)
        if variant == "8 streams":
            torch.cuda.set_stream(next(turns))
        elif variant == "record_stream" and (block := blocks[victim]) is not None:
            block.record_stream(streams[0])
            del block
        blocks[victim] = None
        blocks[victim] = torch.empty(next(requests), dtype=torch.uint8, device=device)

    for _ in range(PAIRS):
        pair()
    return pair


def repetitions(sizes: str, variant: str = "") -> Iterator[dict[str, object]]:
    pair = churn(sizes, variant)
    for _ in range(REPETITIONS):
        began = time.thread_time_ns()
        for _ in range(PAIRS):
            pair()
        mean = (time.thread_time_ns() - began) / PAIRS
        clock = []
        for _ in range(PAIRS + 1):
            clock.append(time.perf_counter_ns())
            pair()
        yield {
            "name": f"torch.empty/{sizes}, {LIVE} live" + (f", {variant}" if variant else ""),
            "run_type": "iteration",
            "threads": 1,
            "cpu_time": mean,
            "p999_ns": sorted(b - a for a, b in pairwise(clock))[-PAIRS // 1000],
        }
    del pair
    torch.cuda.set_stream(torch.cuda.default_stream())
    torch.cuda.empty_cache()


def main() -> None:
    gc.disable()
    runs = [run for sizes in LARGE_SHARES for run in repetitions(sizes)]
    runs += repetitions("mixed", "8 streams")
    runs += repetitions("mixed", "record_stream")
    if torch.cuda.get_allocator_backend() != "cudaMallocAsync":  # which keeps no history
        torch.cuda.memory._record_memory_history(stacks="python", max_entries=100000)
        runs += repetitions("mixed", "history on")
    print(json.dumps({"benchmarks": runs}))


if __name__ == "__main__":
    main()
