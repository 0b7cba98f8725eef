"""Rebuilds a device's whole history from its events and its final state."""

from bisect import bisect_right
from typing import Any

from snugalloc.snapshots.model import Frames, History, Segment

_RESERVED_SIGN = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}


def rebuild(events: list[Any], segments: list[Segment], step_times: list[int]) -> History:
    """Most histories begin mid-run. What was live by then comes first, in address order."""
    history = History()
    actions = [event["action"] for event in events]
    # Memory is held until `free_completed`, unless the recording was told to skip that action.
    free = "free_completed" if "free_completed" in actions else "free_requested"
    last_alloc = len(actions) - 1 - actions[::-1].index("alloc") if "alloc" in actions else -1

    ops: list[int] = []
    positions: list[int] = []  # by event: how many operations precede it
    live: dict[int, int] = {}  # allocation by address
    earlier: dict[int, int] = {}  # the same for those made before the first event
    used: set[int] = set()
    changes = []
    fatal: tuple[int, Any] | None = None

    for number, (action, event) in enumerate(zip(actions, events, strict=True)):
        positions.append(len(ops))
        if action == "alloc":
            address = event["addr"]
            if address in live:  # Its free was not recorded.
                ops.append(~live[address])
            live[address] = _add(history, event)
            used.add(address)
            ops.append(live[address])
        elif action == free:
            address = event["addr"]
            if address in live:
                ops.append(~live.pop(address))
            elif address not in used:
                earlier[address] = _add(history, event)
                used.add(address)
                ops.append(~earlier[address])
        elif action in _RESERVED_SIGN:
            changes.append((len(ops), _RESERVED_SIGN[action] * int(event["size"])))
        elif action == "oom":
            history.survived_failures += 1
            if number > last_alloc:
                fatal = len(ops), event

    for segment in segments:
        for block in segment.blocks:
            if block.live and block.address not in used:
                earlier[block.address] = history.add(block.requested, segment.stream, block.frames)

    if fatal:
        position, event = fatal
        history.survived_failures -= 1
        history.failed = _add(history, event)
        ops[position:position] = [history.failed, ~history.failed]

    start = history.start = len(earlier)
    history.ops = [earlier[address] for address in sorted(earlier)] + ops
    history.reserved_changes = [(start + position, change) for position, change in changes]
    if step_times and events and "time_us" in events[0]:
        positions.append(len(ops))
        ends = {positions[bisect_right(events, time, key=_time)] for time in step_times}
        history.step_ends = [start + end for end in sorted(ends - {0})]
    return history


def _add(history: History, event: Any) -> int:
    frames: Frames = event.get("frames")
    return history.add(event["size"], event.get("stream", 0), frames)


def _time(event: Any) -> Any:
    return event["time_us"]
