"""Where traces come from: the project's workloads and patterns, or a folder of someone else's."""

import hashlib
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bench import patterns
from bench.programs import DEFAULT, ROOT, BenchError, output_of
from bench.report import escaped
from snugalloc import _layout, snapshots

# The functions of bench/workloads.py, with the steps to record.
WORKLOADS = {
    "llm_training": 16,
    "generation": 6,
    "segmentation": 30,
    "experts": 10,
    "serving": 120,
    "sharded_prefetch": 12,
}
PATTERN_SEEDS = 3


@dataclass(frozen=True)
class Trace:
    name: str  # seeds of one pattern share it
    path: Path  # of the text form, named by a digest of its content

    @property
    def title(self) -> str:
        return escaped(self.name)

    @cached_property
    def has_streams(self) -> bool:
        with self.path.open() as lines:
            return len({line.split()[-1] for line in lines if line[0] in "ar"}) > 1


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


class Store:
    """Keeps text traces in a folder, so that only a changed source is recorded or read again."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder

    def _add(self, name: str, text: str) -> Trace:
        path = self.folder / f"{digest(text)}.txt"
        path.write_text(text)
        return Trace(name, path)

    def workload(self, name: str, steps: int) -> Trace:
        sources = [
            (ROOT / file).read_text() for file in ("bench/workloads.py", "examples/train.py")
        ]
        path = self.folder / f"{digest(name, steps, sources, _layout.built_for_torch())}.recorded"
        if not path.exists():
            command = [sys.executable, "-m", "bench.workloads", name, steps, path]
            output_of(command, DEFAULT.environment())
        return self._add(name, path.read_text())

    def patterns(self) -> list[Trace]:
        return [
            self._add(pattern.__name__, patterns.text_of(pattern, seed))
            for pattern in patterns.PATTERNS
            for seed in range(PATTERN_SEEDS)
        ]

    def folder_of(self, folder: Path) -> list[Trace]:
        """Every text trace and every snapshot with a history, in the folder or below it."""
        found = []
        for file in sorted(folder.rglob("*")):
            name = file.name.partition(".")[0]
            if file.suffix == ".txt":
                found.append(self._add(name, file.read_text()))
            elif ".pickle" in file.suffixes and (text := _busiest_history(file)):
                found.append(self._add(name, text))
        if not found:
            raise BenchError(f"{folder} holds no *.txt trace and no *.pickle with a history")
        return found

    def repeated(self, trace: Trace, times: int) -> Trace:
        """The whole trace as one step that ends with nothing live, `times` over."""
        lines = []
        live: dict[str, None] = {}  # an ordered set
        for line in trace.path.read_text().splitlines():
            if line.startswith("a"):
                live[line.split()[1]] = None
            elif line.startswith("f"):
                del live[line.split()[1]]
            if line.startswith(("a", "f", "r")):
                lines.append(line)
        step = "\n".join([*lines, *(f"f {block}" for block in live), "m 0\n"])
        return self._add(trace.name, step * times)


def _busiest_history(file: Path) -> str:
    try:
        devices = [device for device in snapshots.load(file) if device.has_history]
    except snapshots.SnapshotError as error:
        raise BenchError(f"{file}: {error}") from None
    if not devices:
        print(f"{file} has no history, and is left out", file=sys.stderr)
        return ""
    return "".join(max(devices, key=lambda device: device.events).history.trace_lines())
