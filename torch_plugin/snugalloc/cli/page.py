"""The report as one HTML page, with no script and no outside resource."""

from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import Any
from xml.etree.ElementTree import Element, tostring

from snugalloc.cli import charts, findings
from snugalloc.cli.analysis import Analysis, DeviceAnalysis
from snugalloc.cli.breakdown import Breakdown, Group, growth_verdict, origin, origin_of
from snugalloc.cli.charts import UNUSED, Paint, Region, Series
from snugalloc.cli.markup import Child, tag
from snugalloc.cli.text import counted, size
from snugalloc.snapshots import Device, History
from snugalloc.snapshots.model import rounded
from snugalloc.snapshots.replay import TITLES
from snugalloc.snapshots.sources import Source, printable, python_stack
from snugalloc.snapshots.steps import Unit

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_COLOURS = 8
_ROWS_SHOWN = 12
_LEAST_SHARE = 0.001
_FRAMES_SHOWN = 40
_OTHER = Paint("other", "other lines")

Palette = dict[Source, Paint]


def render(analysis: Analysis, breakdowns: list[Breakdown]) -> str:
    name = printable(analysis.path.name)
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{name}: GPU memory report"),
        tag("link", rel="icon", href="data:,"),
        tag("style", files("snugalloc.cli").joinpath("page.css").read_text()),
    )
    devices = (
        tag("article", *_device(entry, breakdown, analysis.card), id=f"device-{entry.device.index}")
        for entry, breakdown in zip(analysis.devices, breakdowns, strict=True)
    )
    body = tag(
        "body",
        tag("header", tag("p.eyebrow", "snugalloc memory report"), tag("h1", name)),
        *devices,
        tag("footer", *map(_prose, findings.general_notes(analysis))),
    )
    return "<!doctype html>\n" + tostring(tag("html", head, body, lang="en"), "unicode", "html")


def _device(entry: DeviceAnalysis, breakdown: Breakdown, card: int | None) -> Iterator[Element]:
    device = entry.device
    leaders = enumerate(breakdown.at_peak[:_COLOURS])
    palette = {group.source: Paint(f"c{rank}", str(group.source)) for rank, group in leaders}
    moment = "at the peak" if device.has_history else "in the snapshot"

    yield tag("h2", f"Device {device.index}: {findings.headline(device)}")
    yield tag("div.tiles", *_tiles(entry, card))
    if advice := findings.advice(entry):
        yield tag("div.advice", _prose(advice))
    if notes := findings.device_notes(device):
        yield tag("div.notes", *map(_prose, notes))
    if device.has_history:
        yield _section("timeline", "Live and reserved memory", _timeline(entry, card))
    else:
        yield _section("pools", "Pools", [_table(*findings.pool_rows(device))])
    if breakdown.at_peak:
        yield _section("peak", f"What was live {moment}", [_groups(breakdown.at_peak, palette)])
    if maps := _regions_by_title(entry, palette):
        yield _section("maps", f"Where it lay {moment}", _maps(maps))
    if device.has_history:
        yield _section("growth", "From step to step", _growth(breakdown, palette))


def _section(style: str, title: str, content: Iterable[Element]) -> Element:
    return tag(f"section.{style}", tag("h3", title), *content)


def _prose(text: str) -> Element:
    """Sets what stands between backticks as code."""
    parts = enumerate(text.split("`"))
    return tag("p", *(tag("code", part) if at % 2 else part for at, part in parts))


def _table(titles: Iterable[str], *rows: Iterable[Child]) -> Element:
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("table", tag("tr", *(tag("th", title) for title in titles)), *body)


def _legend(entries: Iterable[tuple[str, str]]) -> Element:
    return tag("p.legend", *(tag("span", tag(f"i.{style}"), text) for style, text in entries))


def _tiles(entry: DeviceAnalysis, card: int | None) -> Iterator[Element]:
    def tile(style: str, title: str, figure: int, *lines: Element) -> Element:
        return tag(f"div.tile.{style}", tag("p.title", title), tag("b", size(figure)), *lines)

    device, history = entry.device, entry.device.history
    remark = "no card can be smaller"
    if history.failed is not None:
        remark = f"{size(history.needed)} with the failed request"
    yield tile("live", "Live tensors", history.live_peak, tag("p", remark))
    meaning = f"smallest card, {'at least' if findings.is_lower_bound(device) else 'simulated'}"
    for name, replayed in entry.allocators.items():
        lines = [tag("p", meaning)]
        if card:
            verdict = f"{size(card)}: {findings.card_verdict(device, replayed)}"
            lines.append(tag("p.fits" if replayed.on_card["fits"] else "p.fails", verdict))
        yield tile(name, TITLES[name], replayed.smallest["card_bytes"], *lines)


