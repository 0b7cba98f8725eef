import pytest
import torch

from support import GiB, MiB, block, only_free, stat


def test_the_error_has_pytorchs_type_and_opening_words():
    with pytest.raises(torch.OutOfMemoryError) as caught:
        block(800_000_000 * GiB)
    (message,) = caught.value.args
    assert message.startswith("CUDA out of memory. Tried to allocate 800000000.00 GiB. GPU 0 has")
    with pytest.raises(torch.OutOfMemoryError, match="Tried to allocate more than 1EB memory"):
        block(8_000_000_000 * GiB)


def test_the_job_goes_on_after_the_error():
    with only_free(GiB):
        kept = block(600 * MiB)
        with pytest.raises(torch.OutOfMemoryError, match=r"Tried to allocate 600\.00 MiB\."):
            block(600 * MiB)
        del kept
        block(900 * MiB).zero_()
    assert stat("num_ooms") == 1


@pytest.mark.usefixtures("history")
def test_an_observer_can_take_a_snapshot_that_ends_in_the_failure():
    wanted, seen = 4096 * GiB, []

    def observe(device, size, limit, free):
        if size == wanted and not seen:  # observers cannot be detached
            seen.extend([device, limit, torch.cuda.memory._snapshot()["device_traces"][0][-1]])

    torch._C._cuda_attach_out_of_memory_observer(observe)
    with pytest.raises(torch.OutOfMemoryError):
        block(wanted)
    device, limit, entry = seen
    assert (device, limit) == (0, torch.cuda.mem_get_info()[1])
    assert (entry["action"], entry["size"]) == ("oom", wanted)
    assert entry["device_free"] > 0


@pytest.mark.skipif(torch.__version__ < "2.12", reason="new in 2.12")
def test_a_request_over_the_fraction_counts_as_a_rejection_on_demand():
    configure = torch._C._accelerator_setAllocatorSettings
    configure("throw_on_cudamalloc_oom:True,per_process_memory_fraction:0.25")
    try:
        with pytest.raises(torch.OutOfMemoryError):
            block(torch.cuda.mem_get_info()[1] // 2)
    finally:
        configure("throw_on_cudamalloc_oom:False,per_process_memory_fraction:1.0")
    assert stat("num_oom_rejections") == 1
    block(torch.cuda.mem_get_info()[1] // 2)


@pytest.mark.snug
@pytest.mark.usefixtures("history")
@pytest.mark.parametrize("stacks", ["python", "all"])
def test_the_error_names_the_users_line_behind_the_largest_block(stacks):
    torch.cuda.memory._record_memory_history(stacks=stacks)
    _layer = torch.nn.Embedding(64 * MiB, 1, device="cuda")
    line = r"256\.00 MiB from \S+test_out_of_memory\.py:\d+ in test_the_error_names"
    with pytest.raises(torch.OutOfMemoryError, match=line):
        block(4096 * GiB)
