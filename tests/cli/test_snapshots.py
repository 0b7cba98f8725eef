import gzip
import lzma
import os
import pickle
import random

import pytest
from snapshot_maker import MIB, Recording, fragmenting, frame, save, training

from snugalloc.snapshots import SnapshotError, load, unpickle
from snugalloc.snapshots.sources import source_of
from snugalloc.snapshots.steps import Unit, find_steps

VALID = pickle.dumps(fragmenting().snapshot())


@pytest.fixture
def loaded(tmp_path):
    return lambda snapshot: load(save(tmp_path / "job.pickle", snapshot))


def trace(device):
    """Each line without its block id."""
    return [line.split()[:1] + line.split()[2:] for line in device.history.trace_lines()]


def test_what_was_live_before_the_history_comes_first_in_address_order(loaded):
    job = Recording()
    job.alloc(1000)
    freed_later = job.alloc(2000, stream=7)
    job.alloc(3000)
    job.forget_history()
    job.alloc(4000)
    job.free(freed_later)
    (device,) = loaded(job.snapshot())
    sizes = [["a", "1000", "0"], ["a", "2000", "7"], ["a", "3000", "0"], ["a", "4000", "0"]]
    assert trace(device) == [*sizes, ["f"]]
    assert device.history.start == 3
    assert device.history.live_peak == 1024 + 2048 + 3072 + 4096


def test_a_block_is_live_until_its_free_completes(loaded):
    job = Recording()
    job.event("alloc", addr=512, size=MIB)
    job.event("free_requested", addr=512, size=MIB)
    job.alloc(MIB)
    job.event("free_completed", addr=512, size=MIB)
    assert loaded(job.snapshot())[0].history.live_peak == 2 * MIB


@pytest.mark.parametrize("skipped", ["free_requested", "free_completed"])
def test_a_history_that_skips_one_kind_of_free(loaded, skipped):
    job = fragmenting()
    job.events = [event for event in job.events if event["action"] != skipped]
    assert loaded(job.snapshot())[0].history.live_peak == 800 * MIB


def test_the_oldest_form_keeps_sizes_and_frames_in_block_histories(loaded):
    origin = {"addr": 4096, "real_size": 700, "frames": [frame("old.py", 5)]}
    blocks = [
        {"size": 512, "state": "inactive"},
        {"size": 2048, "state": "active_allocated", "history": [origin]},
        {"size": 512, "state": "active_pending_free"},
    ]
    segments = [{"device": 0, "address": 3584, "blocks": blocks}]
    marker = {"action": "snapshot", "addr": 0, "size": 99999, "stream": 0}
    for snapshot in ({"segments": segments, "device_traces": [[marker]]}, segments):
        (device,) = loaded(snapshot)
        assert not device.has_history
        assert (device.history.live_peak, device.reserved) == (1024 + 512, 3072)
        assert str(source_of(device.history.frames[0])) == "old.py:5 in f"


def test_only_a_failure_that_no_allocation_follows_ended_the_job(loaded):
    job = Recording()
    job.event("oom", size=900 * MIB, device_free=0)
    block = job.alloc(MIB)
    job.event("oom", size=5 * MIB, device_free=0)
    job.free(block)
    history = loaded(job.snapshot())[0].history
    assert history.survived_failures == 1
    assert history.sizes[history.failed] == 5 * MIB
    assert (history.live_peak, max(history.live)) == (MIB, 6 * MIB)


@pytest.mark.parametrize(("suffix", "compress"), [(".xz", lzma.compress), (".GZ", gzip.compress)])
def test_compressed_files(tmp_path, suffix, compress):
    path = tmp_path / f"job.pickle{suffix}"
    path.write_bytes(compress(VALID))
    assert load(path)[0].history.live_peak == 800 * MIB


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_no_code_runs_under_any_protocol(tmp_path, protocol):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = tmp_path / "job.pickle"
    path.write_bytes(pickle.dumps({"segments": [MakesFolder()]}, protocol))
    with pytest.raises(SnapshotError, match="mkdir"):
        load(path)
    assert not (tmp_path / "ran").exists()
    path.write_bytes(pickle.dumps(fragmenting().snapshot(), protocol))
    assert load(path)[0].history.live_peak == 800 * MIB


def with_events(*events):
    return pickle.dumps({"segments": [], "device_traces": [list(events)]})


