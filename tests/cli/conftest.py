import os
import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def snug():
    """Runs the command as a user does, with none of the settings of whoever runs the tests."""

    def snug(*arguments, status=0, env=None, **options):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SNUG_", "PYTORCH_"))}
        done = subprocess.run(
            [sys.executable, "-m", "snugalloc", *map(str, arguments)],
            env=inherited | (env or {}),
            capture_output=True,
            text=True,
            timeout=300,
            **options,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return snug
