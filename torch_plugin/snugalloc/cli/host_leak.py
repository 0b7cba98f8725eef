"""Tells a leak of host memory from the growth that every job has while it starts."""

from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low
from typing import Any

from snugalloc.cli.supervisor import Process

_WINDOWS = 6
_LEAST_GROWTH = 32 << 20
_LEAST_SECONDS = 1.5
# An upper bound on what PyTorch keeps of an allocation, its free and its stack while it records.
_RECORDING_BYTES = 4096


@dataclass(frozen=True)
class Leak:
    bytes: int
    seconds: float


def _windows(samples: list[tuple[float, int]], start: float, end: float) -> list[list[int]]:
    windows: list[list[int]] = [[] for _ in range(_WINDOWS)]
    for time, value in samples:
        if start <= time < end:
            windows[int((time - start) / (end - start) * _WINDOWS)].append(value)
    return windows


def _total(samples: list[Any], key: str) -> list[tuple[float, int]]:
    return [(s["time"], sum(device[key] for device in s["devices"].values())) for s in samples]


def _rise(windows: list[list[int]]) -> int:
    levels = [max(window) for window in windows if window]
    return levels[-1] - levels[0] if levels else 0


def _working_time(process: Process) -> tuple[float, float]:
    """Leaves out as much as is known of the imports and of the exit."""
    if with_cuda := [sample["time"] for sample in process.samples if sample["devices"]]:
        return with_cuda[0], with_cuda[-1]
    begin = process.samples[0]["time"] if process.samples else process.host[0][0]
    return begin, process.host[-1][0]


def find_leak(process: Process, recording: bool) -> Leak | None:
    """A leak rises at much the same rate through the last three quarters of the job's work."""
    if not process.host:
        return None
    begin, end = _working_time(process)
    start = begin + (end - begin) / 4
    if end - start < _LEAST_SECONDS or not all(windows := _windows(process.host, start, end)):
        return None

    levels = list(map(median_low, windows))
    growth = levels[-1] - levels[0]
    steady = all(4 * (_WINDOWS - 1) * (b - a) >= growth for a, b in pairwise(levels))
    on_device = _rise(_windows(_total(process.samples, "allocated"), start, end))
    allocations = _rise(_windows(_total(process.samples, "allocations"), start, end))
    unexplained = growth - (allocations * _RECORDING_BYTES if recording else 0)
    if steady and unexplained >= _LEAST_GROWTH and on_device < growth / 10:
        return Leak(growth, (end - start) * (_WINDOWS - 1) / _WINDOWS)
    return None
