"""Measurements and findings in a job's document. The rules' own near misses are in tests/unit/findings_test.c."""

import pytest

from support import records as r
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


@pytest.mark.plain_build
def test_real_workloads(site):
    """Threads that are ready to run count whether or not they get a CPU, so a busy machine changes nothing."""
    settings = site.write("c.conf", "findings_after = 0s\n[finding stalled]\nfor = 2s\n")

    def found(script, *flags):
        return set(ids(site.measure("sh", "-c", script, site.workload, flags=["--config", settings, *flags])))

    assert found('"$0" parallel 1 20', "--cpus", 4) == {"serial_job"}
    assert found('"$0" parallel 4 5', "--cpus", 1) == {"oversubscribed"}
    assert "stalled" in found('"$0" spin 0.3; sleep 6', "--cpus", 1)
    assert "memory_near_limit" in found('"$0" hold 200 3 0', "--mem", "215M")
    assert "memory_near_limit" not in found('"$0" hold 200 3 0', "--mem", "250M")


def test_stored_findings_follow_the_settings(site):
    account_for(site, row(1))
    assert ids(site.json("job", 1)) == ["time_overrequest"]
    site.ingest("--config", site.write("c.conf", "[finding time_overrequest]\nenabled = no\n"))
    assert ids(site.json("job", 1)) == []
    site.ingest()
    assert ids(site.json("job", 1)) == ["time_overrequest"]
