import importlib.util
import shutil
import subprocess
from pathlib import Path

import pytest

import snugalloc

TORCH = Path(importlib.util.find_spec("torch").origin).parent


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("consumer")
    settings = [f"-DCMAKE_PREFIX_PATH={snugalloc.cmake_prefix_path()}", f"-DTORCH_DIR={TORCH}"]
    source = Path(__file__).parent / "libtorch"
    subprocess.run(["cmake", "-S", source, "-B", folder, *settings], check=True)
    subprocess.run(["cmake", "--build", folder, "--parallel", "2"], check=True)
    return folder


@pytest.mark.parametrize(("allocator", "memory"), [(None, "plain"), ("snug", "virtual")])
@pytest.mark.parametrize("program", ["linked", "unaware"])
def test_a_linked_or_preloaded_plugin_obeys_the_variable(run, programs, program, allocator, memory):
    env = {"LD_PRELOAD": snugalloc.plugin_path()} if program == "unaware" else {}
    done = run(programs / program, allocator=allocator, env=env, real_bytes="on")
    assert done.stdout == f"{memory}\n"


def test_a_spill_budget_does_not_raise_the_workspace_limit(run, programs):
    run(programs / "linked", env={"SNUG_ALLOC_CONF": "spill:2GiB"}, card=1 << 30, real_bytes="on")


def test_a_program_can_enable_it_and_open_a_plain_scope(run, programs):
    run(programs / "explicit", allocator=None)


def test_another_libtorch_is_refused(run, programs, tmp_path):
    header = tmp_path / "include/torch/headeronly/version.h"
    header.parent.mkdir(parents=True)
    header.write_text("#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR 9\n")
    (tmp_path / "lib").mkdir()
    library = shutil.copy(TORCH / "lib/libc10_cuda.so", tmp_path / "lib")
    done = run(programs / "linked", env={"LD_PRELOAD": library}, check=False)
    assert done.returncode == 1
    assert "holds 2.9" in done.stderr
