"""Loads a snapshot and replays each of its devices, with progress bars on a terminal."""

import argparse
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from snugalloc.snapshots import Device, load
from snugalloc.snapshots.replay import TITLES, ReplayError, replay, write_trace

# A request gone wrong can be of any size, and the simulator would map it page by page.
MAX_REPLAYED_BYTES = 1 << 40

_BAR: dict[str, Any] = {"disable": None, "leave": False}


@dataclass
class Replayed:
    """Each run is the replay program's JSON for one card."""

    smallest: Any
    on_card: Any = None
    roomy: Any = None


@dataclass
class DeviceAnalysis:
    device: Device
    allocators: dict[str, Replayed] = field(default_factory=dict)


@dataclass
class Analysis:
    path: Path
    card: int | None
    devices: list[DeviceAnalysis]
    skipped: dict[str, str] = field(default_factory=dict)  # why a peer was not replayed


def _load(path: Path) -> list[Device]:
    with tqdm(desc="reading", unit="B", unit_scale=True, **_BAR) as bar:

        def advance(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        return load(path, advance)


def _replay(trace: Path, allocator: str, card: int | None, detail: list[str]) -> Replayed:
    cards = {"smallest": "smallest"}
    if card:
        cards["on_card"] = str(card)
    if detail:
        cards["roomy"] = "roomy"
    arguments = [word for name in cards.values() for word in ("--card", name)]
    if allocator == "snug":
        arguments.append("--spill-needed")
    runs = replay(trace, allocator, arguments + detail)["runs"]
    replayed = Replayed(**dict(zip(cards, runs, strict=True)))
    if not replayed.smallest["fits"] or (detail and not replayed.roomy["fits"]):
        raise ReplayError(f"{TITLES[allocator]} cannot finish the history, even on a roomy card")
    return replayed


def analyse(
    arguments: argparse.Namespace, detail: Callable[[Device], list[str]] = lambda device: []
) -> Analysis:
    """`detail` gives further arguments for the replay, and with any a roomy card is run too."""
    devices = [DeviceAnalysis(device) for device in _load(arguments.snapshot)]
    analysis = Analysis(arguments.snapshot, arguments.card, devices)
    allocators = [name for name in TITLES if name in (arguments.allocator or TITLES)]

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = {}
        for entry in devices:
            if entry.device.history.needed > MAX_REPLAYED_BYTES:
                continue
            trace = Path(folder, f"{entry.device.index}.txt")
            write_trace(entry.device.history, trace)
            for name in allocators:
                job = pool.submit(_replay, trace, name, arguments.card, detail(entry.device))
                jobs[job] = entry, name

        with tqdm(desc="replaying", total=len(jobs), unit="allocator", miniters=0, **_BAR) as bar:
            while (state := wait(jobs, timeout=0.2)).not_done:
                bar.update(len(state.done) - bar.n)

    for job, (entry, name) in jobs.items():
        try:
            entry.allocators[name] = job.result()
        except ReplayError as error:
            if name == "snug" or arguments.allocator:
                raise
            analysis.skipped[name] = str(error)
    return analysis
