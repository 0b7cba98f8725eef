"""Replays traces through PyTorch's allocator interface, on the simulated GPU."""

import json
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from bench.programs import JEMALLOC, MIB, ROOT, Allocator, json_of
from bench.traces import Trace, digest
from snugalloc import _layout

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_parallel(
    what: str, work: Callable[[_Item], _Result], items: Iterable[_Item]
) -> dict[_Item, _Result]:
    """For work whose results do not depend on time."""
    listed = list(items)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = tqdm(pool.map(work, listed), what, len(listed), leave=False, disable=None)
        return dict(zip(listed, list(results), strict=True))


@dataclass(frozen=True)
class Step:
    driver_us: int
    mapping_calls: int
    spilled_bytes: int


class Run:
    """One replay on one card. A figure is None where the trace did not fit."""

    def __init__(self, live: int, fields: dict[str, Any]) -> None:
        self.live = live
        self.card: int = fields["card_bytes"]
        self.reserved: int = fields["reserved_bytes"]
        self.fits: bool = fields["fits"]
        self.waste_mib = (self.reserved - live) / MIB if self.fits else None
        self.excess_mib = (self.card - live) / MIB if self.fits else None
        self.driver_ms: float | None = fields["driver_us"] / 1000 if self.fits else None
        self.device_syncs: int = fields["device_syncs"]
        self.blocked_waits: int = fields["blocked_waits"]
        self.peak_mappings: int = fields["peak_mappings"]
        self.host_bytes: int = fields["host_bytes"]
        self.steps = [Step(**step) for step in fields["steps"]]


class Replayer:
    """Keeps the peers' results in `cache`: they change only with PyTorch or the simulator."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        sources = sorted([*ROOT.glob("simulator/**/*.*"), *ROOT.glob("bench/jemalloc/*")])
        self._version = digest(_layout.built_for_torch(), [file.read_bytes() for file in sources])

    def run(self, trace: Trace, allocator: Allocator, card: str | int, lag: int = 0) -> Run:
        """`card` is a size in bytes, or roomy, tight or smallest."""
        kept = self._cache / f"{digest(self._version, trace.path.name, allocator, card, lag)}.json"
        if kept.exists():
            result = json.loads(kept.read_text())
        else:
            result = _replay(trace, allocator, "--card", card, "--lag", lag)
            if allocator.kind != "snug":
                kept.write_text(json.dumps(result))
        return Run(result["live_bytes"], result["runs"][0])


def nanoseconds_per_pair(trace: Trace, allocator: Allocator) -> float:
    return float(_replay(trace, allocator, "--time", 5)["ns_per_pair"])


def _replay(trace: Trace, allocator: Allocator, *arguments: object) -> Any:
    program = "snug_replay_jemalloc" if allocator == JEMALLOC else "snug_replay_torch"
    command = [_layout.BIN / program, trace.path, *arguments]
    return json_of(command, allocator.libtorch_environment())
