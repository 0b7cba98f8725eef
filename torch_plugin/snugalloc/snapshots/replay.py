"""Runs the replay programs, which put a real allocator through a trace on the simulated GPU."""

import json
import os
import subprocess
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from snugalloc import _VARIABLE, _launch, _layout
from snugalloc.snapshots.model import History

# Ours first, then PyTorch's two, with the names that people read.
TITLES = {
    "snug": "snugalloc",
    "expandable": "PyTorch expandable segments",
    "default": "PyTorch default",
}


class ReplayError(Exception):
    """A replay program failed. The message is one line."""


def write_trace(history: History, path: Path) -> None:
    with path.open("w") as file:
        file.writelines(history.trace_lines())


def torch_obstacle() -> str | None:
    """Why the parts that link PyTorch cannot run, found without importing it."""
    try:
        installed = version("torch")
    except PackageNotFoundError:
        return "PyTorch is not installed"
    built_for = _layout.built_for_torch()
    if built_for is None:
        return "snugalloc was built without a CUDA build of PyTorch"
    # The metadata of PyPI's builds leaves out the part after the plus sign.
    if installed not in (built_for, built_for.partition("+")[0]):
        return f"snugalloc was built for PyTorch {built_for}, but {installed} is installed"
    return None


def replay(trace: Path, allocator: str, arguments: Sequence[str], options: str = "on") -> Any:
    """Returns the program's JSON. Only `options` configures snugalloc, not the environment."""
    if allocator != "snug" and (obstacle := torch_obstacle()):
        raise ReplayError(obstacle)
    program = _layout.BIN / ("snug_replay" if allocator == "snug" else "snug_replay_torch")
    inherited = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""), _VARIABLE: options}
    done = subprocess.run(
        [program, trace, *arguments],
        env=_launch.with_simulator(_launch.with_allocator(inherited, allocator)),
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise ReplayError(last_line or f"{program.name} ended with status {done.returncode}")
    return json.loads(done.stdout)
