"""Reads the forms that PyTorch's snapshots have had. They carry no version, so fields decide."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from snugalloc.snapshots.history import rebuild
from snugalloc.snapshots.model import Block, Device, Segment, SnapshotError
from snugalloc.snapshots.unpickle import Progress, paused_collector, read_pickle

# A pickle can repeat one list any number of times, so the file's size bounds none of these.
MAX_DEVICES = 256
MAX_ENTRIES = 20_000_000


def load(path: Path, progress: Progress = lambda done, total: None) -> list[Device]:
    """Returns the devices that hold memory or have events. Raises `SnapshotError`."""
    try:
        with paused_collector():
            return _devices(read_pickle(path, progress))
    except SnapshotError as error:
        raise SnapshotError(f"{path}: {error}") from None


@contextmanager
def _reading(part: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise SnapshotError(f"not a valid snapshot: {part} lacks {error}") from None
    except (AttributeError, IndexError, OverflowError, TypeError, ValueError) as error:
        raise SnapshotError(f"not a valid snapshot: {part} is malformed ({error})") from None


def _devices(data: Any) -> list[Device]:
    if isinstance(data, list):  # as `torch.cuda.memory_snapshot()` gives
        data = {"segments": data}
    if not isinstance(data, dict) or not {"segments", "device_traces"} & data.keys():
        raise SnapshotError("not a memory snapshot: it has neither segments nor device_traces")

    with _reading("device_traces"):
        traces = dict(enumerate(_list(data.get("device_traces", []))[: MAX_DEVICES + 1]))
        entries = sum(len(_list(trace)) for trace in traces.values())
    with _reading("a segment"):
        raw_segments = _list(data.get("segments", []))
        entries += sum(1 + len(segment["blocks"]) for segment in raw_segments)
        if entries > MAX_ENTRIES:
            raise SnapshotError(f"{entries:,} events and blocks; the limit is {MAX_ENTRIES:,}")
        segments = defaultdict(list)
        for segment in raw_segments:
            segments[_unsigned(segment.get("device", 0))].append(_segment(segment))
    indices = sorted(traces.keys() | segments.keys())
    if len(indices) > MAX_DEVICES:
        raise SnapshotError(f"more than the limit of {MAX_DEVICES} devices")
    with _reading("an annotation"):
        step_times = _optimizer_steps(data.get("external_annotations", []))

    devices = []
    for index in indices:
        events = traces.get(index, [])
        if events or segments[index]:
            state = sorted(segments[index], key=lambda segment: segment.address)
            with _reading(f"an event of device {index}"):
                history = rebuild(events, state, step_times.get(index, []))
            devices.append(Device(index, len(events), state, history))
    return devices


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError(f"{type(value).__name__} where a list belongs")
    return value


def _unsigned(value: Any) -> int:
    if not isinstance(value, int) or not 0 <= value < 1 << 64:
        raise ValueError("a size, address or index is not an unsigned 64-bit number")
    return value


def _segment(segment: Any) -> Segment:
    blocks = []
    address = _unsigned(segment["address"])
    for block in segment["blocks"]:  # They tile the segment; the oldest form gives no addresses.
        size = _unsigned(block["size"])
        origin = (block.get("history") or [{}])[0]  # where PyTorch 2.0 and older keep these two
        requested = _unsigned(block.get("requested_size", origin.get("real_size", size)))
        frames = block.get("frames", origin.get("frames"))
        address = _unsigned(block.get("address", address))
        blocks.append(Block(address, size, requested, block["state"] != "inactive", frames))
        address += size
    pool = tuple(map(_unsigned, segment.get("segment_pool_id", (0, 0))[:2]))
    return Segment(segment["address"], _unsigned(segment.get("stream", 0)), pool, blocks)


def _optimizer_steps(annotations: Any) -> dict[int, list[int]]:
    """When each `Optimizer.step` ended, by device."""
    times = defaultdict(list)
    for note in annotations:
        if note.get("stage") == "END" and note.get("name", "").startswith("Optimizer.step#"):
            times[note.get("device", 0)].append(_unsigned(note["time_us"]))
    return times
