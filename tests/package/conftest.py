"""Installs the package outside the checkout, as its users do."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def outside(tmp_path_factory):
    """An empty folder, with a copy of the examples."""
    folder = tmp_path_factory.mktemp("outside")
    shutil.copytree(CHECKOUT / "examples", folder / "examples")
    return folder


@pytest.fixture(scope="session")
def call(outside):
    """Runs a command that must succeed in that folder, with only the settings named."""
    building = {
        "CMAKE_ARGS": "-DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON",  # Most users have no toolkit.
        # Each install compiles in a folder of another name. These let ccache take them for one.
        "TMPDIR": str(outside),
        "CCACHE_BASEDIR": str(outside),
        "SKBUILD_BUILD_DIR": "build",
    }

    def call(*command, **settings):
        hidden = ("SNUG_", "PYTORCH_", "PYTHONPATH")
        inherited = {name: v for name, v in os.environ.items() if not name.startswith(hidden)}
        done = subprocess.run(
            list(map(str, command)),
            cwd=outside,
            env=inherited | building | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-8000:]
        return done.stdout

    return call


@pytest.fixture(scope="session")
def sources(outside, call):
    """What pip is given, by kind. All hold the working tree, committed or not."""
    repository = outside / "repository"
    listed = call("git", "-C", CHECKOUT, "ls-files", "-z", "-co", "--exclude-standard")
    for name in filter(None, listed.split("\0")):
        if (CHECKOUT / name).exists():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, repository / name)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Release"]):
        call(*git, *command)

    # This builds the wheel from the sdist.
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", repository)
    return {
        "sdist": next(outside.glob("dist/*.tar.gz")),
        "wheel": next(outside.glob("dist/*.whl")),
        "git": f"git+{repository.as_uri()}",
    }


@pytest.fixture(scope="session")
def install(outside, call, sources):
    """Returns the bin folder of a new environment that has PyTorch, and snugalloc from `kind`."""

    def install(kind):
        scripts = outside / kind / "bin"
        if not scripts.exists():
            call(sys.executable, CHECKOUT / "scripts" / "thin_venv.py", scripts.parent)
            pip = [scripts / "python", "-m", "pip"]
            call(*pip, "install", "--no-build-isolation", "--no-cache-dir", sources[kind])
        return scripts

    return install