def _timeline(entry: DeviceAnalysis, card: int | None) -> Iterator[Element]:
    history = entry.device.history
    label = "live" if history.failed is None else "live or requested"
    series = [Series("live", label, charts.live_points(history))]
    for name, replayed in entry.allocators.items():
        series.append(Series(name, TITLES[name], replayed.roomy["timeline"]))
    if entry.device.segments:
        series.append(Series("recorded", "as recorded", charts.recorded_points(entry.device)))
    yield tag(
        "p.hint",
        "What each allocator reserves when the card sets no limit. The legend gives each peak, "
        "even one far above the chart.",
    )
    yield charts.timeline(history, series, card)
    yield _legend((entry.style, f"{entry.label}, {size(max(entry.points))}") for entry in series)


def _origin_cell(group: Group, palette: Palette) -> Element:
    name = tag(f"i.{palette.get(group.source, _OTHER).style}"), str(group.source)
    stack = python_stack(group.frames)[:_FRAMES_SHOWN]
    if not stack:
        return tag("div.origin", *name)
    lines = "\n".join(f"{frame.file}:{frame.line} in {frame.function}" for frame in stack)
    return tag("details.origin", tag("summary", *name), tag("pre", lines))


def _groups(groups: list[Group], palette: Palette) -> Element:
    total = max(1, sum(group.bytes for group in groups))
    shown = [group for group in groups[:_ROWS_SHOWN] if group.bytes >= _LEAST_SHARE * total]
    if rest := groups[len(shown) :]:
        source = Source("", 0, counted(len(rest), "other"))
        shown.append(Group(source, sum(g.bytes for g in rest), sum(g.blocks for g in rest)))
    rows: list[list[Child]] = []
    for group in shown:
        share = f"{100 * group.bytes / total:.1f}%"
        bar = tag(f"div.{palette.get(group.source, _OTHER).style}", style=f"width:{share}")
        figures = f"{group.blocks:,}", size(group.bytes), share
        rows.append([_origin_cell(group, palette), *figures, tag("div.bar", bar)])
    return _table(["Allocated at", "Blocks", "Size", "Share", ""], *rows)


def _replayed_regions(history: History, layout: Any, palette: Palette) -> list[Region]:
    allocations = [op for op in history.ops if op >= 0]  # The replay numbers them in this order.
    regions = []
    for memory in layout:
        region, end = [], 0
        for offset, length, number in memory["blocks"]:
            paint = palette.get(origin_of(history, allocations[number]), _OTHER)
            region += [(UNUSED, offset - end), (paint, length)]
            end = offset + length
        regions.append([*region, (UNUSED, max(0, memory["bytes"] - end))])
    return regions


def _recorded_regions(device: Device, palette: Palette) -> list[Region]:
    regions: list[Region] = []
    for segment in device.segments:
        regions.append([])
        for block in segment.blocks:
            used = min(block.size, rounded(block.requested)) if block.live else 0
            source = origin(device.history, block.frames, block.requested, early=True)
            regions[-1] += [(palette.get(source, _OTHER), used), (UNUSED, block.size - used)]
    return regions


def _regions_by_title(entry: DeviceAnalysis, palette: Palette) -> dict[str, list[Region]]:
    device = entry.device
    if not device.has_history:  # A replay would only pack the blocks, and flatter each allocator.
        return {"As recorded": _recorded_regions(device, palette)}
    return {
        TITLES[name]: _replayed_regions(device.history, layout, palette)
        for name, replayed in entry.allocators.items()
        if (layout := replayed.roomy["map"])
    }


def _maps(maps: dict[str, list[Region]]) -> Iterator[Element]:
    yield tag(
        "p.hint",
        "Reserved memory, all to one scale and wrapped like text. Colours are those of the table; "
        "thin lines part the driver's larger allocations.",
    )
    full = max(map(charts.region_bytes, maps.values()))
    for title, regions in maps.items():
        unused = sum(length for region in regions for paint, length in region if paint is UNUSED)
        figures = f" {size(charts.region_bytes(regions))} reserved, {size(unused)} unused"
        caption = tag("figcaption", tag("b", title), figures)
        yield tag("figure", caption, charts.memory_map(regions, full))
    yield _legend((paint.style, paint.label) for paint in (_OTHER, UNUSED))


def _growth(breakdown: Breakdown, palette: Palette) -> Iterator[Element]:
    steps = breakdown.steps
    leaks = steps.unit is Unit.OPTIMIZER and breakdown.grown
    yield tag("p.fails" if leaks else "p", growth_verdict(steps))
    if steps.steps:
        yield charts.step_bars(steps)
        yield _legend([("kept", "stays live throughout"), ("live", "live at most")])
    if breakdown.grown:
        yield tag("h3", "What grew")
        yield _groups(breakdown.grown, palette)
