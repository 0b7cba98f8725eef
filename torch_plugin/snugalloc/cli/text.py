"""What every command needs to speak to people."""

import shutil
import textwrap
from collections.abc import Sequence
from pathlib import Path


class CommandError(Exception):
    """Ends the command with a one-line message."""


def size(count: int) -> str:
    for unit, shift in (("PiB", 50), ("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if abs(count) >= 1 << shift:
            return f"{count / (1 << shift):.2f} {unit}"
    return f"{count} B"


def setting(count: int) -> str:
    """A size that can be typed into an option, rounded up."""
    return f"{-(-count >> 20)}MiB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def paragraph(text: str, indent: str = "") -> str:
    width = min(100, shutil.get_terminal_size((100, 24)).columns)
    hanging = " " * len(indent)
    return textwrap.fill(
        text,
        width,
        initial_indent=indent,
        subsequent_indent=hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """`align` has a `<` or a `>` for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(align, widths, strict=False)]
    return "\n".join(("  " + "   ".join(map(format, row, formats))).rstrip() for row in rows)


def check_output_path(path: Path) -> None:
    """Says before the work, not after it, that its result would have nowhere to go."""
    if path.is_dir():
        raise CommandError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise CommandError(f"cannot write {path}: there is no folder {path.parent}")
