"""Groups live blocks by the source line that allocated them."""

from collections.abc import Iterable
from dataclasses import dataclass

from snugalloc.cli.text import counted, size
from snugalloc.snapshots import Device, History
from snugalloc.snapshots.model import Frames, rounded
from snugalloc.snapshots.sources import Source, source_of
from snugalloc.snapshots.steps import Steps, Unit, find_steps


@dataclass
class Group:
    source: Source
    bytes: int = 0
    blocks: int = 0
    largest: int = 0
    frames: Frames = None  # of the largest block


def origin(history: History, frames: Frames, requested: int, early: bool) -> Source:
    """Where no stacks were recorded, a block's size is the best clue to what it is."""
    if not history.has_stacks:
        return Source("", 0, f"(no stack recorded) blocks of {size(rounded(requested))}")
    if early and not frames:
        return Source("", 0, "(no stack; allocated before recording)")
    return source_of(frames)


def origin_of(history: History, allocation: int) -> Source:
    early = allocation in history.early
    source = origin(history, history.frames[allocation], history.sizes[allocation], early)
    if allocation == history.failed:
        return source._replace(function=f"{source.function} (the failed request)")
    return source


def _grouped(history: History, allocations: Iterable[int]) -> list[Group]:
    """Largest first."""
    groups: dict[Source, Group] = {}
    for allocation in allocations:
        source, block = origin_of(history, allocation), rounded(history.sizes[allocation])
        group = groups.setdefault(source, Group(source))
        group.bytes += block
        group.blocks += 1
        if block > group.largest:
            group.largest, group.frames = block, history.frames[allocation]
    return sorted(groups.values(), key=lambda group: -group.bytes)


def _grown(history: History, steps: Steps) -> list[Group]:
    """What the last step keeps beyond the first settled one, largest first."""
    first, last = steps.settled[0].trough, steps.settled[-1].trough
    groups = {group.source: group for group in _grouped(history, history.live_at(last))}
    for before in _grouped(history, history.live_at(first)):
        if group := groups.get(before.source):
            group.bytes -= before.bytes
            group.blocks -= before.blocks
    rising = (group for group in groups.values() if group.bytes > 0 and group.blocks > 0)
    return sorted(rising, key=lambda group: -group.bytes)


class Breakdown:
    def __init__(self, device: Device) -> None:
        history = device.history
        self.at_peak = _grouped(history, history.live_at(history.peak))
        self.steps = find_steps(history)
        self.grown = _grown(history, self.steps) if self.steps.growth_per_step else []


_GROWTH_MEANS = {
    Unit.OPTIMIZER: "That looks like a leak.",
    Unit.REPEAT: "If those are steps, not layers of a model, that is a leak or a growing cache.",
    Unit.SLICE: "If the history spans many steps, that is a leak or a growing cache.",
}


def growth_verdict(steps: Steps) -> str:
    if not steps.steps:
        return "The history is too short to tell whether memory grows."
    unit, growth = steps.unit.value, steps.growth_per_step
    span = counted(len(steps.steps), unit)
    if growth is None:
        return f"{span} are too few to tell whether memory grows."
    if steps.unit is Unit.SLICE:
        span += " of a history with no recognisable steps"
    if not growth:
        return f"No sign of a leak: what stays live does not grow steadily over {span}."
    return (
        f"What stays live grows by {size(growth)} per {unit}, over {span}. "
        + _GROWTH_MEANS[steps.unit]
    )
