"""What an analysis says, in sentences and figures that the terminal and the page share."""

from collections import defaultdict
from dataclasses import dataclass

from snugalloc.cli.analysis import MAX_REPLAYED_BYTES, Analysis, DeviceAnalysis, Replayed
from snugalloc.cli.text import counted, setting, size
from snugalloc.snapshots import Device
from snugalloc.snapshots.replay import TITLES


@dataclass
class PoolState:
    reserved: int = 0
    live: int = 0
    largest_free: int = 0


def pool_states(device: Device) -> dict[tuple[int, ...], PoolState]:
    """The recorded allocator's pools when the snapshot was taken."""
    pools: dict[tuple[int, ...], PoolState] = defaultdict(PoolState)
    for segment in device.segments:
        pool = pools[segment.pool]
        for block in segment.blocks:
            pool.reserved += block.size
            if block.live:
                pool.live += block.size
            else:
                pool.largest_free = max(pool.largest_free, block.size)
    return dict(sorted(pools.items()))


def pool_rows(device: Device) -> list[list[str]]:
    rows = [["Pool", "Reserved", "In use", "Unused", "Largest free block"]]
    for pool, state in pool_states(device).items():
        sizes = state.reserved, state.live, state.reserved - state.live, state.largest_free
        rows.append([f"private {pool}" if any(pool) else "default", *map(size, sizes)])
    return rows


def is_lower_bound(device: Device) -> bool:
    return device.history.failed is not None or not device.has_history


def shortfall(replayed: Replayed) -> int:
    """How much the card lacks. Zero too where a smaller card happens to fit and this one not."""
    if replayed.on_card["fits"]:
        return 0
    return int(max(0, replayed.smallest["card_bytes"] - replayed.on_card["card_bytes"]))


def card_verdict(device: Device, replayed: Replayed) -> str:
    if replayed.on_card["fits"]:
        return "fits as far as recorded" if is_lower_bound(device) else "fits"
    if not shortfall(replayed):
        return "does not fit (fragmentation)"
    return f"short by {'at least ' if is_lower_bound(device) else ''}{size(shortfall(replayed))}"


def allocator_rows(entry: DeviceAnalysis, card: int | None) -> list[list[str]]:
    rows = [["Allocator", "Smallest card", "Above live", *([f"On {size(card)}"] if card else [])]]
    needed = entry.device.history.needed
    for name, replayed in entry.allocators.items():
        smallest = replayed.smallest["card_bytes"]
        rows.append([TITLES[name], f"{smallest >> 20:,} MiB", size(smallest - needed)])
        if card:
            rows[-1].append(card_verdict(entry.device, replayed))
    return rows


def headline(device: Device) -> str:
    live = size(device.history.live_peak)
    if not device.has_history:
        return f"{live} live and {size(device.reserved)} reserved when the snapshot was taken"
    return f"{live} live at the peak, over {counted(device.events, 'event')}"


def advice(entry: DeviceAnalysis) -> str:
    """The setting that runs the job on the card that was asked about, if it needs one."""
    snug = entry.allocators.get("snug")
    if not snug or not snug.on_card:
        return ""
    more = " or more" if is_lower_bound(entry.device) else ""
    if spill := snug.on_card.get("spill_needed_bytes"):
        return (
            f"On this card snugalloc needs {size(spill)}{more} of host memory, and runs more "
            f"slowly: `SNUG_ALLOC_CONF=spill:{setting(spill)}`"
        )
    default = entry.allocators.get("default")
    if snug.on_card["fits"] and default and not default.on_card["fits"]:
        return "The default allocator fails on this card, but not snugalloc: `SNUG_ALLOC_CONF=on`"
    return ""


def device_notes(device: Device) -> list[str]:
    history, notes = device.history, []
    if history.failed is not None:
        notes.append(
            "The history ends in an out-of-memory error, so every figure is a lower bound. The "
            f"card sizes include the failed request of {size(history.sizes[history.failed])}, but "
            "not what would have followed. `snug run --simulate 1TiB --record FILE` records it all."
        )
    if history.needed > MAX_REPLAYED_BYTES:
        notes.append(
            f"The job needs {size(history.needed)}, far more than any card. Nothing above "
            f"{size(MAX_REPLAYED_BYTES)} is replayed."
        )
    if not device.has_history:
        notes.append(
            "There is no history, so the peak is unknown and every figure is a lower bound. "
            "`snug run --record FILE` records one."
        )
    elif history.start:
        notes.append(
            f"The history begins mid-run, with {counted(history.start, 'block')} already live. "
            "Earlier peaks and earlier fragmentation are unknown."
        )
    if history.survived_failures:
        failures = counted(history.survived_failures, "out-of-memory error")
        notes.append(f"The job survived {failures}; those requests are not replayed.")
    if any(any(segment.pool) for segment in device.segments):
        notes.append(
            "Private pools (CUDA graphs, MemPool) are replayed as ordinary memory. They keep "
            "their unused bytes to themselves, so the job needs more."
        )
    if len(set(history.streams)) > 1:
        notes.append(
            "The job uses several streams. The replay takes the GPU to keep up with the host; "
            "where it lags, the allocator waits for it near a full card."
        )
    return notes


def general_notes(analysis: Analysis) -> list[str]:
    notes = [
        "Card sizes are simulated, and count only what PyTorch allocates. The CUDA context and "
        "other libraries take more, often several hundred MiB."
    ]
    if not analysis.devices:
        notes.insert(0, "The snapshot holds no memory and no events on any device.")
    for reason in dict.fromkeys(analysis.skipped.values()):
        names = " and ".join(
            TITLES[name] for name, why in analysis.skipped.items() if why == reason
        )
        notes.append(f"{names} could not be replayed: {reason}.")
    return notes
