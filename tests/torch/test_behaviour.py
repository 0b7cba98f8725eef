"""Runs the one behaviour suite under PyTorch's own allocator and under ours.

To run a part of it: BEHAVIOUR_ARGS="-k graph" pytest tests/torch/test_behaviour.py
"""

import os
import shlex
import sys
from pathlib import Path

import pytest

SUITE = Path(__file__).parent / "behaviour"


@pytest.mark.parametrize("allocator", [None, "snug"], ids=["pytorch", "snug"])
def test_behaviour(run, pytestconfig, allocator):
    arguments = shlex.split(os.environ.get("BEHAVIOUR_ARGS", ""))
    if pytestconfig.getoption("--gpu"):
        arguments.append("--gpu")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", SUITE, *arguments]
    machine = {"card": 16 << 30, "devices": 2, "real_bytes": "on", "lag": 4}
    print(run(*command, allocator=allocator, timeout=600, **machine).stdout)
