"""The command line. Each command is the `main` of the module of its name."""

import argparse
from importlib.metadata import version
from pathlib import Path

from snugalloc._launch import ALLOCATORS
from snugalloc._native import parse_size

_LEAST_CARD = 2 << 20


def _size(text: str) -> int:
    try:
        size = parse_size(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if size < _LEAST_CARD:
        raise argparse.ArgumentTypeError(f"{text!r} is less than one page of 2 MiB")
    return size


def _add_snapshot_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "snapshot", type=Path, help="a PyTorch memory snapshot: a pickle, or one in .xz or .gz"
    )
    command.add_argument("--card", type=_size, metavar="SIZE", help="a card to try, such as 16GiB")
    command.add_argument(
        "--allocator",
        action="append",
        choices=ALLOCATORS,
        help="replay only this allocator; may be repeated (default: all that are installed)",
    )


def _add_run_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--simulate", type=_size, metavar="CARD", help="use a simulated GPU of this size")
    add("--host-memory", type=_size, metavar="SIZE", help="the simulated machine's host memory")
    add("--devices", type=int, choices=range(1, 17), metavar="N", help="how many GPUs it has")
    add("--allocator", choices=ALLOCATORS, help="default: snug, unless SNUG_ALLOC_CONF says off")
    add("--record", type=Path, metavar="FILE", help="write a memory snapshot when the job ends")
    add("--jemalloc", action="store_true", help="preload jemalloc for the job's host memory")
    add("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does")
    add("script", nargs=argparse.REMAINDER, help="the script and its arguments")


def parser() -> argparse.ArgumentParser:
    # With abbreviations, argparse would reject some of a script's own arguments as ambiguous.
    snug = argparse.ArgumentParser(
        prog="snug", description="Will a job fit, and where did its memory go?", allow_abbrev=False
    )
    snug.add_argument("--version", action="version", version=version("snugalloc"))
    commands = snug.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    _add_run_arguments(add("run", "run a Python script on a real or a simulated GPU"))

    command = add("fit", "find the smallest card on which a snapshot's job fits")
    _add_snapshot_arguments(command)
    command.add_argument("--json", action="store_true", help="print JSON")

    command = add("report", "show where a snapshot's memory went, as a web page")
    _add_snapshot_arguments(command)
    command.add_argument(
        "-o", "--output", type=Path, default=Path("report.html"), help="default: report.html"
    )

    add("doctor", "check the installation, the driver and the switch")
    return snug
