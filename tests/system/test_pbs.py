"""Jobs with known appetites on a real OpenPBS, with and without its hook pbs_cgroups. They run one at a time, so
that a cgroup of their node tells what each used."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack
from datetime import datetime

import pytest

from support.batch import findings_of
from support.pbs_cluster import GPU_PERCENT, PbsCluster
from support.pbs_lab import INSIDE, LOGS, WORKLOAD, ZONE
from support.site import GIB, MIB, ROOT, wait_for

pytestmark = [pytest.mark.tier("PBS"), pytest.mark.plain_build]

ON_CPU01 = ("-l", "select=1:ncpus=1:mem=1gb:host=cpu01")
HOLD = "mkfifo $PBS_JOBID.end; read _ <$PBS_JOBID.end"  # costs no CPU time; ended by release


@pytest.fixture(scope="module")
def clusters(root, make_site):
    """Gives the cluster with or without pbs_cgroups, which is started when it is first asked for."""
    started = {}
    with ExitStack() as stack:

        def get(has_cgroups):
            if has_cgroups not in started:
                cluster = stack.enter_context(PbsCluster(stack.enter_context(make_site())).up())
                cluster.start(has_cgroups)
                started[has_cgroups] = cluster
            return started[has_cgroups]

        yield get


@pytest.fixture(params=[False, True], ids=["without_cgroups", "pbs_cgroups"])
def pbs(request, clusters):
    return clusters(request.param)


def assert_like_the_kernels(used, counted):
    print(f"CPU: jobtally {used:.3f} s, kernel {counted:.3f} s")
    assert used == pytest.approx(counted, abs=0.01 * counted + 0.02)


def release(pbs, job):
    pipe = pbs.file(f"{job}.head.end")
    wait_for(pipe.exists, "the job to wait")
    pipe.write_text("\n")


def test_a_job_is_sampled_stored_and_charged(pbs):
    counted = pbs.cpu_counter()
    # Over 30 s, so that samples are 10 s apart by its end, which is when it does its I/O.
    script = f"{WORKLOAD} crunch 300 32; {WORKLOAD} write data 128; {WORKLOAD} reread data; cat /proc/$$/io >io"
    number = pbs.submit(script, "-N", "main", "-P", "physics", *ON_CPU01)
    job = pbs.final_report(number)
    assert (job["user"], job["account"], job["name"], job["state"]) == ("alice", "physics", "main", "completed")
    assert (job["allocated"]["cpus"], job["allocated"]["memory_bytes"]) == (1, GIB)
    assert job["charge"]["charged_hours"] == pytest.approx(sum(pbs.held_seconds(number)) / 3600)
    assert (job["cpu"]["source"], job["programs"][0]["name"]) == ("collector", "workload")
    assert_like_the_kernels(job["cpu"]["used_seconds"], counted())
    kernel = {
        key: int(value) for key, value in (line.split(": ") for line in pbs.file("io").read_text().splitlines())
    }
    print(f"{job['memory']['peak_bytes'] / MIB:.1f} MiB", job["io"], kernel)
    assert job["memory"]["peak_bytes"] == pytest.approx(300 * MIB, rel=0.1)
    assert min(kernel["read_bytes"], kernel["write_bytes"]) >= 128 * MIB
    for key, name in {
        "read_bytes": "read_bytes",
        "write_bytes": "write_bytes",
        "syscall_read_bytes": "rchar",
    }.items():
        assert job["io"][key] == pytest.approx(kernel[name], rel=0.05)
    assert not job["io"]["partial"]


@pytest.mark.parametrize("work", ["spin 0.3", "parallel 2 2", "children 300"])
def test_a_short_jobs_cpu_time_is_the_kernels(pbs, work):
    counted = pbs.cpu_counter()
    job = pbs.final_report(pbs.submit(f"{WORKLOAD} {work}", *ON_CPU01))
    assert_like_the_kernels(job["cpu"]["used_seconds"], counted())


@pytest.mark.parametrize("ending", ["exit", "qdel"])
def test_what_pbs_kills_is_counted_in_a_cgroup_and_else_called_a_lower_bound(pbs, ending):
    counted = pbs.cpu_counter()
    number = pbs.submit(f"{WORKLOAD} spin 500 & {HOLD}", *ON_CPU01)
    pbs.await_report(number, lambda job: (job["cpu"]["used_seconds"] or 0) > 1)
    if ending == "qdel":
        pbs.run('qdel "$1"', number)
    else:
        release(pbs, number)
    job = pbs.final_report(number)
    assert job["io"]["partial"]
    if pbs.has_cgroups:
        assert_like_the_kernels(job["cpu"]["used_seconds"], counted())
    else:
        print(f"killed: {job['cpu']}, kernel {counted():.3f} s")
        assert 1 <= job["cpu"]["used_seconds"] <= counted() + 1  # PBS's own figure is in whole seconds


def test_an_array_is_its_sub_jobs(pbs):
    counted = pbs.cpu_counter()
    number = pbs.submit(f"{WORKLOAD} spin $PBS_ARRAY_INDEX", "-J", "1-2", *ON_CPU01)
    job = pbs.final_report(number, ends=2)
    sub_jobs = [number.replace("[]", f"[{index}]") for index in (1, 2)]
    used = [pbs.site.json("job", sub_job)["cpu"]["used_seconds"] for sub_job in sub_jobs]
    assert (job["array"]["tasks"], list(map(round, used))) == (2, [1, 2])
    assert_like_the_kernels(job["cpu"]["used_seconds"], counted())
    assert job["charge"]["charged_hours"] == pytest.approx(sum(pbs.held_seconds(s)[0] for s in sub_jobs) / 3600)


def test_a_job_that_is_run_again_has_two_runs(pbs):
    counted = pbs.cpu_counter()
    number = pbs.submit(f"[ -e $PBS_JOBID.end ] && exec {WORKLOAD} spin 2; {WORKLOAD} spin 1; {HOLD}", *ON_CPU01)
    wait_for(pbs.file(f"{number}.head.end").exists, "the first run's work")
    pbs.await_report(number, lambda job: (job["cpu"]["used_seconds"] or 0) >= 0.98)
    pbs.run('qrerun "$1"', number)
    job = pbs.final_report(number, ends=2)
    assert [(run["state"], round(run["cpu"]["used_seconds"])) for run in job["runs"]] == [
        ("requeued", 1),
        ("completed", 2),
    ]
    assert_like_the_kernels(job["cpu"]["used_seconds"], counted())
    assert job["charge"]["charged_hours"] == pytest.approx(sum(pbs.held_seconds(number)) / 3600)


def test_a_two_node_job_shows_both_nodes(pbs):
    first, second = pbs.cpu_counter("cpu01"), pbs.cpu_counter("apu01")
    tasks = f"pbsdsh -n 1 -- {WORKLOAD} crunch 200 3; pbsdsh -n 1 -- {WORKLOAD} write {INSIDE}/home/alice/far 64"
    if not pbs.has_cgroups:  # a sister node runs no prologue
        witness = "/sys/fs/cgroup/unified/witness/cgroup.procs"
        pbs.run(f"chmod 666 {witness} {witness.replace('witness/', '')}", host="apu01")
        pbs.file("counted").write_text(f'echo 0 >{witness}; exec "$@"')
        tasks = tasks.replace("-- ", f"-- /bin/sh {INSIDE}/home/alice/counted ")
    number = pbs.submit(f"{WORKLOAD} spin 1; {tasks}", "-l", "select=1:ncpus=1:host=cpu01+1:ncpus=1:host=apu01")
    job = pbs.final_report(number, ends=2)
    nodes = {node["host"]: node for node in job["nodes"]}
    assert_like_the_kernels(nodes["cpu01"]["cpu"]["used_seconds"], first())
    assert_like_the_kernels(nodes["apu01"]["cpu"]["used_seconds"], second())
    assert nodes["apu01"]["memory"]["peak_bytes"] == pytest.approx(200 * MIB, rel=0.1)
    assert nodes["apu01"]["io"]["write_bytes"] == pytest.approx(64 * MIB, rel=0.05)
    assert job["charge"]["charged_hours"] == pytest.approx((1 + 2) * sum(pbs.held_seconds(number)) / 3600)


@pytest.mark.parametrize(("mib", "asked", "need"), [(800, "1gb", 800), (400, "128mb", 128)])
def test_in_a_cgroup_a_brief_need_of_memory_is_seen(clusters, mib, asked, need):
    pbs = clusters(True)
    number = pbs.submit(f"dd if=/dev/zero of=/dev/null bs={mib}M count=1", "-l", f"select=1:ncpus=1:mem={asked}")
    memory = pbs.final_report(number)["memory"]
    print(f"{memory['peak_bytes'] / MIB:.1f} MiB")
    assert memory["peak_bytes"] == pytest.approx(need * MIB, rel=0.1)
    assert (memory["oom_kills"] > 0) == (mib > need)


def test_in_a_cgroup_a_job_is_not_lost_to_a_hung_collector(clusters):
    pbs = clusters(True)
    counted = pbs.cpu_counter()
    with pbs.collector_paused("cpu01"):
        number = pbs.submit(f"{WORKLOAD} spin 0.5", *ON_CPU01)
        pbs.finish(number)
    job = pbs.final_report(number)
    assert_like_the_kernels(job["cpu"]["used_seconds"], counted())
    assert job["io"]["write_bytes"] is None


def test_two_jobs_that_share_a_node_get_their_own_gpus(pbs):
    """Without pbs_cgroups, PBS does not say which they are, so the driver's list of processes must."""
    script = f"echo $$ $CUDA_VISIBLE_DEVICES >$PBS_JOBID.gpu; {HOLD}"
    numbers = [pbs.submit(script, "-l", "select=1:ncpus=1:ngpus=1:mem=1gb") for _ in GPU_PERCENT]
    uuids = list(GPU_PERCENT)
    for place, number in enumerate(numbers):
        wait_for(pbs.file(f"{number}.head.end").exists, "the job to wait", 300)
        pid, *given = pbs.file(f"{number}.head.gpu").read_text().split()
        if pbs.has_cgroups:
            (uuids[place],) = given
        else:
            pbs.cards.set(place, processes=f"{pid} {GIB}")
    assert sorted(uuids) == list(GPU_PERCENT)
    for number, uuid in zip(numbers, uuids, strict=True):
        pbs.await_report(number, lambda job: job["elapsed_seconds"] > 15 and job["gpu"]["utilization"] is not None)
        release(pbs, number)
        job = pbs.final_report(number)
        (card,) = job["nodes"][0]["gpu"]["devices"]
        print(card, job["gpu"], job["request"])
        assert (job["allocated"]["gpus"], card["address"]) == (1, f"0000:{0x1A + int(uuid[4]):x}:00.0")
        assert card["utilization"] == pytest.approx(GPU_PERCENT[uuid] / 100, abs=0.02)
        assert ("idle_gpu" in findings_of(job)) == (GPU_PERCENT[uuid] == 0)


