"""Each form of the package runs the README's job, and serves C++ programs."""

import re

import pytest


def peak_reserved(output):
    return int(re.search(r"peak reserved (\d+) MiB", output)[1])


@pytest.mark.parametrize("kind", ["sdist", "wheel", "git"])
def test_the_job_finishes_on_a_small_card(install, call, kind):
    scripts = install(kind)
    where = call(scripts / "python", "-c", "import snugalloc; print(snugalloc.plugin_path())")
    assert where.startswith(str(scripts.parent))
    output = call(scripts / "snug", "run", "--simulate", "5GiB", "examples/train.py")
    assert "step 30:" in output
    assert "(snugalloc, simulated card" in output


@pytest.fixture(scope="module")
def prefix(install, call):
    source = "import snugalloc; print(snugalloc.cmake_prefix_path())"
    return call(install("wheel") / "python", "-c", source).strip()


@pytest.fixture(scope="module")
def simulated(prefix):
    return {"LD_PRELOAD": f"{prefix}/lib/sim/libcuda.so.1"}


@pytest.fixture(scope="module")
def build_example(outside, call, prefix):
    def build_example(name, *prefixes):
        folder = outside / f"build-{name}"
        search = ";".join([prefix, *prefixes])
        call("cmake", "-S", f"examples/{name}", "-B", folder, f"-DCMAKE_PREFIX_PATH={search}")
        call("cmake", "--build", folder)
        return folder

    return build_example


def test_a_cuda_program_stitches_without_pytorch(build_example, call, simulated):
    program = build_example("cuda") / "cuda_example"
    assert "libc10" not in call("ldd", program)
    output = call(program, **simulated)
    assert "stitched 400 MiB" in output
    assert peak_reserved(output) <= 1024


@pytest.fixture(scope="module")
def libtorch_programs(build_example, install, call):
    source = "import torch; print(torch.utils.cmake_prefix_path)"
    return build_example("libtorch", call(install("wheel") / "python", "-c", source).strip())


@pytest.mark.parametrize("way", ["linked", "unlinked"])
def test_a_libtorch_program_obeys_the_switch(libtorch_programs, call, prefix, simulated, way):
    settings = dict(simulated)
    if way == "unlinked":
        settings["LD_PRELOAD"] += f":{prefix}/lib/libsnug_torch.so"
    off = peak_reserved(call(libtorch_programs / way, **settings))
    on = peak_reserved(call(libtorch_programs / way, SNUG_ALLOC_CONF="on", **settings))
    assert on < 0.6 * off
