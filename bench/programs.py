"""The allocators under test, and how a program is run on each."""

import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snugalloc import _VARIABLE, _launch, _layout

ROOT = Path(__file__).parents[1]
MIB = 1 << 20
ROOMY_CARD = 1 << 40


class BenchError(Exception):
    """The benchmarks cannot go on. The message names the cause."""


@dataclass(frozen=True)
class Allocator:
    title: str
    kind: str = "default"  # one of `_launch.ALLOCATORS`
    options: str = "on"  # snugalloc's
    torch_options: str = ""

    def environment(self, card: int | None = ROOMY_CARD, **machine: object) -> dict[str, str]:
        """For a simulated card of that size, or with None for the real GPU."""
        settings = {_VARIABLE: self.options, "PYTORCH_CUDA_ALLOC_CONF": self.torch_options}
        environment = _launch.with_allocator(os.environ | settings, self.kind)
        environment.pop("SNUG_SIM_CONF", None)  # Cached results take no account of it.
        return _launch.with_simulator(environment, card=card, **machine) if card else environment

    def libtorch_environment(self, card: int | None = ROOMY_CARD) -> dict[str, str]:
        """The same for a timed C++ program, which has no `import torch` to load the plugin."""
        environment = self.environment(card, judge="off", host_memory=ROOMY_CARD)
        if self.kind == "snug":
            preloaded = filter(None, [environment.get("LD_PRELOAD"), str(_layout.PLUGIN)])
            environment["LD_PRELOAD"] = os.pathsep.join(preloaded)
        return environment


DEFAULT = Allocator("default")
EXPANDABLE = Allocator("expandable", "expandable")
SNUG = Allocator("snugalloc", "snug")
MALLOC_ASYNC = Allocator("cudaMallocAsync", torch_options="backend:cudaMallocAsync")
JEMALLOC = Allocator("jemalloc")
COMPARED = (DEFAULT, EXPANDABLE, SNUG)


def output_of(command: Sequence[object], environment: dict[str, str]) -> str:
    words = list(map(str, command))
    done = subprocess.run(words, env=environment, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise BenchError(f"{' '.join(words)} ended with {done.returncode}:\n{done.stderr[-2000:]}")
    return done.stdout


def json_of(command: Sequence[object], environment: dict[str, str]) -> Any:
    return json.loads(output_of(command, environment))
