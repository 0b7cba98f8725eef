"""Names the source line behind an allocation."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

from snugalloc.snapshots.model import Frames

_MAX_FRAMES = 1000
_MAX_TEXT = 200
_NATIVE_FILE = re.compile(r"^\?*$|\.(c|cc|cpp|cu|cuh|h|hpp|inc|o|S|tcc)$")
_TORCH_FILE = re.compile(r"(-packages|pytorch)[/\\]torch[/\\]|^torch/")
_BACKWARD_NODE = re.compile(r"torch::autograd::generated::(\w+)::apply")


class Source(NamedTuple):
    """The text in a source is printable and short, whatever the file held."""

    file: str
    line: int
    function: str

    def __str__(self) -> str:
        if not self.file:
            return self.function
        name = re.split(r"[/\\](?=[^/\\]*\.\w+$)", self.file)[-1]
        return f"{name}:{self.line} in {self.function}"


_UNKNOWN = Source("", 0, "(no Python stack, as in the backward pass)")


def printable(text: str) -> str:
    """Writes control characters as escapes, so that they cannot drive a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


@cache
def _shortened(text: str) -> str:
    return printable(text if len(text) <= _MAX_TEXT else "..." + text[-_MAX_TEXT:])


@cache
def _is_python(file: str) -> bool:
    return not _NATIVE_FILE.search(file[-_MAX_TEXT:])


@cache
def _is_torch(file: str) -> bool:
    return bool(_TORCH_FILE.search(file))


def _fields(frames: Frames) -> Iterator[tuple[str, object, str]]:
    """Innermost first. A malformed frame is skipped: the sizes are good without it."""
    for frame in islice(frames, _MAX_FRAMES) if isinstance(frames, list) else ():
        if isinstance(frame, dict):
            file, function = frame.get("filename"), frame.get("name")
            if isinstance(file, str) and isinstance(function, str):
                yield file, frame.get("line"), function


def _source(file: str, line: object, function: str) -> Source:
    number = line if isinstance(line, int) and 0 <= line < 1 << 32 else 0
    return Source(_shortened(file), number, _shortened(function))


def python_stack(frames: Frames) -> list[Source]:
    return [_source(*fields) for fields in _fields(frames) if _is_python(fields[0])]


def source_of(frames: Frames) -> Source:
    """The innermost Python line outside PyTorch, or else the best that the stack offers."""
    innermost = None
    for fields in _fields(frames):
        if _is_python(fields[0]):
            if not _is_torch(fields[0]):
                return _source(*fields)
            innermost = innermost or fields
    if innermost:
        return _source(*innermost)
    for _, _, function in _fields(frames):
        if node := _BACKWARD_NODE.match(function):
            return Source("", 0, f"(backward pass: {_shortened(node[1])})")
    return _UNKNOWN
