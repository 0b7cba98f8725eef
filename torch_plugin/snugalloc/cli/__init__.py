"""The `snug` command. Only the jobs that it starts import torch."""

import signal
import sys
from collections.abc import Sequence
from importlib import import_module


def main(argv: Sequence[str] | None = None) -> int:
    # Imported late: every job of `snug run` imports this package for `job_hook` alone.
    from snugalloc.cli.arguments import parser
    from snugalloc.cli.text import CommandError
    from snugalloc.snapshots import SnapshotError
    from snugalloc.snapshots.replay import ReplayError
    from snugalloc.snapshots.sources import printable

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # `snug fit ... | head` is no error.
    arguments = parser().parse_args(argv)
    try:
        return int(import_module(f"{__name__}.{arguments.command}").main(arguments))
    except (CommandError, SnapshotError, ReplayError, OSError) as error:
        print(f"snug: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