# The options, a finding that they get, and what the job has once it takes the advice.
WASTEFUL = {
    False: [
        ("-l select=1:ncpus=4:mem=3gb -l walltime=10:00:00", "low_cpu", {"ncpus": 1, "walltime": "00:05:00"}),
        ("-l select=2:ncpus=2:mpiprocs=2:mem=3gb -l place=scatter", "low_cpu", {"ncpus": 2, "mpiprocs": 2}),
        ("-l ncpus=2 -l mem=3gb", "low_cpu", {"ncpus": 1}),
        ("-l nodes=1:ppn=2", "low_cpu", {"ncpus": 1}),
    ],
    True: [
        ("-l select=1:ncpus=1:mem=100mb:host=cpu01", "out_of_memory", {"mem": "200mb"}),
        ("-l mem=100mb", "out_of_memory", {"mem": "200mb"}),
        ("-l nodes=1:ppn=1 -l mem=100mb", "out_of_memory", {"mem": "204800kb"}),
        ("-l select=1:ncpus=1:ngpus=2:mem=1gb", "idle_gpu", {"ngpus": 1}),
    ],
}


def test_each_script_takes_its_advice_and_completes(pbs):
    def script(options, pause, advice=""):
        if "select" in advice:  # as docs/users/findings.md says
            options = re.sub(r"-l (ncpus|mem|ngpus)=\S+", "", options)
        work = f"pbsdsh -- /bin/sleep {pause} && dd if=/dev/zero of=/dev/null bs=150M count=1"
        return f"#!/bin/sh\n{advice}\n#PBS {options}\n{work}\n"

    cases = {pbs.submit(script(case[0], 15)): case for case in WASTEFUL[pbs.has_cgroups]}
    for number, (options, finding, expected) in cases.items():
        job = pbs.final_report(number, ends=1 + ("scatter" in options))
        print(f"{options}\n{job['request']}")
        assert finding in findings_of(job), (job["coverage"], job["notes"])
        again = pbs.finish(pbs.submit(script(options, 0, job["request"])))
        assert again["Exit_status"] == 0
        assert {name: again["Resource_List"].get(name) for name in expected} == expected


