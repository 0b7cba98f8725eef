"""Runs programs against the installed package, on the simulated GPU or with --gpu a real one."""

import os
import subprocess
import sys
import textwrap

import pytest

from snugalloc import _launch

# The tests' own settings must be the only ones.
SETTINGS = ("SNUG_ALLOC_CONF", "SNUG_SIM_CONF", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="use the real GPU, not the simulated one")


def pytest_collection_modifyitems(config, items):
    absent = "simulator" if config.getoption("--gpu") else "gpu"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(absent)])
    items[:] = [item for item in items if not item.get_closest_marker(absent)]


@pytest.fixture(scope="session")
def run(pytestconfig):
    """Runs a command and returns its `CompletedProcess`; with `check`, it must succeed.

    `allocator` is default, expandable, snug, or None to leave the choice to `env`. Further keywords
    are settings of the simulated machine, such as `card=2**30` or `devices=2`.
    """

    def run(*command, allocator="snug", env=None, check=True, timeout=300, **machine):
        environment = {name: value for name, value in os.environ.items() if name not in SETTINGS}
        environment |= env or {}
        if allocator:
            environment = _launch.with_allocator(environment, allocator)
        if not pytestconfig.getoption("--gpu"):
            environment = _launch.with_simulator(environment, **machine)
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=timeout
        )
        assert not (check and done.returncode), f"{done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    return run


@pytest.fixture(scope="session")
def run_python(run):
    """Like `run`, for Python source text."""
    return lambda source, **options: run(sys.executable, "-c", textwrap.dedent(source), **options)
