"""Sets the project up in .venv, then runs the demo or the tests. It needs only Python 3.11 or later.

python bootstrap.py demo
python bootstrap.py test [pytest's arguments]
"""

import hashlib
import os
import shlex
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
DEMO = (
    "stvs_sim.sweep cases/ieee9.toml --n 4000 --out data/demo.nc --overwrite",
    "stvs_learn.label data/demo.nc",
    "stvs_learn.fit data/demo.nc --out models/demo --overwrite",
)


def run(*arguments: str) -> None:
    print(f"$ python -m {shlex.join(arguments)}", flush=True)
    if code := subprocess.run([PYTHON, "-m", *arguments], cwd=ROOT).returncode:
        sys.exit(code)


def install() -> None:
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    installed = ENVIRONMENT / f"installed-{wanted[:16]}"
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    if not installed.exists():
        run("pip", "install", "--quiet", "--editable", ".[dev]")
        installed.touch()


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("This project needs Python 3.11 or later.")
    if sys.argv[1:2] not in (["demo"], ["test"]):
        sys.exit(__doc__)
    install()
    if sys.argv[1] == "test":
        run("pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile", *sys.argv[2:])
    else:
        for command in DEMO:
            run(*command.split())
