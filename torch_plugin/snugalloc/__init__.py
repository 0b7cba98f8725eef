"""A CUDA allocator for PyTorch that fits jobs into less memory.

Setting ``SNUG_ALLOC_CONF=on`` is all that a job needs. Every ``import torch`` imports this module,
so it loads nothing until it is used.
"""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

__all__ = ["cmake_prefix_path", "enable", "is_active", "plain_segments", "plugin_path", "stats"]

_VARIABLE = "SNUG_ALLOC_CONF"


def enable(conf: str | None = None) -> None:
    """Makes snugalloc PyTorch's CUDA allocator, here and in child processes.

    Call it before anything uses CUDA. `conf` is a value of ``SNUG_ALLOC_CONF``; the default is the
    variable's own value, or ``on``. Raises `ValueError` for a wrong option, and `RuntimeError` if
    it is too late or the package was built for another PyTorch.
    """
    from snugalloc import _native, _switch

    inherited = os.environ.get(_VARIABLE, "")
    if conf in (None, inherited) and is_active():
        return
    if conf is None:
        conf = inherited if _native.says_on(inherited) else "on"
    _switch.turn_on(conf)


def is_active() -> bool:
    """Whether PyTorch's CUDA memory comes from snugalloc."""
    from snugalloc import _native

    return _native.active_plugin() is not None


class plain_segments:  # Named as a function, like PyTorch's context managers.
    """A scope in which this thread's new tensors are ``cudaMalloc`` memory, for RDMA or legacy IPC.

    It does nothing while snugalloc is off.
    """

    def __enter__(self) -> None:
        from snugalloc import _native

        self._plugin = _native.active_plugin()
        if self._plugin:
            self._plugin.snug_torch_begin_plain_segments()

    def __exit__(self, *exception: object) -> None:
        if self._plugin:
            self._plugin.snug_torch_end_plain_segments()


def stats(device: "torch.types.Device" = None) -> dict[str, int]:
    """What `torch.cuda.memory_stats` has no key for: stitching, fences and spill."""
    from torch.cuda import device_count
    from torch.cuda._utils import _get_device_index

    from snugalloc import _native

    plugin = _native.required_plugin()
    index = _get_device_index(device, optional=True)
    if index >= device_count():
        raise ValueError(f"snugalloc: there is no device {index}; PyTorch sees {device_count()}")
    return _native.stats(plugin, index)


def plugin_path() -> str:
    """The library that a LibTorch program preloads to use snugalloc."""
    from snugalloc import _layout

    _layout.require_plugin()
    return str(_layout.PLUGIN)


def cmake_prefix_path() -> str:
    """The entry of ``CMAKE_PREFIX_PATH`` under which ``find_package(snug)`` succeeds."""
    from snugalloc import _layout

    return str(_layout.PREFIX)


def _autoload() -> None:
    """Runs at the end of ``import torch``."""
    if conf := os.environ.get(_VARIABLE):
        from snugalloc import _native, _switch

        if _native.says_on(conf):
            _switch.turn_on(conf)
