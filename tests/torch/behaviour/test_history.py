import itertools
import pickle
import time

import pytest
import torch
from torch.cuda import _memory_viz
from torch.cuda.memory import _record_memory_history, _snapshot

from support import GiB, MiB, block, busy, segment_of, stitched


def trace(*actions):
    entries = _snapshot()["device_traces"][0]
    return [entry for entry in entries if entry["action"] in actions]


def functions(entry):
    return [frame["name"] for frame in entry["frames"]]


def check_consistent(snapshot):
    segments = [segment for segment in snapshot["segments"] if segment["device"] == 0]
    assert sum(segment["total_size"] for segment in segments) == torch.cuda.memory_reserved()
    assert sum(segment["allocated_size"] for segment in segments) == torch.cuda.memory_allocated()
    for segment, following in itertools.pairwise(segments):
        assert segment["address"] + segment["total_size"] <= following["address"]
    for segment in segments:
        assert sum(piece["size"] for piece in segment["blocks"]) == segment["total_size"]


def earlier_states(snapshot):
    """Undoes the trace as the viewer's state history does, and gives the segments at each entry."""
    runs = {
        segment["address"]: (segment["address"] + segment["total_size"], segment["stream"])
        for segment in snapshot["segments"]
    }
    for entry in reversed(snapshot["device_traces"][0]):
        yield entry, runs
        if not entry["action"].startswith("segment"):
            continue
        begin, end = entry["addr"], entry["addr"] + entry["size"]
        if entry["action"] in ("segment_alloc", "segment_map"):
            start = run_around(entry, runs)
            stop, stream = runs.pop(start)
            runs |= {a: (b, stream) for a, b in ((start, begin), (end, stop)) if a < b}
            continue
        if entry["action"] == "segment_unmap":
            if end in runs and runs[end][1] == entry["stream"]:
                end, _ = runs.pop(end)
            begin = next((a for a in runs if runs[a] == (begin, entry["stream"])), begin)
        runs[begin] = (end, entry["stream"])


def run_around(entry, runs):
    last = entry["addr"] + entry["size"]
    starts = [start for start, (stop, _) in runs.items() if start <= entry["addr"] < last <= stop]
    assert starts, f"no one segment holds {entry['action']} of {entry['size']} bytes"
    return starts[0]


def check_viewable(snapshot):
    snapshot = pickle.loads(pickle.dumps(snapshot))
    for entry, runs in earlier_states(snapshot):
        if entry["action"] == "alloc":
            run_around(entry | {"size": 1}, runs)
    assert "total_reserved" in _memory_viz.segsum(snapshot)
    assert "entries" in _memory_viz.trace(snapshot)
    assert "<script" in _memory_viz.trace_plot(snapshot)
    assert "<script" in _memory_viz.segment_plot(snapshot)


@pytest.mark.usefixtures("history")
def test_a_snapshot_adds_up_and_opens_in_the_viewer(side):
    tensors = [block(size) for size in (1, 700, MiB, 3 * MiB, 50 * MiB, 5 * MiB)]
    del tensors[1], tensors[2]
    with busy(side):
        block(9 * MiB).record_stream(side)
        snapshot = _snapshot()
        check_consistent(snapshot)
    states = {piece["state"] for segment in snapshot["segments"] for piece in segment["blocks"]}
    assert states == {"active_allocated", "active_pending_free", "inactive"}
    check_viewable(snapshot)


@pytest.mark.snug
@pytest.mark.usefixtures("history")
def test_a_stitched_tensor_is_a_segment_of_its_own():
    with stitched() as tensor:
        assert segment_of(tensor)["total_size"] == tensor.nbytes
        check_consistent(_snapshot())
        check_viewable(_snapshot())


@pytest.mark.usefixtures("history")
def test_the_viewer_can_rewind_memory_that_changed_streams(side):
    block(200 * MiB)
    torch.cuda.synchronize()
    tensors = [block(size, stream) for size in (1, 30 * MiB, 9 * MiB) for stream in (side, None)]
    check_viewable(_snapshot())
    del tensors[2:4]
    torch.cuda.empty_cache()
    check_viewable(_snapshot())


