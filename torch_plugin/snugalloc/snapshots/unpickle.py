"""Turns someone else's file into plain data, running none of it and within bounded memory."""

import gc
import gzip
import io
import lzma
import pickle
import resource
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from snugalloc.snapshots.model import SnapshotError

MAX_BYTES = 2 << 30
_TOO_LARGE = "larger than the limit of 2 GiB; record with a smaller max_entries"
_OPENERS: dict[str, Callable[..., Any]] = {".xz": lzma.open, ".gz": gzip.open}

# PyTorch's own snapshots take about 8 bytes of memory for each byte of the file.
_MEMORY_PER_BYTE = 32
_MEMORY_SLACK = 256 << 20

# Told the bytes unpickled so far, and their total.
Progress = Callable[[int, int], None]


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        wanted = f"{module}.{name}"[:80]
        raise SnapshotError(f"not a memory snapshot: it asks for the Python object {wanted!r}")


class _WatchedBytes(io.BytesIO):
    def __init__(self, data: bytes, progress: Progress) -> None:
        super().__init__(data)
        self._size, self._progress = len(data), progress

    def read(self, size: int | None = -1) -> bytes:
        self._progress(self.tell(), self._size)
        return super().read(size)


@contextmanager
def _bounded_memory(extra: int) -> Iterator[None]:
    """A few bytes of pickle can make the unpickler fill many gigabytes; make that fail instead."""
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    bound = in_use + extra if soft == resource.RLIM_INFINITY else min(in_use + extra, soft)
    resource.setrlimit(resource.RLIMIT_AS, (bound, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


@contextmanager
def paused_collector() -> Iterator[None]:
    """Collecting among millions of new containers finds nothing and doubles the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def open_by_name(path: Path, mode: str) -> Any:
    """Compresses or decompresses if the name ends in .xz or .gz."""
    return _OPENERS.get(path.suffix.lower(), open)(path, mode)


def _read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SnapshotError(_TOO_LARGE)
        data = io.BytesIO()
        with open_by_name(path, "rb") as file:
            while piece := file.read(1 << 24):
                if data.tell() == 0:
                    _check_opening(piece)
                if data.tell() + len(piece) > MAX_BYTES:
                    raise SnapshotError(_TOO_LARGE)
                data.write(piece)
    except EOFError:
        raise SnapshotError("truncated: the compressed data ends early") from None
    except (lzma.LZMAError, gzip.BadGzipFile, zlib.error) as error:
        raise SnapshotError(f"cannot be decompressed as {path.suffix}: {error}") from None
    except OSError as error:
        raise SnapshotError(error.strerror) from None
    if data.tell() == 0:
        raise SnapshotError("the file is empty")
    return data.getvalue()


def _check_opening(data: bytes) -> None:
    # Protocols 0 and 1 have no header; a dict or a list opens with one of the other three.
    if not data.startswith((pickle.PROTO, pickle.MARK, pickle.EMPTY_DICT, pickle.EMPTY_LIST)):
        raise SnapshotError(
            f"not a pickle: it starts with {data[:12]!r} "
            "(a compressed snapshot's name must end in .xz or .gz)"
        )


def read_pickle(path: Path, progress: Progress) -> object:
    data = _read_bytes(path)
    file = _WatchedBytes(data, progress)
    try:
        with _bounded_memory(_MEMORY_SLACK + _MEMORY_PER_BYTE * len(data)):
            return _DataUnpickler(file).load()
    except SnapshotError:
        raise
    except MemoryError:
        raise SnapshotError("unpickling needs more memory than a file of this size may") from None
    except Exception as error:  # A damaged pickle raises almost any type.
        if isinstance(error, EOFError) or "truncated" in str(error):
            raise SnapshotError("truncated: the pickle ends early") from None
        raise SnapshotError(f"damaged pickle: {str(error)[:100]!r}") from None
