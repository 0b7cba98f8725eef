"""Small traces that are hard on allocators. A seed varies each one's sizes and order."""

import math
import random
from collections import deque
from collections.abc import Callable

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


class Writer(random.Random):
    """Collects the lines of a trace. A block is named by the number of its line."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.lines: list[str] = []

    def size(self, least: float, most: float) -> int:
        """Log-uniform, as tensor sizes roughly are."""
        return int(math.exp(self.uniform(math.log(least), math.log(most))))

    def allocate(self, size: int, stream: int = 0) -> int:
        self.lines.append(f"a {len(self.lines)} {size} {stream}\n")
        return len(self.lines) - 1

    def free(self, blocks: list[int]) -> None:
        self.lines += (f"f {block}\n" for block in blocks)


def _comb(trace: Writer, tooth: int, gap: int, count: int) -> None:
    """Survivors at even distances in memory that was one block, then a request for all the gaps."""
    trace.free([trace.allocate(count * (tooth + gap))])
    blocks = [trace.allocate(size) for size in [tooth, gap] * count]
    trace.free(blocks[1::2])
    trace.allocate(count * gap)


def fine_comb(trace: Writer) -> None:
    _comb(trace, trace.size(1.2 * MIB, 3 * MIB), trace.size(8 * MIB, 24 * MIB), 400)


def coarse_comb(trace: Writer) -> None:
    _comb(trace, trace.size(20 * MIB, 70 * MIB), trace.size(120 * MIB, 300 * MIB), 200)


def rising_phases(trace: Writer) -> None:
    """Each phase asks for larger blocks than the last, and one block in twenty outlives it."""
    size = trace.size(96 * KIB, 160 * KIB)
    while size < GIB:
        blocks = [trace.allocate(size) for _ in range(min(2000, 6 * GIB // size))]
        trace.free([block for block in blocks if trace.random() > 0.05])
        size = int(size * trace.uniform(2.2, 3.4))


def growing_batches(trace: Writer) -> None:
    """A search for the largest batch: every activation grows, and each try leaves a result."""
    per_sample = [trace.size(MIB, 40 * MIB) for _ in range(30)]
    for batch in range(4, 64, 3):
        activations = [trace.allocate(batch * size) for size in per_sample]
        trace.allocate(trace.size(2 * MIB, 12 * MIB))
        trace.free(activations[::-1])


def appended_buffers(trace: Writer) -> None:
    """Buffers that grow in random order, each by being copied into a larger one."""
    buffers = [(trace.allocate(MIB), MIB) for _ in range(40)]
    for _ in range(6000):
        block, size = buffers.pop(trace.randrange(len(buffers)))
        size += trace.size(64 * KIB, 2 * MIB)
        buffers.append((trace.allocate(size), size))
        trace.free([block])


def prefetch_queue(trace: Writer) -> None:
    """First in, first out, with sizes over three orders of magnitude."""
    queue: deque[int] = deque()
    for _ in range(4000):
        queue.append(trace.allocate(trace.size(512 * KIB, 512 * MIB)))
        if len(queue) > 48:
            trace.free([queue.popleft()])


def mixed_lifetimes(trace: Writer) -> None:
    """Most blocks die young and a few grow old, whatever their size."""
    deaths: dict[int, list[int]] = {}
    for now in range(12000):
        death = now + trace.size(1, 6000)
        deaths.setdefault(death, []).append(trace.allocate(trace.size(KIB, 128 * MIB)))
        trace.free(deaths.pop(now, []))


def scalars_among_temporaries(trace: Writer) -> None:
    """A few kept bytes after every burst of small temporaries, and then large blocks."""
    temporaries = []
    for _ in range(600):
        temporaries += [trace.allocate(trace.size(128 * KIB, MIB)) for _ in range(4)]
        trace.allocate(4)
    trace.free(temporaries)
    for _ in range(12):
        trace.allocate(trace.size(64 * MIB, 128 * MIB))


def stream_relay(trace: Writer) -> None:
    """Four streams in turn use the same amount of memory, each in pieces of its own size."""
    total = trace.size(3 * GIB, 5 * GIB)
    for stream in [0, 1, 2, 3] * 4:
        pieces = 3 ** (stream + 1)
        trace.free([trace.allocate(total // pieces, stream) for _ in range(pieces)])


PATTERNS: list[Callable[[Writer], None]] = [
    fine_comb,
    coarse_comb,
    rising_phases,
    growing_batches,
    appended_buffers,
    prefetch_queue,
    mixed_lifetimes,
    scalars_among_temporaries,
    stream_relay,
]


def text_of(pattern: Callable[[Writer], None], seed: int) -> str:
    trace = Writer(f"{pattern.__name__}/{seed}")
    pattern(trace)
    return "".join(trace.lines)
