"""The benchmark harness, on a trace whose figures can be worked out by hand."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.simulator

MIB = 1 << 20
# Two streams take turns with 200 MiB.
RELAY = f"a 0 {200 * MIB} 0\nf 0\na 1 {200 * MIB} 1\nf 1\n"


def bench(tmp_path, *arguments):
    command = [sys.executable, "-m", "bench", "--print-only", "--cache", tmp_path / "cache"]
    environment = {name: value for name, value in os.environ.items() if "ALLOC_CONF" not in name}
    return subprocess.run(
        [*command, "external", *arguments],
        cwd=Path(__file__).parents[2],
        env=environment,
        capture_output=True,
        text=True,
    )


def test_it_measures_each_allocator_and_checks_the_baselines(tmp_path):
    (tmp_path / "traces").mkdir()
    (tmp_path / "traces" / "relay.txt").write_text(RELAY)
    (tmp_path / "known.csv").write_text("trace,live_mib,es_reserved_mib\nrelay,200,123\n")
    done = bench(tmp_path, "--traces", tmp_path / "traces", "--baselines", tmp_path / "known.csv")
    assert done.returncode == 0, done.stderr
    # Live, then waste and excess for default, expandable and snugalloc.
    assert re.search(r"^relay +200 +200 +200 +\d\d?(\.\d)? +0 +0 +0$", done.stdout, re.M), (
        done.stdout
    )
    assert "1 of 2 figures; relay es_reserved_mib is 400, not 123" in done.stdout


def test_a_folder_without_traces_is_a_one_line_error(tmp_path):
    (tmp_path / "empty").mkdir()
    done = bench(tmp_path, "--traces", tmp_path / "empty")
    assert done.returncode == 1
    assert done.stderr.endswith("holds no *.txt trace and no *.pickle with a history\n")
    assert done.stderr.count("\n") == 1
