"""Calls into libsnug.so and libsnug_torch.so."""

import ctypes
import functools
import os
from collections.abc import Callable

from snugalloc import _VARIABLE, _layout

_MESSAGE_CAPACITY = 4096


def call(function: Callable[..., int], *arguments: object, raises: type[Exception]) -> int:
    """Calls a C function whose last two parameters take the message of a negative result."""
    message = ctypes.create_string_buffer(_MESSAGE_CAPACITY)
    result = function(*arguments, message, ctypes.c_size_t(len(message)))
    if result < 0:
        raise raises(message.value.decode(errors="replace"))
    return result


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(_layout.LIBRARY))


def parse_size(text: str) -> int:
    """Reads a size such as ``16GiB``. Raises `ValueError`."""
    size = ctypes.c_uint64()
    call(_library().snug_parse_size, os.fsencode(text), ctypes.byref(size), raises=ValueError)
    return size.value


def says_on(conf: str) -> bool:
    """Whether a value of ``SNUG_ALLOC_CONF`` turns snugalloc on. Raises `ValueError`."""
    return bool(call(_library().snug_check_options, os.fsencode(conf), raises=ValueError))


def load_plugin() -> ctypes.CDLL:
    # On loading, the library obeys the variable by itself and can report an error only by ending
    # the process. Hidden from it, errors reach Python as exceptions.
    os.putenv(_VARIABLE, "")
    try:
        return ctypes.CDLL(str(_layout.PLUGIN))
    finally:
        if _VARIABLE in os.environ:
            os.putenv(_VARIABLE, os.environ[_VARIABLE])
        else:
            os.unsetenv(_VARIABLE)


def active_plugin() -> ctypes.CDLL | None:
    """The plugin, if it is PyTorch's allocator, however it was loaded."""
    try:
        plugin = ctypes.CDLL(str(_layout.PLUGIN), os.RTLD_NOLOAD)
    except OSError:
        return None
    return plugin if plugin.snug_torch_is_active() else None


def required_plugin() -> ctypes.CDLL:
    if plugin := active_plugin():
        return plugin
    raise RuntimeError(f"snugalloc is off. Set {_VARIABLE}=on, or call snugalloc.enable().")


def stats(plugin: ctypes.CDLL, device: int) -> dict[str, int]:
    values: dict[str, int] = {}
    visitor = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64)
    visit = visitor(lambda name, value: values.update({name.decode(): value}))
    call(plugin.snug_torch_visit_stats, device, visit, raises=ValueError)
    return values


def check_invariants() -> None:
    """Recomputes the allocator's structures, and raises `RuntimeError` if they disagree."""
    call(required_plugin().snug_torch_check_invariants, raises=RuntimeError)
