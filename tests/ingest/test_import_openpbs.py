"""The accounting log and qstat -fxt of one session on the PBS lab, as OpenPBS's master of April 2026 wrote them."""

from pathlib import Path

import pytest

from support.imports import imported, read, totals

FILES = Path(__file__).parent / "openpbs"
ZONE = ["--timezone", "Europe/Berlin"]
T0 = 1798877533
KEYS = ("raw_id", "account", "state", "cpus", "hosts", "started_at", "elapsed_ms")
# From the log's start= and end=. Job 4 was deleted in the queue.
RUNS = [
    ("0", "physics", "completed", 2, "apu01,cpu01", T0, 9000),
    ("1[0]", "climate 2", "completed", 1, "cpu01", T0, 2000),
    ("1[1]", "climate 2", "failed", 1, "apu01", T0, 0),
    ("2", None, "requeued", 2, "cpu01", T0 + 9, 6000),
    ("2", None, "completed", 2, "cpu01", T0 + 15, 3000),
    ("3", None, "timeout", 1, "apu01", T0 + 9, 12000),
    ("5", None, "completed", 1, "apu01", T0 + 9, 16000 - 6000),  # it was suspended
]


def test_the_log_has_every_run(build):
    result = read(build, FILES / "accounting.log", flags=ZONE)
    assert (result.columns(*KEYS), result.never_ran) == (RUNS, 1)
    assert result.runs[0]["stated_cpu_us"] == 2 * 2 * 10**6  # two tasks of 2 s


@pytest.mark.parametrize("name", ["qstat.txt", "qstat.json"])
def test_qstat_has_each_jobs_last_run_and_no_suspension(build, name):
    result = read(build, FILES / name, flags=ZONE)
    assert (result.columns(*KEYS), result.never_ran) == ([*RUNS[:3], *RUNS[4:6], (*RUNS[6][:-1], 16000)], 1)


@pytest.mark.parametrize("step", [1, -1])
def test_together_they_charge_each_run_once(site, step):
    for name in ["accounting.log", "qstat.txt", "qstat.json"][::step]:
        imported(site, *ZONE, FILES / name)
    assert totals(site) == (len(RUNS), sum(run[3] * run[6] / 1000 for run in RUNS), 0)
