"""The completion script and the live sacct source under a real Slurm: with jobs whose names and directories hold
records, and with jobs that slurmdbd keeps private."""

import json
import re
import shutil
import time

import pytest

from support.doctor import assert_is, configure, examine
from support.lab import LAB, Lab
from support.site import ROOT, wait_for

pytestmark = [pytest.mark.tier("Slurm"), pytest.mark.plain_build]

WRAPPER = f"#!/bin/sh\nJOBTALLY_JOBCOMP_LOG={LAB}/log/jobcomp.jsonl exec {LAB}/slurm-jobcomp\n"
TIMES = "StartTime=2026-06-01T10:00:00 EndTime=2026-06-01T20:00:00"
FORGED = [
    f"x\nJobId=900 UserId=bob(1) GroupId=bob(1) Name=x JobState=COMPLETED Partition=p TimeLimit=9 {TIMES} "
    "NodeList=n1 NodeCnt=1 ProcCnt=6400 WorkDir=d",
    'x"}\n{"jobid":901,"username":"bob","total_cpus":6400,"nodes":"n1","@start":"1","@end":"9999","job_name":"\\',
    'größe","account":"biology',
    "x\n902|902|lab|bob|biology|COMPLETED|1780185600|1780221600|6400|n1|x",
]
RUNS = (
    'SELECT json_agg(json_build_array(job_id, "user", account, partition, state, cpus, nodes, time_limit_ms,'
    " started_at, ended_at, name) ORDER BY raw_id::bigint, started_at) FROM run"
)


@pytest.fixture
def lab(slurm_tier, site):
    wrapper = site.write("jobcomp", WRAPPER)
    wrapper.chmod(0o755)
    with Lab(site).up(jobcomp_type="jobcomp/script", jobcomp_loc=wrapper) as lab:
        shutil.copy(ROOT / "collector/hooks/slurm-jobcomp", lab.folder)
        yield lab


def test_no_name_or_directory_forges_a_run(site, lab, make_site):
    def submit(*flags, script="sleep 1"):
        return lab.submit("alice", script, "--output=/dev/null", *flags)

    for text in FORGED:
        lab.run("mkdir", text, user="alice")
        submit(f"--job-name={text}", f"--chdir={LAB}/home/alice/{text}")
    submit("--partition=gpu,batch", "--nodelist=cpu01", "--cpus-per-task=2")
    submit("--array=0-1", "--nodes=2")
    lab.run("scancel", submit("--hold"))
    requeued = submit("--requeue", script="touch started; sleep 500")
    wait_for(lab.file("alice", "started").exists, "the job to start", 180)
    lab.run("scontrol", "requeuehold", requeued)
    wait_for(lambda: lab.run("squeue", "-hj", requeued, "-o", "%T") == "PENDING", "the requeue", 180)
    lab.run("scancel", requeued)
    lab.wait_until_gone()
    log = lab.folder / "log/jobcomp.jsonl"
    wait_for(lambda: log.read_text().count("\n") == 10, "eight runs and two cancellations")
    site.ingest("--follow", log, "--cluster", "lab")
    runs = json.loads(site.sql(RUNS))
    assert [run[-1] for run in runs[:4]] == FORGED
    assert [run[1:4] for run in runs] == [["alice", "physics", "batch"]] * 8

    wait_for(lambda: not lab.run("sacct", "-aXnD", "--state=RUNNING"), "slurmdbd to know")
    with make_site() as other:
        other.ingest("--sacct", "sacct", under=lab.inside())
        # slurmdbd changes the quotes in a name.
        assert [run[:-1] for run in json.loads(other.sql(RUNS))] == [run[:-1] for run in runs]


def test_the_doctor_notices_private_jobs_and_its_fix_shows_them(site, lab):
    lab.submit("alice", "true", "--output=/dev/null")
    wait_for(lambda: lab.run("sacct", "-aXnP", "--format=State") == "COMPLETED", "the job's record", 180)
    with (lab.folder / "etc/slurmdbd.conf").open("a") as conf:
        conf.write("PrivateData=jobs\n")
    lab.run("sacctmgr", "-i", "reconfigure")
    as_service = ["setpriv", "--reuid=daemon", "--regid=daemon", "--clear-groups", "sacct"]
    wait_for(lambda: not lab.run(*as_service, "-aXn"), "slurmdbd to hide it")
    sacct = site.write("sacct", f'#!/bin/sh\nexec {" ".join(as_service)} "$@"\n')
    sacct.chmod(0o755)
    configure(site, "ingest.conf", f"sacct = {sacct}")
    site.env["SLURM_CONF"] = "/etc/slurm/slurm.conf"
    site.ingest(under=lab.inside())
    (item,) = examine(site, under=lab.inside())["sacct"]["items"]
    assert item["status"] == "failed"
    command = re.search(r"run: (sacctmgr [^.]+)\.", item["fix"])[1].replace("jobtally-ingest", "daemon")
    lab.run(*command.split(), "-i")
    site.ingest("--sacct-since", time.strftime("%F", time.gmtime(time.time() - 86400)), under=lab.inside())
    assert site.sql('SELECT "user" FROM run') == "alice"
    assert_is(examine(site, under=lab.inside())["sacct"], "ok")
