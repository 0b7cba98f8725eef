import json
import os
import pty
import subprocess
import sys
import termios

import pytest
from snapshot_maker import MIB, Recording, fragmenting, save


@pytest.fixture
def job(tmp_path):
    return save(tmp_path / "job.pickle", fragmenting().snapshot())


def test_each_allocator_gets_its_card_and_its_verdict(snug, job):
    settings = {"SNUG_ALLOC_CONF": "limit:64MiB", "PYTORCH_ALLOC_CONF": "expandable_segments:True"}
    result = json.loads(snug("fit", job, "--card", "1 gib", "--json", env=settings).stdout)
    (device,) = result["devices"]
    assert (device["device"], device["live_bytes"], device["lower_bound"]) == (0, 800 * MIB, False)
    assert device["allocators"] == {
        "snug": {"smallest_card_bytes": 800 * MIB, "fits": True, "short_bytes": 0},
        "expandable": {"smallest_card_bytes": 800 * MIB, "fits": True, "short_bytes": 0},
        "default": {"smallest_card_bytes": 1300 * MIB, "fits": False, "short_bytes": 276 * MIB},
    }
    assert "CUDA context" in result["notes"][0]


def test_a_card_that_is_too_small_gets_the_spill_setting(snug, job):
    text = " ".join(snug("fit", job, "--card", "750M", "--allocator", "snug").stdout.split())
    assert "short by 50.00 MiB" in text
    assert "SNUG_ALLOC_CONF=spill:700MiB" in text
    assert "expandable" not in text


def test_devices_are_separate_and_unknowns_are_said(snug, tmp_path):
    failed, still = Recording(device=0), Recording(device=2)
    failed.alloc(64 * MIB)
    failed.event("oom", size=128 * MIB, device_free=0)
    still.alloc(10 * MIB)
    snapshot = failed.snapshot()
    snapshot["segments"] += still.snapshot()["segments"]
    path = save(tmp_path / "job.pickle", snapshot)

    first, second = json.loads(snug("fit", path, "--json", "--allocator", "snug").stdout)["devices"]
    assert (first["live_bytes"], first["failed_request_bytes"]) == (64 * MIB, 128 * MIB)
    assert first["allocators"]["snug"]["smallest_card_bytes"] == 192 * MIB
    assert first["lower_bound"]
    assert "ends in an out-of-memory error" in first["notes"][0]
    assert (second["device"], second["live_bytes"], second["has_history"]) == (2, 10 * MIB, False)
    assert second["lower_bound"]


def test_another_pytorch_is_not_replayed_and_none_is_imported(snug, job, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    (tmp_path / "torch-1.0.dist-info").mkdir()
    (tmp_path / "torch-1.0.dist-info" / "METADATA").write_text("Name: torch\nVersion: 1.0\n")
    result = json.loads(snug("fit", job, "--json", env={"PYTHONPATH": str(tmp_path)}).stdout)
    assert list(result["devices"][0]["allocators"]) == ["snug"]
    assert "but 1.0 is installed" in result["notes"][-1]


def test_an_unusable_file_gets_one_line(snug, job):
    job.write_bytes(job.read_bytes()[:100])
    for path, cause in ((job, "truncated"), (job.parent / "a\nb", "No such file")):
        done = snug("fit", path, status=1)
        assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)
        assert cause in done.stderr


@pytest.mark.parametrize(
    ("card", "cause"), [("16", "needs a unit"), ("16KiB", "one page"), ("lots", "lots")]
)
def test_a_wrong_card_is_refused(snug, job, card, cause):
    assert cause in snug("fit", job, "--card", card, status=2).stderr


def test_progress_shows_on_a_terminal_only(snug, job):
    assert snug("fit", job).stderr == ""
    terminal, program_side = pty.openpty()
    termios.tcsetwinsize(program_side, (24, 80))
    subprocess.run([sys.executable, "-m", "snugalloc", "fit", job], stderr=program_side, check=True)
    os.close(program_side)
    assert b"replaying" in os.read(terminal, 65536)
    os.close(terminal)
