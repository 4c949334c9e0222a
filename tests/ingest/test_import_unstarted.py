"""Every reader and live source keeps a job that ended without starting. It is no run, and costs nothing."""

import itertools
import json
import re
import subprocess

import pytest
import test_import_json as slurm
import test_import_pbs as pbs
import test_import_swf as swf

from support.imports import imported, read, totals
from support.stand_ins import account_for, row

pytestmark = pytest.mark.both_builds

SUBMIT, END = 1740996000, 1741003200  # 10:00 and 12:00 on 2025-03-03, UTC
HEADER = "JobID|User|Submit|Start|End|Timelimit|NCPUS|NodeList|State\n"


def sacct(job=58, submit=SUBMIT, start="None", end=END, hosts="None assigned", state="CANCELLED by 1001"):
    return f"{job}|ann|{submit}|{start}|{end}|Partition_Limit|2|{hosts}|{state}\n"


def queued(job="58.srv"):
    return pbs.logged(SUBMIT, "Q", job, f"user=ann group=g jobname=sim queue=work ctime={SUBMIT}")


def deleted(job="58.srv", time=END):
    return pbs.logged(time, "D", job, "requestor=ann@login1")


def qstat():
    job = pbs.qstat_job(start=END, length=0, submit=SUBMIT)
    job = {key: job[key] for key in ("Job_Owner", "job_state", "queue", "ctime", "mtime")}
    return json.dumps({"timestamp": END, "pbs_version": "23.06", "pbs_server": "srv", "Jobs": {"58.srv": job}})


CANCELLED = {"user": "ann", "nodes": "None assigned", "state": ["CANCELLED"]}
JOBCOMP = {"username": "ann", "nodes": "", "total_nodes": 0, "state": "CANCELLED", "@submit": slurm.utc(SUBMIT)}
FORMS = {
    "sacct": HEADER + sacct(),
    "sacct before 22.05": HEADER + sacct(start=END),
    "sacct JSON": slurm.reply(slurm.job(58, END, 0, time={"submission": SUBMIT, "start": 0}, **CANCELLED)),
    "jobcomp JSON": slurm.message(58, END, 0, **JOBCOMP),
    "jobcomp text": "JobId=58 UserId=ann(1) GroupId=g(1) Name=sim JobState=CANCELLED Partition=batch TimeLimit=10 "
    f"StartTime={slurm.utc(END)} EndTime={slurm.utc(END)} NodeList=(null) NodeCnt=0 ProcCnt=2 WorkDir=/home/ann "
    "ReservationName= Tres=cpu=2,mem=256M,node=1,billing=2 Account=lab QOS=normal WcKey= Cluster=lab "
    f"SubmitTime={slurm.utc(SUBMIT)} EligibleTime=unknown DerivedExitCode=0:0 ExitCode=0:0 \n",
    "PBS deletion": queued() + deleted(),
    "PBS end": pbs.logged(
        END, "E", "58.srv", f"user=ann queue=work ctime={SUBMIT} start=0 end={END} Exit_status=0"
    ),
    "qstat": qstat(),
    "SWF": swf.HEADER + swf.line(58, SUBMIT - swf.ORIGIN, END - SUBMIT, length=-1, cpus=-1, status=5),
}


def unstarted(result, *keys):
    return [tuple(map(job.get, keys)) for job in result.unstarted]


@pytest.mark.parametrize("form", FORMS)
def test_every_reader_keeps_it(build, form):
    result = read(build, FORMS[form])
    user = "user7" if form == "SWF" else "ann"
    keys = "raw_id", "user", "state", "submitted_at", "ended_at", "started_at", "elapsed_ms", "cpus", "hosts"
    assert unstarted(result, *keys) == [("58", user, "cancelled", SUBMIT, END, None, None, None, None)]
    assert result.runs == []
    assert result.never_ran == 1


def test_a_job_that_still_waits_is_not_kept(build):
    for text in HEADER + sacct(end="Unknown", state="PENDING"), queued():
        result = read(build, text)
        assert (result.runs, result.unstarted) == ([], [])


