"""Usage: data_checks.py CHECK...   Each needs snugalloc under a limit of 400 MiB.

Data moves by copies, which the simulated GPU can carry out too. The kernels in between leave it as
it is, so on a real GPU they test the same addresses without changing what is expected.
"""

import random
import sys
from concurrent.futures import ThreadPoolExecutor

import torch

import snugalloc

MIB = 1 << 20
DELAY_CYCLES = 200_000_000  # about a tenth of a second


def expected(size, seed):
    return torch.arange(size // 8) + (seed << 32)


def filled(size, seed):
    return expected(size, seed).cuda().bitwise_not_().bitwise_not_()


def verify(tensor, seed):
    wrong = (tensor.cpu() != expected(tensor.nbytes, seed)).nonzero()
    assert not len(wrong), f"block {seed} has {len(wrong)} wrong words, the first at {wrong[0]}"


def stitched():
    blocks = {seed: filled(23 * MIB, seed) for seed in range(16)}
    for seed in range(0, 16, 2):
        del blocks[seed]
    # The same bytes serve now through a view, now at home.
    for seed, sizes in enumerate([[150], [20] * 8, [70, 90], [150]], 1):
        newer = {100 * seed + i: filled(size * MIB, 100 * seed + i) for i, size in enumerate(sizes)}
        assert snugalloc.stats()["stitched_bytes.peak"] > 0
        for name in [*blocks, *newer]:
            verify((blocks | newer)[name], name)
        del newer


def _reuse_under_a_slow_reader(owner, reader):
    """A fourth block does not fit, so the block that `reader` has yet to read must be reused."""
    size = 120 * MIB
    result, poison = filled(size, 0), filled(size, 1)
    with torch.cuda.stream(owner):
        source = filled(size, 2)
    torch.cuda.synchronize()
    with torch.cuda.stream(reader):
        torch.cuda._sleep(DELAY_CYCLES)
        result.copy_(source)
    source.record_stream(reader)
    del source
    successor = poison.clone()
    torch.cuda.synchronize()
    verify(result, 2)
    verify(successor, 1)


def across_streams():
    side = torch.cuda.Stream()
    _reuse_under_a_slow_reader(owner=side, reader=side)


def record_stream():
    _reuse_under_a_slow_reader(owner=torch.cuda.current_stream(), reader=torch.cuda.Stream())


def threads():
    def churn(thread):
        draw, blocks = random.Random(thread), []
        with torch.cuda.stream(torch.cuda.Stream()):
            for seed in range(1000 * thread, 1000 * thread + 120):
                source = filled(int(2 ** draw.uniform(9, 24)), seed)
                torch.cuda._sleep(DELAY_CYCLES // 100)
                blocks.append((source.clone(), seed))
                del source
                if len(blocks) > 3:
                    verify(*blocks.pop(draw.randrange(len(blocks))))

    fences = snugalloc.stats()["num_fences"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))
    assert snugalloc.stats()["num_fences"] > fences, "no memory changed streams"


if __name__ == "__main__":
    torch.cuda.init()
    for check in sys.argv[1:]:
        globals()[check]()
        torch.cuda.empty_cache()
        assert torch.cuda.memory_reserved() == 0
        print(check, "ok", flush=True)
