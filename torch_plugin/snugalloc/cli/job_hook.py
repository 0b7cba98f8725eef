"""The part of `snug run` that runs inside the job: it logs device memory and records the snapshot.

The job is started as plain `python script.py`. PyTorch calls `attach` at the end of its import,
through an entry point that only the job's `PYTHONPATH` holds, so worker processes report too.
"""

import json
import os
import threading
import time
from collections.abc import Callable
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any

import snugalloc

_FOLDER = "SNUG_RUN_FOLDER"
_RECORD = "SNUG_RUN_RECORD"
_RECORDED_EVENTS = 1_000_000


def install(environment: dict[str, str], folder: Path, record: bool) -> None:
    """Makes each process of the job log to `folder/PID.log`, and record to `folder/PID.pickle`."""
    metadata = folder / "snug_run-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: snug_run\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[torch.backends]\nsnug_run = {__name__}:attach\n")
    search_path = filter(None, [environment.get("PYTHONPATH"), str(folder)])
    environment["PYTHONPATH"] = os.pathsep.join(search_path)
    environment[_FOLDER] = str(folder)
    environment[_RECORD] = "1" if record else ""


def sampling_interval(started: float) -> float:
    """Grows with the job's age, so that a week gives only a few thousand samples."""
    return max(0.1, (time.monotonic() - started) / 200)


def attach() -> None:
    import torch

    if folder := os.environ.get(_FOLDER):
        record = bool(os.environ.get(_RECORD))
        cuda: Any = torch.cuda
        _log(Path(folder), {"time": time.monotonic(), "devices": {}})
        cuda._lazy_call(lambda: _Reporter(torch, Path(folder), record))


def _log(folder: Path, sample: object) -> None:
    if folder.exists():  # A process may outlive the run.
        with (folder / f"{os.getpid()}.log").open("a") as log:
            print(json.dumps(sample), file=log)


class _Reporter:
    """Lives from CUDA's start to the process's end. It logs as it goes, in case that is a kill."""

    def __init__(self, torch: Any, folder: Path, record: bool) -> None:
        self._torch, self._folder, self._record = torch, folder, record
        self._peaks: dict[tuple[int, str], int] = {}
        self._device_count = torch._C._cuda_getDeviceCount()
        self._is_snug = snugalloc.is_active()
        if record:
            torch.cuda.memory._record_memory_history(
                context="alloc", stacks="python", max_entries=_RECORDED_EVENTS
            )
        for name in ("_cuda_resetPeakMemoryStats", "_accelerator_resetPeakStats"):
            setattr(torch._C, name, self._keeping_peaks(getattr(torch._C, name)))

        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="snug run", daemon=True)
        self._thread.start()
        # Unlike `atexit`, this also runs in a forked worker, and only in the process that made it.
        Finalize(None, self._finish, exitpriority=0)

    def _keeping_peaks(self, reset: Callable[[int], None]) -> Callable[[int], None]:
        def read_then_reset(device: int) -> None:
            self._read_devices()
            reset(device)

        return read_then_reset

    def _read_devices(self) -> dict[int, dict[str, int]]:
        devices = {}
        for device in range(self._device_count):
            stats = self._torch._C._cuda_memoryStats(device)
            peaks = {
                "peak_allocated": stats["allocated_bytes"]["all"]["peak"],
                "peak_reserved": stats["reserved_bytes"]["all"]["peak"],
            }
            if self._is_snug:
                peaks["peak_spilled"] = snugalloc.stats(device)["spilled_bytes.peak"]
            for name, peak in peaks.items():
                peaks[name] = max(peak, self._peaks.get((device, name), 0))
                self._peaks[device, name] = peaks[name]
            devices[device] = peaks | {
                "allocated": stats["allocated_bytes"]["all"]["current"],
                "allocations": stats["allocation"]["all"]["allocated"],
                "failures": stats["num_ooms"],
            }
        return devices

    def _sample(self) -> None:
        sample = {"time": time.monotonic(), "snug": self._is_snug, "devices": self._read_devices()}
        _log(self._folder, sample)

    def _follow(self) -> None:
        started = time.monotonic()
        self._sample()
        while not self._stop.wait(sampling_interval(started)):
            self._sample()

    def _finish(self) -> None:
        self._stop.set()
        self._thread.join()
        self._sample()
        if self._record and self._folder.exists():
            partial = self._folder / f"{os.getpid()}.partial"
            self._torch.cuda.memory._dump_snapshot(str(partial))
            partial.rename(partial.with_suffix(".pickle"))
