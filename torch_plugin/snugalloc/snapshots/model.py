"""A snapshot, with the differences between PyTorch's versions removed."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

# A stack as the file holds it, unchecked. `sources` reads the few that are shown.
Frames = object


class SnapshotError(Exception):
    """The file cannot be used. The message is one line that names the cause."""


def rounded(size: int) -> int:
    """What a request counts as in live bytes."""
    return (size + 511) & -512


@dataclass(frozen=True)
class Block:
    address: int
    size: int
    requested: int
    live: bool  # allocated, or freed while another stream still uses it
    frames: Frames


@dataclass(frozen=True)
class Segment:
    address: int
    stream: int
    pool: tuple[int, ...]
    blocks: list[Block]

    @property
    def size(self) -> int:
        return sum(block.size for block in self.blocks)


@dataclass
class History:
    """One device's allocations, preceded by those that were live when recording began.

    Allocation `n` has `sizes[n]`, `streams[n]` and `frames[n]`. In `ops`, `n` makes it and `~n`
    frees it. Every position below is an index into `ops`.
    """

    sizes: "array[int]" = field(default_factory=lambda: array("Q"))
    streams: "array[int]" = field(default_factory=lambda: array("Q"))
    frames: list[Frames] = field(default_factory=list)
    ops: list[int] = field(default_factory=list)
    start: int = 0  # the first operation that was recorded rather than rebuilt
    step_ends: list[int] = field(default_factory=list)  # of the optimizer
    reserved_changes: list[tuple[int, int]] = field(default_factory=list)  # (position, bytes)
    # The request that ended the job. It stands in `ops`, freed at once, for replays to serve.
    failed: int | None = None
    survived_failures: int = 0

    def add(self, size: int, stream: int, frames: Frames) -> int:
        self.sizes.append(size)
        self.streams.append(stream)
        self.frames.append(frames)
        return len(self.frames) - 1

    @cached_property
    def early(self) -> frozenset[int]:
        """The allocations made before recording began."""
        return frozenset(self.ops[: self.start])

    @cached_property
    def needed(self) -> int:
        """The live peak, had the failed request been served."""
        return max(self.live, default=0)

    @cached_property
    def has_stacks(self) -> bool:
        return any(self.frames)

    @cached_property
    def live(self) -> Sequence[int]:
        """The live bytes after each operation, the failed request included."""
        sizes = list(map(rounded, self.sizes))
        return list(accumulate(sizes[op] if op >= 0 else -sizes[~op] for op in self.ops))

    @cached_property
    def peak(self) -> int:
        """The position of the highest `live`."""
        return self.live.index(self.needed) if self.ops else 0

    @property
    def live_peak(self) -> int:
        """The most bytes that the job really held."""
        if self.failed is None:
            return self.needed
        failure = self.ops.index(self.failed)
        return max(max(self.live[:failure], default=0), max(self.live[failure + 1 :]))

    def live_at(self, position: int) -> list[int]:
        """The allocations that are live after that operation, oldest first."""
        ops = self.ops[: position + 1]
        freed = {~op for op in ops if op < 0}
        return [op for op in ops if op >= 0 and op not in freed]

    def trace_lines(self) -> Iterator[str]:
        """The history as a text trace, the form that the replay programs read."""
        sizes, streams, start = self.sizes, self.streams, 0
        for end in [*self.step_ends, None]:
            for op in self.ops[start:end]:
                yield f"a {op} {sizes[op]} {streams[op]}\n" if op >= 0 else f"f {~op}\n"
            if end is not None:
                yield "m 0\n"
                start = end


@dataclass(frozen=True)
class Device:
    index: int
    events: int
    segments: list[Segment]  # when the snapshot was taken
    history: History

    @property
    def has_history(self) -> bool:
        return len(self.history.ops) > self.history.start

    @property
    def reserved(self) -> int:
        return sum(segment.size for segment in self.segments)
