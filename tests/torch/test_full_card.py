"""Each verdict of the out-of-memory error, and spilling, as a PyTorch job meets them."""

import json
import re
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.simulator

VERDICTS = {
    "live_tensors": r"live tensors exceed the card by at least [\d.]+ MiB",
    "huge_request": r"this one request is larger than the card by 1024\.00 MiB",
    "leak": r"live memory has grown step after step, by [\d.]+ [MG]iB",
    "limit_option": r"your own cap of 1024\.00 MiB was hit",
    "memory_fraction": r"your own cap of 1024\.00 MiB was hit",
    "another_process": r"another process or library holds 1024\.00 MiB",
    "one_pool_for_each_graph": r"graph and user pools hold 1\.\d+ GiB",
    "pending_frees_in_a_capture": r"1\.\d+ GiB is freed but cannot be reclaimed",
    "slivers": r"1\.\d+ GiB is free only in slivers",
    "address_space": r"the card has [\d.]+ GiB free, but the driver",
}


@pytest.fixture(scope="module")
def jobs(run):
    script = Path(__file__).parent / "full_card_jobs.py"
    return run(sys.executable, script, card=2 << 30, devices=2, real_bytes="on", lag=4)


@pytest.fixture(scope="module")
def outcomes(jobs):
    return json.loads(jobs.stdout)


@pytest.mark.parametrize(("job", "verdict"), VERDICTS.items(), ids=VERDICTS)
def test_each_cause_gets_its_own_verdict(outcomes, job, verdict):
    message = outcomes[job]
    assert message.startswith("CUDA out of memory. Tried to allocate "), message
    (given,) = re.findall("Verdict: (.*)", message)
    assert re.match(verdict, given), message
    assert "expandable_segments" not in message


def test_spill_is_advised_only_where_it_would_help(outcomes):
    assert "spill:3GiB" in outcomes["huge_request"]
    assert "spill:" not in outcomes["leak"] + outcomes["pending_frees_in_a_capture"]


@pytest.mark.parametrize(
    "job",
    [
        "serves_one_oversized_batch_and_later_steps_are_on_the_card",
        "shows_in_statistics_and_snapshots_apart_from_reserved",
        "keeps_bytes_across_streams_and_devices",
        "lets_a_model_train_that_exceeds_the_card",
        "stops_at_its_budget",
        "serves_neither_a_capture_nor_another_process",
        "refuses_a_budget_that_the_machine_cannot_back",
    ],
)
def test_spill(outcomes, job):
    assert outcomes[f"spill_{job}"] == "finished"


def test_each_process_that_spills_says_so_once(jobs):
    assert jobs.stderr.count("now live in host memory") == 6
