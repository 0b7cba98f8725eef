"""Where the installed package keeps its native parts, and which PyTorch they were built for."""

from pathlib import Path

PREFIX = Path(__file__).parent
BIN = PREFIX / "bin"
LIBRARY = PREFIX / "lib" / "libsnug.so"
PLUGIN = PREFIX / "lib" / "libsnug_torch.so"
SIMULATOR = PREFIX / "lib" / "sim"

REBUILD = "pip install --no-build-isolation --no-cache-dir --force-reinstall --no-deps <snugalloc>"


def built_for_torch() -> str | None:
    """The `torch.__version__` of the build, or None if the build has no plugin."""
    record = PREFIX / "lib" / "torch_version.txt"
    return record.read_text().strip() if record.exists() else None


def require_plugin() -> None:
    if built_for_torch() is None:
        raise RuntimeError(
            "snugalloc was built where no CUDA build of PyTorch could be seen, so it has no "
            f"PyTorch plugin. Install one, then run: {REBUILD}"
        )
