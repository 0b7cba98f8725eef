import shutil
import sys

import pytest

import snugalloc
from snugalloc import _layout

REPORT = """
    import torch, snugalloc
    tensor = torch.empty(1000, device="cuda")
    print(snugalloc.is_active(), torch.cuda.memory_snapshot()[0]["is_expandable"])
"""


def test_the_variable_alone_turns_it_on(run_python):
    assert run_python(REPORT, env={"SNUG_ALLOC_CONF": "True"}).stdout == "True True\n"


def test_off_leaves_pytorch_alone(run_python):
    done = run_python(REPORT, allocator=None, env={"SNUG_ALLOC_CONF": "off"})
    assert done.stdout == "False False\n"


def test_unset_it_loads_one_small_module_and_no_library(run_python):
    source = """
        import sys, torch
        assert [name for name in sys.modules if name.startswith("snugalloc")] == ["snugalloc"]
        assert "libsnug" not in open("/proc/self/maps").read()
        import pytest, snugalloc
        with snugalloc.plain_segments():
            assert not snugalloc.is_active()
        with pytest.raises(RuntimeError, match="snugalloc is off"):
            snugalloc.stats()
        assert not torch.cuda.is_initialized()
    """
    run_python(source, allocator=None)


def test_stats_takes_a_device_as_pytorch_does(run_python):
    source = """
        import pytest, snugalloc, torch
        tensor = torch.empty(1, device="cuda")
        with pytest.raises(ValueError, match="no device 63"):
            snugalloc.stats(63)
        for device in (None, 0, "cuda", "cuda:0", tensor.device):
            assert snugalloc.stats(device)["mappings.current"] > 0
    """
    run_python(source)


def test_switching_on_makes_no_cuda_call_so_a_forked_child_can_use_cuda(run_python):
    source = """
        import os, torch, snugalloc
        assert snugalloc.is_active() and not torch.cuda.is_initialized()
        if os.fork() == 0:
            os._exit(int(torch.arange(8).cuda().cpu().sum() != 28))
        assert os.wait()[1] == 0
    """
    run_python(source, real_bytes="on")


def test_enable_takes_options_until_cuda_is_in_use_and_passes_them_on(run_python):
    source = """
        import os, pytest, snugalloc
        snugalloc.enable()
        assert snugalloc.is_active()
        with pytest.raises(ValueError, match="limit"):
            snugalloc.enable("limt:1GiB")
        with pytest.raises(ValueError, match="means off"):
            snugalloc.enable("off")
        snugalloc.enable("limit:1GiB")
        assert os.environ["SNUG_ALLOC_CONF"] == "limit:1GiB"

        import torch
        torch.empty(900 << 20, dtype=torch.uint8, device="cuda")
        with pytest.raises(torch.OutOfMemoryError):
            torch.empty(1100 << 20, dtype=torch.uint8, device="cuda")
        assert torch.cuda.max_memory_reserved() <= 1 << 30

        snugalloc.enable()
        snugalloc.enable("limit:1GiB")
        with pytest.raises(RuntimeError, match="too late"):
            snugalloc.enable("limit:2GiB")
    """
    run_python(source, allocator=None)


def test_enabling_too_late_is_an_error_that_changes_nothing(run_python):
    source = """
        import os, pytest, snugalloc, torch
        torch.cuda.init()
        with pytest.raises(RuntimeError, match="too late.*SNUG_ALLOC_CONF"):
            snugalloc.enable()
        assert not snugalloc.is_active() and "SNUG_ALLOC_CONF" not in os.environ
        torch.empty(1, device="cuda")
    """
    run_python(source, allocator=None)


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"SNUG_ALLOC_CONF": "spil:1GiB"}, ["spil", "spill"]),
        (
            {"SNUG_ALLOC_CONF": "on", "PYTORCH_ALLOC_CONF": "backend:cudaMallocAsync"},
            ["backend:cudaMallocAsync", "unset SNUG_ALLOC_CONF"],
        ),
    ],
    ids=["wrong option", "two backends"],
)
def test_a_mistake_fails_the_import_with_its_cause(run_python, env, words):
    done = run_python("import torch", allocator=None, env=env, check=False)
    assert done.returncode == 1
    assert all(word in done.stderr for word in words), done.stderr


def test_a_build_for_another_pytorch_or_for_none_says_how_to_rebuild(run_python, tmp_path):
    shutil.copytree(_layout.PREFIX, tmp_path / "snugalloc")
    source = """
        import pytest, snugalloc._layout
        record = snugalloc._layout.PREFIX / "lib" / "torch_version.txt"
        record.write_text("2.3.0")
        with pytest.raises(RuntimeError, match="built for PyTorch 2.3.0.*--no-build-isolation"):
            snugalloc.enable()
        record.unlink()
        with pytest.raises(RuntimeError, match="no PyTorch plugin.*--no-build-isolation"):
            snugalloc.enable()
    """
    run_python(source, allocator=None, env={"PYTHONPATH": str(tmp_path)})


def test_python_may_preload_the_plugin(run_python):
    env = {"LD_PRELOAD": snugalloc.plugin_path(), "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    assert run_python(REPORT, env=env).stdout == "True True\n"


def test_a_preloaded_plugin_reports_a_wrong_option_in_one_line(run):
    env = {"LD_PRELOAD": snugalloc.plugin_path(), "SNUG_ALLOC_CONF": "limit:-1"}
    done = run(sys.executable, "-c", "", allocator=None, env=env, check=False)
    assert done.returncode == 1
    assert done.stderr.startswith("snugalloc: ")
    assert done.stderr.count("\n") == 1
