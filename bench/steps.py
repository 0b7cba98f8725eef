"""What happens from step to step: settling, ever-changing shapes, and spill that learns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from bench.programs import COMPARED, MIB, SNUG, Allocator
from bench.replays import Replayer, Run, in_parallel
from bench.report import Report, number
from bench.traces import Store, Trace

REPEATS = 12
MAPPING_BUDGET = 32000  # the default of `max_mappings`
SPILL = "spill:256GiB"
LEARNING = Allocator(SNUG.title, SNUG.kind, SPILL)
OVERFLOW = Allocator("overflow", SNUG.kind, f"{SPILL},spill_learning:off")


def report_settling(
    report: Report, replayer: Replayer, store: Store, traces: Sequence[Trace]
) -> None:
    cards = ("roomy", "tight")

    def last_busy_repeats(trace: Trace) -> list[int]:
        repeated = store.repeated(trace, REPEATS)
        runs = [replayer.run(repeated, SNUG, card) for card in cards]
        repeated.path.unlink()
        return [
            max((n for n, step in enumerate(run.steps, 1) if step.mapping_calls), default=0)
            if run.fits
            else REPEATS
            for run in runs
        ]

    last = in_parallel("repeating", last_busy_repeats, traces)
    table = report.table(
        f"Each trace as one step, {REPEATS} times over: the last that calls the driver to map",
        ["Trace", *(f"{card.capitalize()} card" for card in cards)],
    )
    table.rows += ([t.title, *(f"**{n}**" if n > 8 else str(n) for n in last[t])] for t in traces)
    for index, card in enumerate(cards):
        late = [trace.title for trace in traces if last[trace][index] > 8]
        report.target(
            f"A repeating step makes no mapping call after its eighth repeat, on a {card} card",
            f"{len(late)} of {len(traces)} still do: {', '.join(late)}"
            if late
            else f"the last is in repeat {max(repeats[index] for repeats in last.values())}",
            not late,
        )


def report_changing_shapes(
    report: Report, replayer: Replayer, traces: Sequence[Trace]
) -> dict[tuple[Trace, Allocator], Run]:
    runs = in_parallel(
        "changing shapes", lambda key: replayer.run(*key, "tight"), product(traces, COMPARED)
    )
    table = report.table(
        "Ever-changing shapes on a tight card: driver time a step, ms (modelled)",
        ["Trace", "Steps", *(allocator.title for allocator in COMPARED), "Our most mappings"],
    )

    def mean(run: Run) -> float | None:
        return None if run.driver_ms is None else run.driver_ms / len(run.steps)

    for trace in traces:
        means = {allocator.title: mean(runs[trace, allocator]) for allocator in COMPARED}
        cells = report.compare("Driver time a step, changing shapes, ms", trace.title, means)
        ours = runs[trace, SNUG]
        table.rows.append([trace.title, str(len(ours.steps)), *cells, number(ours.peak_mappings)])

    times = [mean(runs[trace, SNUG]) for trace in traces]
    mappings = max(runs[trace, SNUG].peak_mappings for trace in traces)
    report.target(
        "Ever-changing shapes on a tight card cost under 5 ms of driver time a step",
        ", ".join("fails" if time is None else f"{time:.1f} ms" for time in times),
        all(time is not None and time < 5 for time in times),
    )
    report.target(
        f"Meanwhile mappings stay within their budget of {MAPPING_BUDGET:,}",
        f"at most {mappings:,}",
        mappings <= MAPPING_BUDGET,
    )
    return runs


@dataclass(frozen=True)
class Oversized:
    trace: Trace
    card: int
    marks_per_step: int = 1  # a job with two optimizers marks each step twice


def report_spill(report: Report, replayer: Replayer, jobs: Sequence[Oversized]) -> None:
    runs = in_parallel(
        "spilling",
        lambda key: replayer.run(key[0].trace, key[1], key[0].card),
        product(jobs, (OVERFLOW, LEARNING)),
    )
    table = report.table(
        "Spill: placed on the host from the third step on, and the most held, MiB (simulated)",
        ["Trace", "Card", "Live", "Placed: overflow", "learning", "Held: overflow", "learning"],
    )
    shares = []
    for job in jobs:
        pair = runs[job, OVERFLOW], runs[job, LEARNING]
        placed = [sum(s.spilled_bytes for s in run.steps[2 * job.marks_per_step :]) for run in pair]
        shares.append(placed[1] / placed[0] if placed[0] and all(r.fits for r in pair) else None)
        sizes = [job.card, pair[0].live, *placed, *(run.host_bytes for run in pair)]
        table.rows.append([job.trace.title, *(number(size / MIB) for size in sizes)])
    report.target(
        "From the third step on, learning spills at most 0.6 of what overflow does",
        ", ".join(
            f"{job.trace.title} {'has no figure' if share is None else f'{share:.2f}'}"
            for job, share in zip(jobs, shares, strict=True)
        ),
        all(share is not None and share <= 0.6 for share in shares),
    )
