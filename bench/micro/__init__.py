"""Runs the microbenchmarks of this folder under each allocator, and compares them."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from bench.programs import (
    COMPARED,
    DEFAULT,
    EXPANDABLE,
    JEMALLOC,
    MALLOC_ASYNC,
    ROOMY_CARD,
    SNUG,
    Allocator,
    json_of,
)
from bench.report import Report, number
from snugalloc import _layout

SPILL_UNUSED = Allocator("with spill on", SNUG.kind, "spill:1GiB")
INTERFACES = {
    "api": "Called directly from C++",
    "c10": "Through PyTorch's allocator interface",
    "at::empty": "at::empty in LibTorch",
    "torch.empty": "torch.empty in Python",
}
PYTHON_CASES = (sys.executable, "-m", "bench.micro.python_cases")


@dataclass(frozen=True)
class Timing:
    mean: float = math.inf
    tail: float = math.inf


# By interface, case and allocator.
Timings = dict[str, dict[str, dict[str, Timing]]]
# An allocator's title, and the command and environment that measure it.
Program = tuple[str, Sequence[object], dict[str, str]]


def torch_allocators(gpu: bool) -> list[Allocator]:
    return [DEFAULT, EXPANDABLE, *([MALLOC_ASYNC] if gpu else []), SNUG, SPILL_UNUSED]


def python_programs(gpu: bool, allocators: Sequence[Allocator] = ()) -> Iterator[Program]:
    for allocator in allocators or torch_allocators(gpu):
        environment = allocator.environment(None if gpu else ROOMY_CARD, judge="off")
        yield allocator.title, PYTHON_CASES, environment


def native_programs(gpu: bool) -> Iterator[Program]:
    card = None if gpu else ROOMY_CARD

    def command(program: str, prefix: str = "") -> list[object]:
        return [_layout.BIN / program, "--benchmark_format=json", f"--benchmark_filter=^{prefix}"]

    for allocator in torch_allocators(gpu):
        yield allocator.title, command("snug_micro_torch"), allocator.libtorch_environment(card)
    plain = DEFAULT.libtorch_environment(card)
    yield JEMALLOC.title, command("snug_micro_jemalloc"), plain
    for peer in ("cudaMalloc", "cudaMallocAsync") if gpu else ():
        yield peer, command("snug_micro", f"{peer}/"), plain
    for allocator in (SNUG, SPILL_UNUSED):
        yield (
            allocator.title,
            command("snug_micro", "api/"),
            allocator.environment(card, judge="off"),
        )


def measure(programs: Iterable[Program]) -> Timings:
    """The least of each case's repetitions, which other load on the machine can only lengthen."""
    timings: Timings = defaultdict(lambda: defaultdict(dict))
    for title, command, environment in programs:
        for run in json_of(command, environment)["benchmarks"]:
            if run["run_type"] != "iteration" or run.get("error_occurred"):
                continue
            prefix, case = run["name"].split("/")[:2]
            cases = timings[prefix if prefix in INTERFACES else "api"]
            best = cases[case].get(title, Timing())
            # Processor time leaves out a thread's sleep on a lock, and real time is too short when
            # threads take turns on few cores.
            mean = max(run["cpu_time"], run["real_time"] if run["threads"] > 1 else 0)
            cases[case][title] = Timing(min(best.mean, mean), min(best.tail, run["p999_ns"]))
    return timings


def tabulate(report: Report, timings: Timings) -> None:
    for interface, title in INTERFACES.items():
        cases = {case: row for case, row in timings[interface].items() if SNUG.title in row}
        columns = list(dict.fromkeys(name for row in cases.values() for name in row))
        table = report.table(f"{title}: mean / 99.9th percentile, ns", ["Case", *columns])
        for case, row in cases.items():
            rivals = {name: timing for name, timing in row.items() if name != SPILL_UNUSED.title}
            means = {name: round(timing.mean) for name, timing in rivals.items()}
            tails = {name: round(timing.tail) for name, timing in rivals.items()}
            cells = zip(
                rivals,
                report.compare(f"Mean, {interface}, ns", case, means),
                report.compare(f"99.9th percentile, {interface}, ns", case, tails),
                strict=True,
            )
            texts = {name: f"{mean} / {tail}" for name, mean, tail in cells}
            if spill := row.get(SPILL_UNUSED.title):
                texts[SPILL_UNUSED.title] = f"{spill.mean:,.0f} / {spill.tail:,.0f}"
            table.rows.append([case, *(texts.get(name, "") for name in columns)])


def judge(report: Report, timings: Timings) -> None:
    gains = {
        f"{interface} ({case})": min(row[DEFAULT.title].mean, row[EXPANDABLE.title].mean)
        / row[SNUG.title].mean
        for interface, cases in timings.items()
        for case, row in cases.items()
        if all(allocator.title in row for allocator in COMPARED)
    }
    slower = [name for name, gain in gains.items() if gain < 1]
    least, most = min(gains.values()), max(gains.values())
    report.target(
        "No case is slower than the faster of PyTorch's two",
        f"{least:.2f}x to {most:.1f}x their speed in {len(gains)} cases"
        + (f"; slower in {', '.join(slower)}" if slower else ""),
        not slower,
    )

    cases = timings["c10"]
    few = cases["small, 100 live"][SNUG.title].mean
    for case, changing in (
        ("small, 1000000 live, 100 changing", "100"),
        ("small, 1000000 live", "all"),
    ):
        if many := cases[case].get(SNUG.title):
            report.target(
                f"From 100 to 1,000,000 live blocks, {changing} of them changing, a pair costs "
                "at most 3x more, as a logarithm would",
                f"{many.mean / few:.1f}x: {number(few)} to {number(many.mean)} ns",
                many.mean <= 3 * few,
            )

    cost = geometric_mean(
        row[SPILL_UNUSED.title].mean / row[SNUG.title].mean
        for row in cases.values()
        if SPILL_UNUSED.title in row and SNUG.title in row
    )
    report.target(
        "Spill that is on but unused costs nothing, within 5%", f"{cost:.2f}x", cost <= 1.05
    )
