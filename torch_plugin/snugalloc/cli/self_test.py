"""The job that `snug doctor` runs: data must survive in a block stitched from separate holes."""

import torch

import snugalloc
from snugalloc import _native

_MIB = 1 << 20
_HOLE = 32 * _MIB


def _filled(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    expected = torch.empty(count // 8, dtype=torch.int64).random_()
    return expected.cuda(), expected


def main() -> None:
    if not snugalloc.is_active():
        raise SystemExit("the switch was on, but PyTorch did not load snugalloc")
    blocks = []
    for _ in range(3):
        blocks += [_filled(_HOLE), _filled(_HOLE // 4)]
    del blocks[::2]
    # With no room to grow, only the holes can serve the request.
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + _MIB) / total)
    blocks.append(_filled(2 * _HOLE))

    if not all(torch.equal(tensor.cpu(), expected) for tensor, expected in blocks):
        raise SystemExit("a tensor came back from the device changed")
    _native.check_invariants()
    stitched = snugalloc.stats()["stitched_bytes.current"]
    print(f"data intact, {stitched >> 20} MiB of it stitched")


if __name__ == "__main__":
    main()
