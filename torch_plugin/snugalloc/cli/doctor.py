"""`snug doctor`: what is installed, what the driver can do, and whether the switch works."""

import argparse
import ctypes
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import entry_points, version
from typing import NamedTuple

from snugalloc import _VARIABLE, _launch, _layout, _native
from snugalloc.cli.text import size
from snugalloc.snapshots.replay import torch_obstacle
from snugalloc.snapshots.sources import printable

_VIRTUAL_MEMORY_ATTRIBUTE = 102
_FILE_DESCRIPTOR_ATTRIBUTE = 103


class Finding(NamedTuple):
    topic: str
    text: str
    is_fault: bool = False


def main(arguments: argparse.Namespace) -> int:
    faults = 0
    for topic, text, is_fault in _findings():
        print(f"{topic:<11}{'FAULT: ' * is_fault}{printable(text)}", flush=True)
        faults += is_fault
    return 1 if faults else 0


def _findings() -> Iterator[Finding]:
    yield Finding("snugalloc", f"{version('snugalloc')} in {_layout.PREFIX}")
    yield Finding("Python", f"{platform.python_version()} at {sys.executable}")
    yield (torch := _torch())
    driver = list(_driver())
    yield from driver
    yield _switch(torch)
    if torch.is_fault:
        yield Finding("self-test", "skipped: it needs the PyTorch that the plugin was built for")
    else:
        yield _self_test(has_gpu=len(driver) > 1)


def _torch() -> Finding:
    if obstacle := torch_obstacle():
        return Finding("PyTorch", f"{obstacle}. With one installed, run: {_layout.REBUILD}", True)
    return Finding("PyTorch", f"{_layout.built_for_torch()}, which the plugin was built for")


def _driver() -> Iterator[Finding]:
    """One finding on the driver, then one on each device."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        yield Finding("driver", "none found; `snug run --simulate`, `fit` and `report` need none")
        return

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_size_t()
        cuda[function](ctypes.byref(answer), *arguments)
        return answer.value

    major, minor = divmod(ask("cuDriverGetVersion") // 10, 100)
    if error := cuda.cuInit(0):
        yield Finding("driver", f"CUDA {major}.{minor}, but no usable GPU (cuInit gave {error})")
        return
    fences = "fences" if hasattr(cuda, "cuCtxRecordEvent") else "no fences (they need CUDA 12.5)"
    simulated = ", simulated" if hasattr(cuda, "snug_sim_counter") else ""
    yield Finding("driver", f"CUDA {major}.{minor}{simulated}; {fences}")

    for ordinal in range(ask("cuDeviceGetCount")):
        device = ask("cuDeviceGet", ordinal)
        name = ctypes.create_string_buffer(256)
        cuda.cuDeviceGetName(name, len(name), device)
        features = {
            "virtual memory": ask("cuDeviceGetAttribute", _VIRTUAL_MEMORY_ATTRIBUTE, device),
            "sharing by descriptor": ask(
                "cuDeviceGetAttribute", _FILE_DESCRIPTOR_ATTRIBUTE, device
            ),
        }
        support = ", ".join(f"{'' if has else 'no '}{what}" for what, has in features.items())
        memory = size(ask("cuDeviceTotalMem_v2", device))
        yield Finding(f"device {ordinal}", f"{name.value.decode()}, {memory}; {support}")


def _switch(torch: Finding) -> Finding:
    conf = os.environ.get(_VARIABLE)
    if conf is None:
        return Finding("switch", f"off: {_VARIABLE} is not set. Set {_VARIABLE}=on.")
    try:
        if not _native.says_on(conf):
            return Finding("switch", f"off: {_VARIABLE}={conf!r} says so")
    except ValueError as error:
        return Finding("switch", f"off: {error}", True)

    torch_conf = os.environ.get("PYTORCH_CUDA_ALLOC_CONF", os.environ.get("PYTORCH_ALLOC_CONF", ""))
    obstacles = {
        "the plugin does not match PyTorch": torch.is_fault,
        "TORCH_DEVICE_BACKEND_AUTOLOAD keeps PyTorch from loading it": (
            os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") != "1"
        ),
        "its entry point is missing; install the package with pip": (
            not entry_points(group="torch.backends", name="snugalloc")
        ),
        "PyTorch's own settings choose backend:cudaMallocAsync": "cudaMallocAsync" in torch_conf,
    }
    if causes := [cause for cause, holds in obstacles.items() if holds]:
        return Finding("switch", f"off although {_VARIABLE} is set: {'; '.join(causes)}", True)
    return Finding("switch", f"on: {_VARIABLE}={conf}")


def _self_test(has_gpu: bool) -> Finding:
    environment = os.environ | {_VARIABLE: "on"}
    if not has_gpu:
        environment = _launch.with_simulator(environment, card=1 << 30, real_bytes="on")
    command = [sys.executable, "-m", "snugalloc.cli.self_test"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    where = "the GPU" if has_gpu else "the simulated GPU"
    if done.returncode == 0:
        return Finding("self-test", f"passed on {where}: {done.stdout.strip()}")
    # In a chain of exceptions, the first is the cause.
    errors = re.findall(r"^[\w.]+Error: .*", done.stderr, re.MULTILINE)
    cause, *_ = errors or done.stderr.splitlines()[-1:] or [f"status {done.returncode}"]
    return Finding("self-test", f"failed on {where}: {cause}", True)
