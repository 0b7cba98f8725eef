"""`snug fit`: the smallest card for each allocator."""

import argparse
import json

from snugalloc.cli import findings
from snugalloc.cli.analysis import Analysis, DeviceAnalysis, Replayed, analyse
from snugalloc.cli.text import paragraph, table


def main(arguments: argparse.Namespace) -> int:
    analysis = analyse(arguments)
    if arguments.json:
        print(json.dumps(_json(analysis), indent=2))
    else:
        for entry in analysis.devices:
            print(*device_text(entry, analysis.card), sep="\n\n", end="\n\n")
        print(*map(paragraph, findings.general_notes(analysis)), sep="\n")
    return 0


def device_text(entry: DeviceAnalysis, card: int | None) -> list[str]:
    device = entry.device
    parts = [f"Device {device.index}: {findings.headline(device)}"]
    if not device.has_history and device.segments:
        parts.append(table(findings.pool_rows(device), "<>>>>"))
    if entry.allocators:
        parts.append(table(findings.allocator_rows(entry, card), "<>><"))
    if advice := findings.advice(entry):
        parts.append(paragraph(advice, "  "))
    if notes := findings.device_notes(device):
        parts.append("\n".join(paragraph(note, "  - ") for note in notes))
    return parts


def _json(analysis: Analysis) -> dict[str, object]:
    return {
        "card_bytes": analysis.card,
        "devices": [_device_json(entry) for entry in analysis.devices],
        "notes": findings.general_notes(analysis),
    }


def _device_json(entry: DeviceAnalysis) -> dict[str, object]:
    device, history = entry.device, entry.device.history
    return {
        "device": device.index,
        "live_bytes": history.live_peak,
        "events": device.events,
        "has_history": device.has_history,
        "lower_bound": findings.is_lower_bound(device),
        "failed_request_bytes": None if history.failed is None else history.sizes[history.failed],
        "final_reserved_bytes": device.reserved,
        "allocators": {name: _allocator_json(run) for name, run in entry.allocators.items()},
        "notes": findings.device_notes(device),
    }


def _allocator_json(replayed: Replayed) -> dict[str, object]:
    result = {"smallest_card_bytes": replayed.smallest["card_bytes"]}
    if run := replayed.on_card:
        result |= {"fits": run["fits"], "short_bytes": findings.shortfall(replayed)}
        if "spill_needed_bytes" in run:
            result["spill_needed_bytes"] = run["spill_needed_bytes"]
    return result
