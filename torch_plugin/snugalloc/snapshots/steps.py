"""Splits a history into steps, and says whether live memory grows from one to the next."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise

from snugalloc.snapshots.model import History
from snugalloc.snapshots.sources import source_of

# The first step loads the model, and the second is the first to hold optimizer state throughout.
_WARM_UP_STEPS = 2
_LEAST_REPEATS = 4


@dataclass(frozen=True)
class Step:
    end: int
    trough: int  # the position at which least is live
    least: int
    most: int


@dataclass(frozen=True)
class Steps:
    steps: list[Step]
    by_optimizer: bool  # or else guessed from a repeating allocation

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
    by_optimizer = len(history.step_ends) >= 2
    ends = history.step_ends if by_optimizer else _repeats(history)
    steps = []
    for begin, end in pairwise([history.start, *ends]):
        if live := history.live[begin:end]:
            steps.append(Step(end, begin + live.index(min(live)), min(live), max(live)))
    return Steps(steps, by_optimizer)


def _repeats(history: History) -> list[int]:
    """The positions of the rarest size or source line that recurs evenly until the end."""
    seen: dict[Hashable, list[int]] = defaultdict(list)
    last = 0
    for position in range(history.start, len(history.ops)):
        if (op := history.ops[position]) >= 0:
            last = position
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
