"""Real bytes survive stitching and reuse. With --gpu this is the hardware's own answer."""

import sys
from pathlib import Path

import pytest

CHECKS = ["stitched", "across_streams", "record_stream", "threads"]


@pytest.fixture(scope="module")
def finished(run):
    script = Path(__file__).with_name("data_checks.py")
    limit = {"SNUG_ALLOC_CONF": "limit:400MiB"}
    return run(sys.executable, script, *CHECKS, env=limit, check=False, real_bytes="on", lag=50)


@pytest.mark.parametrize("check", CHECKS)
def test_data_survives(finished, check):
    assert f"{check} ok" in finished.stdout, finished.stderr