BAD_FILES = {
    "empty": (b"", "empty"),
    "half": (VALID[: len(VALID) // 2], "truncated"),
    "no_stop": (VALID[:-1], "truncated"),
    "half.xz": (lzma.compress(VALID)[:-20], "truncated"),
    "plain.gz": (VALID, "decompressed"),
    "unnamed_xz": (lzma.compress(VALID), r"must end in \.xz"),
    "json": (b'{"segments": []}', "not a pickle"),
    "garbage": (b"\x80\x04\xff\xff", "damaged"),
    "other_data": (pickle.dumps({"epoch": 3}), "not a memory snapshot"),
    "huge_memo": (b"\x80\x02}r\xff\xff\xff\x0f.", "more memory|not a memory snapshot"),
    "no_size": (with_events({"action": "alloc", "addr": 0}), "device 0 lacks 'size'"),
    "negative": (with_events({"action": "alloc", "addr": 0, "size": -1}), "malformed"),
    "text_size": (with_events({"action": "alloc", "addr": 0, "size": "1"}), "malformed"),
    "not_events": (with_events(1, 2), "malformed"),
    "repeated": (pickle.dumps({"device_traces": [[0] * 100_000] * 250}), "limit"),
    "devices": (pickle.dumps({"device_traces": [[]] * 1000}), "limit of 256 devices"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_gets_one_line_that_names_the_cause(tmp_path, name):
    content, cause = BAD_FILES[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SnapshotError) as raised:
        load(tmp_path / name)
    raised.match(f"{name}: .*({cause})")
    assert "\n" not in str(raised.value)


def test_oversized_files_are_refused(tmp_path, monkeypatch):
    sparse = tmp_path / "sparse"
    sparse.touch()
    os.truncate(sparse, unpickle.MAX_BYTES + 1)
    with pytest.raises(SnapshotError, match="larger than the limit"):
        load(sparse)

    monkeypatch.setattr(unpickle, "MAX_BYTES", MIB)
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"\x80" * 2 * MIB))
    with pytest.raises(SnapshotError, match="larger than the limit"):
        load(tmp_path / "bomb.gz")


NATIVE = frame("??", 0, "torch::autograd::generated::MmBackward0::apply(std::vector<at::Tensor>)")
LINEAR = frame("/env/site-packages/torch/nn/modules/linear.py", 125, "forward")


@pytest.mark.parametrize(
    ("frames", "source"),
    [
        (
            [NATIVE, frame("call.c", 9), LINEAR, frame("/a/net.py", 4), frame("b.py")],
            "net.py:4 in f",
        ),
        ([NATIVE, LINEAR], "linear.py:125 in forward"),
        ([NATIVE], "(backward pass: MmBackward0)"),
        ([None, {"line": 3}, frame("<stdin>", 2, "\x1b[2J")], r"<stdin>:2 in \x1b[2J"),
    ],
)
def test_the_source_is_the_innermost_line_outside_pytorch(frames, source):
    assert str(source_of(frames)) == source


@pytest.mark.parametrize("annotated", [True, False])
@pytest.mark.parametrize("kept", [0, 3 * MIB])
def test_growth_from_step_to_step(loaded, annotated, kept):
    job = training(12, kept)
    if not annotated:
        job.annotations.clear()
    steps = find_steps(loaded(job.snapshot())[0].history)
    assert (steps.unit is Unit.OPTIMIZER) == annotated
    assert (steps.growth_per_step or 0) == kept
    assert len(steps.steps) == 12 or not (annotated or kept)


@pytest.mark.parametrize("keeps", [False, True])
def test_a_leak_shows_even_where_nothing_repeats_and_the_exit_frees_it(loaded, keeps):
    job, sizes = Recording(), random.Random(0)
    for _ in range(120):
        batch = job.alloc(sizes.randrange(10 * MIB, 50 * MIB))
        result = job.alloc(sizes.randrange(MIB, 3 * MIB))
        job.free(batch, *([] if keeps else [result]))
        for _ in range(sizes.randrange(5)):
            job.free(job.alloc(sizes.randrange(MIB)))
    job.free(*job.live)
    steps = find_steps(loaded(job.snapshot())[0].history)
    assert steps.unit is Unit.SLICE
    assert steps.growth_per_step == pytest.approx(20 * MIB * keeps, rel=0.2)
