"""PyTorch's own settings, and the processes that get plain segments by default."""

import pytest

from snugalloc import _layout

PRELUDE = """
        import importlib.util, pytest, torch
        MiB = 1 << 20
        def block(size):
            return torch.empty(int(size), dtype=torch.uint8, device="cuda")
        def is_virtual(tensor):
            (found,) = (
                segment["is_expandable"] for segment in torch.cuda.memory_snapshot()
                if 0 <= tensor.data_ptr() - segment["address"] < segment["total_size"]
            )
            return found
"""
NCCL_HOOK = "TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK"


@pytest.fixture
def job(run_python):
    return lambda source, **options: run_python(PRELUDE + source, **options)


def log_lines(done):
    return [line for line in done.stderr.splitlines() if line.startswith("snugalloc")]


def test_tuning_for_pytorchs_allocator_is_harmless_and_the_fraction_is_honoured(job):
    settings = (
        "backend:native,expandable_segments:True,max_split_size_mb:128,"
        "garbage_collection_threshold:0.6,roundup_power2_divisions:[64:8,>:1],"
        "release_lock_on_cudamalloc:True,graph_capture_record_stream_reuse:True,"
        "pinned_num_register_threads:2,per_process_memory_fraction:0.5"
    )
    source = """
        survivors = []
        for _ in range(100):
            temporaries = [block(91 * MiB), block(45.5 * MiB)]
            survivors.append(block(2 * MiB))
            del temporaries
        assert torch.cuda.memory_reserved() < 500 * MiB
        assert torch.cuda.memory._snapshot()["allocator_settings"]["max_split_size"] == 128 * MiB
        assert torch.cuda.get_per_process_memory_fraction() == 0.5
        with pytest.raises(torch.OutOfMemoryError):
            block(torch.cuda.mem_get_info()[1] * 0.51)
    """
    assert log_lines(job(source, env={"PYTORCH_ALLOC_CONF": settings})) == []


def test_an_unknown_pytorch_setting_is_still_pytorchs_error(job):
    done = job("        block(1)", env={"PYTORCH_CUDA_ALLOC_CONF": "no_such:1"}, check=False)
    assert "no_such" in done.stderr
    assert done.returncode == 1


def test_the_no_caching_variable_is_honoured(job):
    source = """
        tensor = block(100 * MiB)
        assert torch.cuda.memory_reserved() == 0
    """
    job(source, env={"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"})


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:False"}, "expandable_segments:False"),
        ({NCCL_HOOK: "True"}, "NCCL"),
    ],
)
def test_the_environment_selects_plain_segments_with_one_log_line(job, env, cause):
    (line,) = log_lines(job("        assert not is_virtual(block(1))", env=env))
    assert cause in line
    assert "segments:virtual" in line


@pytest.fixture
def libraries(tmp_path):
    for name in ("vllm", "sglang"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("from . import engine")
        (tmp_path / name / "engine.py").touch()
    (tmp_path / "torch_memory_saver.py").touch()
    return {"PYTHONPATH": str(tmp_path)}


def test_importing_vllm_selects_plain_segments_but_probing_for_it_does_not(job, libraries):
    source = """
        assert importlib.util.find_spec("vllm")
        assert is_virtual(block(1))
        import vllm, sglang
        assert not is_virtual(block(1))
    """
    (line,) = log_lines(job(source, env=libraries))
    assert "vllm" in line


def test_a_library_imported_just_before_the_first_tensor_counts(job, libraries):
    source = """
        import torch_memory_saver
        assert not is_virtual(block(1))
    """
    (line,) = log_lines(job(source, env=libraries))
    assert "torch_memory_saver" in line


def test_a_preloaded_memory_saver_counts(job, tmp_path):
    hook = tmp_path / "torch_memory_saver_hook_mode_preload.so"
    hook.symlink_to(_layout.LIBRARY)  # any library will do
    done = job("        assert not is_virtual(block(1))", env={"LD_PRELOAD": str(hook)})
    (line,) = log_lines(done)
    assert "torch_memory_saver" in line


def test_the_option_overrides_every_default(job, libraries):
    env = libraries | {
        "SNUG_ALLOC_CONF": "segments:virtual",
        "PYTORCH_ALLOC_CONF": "expandable_segments:False",
        NCCL_HOOK: "1",
    }
    source = """
        import sglang
        assert is_virtual(block(1))
    """
    assert log_lines(job(source, env=env)) == []


@pytest.mark.simulator
@pytest.mark.parametrize(
    ("machine", "virtual"),
    [({"vmm": "off"}, False), ({"false_rdma": "on"}, True), ({"peers": "off"}, True)],
    ids=["no virtual memory", "falsely advertised RDMA", "no peer access"],
)
def test_a_limited_driver_still_carries_data_between_devices(job, machine, virtual):
    source = f"""
        data = torch.arange(MiB)
        tensor = data.to("cuda:0")
        assert is_virtual(tensor) == {virtual}
        assert torch.equal(tensor.to("cuda:1").cpu(), data)
    """
    done = job(source, devices=2, real_bytes="on", **machine)
    assert virtual or log_lines(done)
