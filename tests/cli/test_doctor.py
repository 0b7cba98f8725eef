import re
import sys

import pytest

from snugalloc.cli import doctor


@pytest.mark.simulator
def test_a_healthy_installation(run):
    done = run(sys.executable, "-m", "snugalloc", "doctor", card=1 << 30, real_bytes="on")
    assert re.search(r"driver +CUDA \d+\.\d+, simulated; fences", done.stdout)
    assert re.search(r"device 0 .* 1.00 GiB; virtual memory", done.stdout)
    assert re.search(r"switch +on", done.stdout)
    assert re.search(r"self-test +passed .* 64 MiB of it stitched", done.stdout)


@pytest.mark.simulator
def test_the_self_test_fails_on_a_device_that_loses_data(run):
    done = run(sys.executable, "-m", "snugalloc", "doctor", check=False, real_bytes="off")
    assert done.returncode == 1
    assert re.search(r"self-test +FAULT: .* came back from the device changed", done.stdout)


@pytest.mark.parametrize(
    ("settings", "status", "reason"),
    [
        ({}, 0, "is not set"),
        ({"SNUG_ALLOC_CONF": "off"}, 0, "says so"),
        ({"SNUG_ALLOC_CONF": "limt:1G"}, 1, "limt"),
        ({"SNUG_ALLOC_CONF": "on", "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}, 1, "AUTOLOAD"),
        ({"SNUG_ALLOC_CONF": "on", "PYTORCH_ALLOC_CONF": "backend:cudaMallocAsync"}, 1, "Async"),
    ],
)
def test_why_the_switch_is_off(monkeypatch, capsys, settings, status, reason):
    monkeypatch.setattr(doctor.os, "environ", settings)
    monkeypatch.setattr(doctor, "_self_test", lambda has_gpu: doctor.Finding("self-test", ""))
    assert doctor.main(None) == status
    assert re.search(f"switch .*off.*{reason}", capsys.readouterr().out)
