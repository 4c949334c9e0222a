"""Measurements and findings in a job's document. The rules' own near misses are in tests/unit/findings_test.c."""

import pytest

from support import records as r
from support.imports import imported, sample
from support.records import Subject, drop
from support.site import GIB
from support.stand_ins import START, account_for, row

NODE = {
    (r.FS_READ, 0): 1000,
    (r.FS_WRITE, 0): 10,
    (r.FS_METADATA, 0): 2,
    (r.RECEIVED, 0): 7,
    r.NODE_ENERGY: 200_000,
}


def ids(job):
    return [finding["id"] for finding in job["findings"]]


def test_a_nodes_counters_are_the_jobs_only_if_it_was_alone(site):
    for job, shared in ((1, 0), (2, 10**6)):
        rates = NODE | {r.NODE_SHARED: shared, r.GPU_ENERGY: 300_000}
        drop(site.spool, Subject(job, "n1").steady(START, 100, gpu_loads=[0.5], rates=rates, gpus=1))
    account_for(site, *(row(job, seconds=100, NodeList="n1", tres="gres/gpu=1") for job in (1, 2)))
    alone, shared = site.json("job", 1), site.json("job", 2)
    assert [alone["io"][key] for key in ("read_bytes", "metadata_operations", "scope")] == [100_000, 200, "node"]
    assert [shared["io"][key] for key in ("read_bytes", "metadata_operations", "scope")] == [None, None, "shared"]
    assert (alone["energy"]["joules"], shared["energy"]["joules"]) == (50_000, 30_000)
    assert (alone["network"]["scope"], shared["network"]["scope"]) == ("node", "shared")


def test_ranks_on_one_host_share_its_quota_gpus_and_counters(site):
    facts = {"cpus": 4, "cores": 4, "cpuset": "0-3", "cpu_quota_ppm": 1_500_000, "gpus": 1, "gpu_addresses": "a"}
    rates = NODE | {r.NODE_SHARED: 0, r.GPU_ENERGY: 300_000}
    for rank in (0, 1):
        subject = Subject(1, "n1", token=rank + 1)
        drop(site.spool, subject.steady(START, 100, 0.75, gpu_loads=[0.5], rates=rates, rank=rank, **facts))
    site.ingest()
    job = site.json("job", 1)
    assert (job["allocated"]["cpus"], job["allocated"]["gpus"], job["cpu"]["efficiency"]) == (1.5, 1, 1)
    assert (job["energy"]["joules"], job["network"]["received_bytes"]) == (50_000, 700)
    assert job["charge"]["charged_hours"] == pytest.approx(2 * 100 / 3600)
    assert "quota of 1.5 is rounded up to 2 for the charge" in " ".join(site.call("job", 1).stdout.split())
    (node,) = job["nodes"]
    assert [(rank["rank"], rank["cpu_seconds"]) for rank in node["ranks"]] == [(0, 75), (1, 75)]
    assert [(gpu["address"], gpu["utilization"]) for gpu in node["gpu"]["devices"]] == [("a", 0.5)]


def test_coverage_says_what_was_missed_of_a_short_job(site):
    for job in (1, 2):
        drop(site.spool, Subject(job, "n1").steady(START, 1, exact=job == 1))
    account_for(site, *(row(job, seconds=2, NodeList="n1") for job in (1, 2)))
    assert (site.json("job", 1)["coverage"], site.json("job", 2)["coverage"]) == (1, 0.5)


def test_one_thread_per_core_is_a_good_job(site):
    site.call("rates", "load", site.write("rates.ini", "[class default]\nthreads_per_core = 2\n"))
    drop(site.spool, Subject(1, "n1").steady(START, 600, 8, need=6 * GIB, cpus=16, cores=8))
    account_for(site, row(1, seconds=600, cpus=16, NodeList="n1", tres="mem=8G", TimelimitRaw=15))
    job = site.json("job", 1)
    assert (job["cpu"]["efficiency"], job["cpu"]["thread_efficiency"], job["findings"]) == (1, 0.5, [])
    assert job["verdict"]["grade"] == "good"
    assert any("seff" in note and "50 %" in note for note in job["notes"])


def test_an_arrays_advice_fits_its_largest_task(site):
    tasks = {11: (600, 1), 12: (1200, 5), 13: (900, 2)}
    for raw, (seconds, gib) in tasks.items():
        drop(site.spool, Subject(raw, "n1").steady(START, seconds, need=gib * GIB))
    about = {"cpus": 1, "NodeList": "n1", "tres": "mem=16G"}
    account_for(site, *(row(raw, seconds=tasks[raw][0], JobID=f"13_{raw - 10}", **about) for raw in tasks))
    job = site.json("job", 13)
    array = job["array"]
    assert (array["tasks"], array["failed"], array["slowest"][0]["job_id"]) == (3, [], "13_2")
    assert array["elapsed_seconds"] == {"min": 600, "median": 900, "max": 1200}
    assert array["request"] == "#SBATCH --mem=7G --time=00:30:00"
    assert {finding["advice"] for finding in job["findings"]} == {f"This fits every task: {array['request']}"}


