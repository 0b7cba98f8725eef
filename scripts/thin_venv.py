"""Usage: thin_venv.py FOLDER

Makes a virtual environment that sees the packages beside this interpreter's PyTorch, pip among
them. It takes no time and no space, and whatever is installed into it leaves those untouched.
"""

import importlib.util
import sys
import sysconfig
import venv
from pathlib import Path

torch = importlib.util.find_spec("torch")
if not (torch and torch.origin):
    sys.exit(f"{sys.executable} has no PyTorch")
folder = sys.argv[1]
venv.create(folder, symlinks=True)
packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
(packages / "torch.pth").write_text(f"{Path(torch.origin).parents[1]}\n")
