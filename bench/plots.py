"""The plots of docs/benchmarks.md."""

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.memory import Runs
from bench.micro import Timings
from bench.programs import COMPARED, Allocator
from bench.replays import Run
from bench.traces import Trace

# Told apart by shape too, for readers who see few colours.
STYLES = {
    "default": ("#8c8c8c", "s"),
    "expandable": ("#e69f00", "^"),
    "snugalloc": ("#0072b2", "o"),
}

matplotlib.rcParams.update(
    {
        "font.size": 9,
        "text.parse_math": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "axes.grid": True,
        "grid.color": "#e8e8e8",
    }
)


def _save(figure: Figure, path: Path) -> None:
    handles = dict(zip(*figure.axes[0].get_legend_handles_labels()[::-1], strict=True))
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=3, frameon=False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110, metadata={"Software": None})


def _logarithmic(axes: Axes, name: str) -> None:
    axes.set(**{f"{name}scale": "log"})
    axis = axes.xaxis if name == "x" else axes.yaxis
    axis.set_major_formatter(lambda x, _: f"{x / 1000:,.0f}k" if x >= 10000 else f"{x:,.0f}")
    axis.set_minor_formatter("")


def traces(
    path: Path, runs: Runs, times: Mapping[Trace, Mapping[str, float]], shown: Sequence[Trace]
) -> None:
    figure = Figure((10, 1.2 + 0.24 * len(shown)), layout="constrained")
    waste, excess, speed = figure.subplots(1, 3, sharey=True)
    for allocator in COMPARED:
        colour, marker = STYLES[allocator.title]
        for axes, values in (
            (waste, [max(2, runs[t, allocator, "roomy"].waste_mib or 0) for t in shown]),
            (excess, [max(2, runs[t, allocator, "smallest"].excess_mib or 0) for t in shown]),
            (speed, [times[trace][allocator.title] for trace in shown]),
        ):
            axes.plot(values, range(len(shown)), marker, color=colour, label=allocator.title)
    waste.set_yticks(range(len(shown)), [trace.name for trace in shown])
    waste.set(ylim=(len(shown) - 0.5, -0.5), xlabel="Waste on a roomy card, MiB (simulated)")
    excess.set(xlabel="Smallest card minus live, MiB (simulated)")
    speed.set(xlabel="An allocate and a free, ns", xlim=(0, None))
    _logarithmic(waste, "x")
    _logarithmic(excess, "x")
    _save(figure, path)


def changing_shapes(path: Path, runs: Mapping[tuple[Trace, Allocator], Run]) -> None:
    shown = list(dict.fromkeys(trace for trace, _ in runs))
    figure = Figure((10, 3), layout="constrained")
    for axes, trace in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        for allocator in COMPARED:
            run, colour = runs[trace, allocator], STYLES[allocator.title][0]
            total = [0, *accumulate(step.driver_us / 1000 for step in run.steps)]
            axes.plot(total, color=colour, label=allocator.title)
            if not run.fits:
                axes.plot(len(total) - 1, total[-1], "X", color=colour, markersize=9)
        axes.set(title=trace.name, xlabel="Step; a cross marks out of memory")
    figure.axes[0].set_ylabel("Driver time so far, ms (modelled)")
    _save(figure, path)


def scaling(path: Path, timings: Timings) -> None:
    figure = Figure((10, 3), layout="constrained")
    panels = {
        "Live small blocks": r"small, (\d+) live",
        "Live large blocks": r"large, (\d+) live",
        "Threads": r"mixed, 1000 live(?:, (\d+) threads)?",
    }
    for axes, (label, pattern) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for title, (colour, marker) in STYLES.items():
            points = {
                int(match[1] or 1): row[title].mean
                for case, row in timings["c10"].items()
                if (match := re.fullmatch(pattern, case)) and title in row
            }
            axes.plot(list(points), list(points.values()), f"{marker}-", color=colour, label=title)
        axes.set(xlabel=label, ylim=(0, None))
        _logarithmic(axes, "x")
    figure.axes[2].set_xticks([1, 2, 4, 8])
    figure.axes[0].set_ylabel("An allocate and a free, ns")
    _save(figure, path)
