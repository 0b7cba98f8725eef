"""Usage: check_layers.py FILE...

Checks that C++ files, named from the top of the checkout, include only what their layer may.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The folders of allocator/, lowest first. Its own top level comes after them all.
LAYERS = ["base", "config", "driver", "layout", "card", "arena", "spill", "sharing", "device"]
MAY_INCLUDE_TORCH = (
    "torch_plugin/",
    "simulator/replay/torch_player.cpp",
    "bench/micro/torch_subjects.cpp",
    "examples/libtorch/",
    "tests/torch/",
)
CUDA_HEADER = re.compile(r"(cuda|cublas|cudnn|nvml|driver_types|vector_types)[\w/]*\.h")


def faults(file: str, header: str) -> Iterator[str]:
    top, folder = file.split("/")[:2]
    target = header.partition("/")[0]
    if ".." in header:
        yield "a relative path hides the layer"
    if target in ("torch", "ATen", "c10") and not file.startswith(MAY_INCLUDE_TORCH):
        yield "only the plugin and the programs that measure PyTorch may include it"
    if top in ("allocator", "include"):
        if CUDA_HEADER.fullmatch(header) and folder != "driver":
            yield "only allocator/driver may include CUDA"
        if target.startswith("snug_"):
            yield "the allocator must not know the simulator"
    if top == "allocator" and "." not in folder:
        if folder not in LAYERS:
            yield f"{folder} is not among the layers"
        elif target in LAYERS[LAYERS.index(folder) + 1 :]:
            yield f"{target} is a higher layer than {folder}"
    elif top not in ("allocator", "tests") and target in LAYERS:
        yield "of the allocator, only include/ is public"


def main() -> None:
    problems = [
        f"{file}: includes {header}: {fault}"
        for file in sys.argv[1:]
        for header in re.findall(r'^\s*#\s*include\s*[<"](.+?)[>"]', Path(file).read_text(), re.M)
        for fault in faults(file, header)
    ]
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
