import json
import re
import signal
import subprocess
import sys
import textwrap
from ctypes.util import find_library

import pytest
from snapshot_maker import MIB

from snugalloc.cli.host_leak import find_leak
from snugalloc.cli.supervisor import Process

PINS_A_BLOCK = """
    import os, torch
    os.chdir("/")
    def tensor(mebibytes):
        return torch.empty(mebibytes << 20, dtype=torch.uint8, device="cuda")
    tensor(600)
    small = tensor(100)
    large = tensor(700)
    del large
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
"""


@pytest.fixture
def script(tmp_path):
    def script(source):
        (tmp_path / "job.py").write_text(textwrap.dedent(source))
        return tmp_path / "job.py"

    return script


def test_the_script_runs_as_under_python(snug, script):
    path = script("""
        import os, sys
        print(__name__, __file__, sys.argv, sys.path[0], input(), os.environ["SNUG_ALLOC_CONF"])
        sys.exit(7)
    """)
    arguments = ["--record", "--h", "--", "-m", "a b", ""]
    settings = {"SNUG_ALLOC_CONF": "spill:1G"}
    command = [sys.executable, path, *arguments]
    plain = subprocess.run(command, input="typed", capture_output=True, text=True, env=settings)
    done = snug("run", path, *arguments, status=7, input="typed", env=settings)
    assert done.stdout == plain.stdout != ""
    assert snug("run", "-m", "json.tool", "--compact", input="[1, 2]").stdout == "[1,2]\n"


def test_a_signal_reaches_the_job_and_sets_the_status(script):
    path = script("import time; print(flush=True); time.sleep(60)")
    command = [sys.executable, "-m", "snugalloc", "run", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert b"ended by a signal" in process.communicate(timeout=30)[1]
    assert process.returncode == 128 + signal.SIGTERM


def test_from_a_failure_to_a_diagnosis_and_a_finished_run(snug, script, tmp_path):
    options = {"cwd": tmp_path}
    card = "--simulate", "1GiB"
    record = "--allocator", "default", "--record", "job.pickle.gz"
    failed = snug("run", *card, *record, script(PINS_A_BLOCK), status=1, **options)
    assert "OutOfMemoryError" in failed.stderr
    assert "peak allocated 600 MiB, peak reserved 600 MiB (PyTorch default" in failed.stderr
    assert "cuDNN's workspaces" in failed.stderr

    fit = json.loads(snug("fit", "job.pickle.gz", "--card", "1GiB", "--json", **options).stdout)
    (device,) = fit["devices"]
    assert device["failed_request_bytes"] == 700 * MIB
    assert [device["allocators"][name]["fits"] for name in ("default", "snug")] == [False, True]
    assert "job.py:5 in tensor" in snug("report", "job.pickle.gz", **options).stdout

    finished = snug("run", *card, "job.py", **options)
    assert re.search(
        r"peak allocated 800 MiB, peak reserved 8\d\d MiB \(snugalloc", finished.stderr
    )


def test_a_worker_on_a_second_device_spills_and_is_recorded(snug, script, tmp_path):
    path = script("""
        import multiprocessing, torch
        def work():
            torch.empty(300 << 20, dtype=torch.uint8, device="cuda:1")
        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start()
        worker.join()
        raise SystemExit(worker.exitcode)
    """)
    machine = "--simulate", "256MiB", "--devices", "2", "--host-memory", "2TiB"
    record = tmp_path / "job.pickle"
    done = snug("run", *machine, "--record", record, path, env={"SNUG_ALLOC_CONF": "spill:1TiB"})
    assert re.search(r"device 1: peak allocated 300 MiB, .* peak spilled 300 MiB", done.stderr)
    (device,) = json.loads(snug("fit", record, "--json", "--allocator", "snug").stdout)["devices"]
    assert (device["device"], device["live_bytes"]) == (1, 300 * MIB)


def test_a_host_leak_is_reported(snug, script):
    path = script("""
        import time
        kept = []
        for _ in range(100):
            kept.append(b"x" * (2 << 20))
            time.sleep(0.04)
    """)
    assert "host-side leak" in snug("run", path).stderr


def leak_in(host, device=lambda t: 500, allocations=lambda t: 0, recording=False):
    """Sizes are in MiB, at each of 100 seconds."""
    devices = [
        {0: {"allocated": device(t) * MIB, "allocations": allocations(t)}} for t in range(100)
    ]
    samples = [{"time": t, "devices": state} for t, state in enumerate(devices)]
    return find_leak(Process(1, [(t, host(t) * MIB) for t in range(100)], samples), recording)


def test_only_steady_growth_of_the_host_alone_is_a_leak():
    leak = leak_in(lambda t: 10 * t + t % 7 * 20)
    assert leak.bytes / leak.seconds == pytest.approx(10 * MIB, rel=0.1)
    assert not leak_in(lambda t: 10 * min(t, 60))
    assert not leak_in(lambda t: 1000 * (t > 70))
    assert not leak_in(lambda t: t // 5)
    assert not leak_in(lambda t: 10 * t, device=lambda t: 10 * t)
    assert not leak_in(lambda t: 10 * t, allocations=lambda t: 5000 * t, recording=True)
    assert leak_in(lambda t: 10 * t, allocations=lambda t: 50 * t, recording=True)


@pytest.mark.skipif(not find_library("jemalloc"), reason="needs the system's jemalloc")
def test_jemalloc_is_preloaded_on_request(snug, script):
    path = script("import ctypes; print(hasattr(ctypes.CDLL(None), 'mallctl'))")
    assert snug("run", "--simulate", "1GiB", "--jemalloc", path).stdout == "True\n"
    assert snug("run", path).stdout == "False\n"


def test_the_simulator_keeps_its_settings_under_the_options(snug, script):
    path = script("""
        import torch
        print(torch.cuda.device_count(), torch.cuda.mem_get_info()[1] >> 30)
    """)
    settings = {"SNUG_SIM_CONF": "devices:3,card:1073741824"}
    assert snug("run", "--simulate", "2GiB", path, env=settings).stdout == "3 2\n"


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        ([], {}, "name a script"),
        (["python", "job.py"], {}, "no script python"),
        (["-m"], {}, "name a module"),
        (["--record", "job.py", "job.py"], {}, "would write over job.py"),
        (["--devices", "2", "job.py"], {}, "--simulate"),
        (["--record", "missing/job.pickle", "job.py"], {}, "no folder missing"),
        (["job.py"], {"SNUG_ALLOC_CONF": "spil:1G"}, "spil"),
        (["job.py"], {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}, "AUTOLOAD"),
    ],
)
def test_a_mistake_is_refused_before_the_job_starts(snug, script, arguments, settings, cause):
    path = script("print('started')")
    done = snug("run", *arguments, status=1, env=settings, cwd=path.parent)
    assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)
    assert cause in done.stderr
