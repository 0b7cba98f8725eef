"""The environment of a child process that runs under a chosen allocator and GPU."""

import os
from collections.abc import Mapping

from snugalloc import _VARIABLE, _layout, _native

ALLOCATORS = ("default", "expandable", "snug")


def with_allocator(environment: Mapping[str, str], allocator: str) -> dict[str, str]:
    """Selects one of `ALLOCATORS`, and keeps every setting that does not contradict it."""
    result = dict(environment)
    conf = result.pop(_VARIABLE, "")
    if allocator == "snug":
        result[_VARIABLE] = conf if _native.says_on(conf) else "on"
        return result
    # The first variable hides the second, and a later key overrides an earlier one.
    inherited = result.get("PYTORCH_CUDA_ALLOC_CONF", result.get("PYTORCH_ALLOC_CONF", ""))
    choice = f"expandable_segments:{allocator == 'expandable'}"
    result["PYTORCH_CUDA_ALLOC_CONF"] = ",".join(filter(None, [inherited.strip(", "), choice]))
    return result


def with_simulator(environment: Mapping[str, str], **machine: object) -> dict[str, str]:
    """Puts the simulated GPU in place of CUDA. `machine` overrides keys of ``SNUG_SIM_CONF``."""
    result = dict(environment)
    # A bare name, because LD_PRELOAD cannot hold a path with a space.
    for name, first in (("LD_PRELOAD", "libcuda.so.1"), ("LD_LIBRARY_PATH", _layout.SIMULATOR)):
        result[name] = os.pathsep.join(filter(None, [str(first), result.get(name)]))
    settings = [result.get("SNUG_SIM_CONF"), *(f"{key}:{value}" for key, value in machine.items())]
    result["SNUG_SIM_CONF"] = ",".join(filter(None, settings))
    return result
