"""Makes the plugin PyTorch's allocator."""

import ctypes
import os
import sys

from snugalloc import _VARIABLE, _layout, _native

# These pass PyTorch's memory to `cudaIpcGetMemHandle`, or intercept `cudaMalloc`.
_NEED_PLAIN_SEGMENTS = ("vllm", "sglang", "torch_memory_saver")


class _LibraryWatcher:
    """Tells the plugin when a library that needs plain segments has been imported.

    It sits among the import finders only to be called at each import. It goes by `sys.modules`
    and not by the name asked for, because many packages merely probe whether vLLM is installed.
    """

    def __init__(self, plugin: ctypes.CDLL) -> None:
        self._plugin = plugin
        self._unseen: tuple[str, ...] = _NEED_PLAIN_SEGMENTS

    def check(self) -> None:
        for name in self._unseen:
            if sys.modules.get(name):
                self._unseen = ()
                self._plugin.snug_torch_prefer_plain_segments(name.encode())
                return

    def find_spec(self, *request: object) -> None:
        self.check()


def turn_on(conf: str) -> None:
    if not _native.says_on(conf):
        raise ValueError(f"snugalloc.enable() cannot take {conf!r}, which means off")
    _layout.require_plugin()

    import torch

    built_for = _layout.built_for_torch()
    if str(torch.__version__) != built_for:
        raise RuntimeError(
            f"snugalloc was built for PyTorch {built_for}, but this is {torch.__version__}. "
            f"Unset {_VARIABLE}, or build it again: {_layout.REBUILD}"
        )

    plugin = _native.load_plugin()
    _native.call(plugin.snug_torch_enable, os.fsencode(conf), raises=RuntimeError)
    os.environ[_VARIABLE] = conf

    watcher = _LibraryWatcher(plugin)
    sys.meta_path.insert(0, watcher)
    torch.cuda._lazy_call(watcher.check)  # type: ignore[no-untyped-call]
