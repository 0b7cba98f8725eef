"""Runs examples/train.py under several allocators, side by side. The commands are:

demo         on a card that is too small for PyTorch's default allocator
determinism  checks that snugalloc leaves each loss as it was, bit for bit
spill        the same under a cap that the job exceeds, and prints the slowdown
speed        step time and peak memory, and the cost of `torch.empty`
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench import micro
from bench.programs import (
    COMPARED,
    DEFAULT,
    EXPANDABLE,
    MALLOC_ASYNC,
    MIB,
    ROOT,
    SNUG,
    Allocator,
    BenchError,
)
from bench.report import Report, Table

JOB = ROOT / "examples" / "train.py"
DEMO_CARD_MIB = 5 << 10
SIMULATED_CARD_MIB = 80 << 10
_CLOSING_LINE = re.compile(
    r"allocated (\d+) MiB, peak reserved (\d+) MiB, (\d+) retries, median step (\S+)"
)


@dataclass(frozen=True)
class Outcome:
    losses: list[str]
    finished: bool = False
    allocated_mib: int = 0
    reserved_mib: int = 0
    retries: int = 0
    step_ms: float = 0

    @property
    def last_loss(self) -> str:
        return self.losses[-1]


def train(allocator: Allocator, card_mib: int | None, *options: object) -> Outcome:
    """On a simulated card of that size, or with None on the GPU. It may run out of memory."""
    print(f"training with {allocator.title}", file=sys.stderr, flush=True)
    done = subprocess.run(
        [sys.executable, JOB, *map(str, options)],
        env=allocator.environment(card_mib and card_mib * MIB),
        capture_output=True,
        text=True,
    )
    losses = re.findall(r"loss (\S+)", done.stdout)
    if done.returncode and "OutOfMemoryError" in done.stderr:
        return Outcome(losses)
    end = _CLOSING_LINE.search(done.stdout)
    if done.returncode or not end:
        raise BenchError(f"the job failed with {allocator.title}:\n{done.stderr[-4000:]}")
    return Outcome(losses, True, int(end[1]), int(end[2]), int(end[3]), float(end[4]))


def show(title: str, outcomes: Mapping[Allocator, Outcome], gpu: bool) -> None:
    table = Table(title, ["", *(allocator.title for allocator in outcomes)])
    results = outcomes.values()
    endings = (
        "finished" if o.finished else f"OUT OF MEMORY in step {len(o.losses) + 1}" for o in results
    )
    table.rows.append(["outcome", *endings])
    figures = {
        "peak allocated": "{0.allocated_mib:,} MiB",
        "peak reserved": "{0.reserved_mib:,} MiB",
        "retries when full": "{0.retries}",
    }
    if gpu:
        figures |= {"median step": "{0.step_ms:.1f} ms", "last loss": "{0.last_loss}"}
    for name, form in figures.items():
        table.rows.append([name, *(form.format(o) if o.finished else "-" for o in results)])
    print(table.text())
    print(
        "\nMeasured on the GPU." if gpu else "\nSimulated: kernels do not run, so losses are zero."
    )


def require(condition: bool, failure: str) -> None:
    if not condition:
        raise BenchError(failure)


def require_same_losses(reference: Outcome, others: Mapping[Allocator, Outcome], gpu: bool) -> None:
    require(reference.finished, "the reference run ran out of memory")
    if gpu:
        first, last = float(reference.losses[0]), float(reference.last_loss)
        require(last < first, f"the reference run did not learn: loss {first}, then {last}")
    for allocator, outcome in others.items():
        require(
            outcome.losses == reference.losses,
            f"with {allocator.title} the losses are\n{outcome.losses}, not\n{reference.losses}",
        )
    verdict = "bit-identical" if gpu else "equal, which on the simulator proves nothing"
    print(f"All {len(reference.losses)} losses are {verdict}.")


def demo(gpu: bool) -> None:
    card, options = (None, ["--cap", DEMO_CARD_MIB]) if gpu else (DEMO_CARD_MIB, [])
    outcomes = {allocator: train(allocator, card, *options) for allocator in COMPARED}
    show(f"{JOB.relative_to(ROOT)} on {DEMO_CARD_MIB:,} MiB of GPU memory", outcomes, gpu)
    require(outcomes[SNUG].finished, "snugalloc ran out of memory; is that much of the card free?")


def determinism(gpu: bool) -> None:
    card = None if gpu else SIMULATED_CARD_MIB
    outcomes = {a: train(a, card, "--deterministic") for a in COMPARED}
    reference = outcomes[DEFAULT]
    # Under a tight cap snugalloc stitches the most.
    limit = outcomes[SNUG].allocated_mib * 21 // 20 + 64
    tight = Allocator(f"snugalloc under {limit} MiB", SNUG.kind, f"limit:{limit}MiB")
    outcomes[tight] = train(tight, card, "--deterministic")
    show("Seeded training", outcomes, gpu)
    require_same_losses(reference, outcomes, gpu)


def spill(gpu: bool) -> None:
    card, options = None if gpu else SIMULATED_CARD_MIB, ["--deterministic", "--steps", 8]
    reference = train(SNUG, card, *options)
    limit = reference.allocated_mib // 2
    conf = f"limit:{limit}MiB,spill:{2 * reference.allocated_mib}MiB"
    capped = {
        allocator: train(allocator, card, *options)
        for allocator in (
            Allocator("spill", SNUG.kind, conf),
            Allocator("spill, not learning", SNUG.kind, f"{conf},spill_learning:off"),
        )
    }
    show(f"Uncapped, and with {conf}", {SNUG: reference, **capped}, gpu)
    require_same_losses(reference, capped, gpu)
    for allocator, outcome in capped.items():
        require(outcome.reserved_mib <= limit, f"{allocator.title} exceeded its cap")
        slowdown = outcome.step_ms / reference.step_ms
        print(f"Slowdown with {allocator.title}: {slowdown:.1f}x{'' if gpu else ' (host only)'}")


def speed(gpu: bool) -> None:
    card = None if gpu else SIMULATED_CARD_MIB
    allocators: Sequence[Allocator] = (DEFAULT, EXPANDABLE, MALLOC_ASYNC, SNUG)
    show("Training on the whole card", {a: train(a, card) for a in allocators}, gpu)
    report = Report("torch.empty")
    micro.tabulate(report, micro.measure(micro.python_programs(gpu, allocators)))
    print(report.text())


def has_gpu() -> bool:
    probe = "import torch; raise SystemExit(not torch.cuda.is_available())"
    return subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 0


def main() -> None:
    commands = {command.__name__: command for command in (demo, determinism, spill, speed)}
    parser = argparse.ArgumentParser(
        "python -m bench.training",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=commands)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--gpu", action="store_true", help="the default where there is one")
    where.add_argument("--simulate", action="store_true")
    arguments = parser.parse_args()
    try:
        commands[arguments.command](arguments.gpu or (not arguments.simulate and has_gpu()))
    except BenchError as error:
        sys.exit(f"{arguments.command}: {error}")


if __name__ == "__main__":
    main()
