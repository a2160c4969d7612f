"""Sets the project up in .venv, then runs the demo or the tests. It needs the Python of .python-version.

python bootstrap.py demo
python bootstrap.py test [pytest's arguments]
"""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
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


def create_environment() -> None:
    """With the Python of .python-version, whichever runs this script: TensorFlow lags behind the newest."""
    wanted = (ROOT / ".python-version").read_text(encoding="ascii").strip()
    python = sys.executable if sys.version.startswith(f"{wanted}.") else shutil.which(f"python{wanted}")
    if not python:
        sys.exit(f"This project needs Python {wanted}. Install it, and run this script with it.")
    subprocess.run([python, "-m", "venv", ENVIRONMENT], cwd=ROOT, check=True)


def install() -> None:
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    installed = ENVIRONMENT / f"installed-{wanted[:16]}"
    if not PYTHON.exists():
        create_environment()
    if not installed.exists():
        run("pip", "install", "--quiet", "--editable", ".[dev]")
        installed.touch()


if __name__ == "__main__":
    if sys.argv[1:2] not in (["demo"], ["test"]):
        sys.exit(__doc__)
    install()
    if sys.argv[1] == "test":
        run("pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile", *sys.argv[2:])
    else:
        for command in DEMO:
            run(*command.split())
