"""The short set of tests/fleet/faults.py. `make faults` is the long one."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from support.site import ROOT

pytestmark = pytest.mark.tier("Kafka")


@pytest.fixture
def faults(build, namespaces):
    if not shutil.which("mvn") or not shutil.which("java"):
        pytest.skip("the Kafka tier needs Java and Maven")

    def run(*flags, status):
        command = [sys.executable, "-B", "-m", "fleet.faults", build, *flags]
        env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=1500)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout.splitlines()[-1]), done.stdout

    return run


def test_whatever_dies_the_outcome_is_the_truth(faults):
    result, _ = faults(status=0)
    assert result["problems"] == 0
    assert set(result["killed"]) >= {"collector", "ingest", "broker", "PostgreSQL"}
    assert result["reboots"] > 0
    assert result["reused_ids"] > 0
    assert all(result["records"][fate] for fate in ("delayed", "repeated", "damaged", "destroyed"))


def test_the_loss_of_a_broker_and_of_the_primary_loses_and_doubles_nothing(faults):
    result, _ = faults("--failover", status=0)
    assert result["problems"] == 0
    assert result["killed"] == {"broker": 1, "PostgreSQL": 1}
    assert result["hits"]["commits waiting for the standby"] > 0


@pytest.mark.plain_build
def test_the_check_fails_if_offsets_are_committed_first(faults):
    _, output = faults("--decks=0", "--nodes=3", "--days=1", "--early-commit", status=3)
    assert re.search(r"^PROBLEM run .*: (cpu_used_us|coverage) is ", output, re.MULTILINE), output
