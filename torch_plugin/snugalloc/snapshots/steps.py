"""Splits a history into steps, and says whether live memory grows from one to the next."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise

from snugalloc.snapshots.model import History
from snugalloc.snapshots.sources import source_of

# The first step loads the model, and the second is the first to hold optimizer state throughout.
_WARM_UP_STEPS = 2
_LEAST_REPEATS = 4
_SLICES = 12
_LEAST_OPS_PER_SLICE = 10


class Unit(Enum):
    """What stands for a step, from the surest to the vaguest."""

    OPTIMIZER = "optimizer step"
    REPEAT = "repeat"  # of one allocation, at even gaps
    SLICE = "slice"  # an equal part of the history


@dataclass(frozen=True)
class Step:
    end: int
    trough: int  # the position at which least is live
    least: int
    most: int


@dataclass(frozen=True)
class Steps:
    steps: list[Step]
    unit: Unit

    @property
    def settled(self) -> list[Step]:
        return self.steps[_WARM_UP_STEPS:]

    @property
    def growth_per_step(self) -> int | None:
        """The mean rise of what each step keeps, or 0 unless most steps rise; None if too few."""
        kept = [step.least for step in self.settled]
        if len(kept) < 3:
            return None
        rises = sum(after > before for before, after in pairwise(kept))
        steady = 3 * rises >= 2 * (len(kept) - 1) and rises >= 2
        return max(0, kept[-1] - kept[0]) // (len(kept) - 1) if steady else 0


def find_steps(history: History) -> Steps:
    unit, ends = _ends(history)
    steps = []
    for begin, end in pairwise([history.start, *ends]):
        if live := history.live[begin:end]:
            steps.append(Step(end, begin + live.index(min(live)), min(live), max(live)))
    return Steps(steps, unit)


def _ends(history: History) -> tuple[Unit, list[int]]:
    if len(history.step_ends) >= 2:
        return Unit.OPTIMIZER, history.step_ends
    # The frees after the last allocation are the job's exit, and would hide a leak.
    last = next((at for at in reversed(range(len(history.ops))) if history.ops[at] >= 0), 0)
    if repeats := _repeats(history, last):
        return Unit.REPEAT, repeats
    length = (last - history.start) // _SLICES
    count = _SLICES if length >= _LEAST_OPS_PER_SLICE else 0
    return Unit.SLICE, [history.start + length * (number + 1) for number in range(count)]


def _repeats(history: History, last: int) -> list[int]:
    """The positions of the rarest size or source line that recurs evenly until `last`."""
    seen: dict[Hashable, list[int]] = defaultdict(list)
    for position in range(history.start, len(history.ops)):
        if (op := history.ops[position]) >= 0:
            seen[history.sizes[op]].append(position)
            seen[source_of(history.frames[op])].append(position)

    def is_regular(positions: list[int]) -> bool:
        gaps = [after - before for before, after in pairwise(positions[1:])]
        tolerance = 1.5 if len(gaps) >= 8 else 1.02  # A few gaps may be alike by chance.
        return (
            max(gaps) <= tolerance * min(gaps)
            and 2 * (positions[-1] - positions[0]) >= last - history.start
            and last - positions[-1] <= 2 * max(gaps)
        )

    candidates = sorted((p for p in seen.values() if len(p) >= _LEAST_REPEATS), key=len)
    return next(filter(is_regular, candidates), [])
