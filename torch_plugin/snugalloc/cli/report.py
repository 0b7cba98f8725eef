"""`snug report`: a page on where the memory went, and its gist on the terminal."""

import argparse

from snugalloc.cli import findings
from snugalloc.cli.analysis import analyse
from snugalloc.cli.breakdown import Breakdown, Group, growth_verdict
from snugalloc.cli.charts import ops_per_point
from snugalloc.cli.fit import device_text
from snugalloc.cli.page import render
from snugalloc.cli.text import CommandError, check_output_path, counted, paragraph, size, table
from snugalloc.snapshots import Device

_LINES_SHOWN = 5


def main(arguments: argparse.Namespace) -> int:
    check_output_path(arguments.output)
    if arguments.output.resolve() == arguments.snapshot.resolve():
        raise CommandError(f"{arguments.output} is the snapshot itself; choose another --output")
    analysis = analyse(arguments, _detail)
    breakdowns = [Breakdown(entry.device) for entry in analysis.devices]
    arguments.output.write_text(render(analysis, breakdowns), encoding="utf-8")

    for entry, breakdown in zip(analysis.devices, breakdowns, strict=True):
        parts = device_text(entry, analysis.card)
        if breakdown.at_peak:
            parts.append(_groups_table("Live", breakdown.at_peak))
        if entry.device.has_history:
            parts.append(paragraph(growth_verdict(breakdown.steps), "  "))
        if breakdown.grown:
            parts.append(_groups_table("Grown", breakdown.grown))
        print(*parts, sep="\n\n", end="\n\n")
    print(*map(paragraph, findings.general_notes(analysis)), sep="\n")
    print(f"Wrote {arguments.output}")
    return 0


def _detail(device: Device) -> list[str]:
    return ["--map", "--timeline", str(ops_per_point(device.history))]


def _groups_table(title: str, groups: list[Group]) -> str:
    rows = [[size(g.bytes), counted(g.blocks, "block"), str(g.source)] for g in groups]
    return table([[title, "", "Allocated at"], *rows[:_LINES_SHOWN]], ">><")