def test_the_guard_refuses_forgery_and_nothing_else(clusters):
    pbs = clusters(False)
    as_alice = {"host": "login", "user": "alice"}
    job = pbs.run("f() { true; }; export -f f; qsub -f -h -V -A 'climate 2' -- /bin/true", **as_alice)
    pbs.run('qalter -l walltime=5:00 "$1"', job, **as_alice)
    forged = "x\n01/01/2027 00:00:00;E;1.head;"
    for command in ('qsub -f -A "$2" -- /bin/true', 'qalter -A "$2" "$1"'):
        assert "Account_Name may not" in pbs.run(f"{command} || exit 1", job, forged, status=1, **as_alice)
    pbs.run('qdel "$1"', job)


PROBE = """
import pbs
event = pbs.event()
job, facts = event.job, {name: getattr(pbs, name) for name in NAMES}
facts |= {"type": event.type, "unset": job.comment, "name": str(job.Job_Name), "keys": job.Resource_List.keys()}
facts |= {"project": str(job.project), "project_is_text": job.project == "p"}
facts |= {"has_variables": "A=b" in str(job.Variable_List), "name_before": str(event.job_o.Job_Name)}
try:
    list(job.Resource_List)
except TypeError as error:
    facts["iterated"] = str(error)
event.reject(repr(facts).replace("'", ""))
"""


