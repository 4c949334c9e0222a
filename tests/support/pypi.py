"""Programs from PyPI, each in an environment of its own that is kept between runs."""

import fcntl
import subprocess
import sys
from pathlib import Path


def pinned_program(name, version):
    cache = Path.home() / ".cache/jobtally"
    folder = cache / f"{name}-{version}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            subprocess.run([folder / "bin/pip", "install", "--quiet", f"{name}=={version}"], check=True)
            (folder / "complete").touch()
    return folder / "bin" / name
