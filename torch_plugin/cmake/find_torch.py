"""Prints the folder, version and CUDA version of a CUDA build of PyTorch as a CMake list."""

import importlib.util
import runpy
from pathlib import Path

# Importing torch would take seconds, and would run an installed snugalloc's switch.
spec = importlib.util.find_spec("torch")
if spec and spec.origin:
    folder = Path(spec.origin).parent
    version = runpy.run_path(str(folder / "version.py"))
    if version["cuda"]:
        print(folder, version["__version__"], version["cuda"], sep=";")