def array_with(site, job, *others, **seen):
    """Two tasks of 10 minutes and 1 GiB that completed, and others of (minutes, GiB or None, fields)."""
    rows = []
    for task, (minutes, gib, fields) in enumerate([(10, 1, {}), (10, 1, {}), *others], 1):
        if gib:
            drop(site.spool, Subject(job + task, "n1").steady(START, 60 * minutes, need=gib * GIB, **seen))
        rows.append(row(job + task, seconds=60 * minutes, JobID=f"{job}_{task}", tres="mem=16G", **fields))
    account_for(site, *rows)
    return site.json("job", job)


FAILED = {"State": "FAILED", "ExitCode": "1:0"}


def test_tasks_that_failed_for_other_reasons_do_not_block_an_arrays_advice(site):
    job = array_with(site, 100, (2, 1, FAILED), (0, None, FAILED))
    assert job["array"]["request"] == "#SBATCH --mem=1300M --time=00:15:00"
    assert [f["advice"].split(":")[0] for f in job["findings"]] == ["This fits every task that completed"] * 2
    assert any("rests on the tasks that completed" in note for note in job["notes"])
    assert (job["verdict"]["grade"], job["verdict"]["text"]) == ("fair", "2 of the 4 tasks failed.")
    assert job["verdict"]["advice"].startswith("Find out why")


def test_an_arrays_request_is_never_less_than_an_unfinished_task_needed(site):
    cases = {
        100: ((120, 5, {"State": "CANCELLED"}), "--mem=7G --time=03:00:00"),
        200: ((2, 1, FAILED | {"ExitCode": "0:9"}), "--mem=16G --time=00:15:00"),  # perhaps killed for memory
        300: ((2, 1, {"State": "OUT_OF_MEMORY"}), "--mem=32G --time=24:00:00"),
        400: ((2, 1, {"State": "RUNNING"}), "--mem=16G --time=24:00:00"),
    }
    for job, (task, request) in cases.items():
        assert array_with(site, job, task)["array"]["request"] == f"#SBATCH {request}"
    assert "not known" in site.json("job", 300)["verdict"]["advice"]
    whole = array_with(site, 500, cases[300][0], cpus=1, cores=1, node_cpus=1)
    assert "--mem=16G" in whole["array"]["request"]  # there is no more to be had


