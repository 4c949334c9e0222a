"""The routes that keep users' text out of the records: Slurm's completion script, called as slurmctld calls it, and
the PBS hook, with a STAND-IN for PBS's module."""

import json
import os
import subprocess
import sys

import pytest

from support.imports import read, totals
from support.site import ROOT
from support.stand_ins import START

SCRIPT = ROOT / "collector/hooks/slurm-jobcomp"
ENVIRONMENT = {
    "PATH": "/usr/bin:/bin",
    "JOBID": "7",
    "ARRAYJOBID": "0",
    "ARRAYTASKID": "4294967294",
    "UID": "1000",
    "USERNAME": "ann",
    "ACCOUNT": "physics",
    "CLUSTER": "",
    "PARTITION": "gpu,batch",
    "SUBMIT": str(START - 5),
    "START": str(START),
    "END": str(START + 3600),
    "PROCS": "4",
    "NODECNT": "1",
    "NODES": "n1",
    "LIMIT": "1-02:03:00",
    "JOBSTATE": "COMPLETED",
    "EXITCODE": "0:0",
    "JOBNAME": "sim",
}


def complete(log, **changes):
    env = ENVIRONMENT | {"JOBTALLY_JOBCOMP_LOG": str(log)} | changes
    return subprocess.run([SCRIPT], env=env, capture_output=True, timeout=60).returncode


def test_a_completion_is_a_run(build, tmp_path):
    log = tmp_path / "log"
    assert complete(log) == 0
    complete(log, JOBID="9", ARRAYJOBID="8", ARRAYTASKID="0", LIMIT="00:10:00", JOBSTATE="PENDING")
    complete(log, JOBID="11", HETJOBID="10", HETJOBOFFSET="1", LIMIT="UNLIMITED", USERNAME="")
    complete(log, JOBID="12", START="0", NODES="", NODECNT="0", PROCS="0", JOBSTATE="CANCELLED")
    result = read(build, log)
    assert (result.totals, result.never_ran) == ((3, 3 * 4 * 3600, 0), 1)
    assert sorted(result.columns("job_id", "user", "partition", "state", "time_limit_ms")) == [
        ("10+1", "1000", "gpu", "completed", None),
        ("7", "ann", "gpu", "completed", (26 * 60 + 3) * 60_000),
        ("8_0", "ann", "gpu", "requeued", 600_000),
    ]
    assert log.stat().st_mode & 0o777 == 0o640


def test_every_name_stays_a_name(site):
    log = site.folder / "log"
    names = [
        "".join(map(chr, range(1, 256))),
        '","total_cpus":6400,"account":"biology',
        'x"}\n{"jobid":90,"total_cpus":6400}',
        "\\",
        "$(exit 1) `exit 1` %s\\n 東京",
    ]
    for job, name in enumerate(names, 1):
        assert complete(log, JOBID=str(job), JOBNAME=name) == 0
    assert [json.loads(line)["job_name"] for line in log.read_bytes().splitlines()] == names
    complete(log, JOBID="6", JOBNAME=b'\x81","account":"biology\xff')
    site.ingest("--follow", log)
    assert totals(site) == (6, 6 * 4 * 3600, 0)
    assert site.sql("SELECT DISTINCT account FROM run") == "physics"


@pytest.mark.parametrize("name", [b'\x81","account":"biology', b"\x81", b"\x81\\"])
def test_half_a_character_cannot_end_a_name(build, tmp_path, name):
    complete(tmp_path / "log", JOBNAME=name)
    assert read(build, tmp_path / "log", flags=["--encoding", "GBK"]).columns("account") == ["physics"]


def test_half_a_line_does_not_spoil_the_next(build, tmp_path):
    log = tmp_path / "log"
    log.write_text('{"jobid":6,"job_name":"cu')
    complete(log)
    assert read(build, log, status=1).columns("raw_id") == ["7"]


def test_it_fails_at_once_where_it_cannot_write(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "target").write_text("kept\n")
    (tmp_path / "link").symlink_to("target")
    assert [complete(tmp_path / name) for name in ("pipe", "link", "missing/log")] == [1, 1, 1]
    assert (tmp_path / "target").read_text() == "kept\n"


def test_it_gives_up_on_a_write_that_hangs(tmp_path):
    (tmp_path / "dd").write_text("#!/bin/sh\nexec sleep 600\n")
    (tmp_path / "dd").chmod(0o755)
    assert complete(tmp_path / "log", PATH=f"{tmp_path}:/usr/bin:/bin") != 0


@pytest.mark.parametrize(
    ("changes", "answer"),
    [
        ({"Account_Name": "climate 2", "Variable_List": "F=() {\n}"}, "accepted"),
        ({"Resource_List": {"select": '1:ncpus=2:label="a b"'}}, "accepted"),
        ({"Resource_List": None}, "accepted"),  # the hook's own failure
        ({"Account_Name": "x\n03/10/2026 12:00:00;E;1.srv;"}, "rejected: Account_Name"),
        ({"Account_Name": 'x" resvname=free y="'}, "rejected: Account_Name"),
        ({"project": "x\ry"}, "rejected: project"),
        ({"Resource_List": {"software": "x\ny"}}, "rejected: the resource software"),
        ({"type": "modifyjob", "Output_Path": "x\ny"}, "rejected: Output_Path"),
        ({"type": "modifyjob", "Job_Name": "y", "job_o": {"Variable_List": "F=() {\n}"}}, "accepted"),
        (
            {"type": "modifyjob", "Variable_List": "F=\n", "job_o": {"Variable_List": "F="}},
            "rejected: Variable_List",
        ),
    ],
)
def test_pbs_refuses_text_that_its_log_cannot_hold(changes, answer):
    job = {"type": "queuejob"} | changes
    env = {"PYTHONPATH": ROOT / "tests/support/pbs_stand_in", "STAND_IN_EVENT": json.dumps(job)}
    command = [sys.executable, "-B", ROOT / "collector/hooks/pbs_guard.py"]
    assert subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout.startswith(answer)