def test_the_stand_in_agrees_with_the_real_module(clusters):
    pbs = clusters(False)
    names = ["QUEUEJOB", "MODIFYJOB", "EXECJOB_BEGIN", "EXECJOB_EPILOGUE", "EVENT_ERROR", "EVENT_DEBUG"]
    probe = pbs.folder / "probe.py"
    probe.write_text(PROBE.replace("NAMES", repr(names)))
    job = pbs.submit("true", "-h", "-N", "old", "-v", "A=b")
    pbs.qmgr(
        "create hook probe event=modifyjob", f"import hook probe application/x-python default {INSIDE}/probe.py"
    )
    real = pbs.run('qalter -N new -P p -l walltime=60 "$1" || exit 1', job, status=1)
    pbs.qmgr("delete hook probe")
    pbs.run('qdel "$1"', job)
    event = {"type": "modifyjob", "Job_Name": "new", "project": "p", "Resource_List": {"walltime": 60}}
    event["job_o"] = {"Job_Name": "old", "Variable_List": "A=b"}
    env = {"PYTHONPATH": ROOT / "tests/support/pbs_stand_in", "STAND_IN_EVENT": json.dumps(event)}
    said = subprocess.run([sys.executable, "-B", probe], env=env, capture_output=True, text=True, check=True).stdout
    assert real == f"qalter: {said.removeprefix('rejected: ').strip()} {job}.head"


@pytest.mark.parametrize("command", [f"cat {LOGS}/*", "qstat -fxt", "qstat -fxt -F json"])
def test_each_of_pbss_records_gives_every_jobs_last_run(pbs, site, command):
    pbs.finish(pbs.submit("true"))
    site.call("import", "--cluster", "lab", "--timezone", ZONE, site.write("records", pbs.run(command) + "\n"))
    for name, stated in json.loads(pbs.run("qstat -fxt -F json"))["Jobs"].items():
        if "resources_used" not in stated or "[]" in name:
            continue
        number = name.removesuffix(".head")
        job = site.json("job", number)
        run = (job["runs"] or [job])[-1]
        seconds = pbs.held_seconds(number)[-1]
        if "qstat" in command:  # the log's end is after the output has been copied
            seconds = (
                datetime.strptime(stated["obittime"], "%c") - datetime.strptime(stated["stime"], "%c")
            ).seconds
        assert (job["user"], run["elapsed_seconds"]) == ("alice", seconds), number
        assert run["allocated"]["cpus"] == stated["Resource_List"]["ncpus"]