def test_a_job_that_failed_is_not_told_that_all_is_well(site):
    states = {1: "COMPLETED", 2: "FAILED", 3: "NODE_FAIL"}
    for job in states:
        drop(site.spool, Subject(job, "n1").steady(START, 600, need=GIB // 2))
    account_for(site, *(row(job, seconds=600, TimelimitRaw=15, State=state) for job, state in states.items()))
    verdicts = [site.json("job", job)["verdict"] for job in states]
    assert [(verdict["grade"], verdict["advice"].split(":")[0]) for verdict in verdicts] == [
        ("good", "Nothing."),
        ("fair", "Find out why it failed"),
        ("fair", "The job is not at fault. Submit again what was lost."),
    ]
    assert "Find out why it failed" in site.call("job", 2).stdout.splitlines()[2]


def test_a_missed_deadline_is_a_timeout_and_not_a_failure(site):
    late = (2, 1, {"State": "DEADLINE"})
    job = array_with(site, 100, late, (2, 1, FAILED))
    assert job["array"]["failed"] == ["100_3", "100_4"]
    assert job["verdict"]["text"] == "2 of the 4 tasks failed or timed out."
    report = " ".join(site.call("job", 100).stdout.split())
    assert "Failed 100_4 Timeout 100_3 Slowest" in report
    assert site.json("job", "100_3")["verdict"]["text"].startswith("The job timed out")
    assert array_with(site, 200, late)["verdict"]["text"] == "1 of the 3 tasks timed out."


def test_the_first_change_is_for_what_the_verdict_names(site):
    drop(site.spool, Subject(1, "n1").steady(START, 600, 2, need=GIB, levels={r.OOM_KILLS: 1}))
    account_for(site, row(1, seconds=600, cpus=4, TimelimitRaw=60))
    job = site.json("job", 1)
    assert ids(job) == ["low_cpu", "out_of_memory"]
    assert "out of memory" in job["verdict"]["text"]
    assert job["verdict"]["advice"].endswith("#SBATCH --mem=2G")


def test_an_apu_whose_gpu_nobody_measured_is_neither_praised_nor_blamed(site):
    rows = []
    for job, busy in ((1, 4), (11, 0.2), (12, 0.2)):
        drop(site.spool, Subject(job, "n1").steady(START, 600, busy, need=GIB))
        name = {"JobID": f"10_{job}"} if job > 10 else {}
        rows.append(row(job, seconds=600, cpus=4, tres="mem=16G", TimelimitRaw=15, Partition="apu", **name))
    account_for(site, *rows)
    assert site.json("job", 1)["verdict"]["grade"] == "unknown"
    assert site.json("job", 10)["array"]["request"] == "#SBATCH --mem=16G --time=00:15:00"
    assert site.json("usage")["total"]["wasted_hours"] is None


def test_threads_are_judged_by_the_whole_run_and_not_by_its_start(site):
    """A collector counts threads each second for half a minute, and then perhaps only once a minute."""
    blocked = {1: lambda t: t <= 30, 2: lambda t: t > 30, 3: lambda t: True}
    for job, is_blocked in blocked.items():
        subject, times = Subject(job, "n1"), [*range(31), *range(60, 3601 if job < 3 else 0, 60)]
        counts = {
            r.THREADS_BLOCKED: [4 * is_blocked(t) for t in times],
            r.THREADS_READY: [2 * (not is_blocked(t)) for t in times],
        }
        drop(
            site.spool,
            [*subject.steady(START, 3600, 2, GIB // 2), subject.chunk([START + t for t in times], counts)],
        )
    account_for(site, *(row(job, cpus=4, TimelimitRaw=180) for job in blocked))
    assert [ids(site.json("job", job)) for job in blocked] == [["low_cpu"], ["io_bound"], ["low_cpu"]]


def test_an_admin_sees_the_gpus_that_are_idle_now(site):
    for job, load in ((1, 0), (2, 0.8)):
        drop(site.spool, Subject(job, "n1").steady(START, 120, gpu_loads=[load], ended=False, cpus=1, gpus=1))
    site.ingest()
    listed = site.json("jobs", "--state", "running", "--finding", "idle_gpu")["jobs"]
    assert [job["job_id"] for job in listed] == ["1"]


def test_a_real_workload_is_judged_by_the_sites_settings(site):
    def run(settings, memory):
        flags = ["--config", site.write("c.conf", "findings_after = 0s\n" + settings), "--cpus", 1, "--mem", memory]
        return site.measure("sleep", 1, flags=flags)

    assert ids(run("", "8G")) == ["low_cpu", "memory_overrequest"]
    job = run("[finding low_cpu]\nenabled = no\n[finding memory_overrequest]\nlink = https://example.org/m", "8G")
    assert [(finding["id"], finding["link"]) for finding in job["findings"]] == [
        ("memory_overrequest", "https://example.org/m")
    ]
    assert ids(run("[finding low_cpu]\nbelow = 0%", "1G")) == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[finding low_cpus]", 'Did you mean "low_cpu"'),
        ("[finding low_cpu]\nbelow = 65", "is not a share"),
        ("[finding low_cpu]\nabove = 1%", "critical_below"),
        ("[finding low_cpu]\nenabled = maybe", "neither yes nor no"),
        ("[finding low_cpu]\nlink = javascript:x", "not a web address"),
    ],
)
def test_a_bad_section_is_refused(bare, text, said):
    error = bare.call("jobs", "--config", bare.write("c.conf", text + "\n"), status=1).stderr
    assert said in error
    assert f"c.conf:{len(text.splitlines())}" in error


def test_stored_findings_follow_the_settings(site):
    account_for(site, row(1))
    assert ids(site.json("job", 1)) == ["time_overrequest"]
    site.ingest("--config", site.write("c.conf", "[finding time_overrequest]\nenabled = no\n"))
    assert ids(site.json("job", 1)) == []
    site.ingest()
    assert ids(site.json("job", 1)) == ["time_overrequest"]


def test_an_idle_cpu_node_is_named_beside_a_working_apu_node(site):
    site.call("rates", "load", site.write("rates.ini", "[class apu]\nmatch_hosts = apu1\nweight = 2\n"))
    for job, busy in ((1, {"apu1": 4, "n1": 0}), (2, {"apu1": 0, "n1": 4})):
        for host, cores in busy.items():
            drop(site.spool, Subject(job, host).steady(START, 600, cores))
    account_for(site, *(row(job, seconds=600, cpus=8, NodeList="apu1,n1", NNodes=2) for job in (1, 2)))
    assert "idle_node" in ids(site.json("job", 1))
    assert "idle_node" not in ids(site.json("job", 2))  # the APU's GPU, which nobody measured, may have worked


@pytest.mark.public_samples
def test_real_slurms_timeout_and_kills_are_named_from_its_records_alone(site):
    imported(site, sample("slurm-lab/sacct-P-wide-D.txt"))
    for finding, expected in (("timeout", {"1"}), ("out_of_memory", {"20", "21"})):
        assert {job["job_id"] for job in site.json("jobs", "--finding", finding)["jobs"]} == expected
