"""Unmodified PyTorch, with its own allocators, on the simulated GPU."""

import json
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.simulator


@pytest.mark.parametrize("allocator", ["default", "expandable"])
def test_tour(run, allocator):
    machine = {"card": 2**30, "devices": 2, "real_bytes": "on", "judge": "count"}
    tour = Path(__file__).with_name("pytorch_tour.py")
    done = run(sys.executable, tour, allocator=allocator, lag=7, lag_seed=1, **machine)
    outcomes = json.loads(done.stdout.splitlines()[-1])
    assert set(outcomes.values()) == {"ok"}, "".join(outcomes.values()) + done.stderr


def test_a_wrong_setting_is_one_clear_line(run_python):
    source = "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)"
    done = run_python(source, allocator=None, check=False, lag="long")
    assert done.returncode == 2
    assert done.stderr.startswith("simulated GPU: SNUG_SIM_CONF: 'lag' takes a number")
