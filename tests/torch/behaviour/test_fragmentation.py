"""Patterns from users' reports. Each fits its card, yet PyTorch's default allocator fails it."""

import pytest
import torch

from support import GiB, MiB, block, free_bytes, only_free

pytestmark = pytest.mark.pytorch_fails


def test_holes_between_survivors_serve_a_large_request():
    with only_free(GiB):
        block(free_bytes() - 32 * MiB)
        pairs = [(block(2 * MiB), block(16 * MiB)) for _ in range(54)]
        _survivors = [survivor for survivor, _ in pairs]
        del pairs
        block(250 * MiB)


def test_a_small_survivor_does_not_pin_a_huge_block():
    with only_free(4 * GiB):
        block(2.5 * GiB)
        _survivor = block(2 * MiB)
        block(2.75 * GiB)


def test_growing_sizes_leave_no_staircase():
    for size in (1.2 * GiB, 1.35 * GiB, 1.45 * GiB):
        block(size)
    assert torch.cuda.memory_reserved() < 1.6 * GiB


def test_state_made_between_steps_leaves_room_for_the_second_step():
    with only_free(4 * GiB):
        temporaries = [block(GiB) for _ in range(3)]
        del temporaries
        _state = [block(520 * MiB) for _ in range(3)]
        _temporaries = [block(GiB) for _ in range(2)]
