"""The page's pictures, as SVG. Each has a bounded size, however long the history."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from xml.etree.ElementTree import Element

from snugalloc.cli.markup import tag
from snugalloc.cli.text import counted, size
from snugalloc.snapshots import Device, History
from snugalloc.snapshots.steps import Steps

WIDTH = 1000
_LEFT = 64
_POINTS = 400
_MOST_OVER_LIVE = 2  # A curve may leave the chart rather than flatten the others.
_MOST_BARS = 120
_MAP_ROWS = 4
_MAP_ROW_HEIGHT = 15


@dataclass(frozen=True)
class Series:
    style: str
    label: str
    points: Sequence[int]


@dataclass(frozen=True)
class Paint:
    style: str
    label: str


UNUSED = Paint("unused", "reserved but unused")

# One driver allocation or segment, as runs of bytes in address order.
Region = list[tuple[Paint, int]]


def ops_per_point(history: History) -> int:
    return len(history.ops) // _POINTS + 1


def live_points(history: History) -> list[int]:
    stride = ops_per_point(history)
    return [max(history.live[at : at + stride]) for at in range(0, len(history.ops), stride)]


def recorded_points(device: Device) -> list[int]:
    """What the recorded allocator had reserved, worked back from its final state."""
    changes, stride = device.history.reserved_changes, ops_per_point(device.history)
    level = device.reserved - sum(change for _, change in changes)
    points, done = [], 0
    for start in range(0, len(device.history.ops), stride):
        highest = level
        while done < len(changes) and changes[done][0] < start + stride:
            level += changes[done][1]
            highest = max(highest, level)
            done += 1
        points.append(highest)
    return points


class _Plot:
    """Axes with bytes upward, and across a fraction from 0 to 1."""

    def __init__(self, name: str, height: int, most: int, ends: tuple[str, str, str]) -> None:
        self.svg = tag("svg", viewBox=f"0 0 {WIDTH} {height}", role="img", aria_label=name)
        self.top, self.bottom = 20.0, height - 24.0
        tick = 1 << max(0, (most // 6).bit_length())
        self._most = max(most, 1) * 1.02
        for level in range(0, int(self._most) + 1, tick):
            y = self.y(level)
            label = size(level).replace(".00", "")
            self.add("line.grid", x1=_LEFT, x2=WIDTH, y1=y, y2=y)
            self.add("text.axis", label, x=_LEFT - 8, y=y + 4, text_anchor="end")
        for at, (text, anchor) in enumerate(zip(ends, ("start", "middle", "end"), strict=True)):
            self.add("text.axis", text, x=self.x(at / 2), y=height - 5, text_anchor=anchor)

    def x(self, fraction: float) -> float:
        return _LEFT + fraction * (WIDTH - _LEFT)

    def y(self, level: int) -> float:
        return self.bottom - level / self._most * (self.bottom - self.top)

    def add(self, name: str, *children: Element | str, **attributes: object) -> None:
        self.svg.append(tag(name, *children, **attributes))

    def column(self, name: str, span: tuple[float, float], y: float, tip: str) -> None:
        left, right = map(self.x, span)
        self.add(name, tag("title", tip), x=left, width=right - left, y=y, height=self.bottom - y)

    def stairs(self, points: Sequence[int]) -> str:
        return f"M{_LEFT} {self.y(points[0]):.1f}" + "".join(
            f"V{self.y(level):.1f}H{self.x((at + 1) / len(points)):.1f}"
            for at, level in enumerate(points)
        )


def timeline(history: History, series: list[Series], card: int | None) -> Element:
    """The first series is the live memory. What was live before the history is left out."""
    stride = ops_per_point(history)
    skipped = history.start // stride
    curves = [entry.points[skipped:] for entry in series]
    count = len(curves[0])
    most = min(max(map(max, curves)), _MOST_OVER_LIVE * max(curves[0]))
    card = card if card and card <= 2 * most else None
    ends = "start", f"{len(history.ops) - history.start:,} allocations and frees, in order", "end"
    plot = _Plot("Live and reserved memory over time", 300, max(most, card or 0), ends)

    plot.add("path.live", d=f"{plot.stairs(curves[0])}V{plot.bottom}H{_LEFT}Z")
    for entry, curve in zip(series[:0:-1], curves[:0:-1], strict=True):
        plot.add(f"path.curve.{entry.style}", d=plot.stairs(curve))
    if card:
        plot.add("line.marker", x1=_LEFT, x2=WIDTH, y1=plot.y(card), y2=plot.y(card))
        plot.add("text.label", f"card, {size(card)}", x=_LEFT + 6, y=plot.y(card) - 6)
    peak = (max(0, history.peak // stride - skipped) + 0.5) / count
    plot.add("line.marker", x1=plot.x(peak), x2=plot.x(peak), y1=16, y2=plot.bottom)
    anchor = "end" if peak > 0.5 else "start"
    plot.add("text.label", "live peak", x=plot.x(peak), y=11, text_anchor=anchor)

    for at, levels in enumerate(zip(*curves, strict=False)):
        tip = "\n".join(f"{s.label}: {size(n)}" for s, n in zip(series, levels, strict=True))
        plot.column("rect.probe", (at / count, (at + 1) / count), plot.top, tip)
    return plot.svg


def step_bars(found: Steps) -> Element:
    steps, unit = found.steps, found.unit.value
    stride = len(steps) // _MOST_BARS + 1
    starts = range(0, len(steps), stride)
    most = max(step.most for step in steps)
    ends = "first", counted(len(steps), unit), "last"
    plot = _Plot(f"Live memory in each {unit}", 190, most, ends)
    for at, start in enumerate(starts):
        part = steps[start : start + stride]
        least, most = min(step.least for step in part), max(step.most for step in part)
        name = f"{unit} {start + 1}" + (f" to {start + len(part)}" if len(part) > 1 else "")
        tip = f"{name}: {size(least)} to {size(most)} live"
        span = (at + 0.1) / len(starts), (at + 0.9) / len(starts)
        plot.column("rect.live", span, plot.y(most), tip)
        plot.column("rect.kept", span, plot.y(least), tip)
    return plot.svg


def region_bytes(regions: list[Region]) -> int:
    return sum(length for region in regions for _, length in region)


def _cells(regions: list[Region], cell: int) -> Iterator[Paint]:
    """Cuts the regions into equal cells, each painted as most of its bytes are."""
    shares: Counter[Paint] = Counter()
    room = cell
    for region in regions:
        for paint, length in region:
            while length >= room:
                shares[paint] += room
                yield max(shares, key=shares.__getitem__)
                shares.clear()
                length, room = length - room, cell
            shares[paint] += length
            room -= length
    if room < cell:
        yield max(shares, key=shares.__getitem__)


def memory_map(regions: list[Region], full_bytes: int) -> Element:
    """Memory as lines of a page, which `full_bytes` would fill; maps that share it compare."""
    cell = full_bytes // (WIDTH * _MAP_ROWS) + 1
    cells = list(_cells(regions, cell))
    height = -(-len(cells) // WIDTH) * (_MAP_ROW_HEIGHT + 2)
    svg = tag("svg.map", viewBox=f"0 0 {WIDTH} {height}", role="img", aria_label="Memory map")

    def draw(name: str, at: int, width: float, *children: Element) -> None:
        row, x = divmod(at, WIDTH)
        y = row * (_MAP_ROW_HEIGHT + 2)
        svg.append(tag(name, *children, x=x, y=y, width=width, height=_MAP_ROW_HEIGHT))

    for (_, paint), run in groupby(range(len(cells)), lambda at: (at // WIDTH, cells[at])):
        places = list(run)
        tip = tag("title", f"{paint.label}: about {size(len(places) * cell)} here")
        draw(f"rect.{paint.style}", places[0], len(places), tip)

    offset = 0
    for region in regions:
        length = region_bytes([region])
        if length >= 24 * cell:
            draw("rect.seam", offset // cell, 1)
        offset += length
    return svg
