"""`snug run`: runs a script on a real or a simulated GPU, and says what memory it took."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from ctypes.util import find_library
from pathlib import Path

from snugalloc import _VARIABLE, _launch, _native
from snugalloc.cli import job_hook
from snugalloc.cli.host_leak import find_leak
from snugalloc.cli.supervisor import Process, supervise
from snugalloc.cli.text import CommandError, check_output_path, size
from snugalloc.snapshots.replay import TITLES
from snugalloc.snapshots.unpickle import open_by_name

_SIMULATION_CAVEAT = (
    "Simulated: kernels did not run, so computed values read as zero, and the figures leave out "
    "cuDNN's workspaces and the CUDA context."
)


def main(arguments: argparse.Namespace) -> int:
    if arguments.record:
        check_output_path(arguments.record)
        if arguments.record.suffix == ".py":
            raise CommandError(
                f"--record would write over {arguments.record}; name a file for the snapshot, "
                "as in: snug run --record job.pickle train.py"
            )
    command = _python_arguments(arguments)
    environment = _environment(arguments)

    with tempfile.TemporaryDirectory(prefix="snug-run-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        job_hook.install(environment, folder, record=bool(arguments.record))
        status, processes = supervise(command, environment, folder)
        for line in _summary(arguments, status, processes):
            print(f"snug: {line}", file=sys.stderr)
        if arguments.record:
            for line in _save_snapshots(folder, processes, arguments.record):
                print(f"snug: {line}", file=sys.stderr)
    return status if status >= 0 else 128 - status


def _python_arguments(arguments: argparse.Namespace) -> list[str]:
    if arguments.module is not None:
        if not arguments.module:
            raise CommandError("name a module to run, as in: snug run -m package.train")
        return ["-m", *arguments.module, *arguments.script]
    script: list[str] = arguments.script[arguments.script[:1] == ["--"] :]
    if not script:
        raise CommandError("name a script to run, as in: snug run train.py")
    if not script[0].startswith("-") and not Path(script[0]).exists():
        raise CommandError(
            f"there is no script {script[0]}; `snug run` stands in for `python`, and takes a "
            "script's path or -m MODULE"
        )
    return script


def _environment(arguments: argparse.Namespace) -> dict[str, str]:
    environment = dict(os.environ)
    if environment.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") != "1":
        raise CommandError("TORCH_DEVICE_BACKEND_AUTOLOAD keeps PyTorch from loading snugalloc")
    try:
        if arguments.allocator or _native.says_on(environment.get(_VARIABLE, "on")):
            environment = _launch.with_allocator(environment, arguments.allocator or "snug")
    except ValueError as error:
        raise CommandError(str(error)) from None

    machine = {"host_memory": arguments.host_memory, "devices": arguments.devices}
    machine = {key: value for key, value in machine.items() if value}
    if arguments.simulate:
        environment = _launch.with_simulator(environment, card=arguments.simulate, **machine)
    elif machine:
        raise CommandError("--host-memory and --devices describe the machine of --simulate CARD")

    if arguments.jemalloc:
        if not (library := find_library("jemalloc")):
            raise CommandError("jemalloc is not installed; Debian's package is libjemalloc2")
        preloaded = filter(None, [environment.get("LD_PRELOAD"), library])
        environment["LD_PRELOAD"] = os.pathsep.join(preloaded)
        # By default jemalloc unmaps each free block over 8 MiB at once, and faults it in again.
        environment.setdefault("MALLOC_CONF", "oversize_threshold:0,muzzy_decay_ms:-1")
    return environment


def _summary(arguments: argparse.Namespace, status: int, processes: list[Process]) -> Iterator[str]:
    if status < 0:
        yield f"the job was ended by a signal: {signal.strsignal(-status)}"
    users = [process for process in processes if process.samples and process.samples[-1]["devices"]]
    if not users:
        hint = "; without a GPU, put --simulate 16GiB before the script"
        needs_hint = status and not arguments.simulate
        yield f"PyTorch never started CUDA in this job{hint if needs_hint else ''}"
    for process in users:
        yield from _peaks(process, arguments, f"process {process.pid}, " if users[1:] else "")
    if users and arguments.simulate:
        yield _SIMULATION_CAVEAT

    host_peak = max((value for process in processes for _, value in process.host), default=0)
    yield f"peak host memory {_mebibytes(host_peak)} (sampled; the largest process)"
    for process in processes:
        if leak := find_leak(process, recording=bool(arguments.record)):
            yield (
                f"host memory of process {process.pid} grew steadily, by {size(leak.bytes)} in "
                f"{leak.seconds:.0f} s, while device memory stayed flat. That looks like a "
                "host-side leak, not a GPU problem: look for CPU tensors or lists that are kept. "
                + ("" if arguments.jemalloc else "If tensor sizes vary, try --jemalloc.")
            )

    ran_out = any(d["failures"] for p in users for d in p.samples[-1]["devices"].values())
    if status and ran_out and not arguments.record:
        yield (
            "to learn what the job needs, run it with `--simulate 1TiB --record job.pickle`, "
            "then `snug fit job.pickle --card SIZE`"
        )


def _mebibytes(count: int) -> str:
    return f"{count / (1 << 20):.0f} MiB"


def _peaks(process: Process, arguments: argparse.Namespace, prefix: str) -> Iterator[str]:
    last = process.samples[-1]
    peer = TITLES[arguments.allocator] if arguments.allocator in ("default", "expandable") else ""
    where = TITLES["snug"] if last["snug"] else peer or "PyTorch's allocator"
    if arguments.simulate:
        where += f", simulated card of {size(arguments.simulate)}"
    used = {index: device for index, device in last["devices"].items() if device["peak_allocated"]}
    for index, device in (used or {"0": last["devices"]["0"]}).items():
        spilled = device.get("peak_spilled")
        yield (
            f"{prefix}device {index}: peak allocated {_mebibytes(device['peak_allocated'])}, "
            f"peak reserved {_mebibytes(device['peak_reserved'])}"
            + (f", peak spilled {_mebibytes(spilled)}" if spilled else "")
            + f" ({where})"
        )


def _save_snapshots(folder: Path, processes: list[Process], path: Path) -> Iterator[str]:
    """The first process that used CUDA gets `path`; in `job.pickle`, the next `job.1.pickle`."""
    recorded = [file for p in processes if (file := folder / f"{p.pid}.pickle").exists()]
    if not recorded:
        yield f"{path} was not written: no process that used CUDA reached its exit"
    stem, dot, suffixes = path.name.partition(".")
    for number, file in enumerate(recorded):
        target = path.with_name(f"{stem}.{number}{dot}{suffixes}") if number else path
        with file.open("rb") as source, open_by_name(target, "wb") as destination:
            shutil.copyfileobj(source, destination)
        yield f"recorded {target}; read it with `snug fit` or `snug report`"
