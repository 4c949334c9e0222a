"""Runs each cmocka program, so that one command and one closing line cover everything."""

import subprocess
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", sorted(path.stem for path in Path(__file__).parent.glob("*_test.c")))
def test_cmocka(build, name):
    done = subprocess.run([build / "unit" / name], capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "[       OK ]" in done.stdout
