"""What each allocator needs of the card and of the driver, and how fast it replays a trace."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from statistics import geometric_mean

from tqdm import tqdm

from bench.programs import COMPARED, DEFAULT, EXPANDABLE, JEMALLOC, MIB, SNUG, Allocator
from bench.replays import Replayer, Run, in_parallel, nanoseconds_per_pair
from bench.report import Report, number
from bench.traces import Trace

TITLES = [allocator.title for allocator in COMPARED]
LAGS = (0, 100, 1000)
TIMING_ATTEMPTS = 3

# By trace, allocator and card.
Runs = dict[tuple[Trace, Allocator, str], Run]


def measure(replayer: Replayer, traces: Sequence[Trace], cards: Sequence[str]) -> Runs:
    def run(key: tuple[Trace, Allocator, str]) -> Run:
        trace, allocator, card = key
        if card == "twice live":
            return replayer.run(trace, allocator, 2 * replayer.run(trace, DEFAULT, "roomy").live)
        return replayer.run(trace, allocator, card)

    return in_parallel("replaying", run, product(traces, COMPARED, cards))


def _columns(*measures: str) -> list[str]:
    return [f"{name}: {t}" if t == TITLES[0] else t for name in measures for t in TITLES]


def _memory_cells(report: Report, kind: str, runs: Runs, trace: Trace) -> list[str]:
    waste = {a.title: runs[trace, a, "roomy"].waste_mib for a in COMPARED}
    excess = {a.title: runs[trace, a, "smallest"].excess_mib for a in COMPARED}
    return [
        trace.title,
        number(runs[trace, SNUG, "roomy"].live / MIB),
        *report.compare(f"Waste on {kind}, MiB", trace.title, waste),
        *report.compare(f"Excess on {kind}, MiB", trace.title, excess),
    ]


def _overshoot(runs: Runs, trace: Trace) -> float:
    """How much more card we need than the better peer, as a share of what is tolerated."""
    ours = runs[trace, SNUG, "smallest"]
    theirs = min(runs[trace, peer, "smallest"].card for peer in (DEFAULT, EXPANDABLE))
    return (ours.card - theirs) / max(0.005 * ours.live, 2 * MIB)


def _card_target(report: Report, kind: str, runs: Runs, traces: Sequence[Trace]) -> None:
    over = [trace.title for trace in traces if _overshoot(runs, trace) > 1]
    report.target(
        f"No {kind} needs more card than the better of PyTorch's two, beyond 0.5% of live or 2 MiB",
        f"{len(over)} of {len(traces)} do" + (f": {', '.join(sorted(set(over)))}" if over else ""),
        not over,
    )


def report_memory(report: Report, runs: Runs, traces: Sequence[Trace]) -> None:
    table = report.table("Memory, MiB (simulated)", ["Trace", "Live", *_columns("Waste", "Excess")])
    table.rows += (_memory_cells(report, "traces", runs, trace) for trace in traces)
    waste = {a: sum(runs[t, a, "roomy"].waste_mib or 0 for t in traces) for a in COMPARED}
    excess = {a: [runs[t, a, "smallest"].excess_mib or 0 for t in traces] for a in COMPARED}
    table.rows.append(["Sum", "", *map(number, [*waste.values(), *map(sum, excess.values())])])

    typical = {a: geometric_mean(max(2, value) for value in excess[a]) for a in COMPARED}
    for text, figures, wanted in (
        ("Excess (geometric mean)", typical, 4),
        ("Waste (sum)", waste, 10),
    ):
        gain = figures[EXPANDABLE] / max(figures[SNUG], 1)
        report.target(
            f"{text} at least {wanted}x lower than with expandable segments",
            f"{gain:.1f}x: {number(figures[SNUG])} against {number(figures[EXPANDABLE])} MiB",
            gain >= wanted,
        )
    _card_target(report, "trace", runs, traces)


def report_patterns(report: Report, runs: Runs, traces: Sequence[Trace]) -> None:
    seeds = defaultdict(list)
    for trace in traces:
        seeds[trace.name].append(trace)
    table = report.table(
        "Hard patterns, each with the seed that is worst for snugalloc, MiB (simulated)",
        ["Pattern", "Live", *_columns("Waste", "Excess")],
    )
    for group in seeds.values():
        worst = max(group, key=lambda trace: _overshoot(runs, trace))
        table.rows.append(_memory_cells(report, "patterns", runs, worst))
    _card_target(report, "pattern", runs, traces)


def report_driver(report: Report, runs: Runs, traces: Sequence[Trace]) -> None:
    bounds = {"roomy": 1.0, "twice live": 1.5, "tight": 1.5}
    table = report.table(
        "Driver time over the whole trace, by card, ms (modelled)",
        ["Trace", *_columns(*map(str.capitalize, bounds))],
    )
    for trace in traces:
        row = [trace.title]
        for card in bounds:
            times = {a.title: runs[trace, a, card].driver_ms for a in COMPARED}
            row += report.compare(f"Driver time, {card} card, ms", trace.title, times)
        table.rows.append(row)

    for card, bound in bounds.items():
        shared = [trace for trace in traces if runs[trace, EXPANDABLE, card].fits]
        ours, theirs = (
            sum(runs[trace, a, card].driver_ms or 0 for trace in shared) for a in (SNUG, EXPANDABLE)
        )
        report.target(
            f"Driver time (sum) on a {card} card at most {bound:g}x that of expandable segments",
            f"{ours / max(theirs, 1e-3):.2f}x: {number(ours)} against {number(theirs)} ms"
            + (f", on the {len(shared)} traces that those fit" if shared != traces else ""),
            ours <= bound * theirs and all(runs[trace, SNUG, card].fits for trace in shared),
        )

    syncs = {
        allocator: sum(r.device_syncs for (_, a, _), r in runs.items() if a == allocator and r.fits)
        for allocator in (SNUG, EXPANDABLE)
    }
    report.target(
        "No device sync while the job fits, on any of the four cards",
        f"{syncs[SNUG]} syncs; expandable segments make {syncs[EXPANDABLE]}",
        syncs[SNUG] == 0,
    )


def report_lag(report: Report, replayer: Replayer, traces: Iterable[Trace]) -> None:
    with_streams = {trace.name: trace for trace in traces if trace.has_streams}.values()
    runs = in_parallel(
        "lagging",
        lambda key: replayer.run(key[0], key[2], key[3], lag=key[1]),
        product(with_streams, LAGS, COMPARED, ("roomy", "smallest")),
    )
    table = report.table(
        "Several streams, with the device that many allocations behind the host, MiB (simulated)",
        ["Trace", "Lag", *_columns("Waste", "Excess"), "Our waits on the smallest card"],
    )
    for trace, lag in product(with_streams, LAGS):
        case = f"{trace.title}, lag {lag}"
        waste = {a.title: runs[trace, lag, a, "roomy"].waste_mib for a in COMPARED}
        excess = {a.title: runs[trace, lag, a, "smallest"].excess_mib for a in COMPARED}
        table.rows.append(
            [
                trace.title,
                str(lag),
                *report.compare("Waste with several streams, MiB", case, waste),
                *report.compare("Excess with several streams, MiB", case, excess),
                number(runs[trace, lag, SNUG, "smallest"].blocked_waits),
            ]
        )


def report_speed(
    report: Report, replayer: Replayer, traces: Sequence[Trace]
) -> dict[Trace, dict[str, float]]:
    """Returns the nanoseconds of a pair, by trace and allocator."""
    times: dict[Trace, dict[str, float]] = {}
    table = report.table(
        "An allocate and a free, ns (measured on the host); jemalloc is called directly",
        ["Trace", *TITLES, JEMALLOC.title, "jemalloc's waste, MiB"],
    )
    for trace in tqdm(traces, "timing", leave=False, disable=None):
        allocators = COMPARED if trace.has_streams else (*COMPARED, JEMALLOC)
        attempts = [
            {allocator.title: nanoseconds_per_pair(trace, allocator) for allocator in allocators}
            for _ in range(TIMING_ATTEMPTS)
        ]
        times[trace] = {title: round(min(a[title] for a in attempts)) for title in attempts[0]}
        cells = report.compare("Time per pair, ns", trace.title, times[trace])
        if trace.has_streams:
            cells += ["", ""]
        else:
            waste = replayer.run(trace, JEMALLOC, "roomy").waste_mib
            cells.append("fails" if waste is None else number(waste))
        table.rows.append([trace.title, *cells])

    ours = geometric_mean(time[SNUG.title] for time in times.values())
    theirs = geometric_mean(min(t[DEFAULT.title], t[EXPANDABLE.title]) for t in times.values())
    report.target(
        "A pair at least 4x faster than with the faster of PyTorch's two (geometric mean)",
        f"{theirs / ours:.1f}x: {ours:.0f} against {theirs:.0f} ns",
        theirs >= 4 * ours,
    )
    return times


def report_baselines(report: Report, runs: Runs, traces: Sequence[Trace], file: Path) -> None:
    """Checks the harness against the peers' figures as someone else measured them."""
    by_name = {trace.name: trace for trace in traces}
    count, differences = 0, []
    for row in csv.DictReader(file.read_text().splitlines()):
        name = Path(row.pop("trace")).name
        if not (trace := by_name.get(name)):
            continue
        roomy = runs[trace, EXPANDABLE, "roomy"]
        found = {"live_mib": roomy.live / MIB, "es_driver_ms": roomy.driver_ms or 0}
        for prefix, peer in (("default", DEFAULT), ("es", EXPANDABLE)):
            found[f"{prefix}_reserved_mib"] = runs[trace, peer, "roomy"].reserved / MIB
            found[f"{prefix}_smallest_mib"] = runs[trace, peer, "smallest"].card / MIB
        for column in sorted(found.keys() & row.keys()):
            count += 1
            if abs(found[column] - float(row[column])) > 0.051:
                differences.append(
                    f"{trace.title} {column} is {number(found[column])}, not "
                    f"{number(float(row[column]))}"
                )
    report.target(
        "The harness reproduces the baselines",
        "; ".join([f"{count - len(differences)} of {count} figures", *differences]),
        count > 0 and not differences,
    )
