"""DDP and FSDP themselves, as one rank of a group whose collectives do nothing."""

import pytest
import torch
from torch import distributed, nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.distributed.fsdp import fully_shard
from torch.testing._internal.distributed.fake_pg import FakeStore

from support import stat

WIDTH = 2048


@pytest.fixture(autouse=True)
def _group():
    distributed.init_process_group("fake", rank=0, world_size=4, store=FakeStore())
    yield
    distributed.destroy_process_group()


def replicated(model):
    # With these two options, no rank needs a value from another.
    model = nn.parallel.DistributedDataParallel(model, init_sync=False, find_unused_parameters=True)
    model.register_comm_hook(None, noop_hook)
    return model


def sharded(model):
    for layer in model:
        fully_shard(layer)
    return fully_shard(model)


@pytest.mark.parametrize("parallel", [replicated, sharded])
def test_training_stops_asking_the_driver_for_memory(parallel):
    model = parallel(nn.Sequential(*(nn.Linear(WIDTH, WIDTH, device="cuda") for _ in range(6))))
    growths = []
    for _ in range(48):
        model(torch.empty(64, WIDTH, device="cuda")).sum().backward()
        model.zero_grad()
        torch.cuda.synchronize()
        growths.append(stat("num_device_alloc"))
    assert growths[-1] == growths[31]
    assert torch.cuda.max_memory_reserved() < 2 * torch.cuda.max_memory_allocated()
