"""Starts a job, passes signals on to it, and follows the host memory of its processes."""

import json
import os
import resource
import signal
import sys
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snugalloc.cli.job_hook import sampling_interval

_PASSED_ON = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
}


@dataclass
class Process:
    pid: int
    host: list[tuple[float, int]]  # (time, bytes)
    samples: list[Any]  # as `job_hook` logs them; none if it never imported torch


def _private_bytes(pid: int) -> int:
    """Resident memory without mapped files, which grow as a data set is read and are no leak."""
    _, resident, shared, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
    return (resident - shared) * resource.getpagesize()


def _logging_pids(folder: Path) -> list[int]:
    return sorted(int(log.stem) for log in folder.glob("*.log"))


def _samples(log: Path) -> list[Any]:
    # A kill may have cut the last line short.
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return list(map(json.loads, lines))


def supervise(
    arguments: list[str], environment: dict[str, str], folder: Path
) -> tuple[int, list[Process]]:
    """Runs `python *arguments`. Returns its status, negative for a signal, and its processes."""
    awaited = _PASSED_ON | {signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    command = [sys.executable, *arguments]
    job = os.posix_spawn(sys.executable, command, environment, setsigmask=mask)

    started = time.monotonic()
    host = defaultdict(list)
    while not (ended := os.waitpid(job, os.WNOHANG))[0]:
        for pid in {job, *_logging_pids(folder)}:
            with suppress(OSError):  # It has ended.
                host[pid].append((time.monotonic(), _private_bytes(pid)))
        received = signal.sigtimedwait(awaited, sampling_interval(started))
        # The terminal's signals have no sender, and reach the job by themselves.
        if received and received.si_signo in _PASSED_ON and received.si_pid:
            os.kill(job, received.si_signo)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    pids = dict.fromkeys([job, *_logging_pids(folder)])
    processes = [Process(pid, host[pid], _samples(folder / f"{pid}.log")) for pid in pids]
    return os.waitstatus_to_exitcode(ended[1]), processes
