"""Measures snugalloc beside PyTorch's allocators, and fills in docs/benchmarks.md."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from bench import memory, micro, plots, steps
from bench.programs import MIB, ROOT, BenchError
from bench.replays import Replayer, in_parallel
from bench.report import Report, write_block
from bench.traces import WORKLOADS, Store, Trace
from snugalloc import _layout, _native

PAGE = ROOT / "docs" / "benchmarks.md"
PARTS = ("own", "external", "micro")


class Benchmarks:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.store = Store(arguments.cache)
        self.replayer = Replayer(arguments.cache)
        # Plots are drawn either way, so that a run that writes nothing still tries all the code.
        self.plots: Path = arguments.cache if arguments.print_only else PAGE.parent / "plots"

    def own(self, report: Report) -> None:
        long = [("llm_training", 200), ("segmentation", 200), ("experts", 200)]
        oversized = ("large_segmentation", 6)
        recorded = in_parallel(
            "recording",
            lambda job: self.store.workload(*job),
            [*WORKLOADS.items(), *long, oversized],
        )
        self._replay(report, [recorded[job] for job in WORKLOADS.items()], self.store.patterns())
        runs = steps.report_changing_shapes(report, self.replayer, [recorded[job] for job in long])
        plots.changing_shapes(self.plots / "changing_shapes.png", runs)
        steps.report_spill(
            report, self.replayer, [steps.Oversized(recorded[oversized], 16000 * MIB)]
        )

    def external(self, report: Report) -> None:
        traces, patterns = (
            self.store.folder_of(folder) if folder else []
            for folder in (self.arguments.traces, self.arguments.patterns)
        )
        oversized = [_oversized(text, traces) for text in self.arguments.spill]
        self._replay(report, traces, patterns, self.arguments.baselines)
        if oversized:
            steps.report_spill(report, self.replayer, oversized)

    def micro(self, report: Report) -> None:
        gpu = self.arguments.gpu
        programs = [*micro.native_programs(gpu), *micro.python_programs(gpu)]
        timings = micro.measure(tqdm(programs, "microbenchmarks", leave=False, disable=None))
        micro.tabulate(report, timings)
        micro.judge(report, timings)
        plots.scaling(self.plots / "scaling.png", timings)

    def _replay(
        self,
        report: Report,
        traces: Sequence[Trace],
        patterns: Sequence[Trace],
        baselines: Path | None = None,
    ) -> None:
        if traces:
            runs = memory.measure(
                self.replayer, traces, ["roomy", "twice live", "tight", "smallest"]
            )
            if baselines:
                memory.report_baselines(report, runs, traces, baselines)
            memory.report_memory(report, runs, traces)
            memory.report_driver(report, runs, traces)
            times = memory.report_speed(report, self.replayer, traces)
            steps.report_settling(report, self.replayer, self.store, traces)
            plots.traces(self.plots / f"{report.name}_traces.png", runs, times, traces)
        if patterns:
            runs = memory.measure(self.replayer, patterns, ["roomy", "smallest"])
            memory.report_patterns(report, runs, patterns)
        memory.report_lag(report, self.replayer, [*traces, *patterns])


def _oversized(text: str, traces: Sequence[Trace]) -> steps.Oversized:
    match = re.fullmatch(r"(.+)=([^/]+)(?:/([1-9]\d*))?", text)
    trace = next((trace for trace in traces if match and trace.name == match[1]), None)
    if not (match and trace):
        raise BenchError(f"--spill {text}: expected TRACE=CARD, for one of --traces")
    try:
        return steps.Oversized(trace, _native.parse_size(match[2]), int(match[3] or 1))
    except ValueError as error:
        raise BenchError(f"--spill {text}: {error}") from None


def _machine(gpu: bool) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{os.cpu_count()} cores of {model[1] if model else os.uname().machine}, "
        f"PyTorch {_layout.built_for_torch()}, {'a real' if gpu else 'the simulated'} GPU.\n"
    )


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all that have their input")
    add("--traces", type=Path, metavar="FOLDER", help="snapshots or text traces of whole jobs")
    add("--patterns", type=Path, metavar="FOLDER", help="text traces; seeds share a file name")
    add("--baselines", type=Path, metavar="CSV", help="the peers' known figures for --traces")
    add("--spill", action="append", default=[], metavar="TRACE=CARD[/MARKS_PER_STEP]")
    add("--gpu", action="store_true", help="run the microbenchmarks on the real GPU")
    add("--print-only", action="store_true", help="leave docs/ as it is")
    add("--cache", type=Path, required=True, metavar="FOLDER", help="for traces and peers' results")
    arguments = parser.parse_args()

    external = arguments.traces or arguments.patterns
    arguments.parts = arguments.parts or [part for part in PARTS if external or part != "external"]
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    if "external" in arguments.parts and not external:
        parser.error("the external part needs --traces or --patterns")
    if arguments.baselines and not (arguments.traces and arguments.baselines.is_file()):
        parser.error("--baselines needs --traces and a file")
    return arguments


def main() -> None:
    arguments = _parse_arguments()
    benchmarks = Benchmarks(arguments)
    for part in arguments.parts:
        report = Report(part)
        getattr(benchmarks, part)(report)
        print(report.text(), flush=True)
        if not arguments.print_only:
            report.write(PAGE)
            write_block(PAGE, f"{part} machine", _machine(arguments.gpu and part == "micro"))


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"bench: {error}")