def test_an_arrays_pending_tasks_are_one_record(build):
    text = HEADER + sacct("58_[1-100%4]") + sacct("59_[1,3,5,7...]")
    assert unstarted(read(build, text), "raw_id", "job_id") == [("58", "58_[1-100]"), ("59", "59_[1,3,5]")]


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_a_deleted_pbs_job_that_ran_is_only_a_run(build, order):
    run = {"start": SUBMIT + 60, "length": END - SUBMIT - 59, "submit": SUBMIT}
    files = queued(), pbs.record("S", "58.srv", **run), deleted(), pbs.record("E", "58.srv", status=271, **run)
    result = read(build, *(files[which] for which in order))
    assert (result.totals, result.unstarted) == ((1, 4 * run["length"], 0), [])


def test_a_pbs_deletion_finds_its_owner_in_another_days_log(build):
    result = read(build, deleted(time=END + 86400), queued())
    assert unstarted(result, "user", "submitted_at", "ended_at") == [("ann", SUBMIT, END + 86400)]


def test_a_requeued_job_that_is_cancelled_while_it_waits_keeps_its_run(build):
    ran = sacct(start=SUBMIT, end=SUBMIT + 100, hosts="n1", state="REQUEUED")
    result = read(build, HEADER + ran + sacct(submit=SUBMIT + 100))
    assert (result.totals, unstarted(result, "state", "ended_at")) == ((1, 200, 0), [("cancelled", END)])


def assert_free(site):
    assert totals(site) == (0, 0, 0)
    assert site.sql("SELECT (SELECT count(*) FROM ledger), (SELECT count(*) FROM unsettled)") == "0|0"
    assert site.json("audit")["items"] == []


def test_it_is_stored_once_costs_nothing_and_is_exported(site, make_site):
    files = [site.write(f"file{number}", text) for number, text in enumerate(FORMS.values())]
    imported(site, *files)
    stored = site.sql("SELECT said FROM statement ORDER BY raw_id, cluster, digest")
    imported(site, *files)
    assert_free(site)
    site.call("audit", "--against", files[0])
    with make_site() as copy:
        imported(copy, copy.write("export", site.call("export").stdout))
        assert copy.sql("SELECT said FROM statement ORDER BY raw_id, cluster, digest") == stored
        assert copy.json("jobs", "--state", "cancelled") == site.json("jobs", "--state", "cancelled")
        assert copy.json("job", 58, "--cluster", "slurm")["state"] == "cancelled"
        assert_free(copy)


def test_each_readers_job_can_be_asked_for(site):
    for number, text in enumerate(FORMS.values()):
        cluster = f"c{number}"
        imported(site, site.write("file", re.sub(r"\b(hpc|lab)\b", cluster, text)), "--cluster", cluster)
        job = site.json("job", 58, "--cluster", cluster)
        assert (job["state"], job["start"], job["end"]) == ("cancelled", None, "2025-03-03T12:00:00Z"), text


def test_live_sources_keep_it(site):
    account_for(site, row(58, SUBMIT, Start="None", NodeList="None assigned", State="CANCELLED", ElapsedRaw=0))
    site.ingest("--follow", site.write("jobcomp.log", FORMS["jobcomp text"]))
    site.ingest("--follow", site.write("20250303", FORMS["PBS deletion"]))
    kept = site.sql(
        "SELECT concat_ws(' ', said->>'source', said->>'state', said->>'event') FROM statement ORDER BY 1"
    )
    assert kept.splitlines() == ["jobcomp cancelled", "pbs_log delete", "pbs_log queue", "sacct cancelled"]
    assert_free(site)


def test_a_departed_user_leaves_it(site):
    files = site.write("sacct", FORMS["sacct"]), site.write("log", FORMS["PBS deletion"])
    imported(site, *files)
    assert site.json("pseudonymise", "ann", "--yes")["statements"] == 2
    imported(site, *files)
    assert site.sql("SELECT count(*) FROM statement") == "3"
    dump = subprocess.check_output(["pg_dump", "--data-only", site.env["JOBTALLY_DATABASE"]], text=True)
    assert not re.search(r"\bann\b", dump)