@pytest.mark.usefixtures("history")
def test_the_viewer_draws_each_earlier_block_of_one_stream_within_a_segment():
    block(200 * MiB)
    _tensors = [block(size) for size in (1, 30 * MiB, MiB, 9 * MiB)]
    for entry, runs in earlier_states(_snapshot()):
        if entry["action"] == "alloc":
            run_around(entry, runs)


@pytest.mark.usefixtures("history")
def test_a_snapshot_and_its_trace_agree_on_a_free_that_has_just_completed(side):
    with busy(side):
        block(9 * MiB).record_stream(side)
    snapshot = _snapshot()
    states = {piece["state"] for segment in snapshot["segments"] for piece in segment["blocks"]}
    actions = {entry["action"] for entry in snapshot["device_traces"][0]}
    assert ("active_pending_free" in states) != ("free_completed" in actions)


@pytest.mark.usefixtures("history")
def test_a_trace_has_addresses_sizes_streams_stacks_and_times(side):
    start = time.time()
    address = block(1001, side).data_ptr()
    entries = trace("alloc", "free_requested", "free_completed")
    assert [entry["action"] for entry in entries] == ["alloc", "free_requested", "free_completed"]
    for entry in entries:
        assert (entry["addr"], entry["size"], entry["stream"]) == (address, 1001, side.cuda_stream)
        assert entry["time_us"] / 1e6 == pytest.approx(start, abs=60)
    assert "block" in functions(entries[0])
    assert "block" not in functions(entries[1])
    assert trace("segment_alloc", "segment_map")


@pytest.mark.usefixtures("history")
@pytest.mark.parametrize(
    ("context", "in_state", "in_trace"),
    [(None, False, False), ("state", True, False), ("alloc", True, True)],
)
def test_the_context_level_decides_where_stacks_are_kept(context, in_state, in_trace):
    _record_memory_history(context=context, stacks="python")
    tensor = block(20 * MiB)
    (piece,) = (p for p in segment_of(tensor)["blocks"] if p["address"] == tensor.data_ptr())
    assert bool(piece["frames"]) == in_state
    assert bool(trace("alloc")[-1].get("frames")) == in_trace


@pytest.mark.usefixtures("history")
def test_history_keeps_the_newest_entries_of_the_wanted_actions():
    block(100)
    skipped = ["free_requested", "free_completed"]
    _record_memory_history(stacks="python", max_entries=3, skip_actions=skipped, clear_history=True)
    for size in range(1, 11):
        block(size)
    assert [entry["size"] for entry in _snapshot()["device_traces"][0]] == [8, 9, 10]
    _record_memory_history(None)
    block(1)
    assert not torch._C._cuda_isHistoryEnabled()
    assert _snapshot()["device_traces"][0] == []


@pytest.mark.usefixtures("history")
def test_metadata_and_annotations_label_the_trace():
    _record_memory_history(stacks="python", global_record_annotations=True)
    torch.cuda.memory._set_memory_metadata("warm-up")
    with torch.profiler.record_function("## step ##"):
        block(1)
    torch.cuda.memory._set_memory_metadata("")
    block(1)
    assert [entry["user_metadata"] for entry in trace("alloc")] == ["warm-up", ""]
    assert {note["name"] for note in _snapshot()["external_annotations"]} == {"## step ##"}


@pytest.mark.skipif(torch.__version__ < "2.14", reason="new in 2.14")
@pytest.mark.usefixtures("history")
def test_a_live_tensor_can_be_annotated():
    tensor = block(100)
    torch._C._cuda_annotateMemory(tensor.data_ptr(), "weights")
    (entry,) = trace("annotate")
    assert (entry["addr"], entry["user_metadata"]) == (tensor.data_ptr(), "weights")


@pytest.mark.skipif(torch.__version__ < "2.12", reason="new in 2.12")
@pytest.mark.usefixtures("history")
def test_a_live_tensor_knows_where_it_was_made():
    tensor = block(100)
    assert "block" in str(torch.cuda.memory._allocation_traceback(tensor.data_ptr()))


def test_the_profiler_sees_allocations_frees_and_failures():
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        block(1000)
        with pytest.raises(torch.OutOfMemoryError):
            block(4096 * GiB)
    events = profile.profiler.kineto_results.events()
    assert [event.nbytes() for event in events if event.name() == "[memory]"] == [1024, -1024]
    assert sum(event.name() == "[OutOfMemory]" for event in events) == 1
