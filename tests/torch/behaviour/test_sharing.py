import ctypes
import os
import pickle
import resource
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
import torch.multiprocessing

import snugalloc
from support import GiB, MiB, block, noise, only_free, stitched

SPAWN = torch.multiprocessing.get_context("spawn")


def serve(connection):
    # As in a container without ptrace rights, no other process can take this one's descriptors.
    set_dumpable = 4
    ctypes.CDLL(None).prctl(set_dumpable, 0, 0, 0, 0)
    kept = []
    while request := connection.recv():
        function, *arguments = request
        answer = function(kept, *arguments)
        del request, arguments
        connection.send(answer)


class Peer:
    """Another process, which runs functions of this module."""

    def __init__(self):
        self._connection, far_end = SPAWN.Pipe()
        self.process = SPAWN.Process(target=serve, args=(far_end,), daemon=True)
        self.process.start()
        far_end.close()

    def __call__(self, function, *arguments):
        self._connection.send((function, *arguments))
        assert self._connection.poll(120)
        return self._connection.recv()

    def kill(self):
        self.process.kill()
        self.process.join()


@pytest.fixture(scope="module")
def peer():
    peer = Peer()
    yield peer
    peer.kill()


def swap_ends(kept, tensor, size):
    head, tail = tensor[:size].cpu(), tensor[-size:].cpu()
    tensor[:size].copy_(tail)
    tensor[-size:].copy_(head)
    torch.cuda.synchronize()


def check_shared_with(peer, tensor, size=1000):
    tensor[:size].copy_(noise(size, seed=1))
    tensor[-size:].copy_(noise(size, seed=2))
    peer(swap_ends, tensor, size)
    assert torch.equal(tensor[:size].cpu(), noise(size, seed=2))
    assert torch.equal(tensor[-size:].cpu(), noise(size, seed=1))


@pytest.mark.parametrize("size", [200 * 200 * 4, 3 * MiB, 300 * MiB])
def test_another_process_reads_and_writes_a_tensor(peer, size):
    _neighbour = block(size)
    check_shared_with(peer, block(size))


@pytest.mark.snug
def test_a_stitched_tensor_is_shared(peer):
    peer(make, 1)  # its context must exist before the card is filled
    with stitched() as tensor:
        assert snugalloc.stats()["stitched_bytes.current"] > 0
        check_shared_with(peer, tensor)


def test_a_plain_tensor_is_shared(peer):
    with snugalloc.plain_segments():
        tensor = block(3 * MiB)
    check_shared_with(peer, tensor)


def make(kept, size):
    return noise(size).cuda()


def make_pickled(kept):
    return bytes(ForkingPickler.dumps(make(kept, 3 * MiB)))


def test_a_tensor_is_received_without_ptrace_rights(peer):
    tensor = peer(make, 200 * 200)
    tensor.record_stream(torch.cuda.Stream())
    assert torch.equal(tensor.cpu(), noise(200 * 200))
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == 0


def keep(kept, tensors):
    kept[:] = tensors
    with open("/proc/self/statm") as sizes:
        address_space = int(sizes.read().split()[0]) * resource.getpagesize()
    return address_space, [int(tensor.cpu()) for tensor in kept]


def test_a_process_holds_thousands_of_imports(peer):
    before, _ = peer(keep, [torch.tensor(0).cuda()])
    after, values = peer(keep, [torch.tensor(value).cuda() for value in range(2000)])
    peer(keep, [])
    assert values == list(range(2000))
    assert after - before < 64 * GiB


def test_a_reused_address_is_not_mistaken_for_the_memory_that_was_there(peer):
    for size in (2 * MiB, 4 * MiB, 4 * MiB):
        check_shared_with(peer, block(size))
        torch.cuda.ipc_collect()
        torch.cuda.empty_cache()


def forget(kept):
    kept.clear()


def hold(kept, tensor):
    kept.append(tensor)


def test_a_full_card_reclaims_tensors_that_the_receiver_has_dropped(peer):
    peer(make, 1)
    with only_free(GiB):
        peer(hold, block(700 * MiB))
        with pytest.raises(torch.OutOfMemoryError):
            block(700 * MiB)
        peer(forget)
        block(700 * MiB)


def test_a_dead_sender_is_an_error():
    sender = Peer()
    message = sender(make_pickled)
    sender.kill()
    with pytest.raises(RuntimeError):
        pickle.loads(message)


@pytest.mark.snug
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_cannot_receive_a_tensor(peer):
    message = peer(make_pickled)
    nobody = 65534
    os.seteuid(nobody)
    try:
        with pytest.raises(RuntimeError, match="another user"):
            pickle.loads(message)
    finally:
        os.seteuid(0)
    assert torch.equal(pickle.loads(message).cpu(), noise(3 * MiB))


def error_of_loading(kept, message):
    with pytest.raises(RuntimeError) as caught:
        pickle.loads(message)
    return str(caught.value)


@pytest.mark.snug
def test_a_process_without_snugalloc_exchanges_plain_tensors_only(peer, monkeypatch):
    monkeypatch.setenv("SNUG_ALLOC_CONF", "off")
    stranger = Peer()
    assert torch.equal(stranger(make, 3 * MiB).cpu(), noise(3 * MiB))
    with snugalloc.plain_segments():
        check_shared_with(stranger, block(3 * MiB))
    assert "handle" in stranger(error_of_loading, peer(make_pickled))
    stranger.kill()


class OnTheGpu(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return noise(2 * MiB, index).cuda()


def test_a_loader_worker_sends_tensors():
    options = {"batch_size": None, "num_workers": 1, "persistent_workers": True}
    loader = torch.utils.data.DataLoader(OnTheGpu(), multiprocessing_context=SPAWN, **options)
    received = [tensor.cpu() for tensor in loader]
    assert torch.equal(torch.stack(received), torch.stack([noise(2 * MiB, i) for i in range(4)]))


def test_forked_loader_workers_leave_the_parents_tensors_alone():
    tensor = noise(3 * MiB).cuda()
    loader = torch.utils.data.DataLoader(range(4), num_workers=2, multiprocessing_context="fork")
    assert [int(batch) for batch in loader] == [0, 1, 2, 3]
    assert torch.equal(tensor.cpu(), noise(3 * MiB))
