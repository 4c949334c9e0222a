"""The stated limits of accuracy on real Slurms: CPU time within 1 % + 20 ms, memory within 10 %, I/O within 5 %.
support/accuracy.py runs the jobs. With the plug-in, no figure depends on when the collector got its turn."""

import json
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from support.batch import like_the_kernels
from support.lab import SYSTEM_SLURM, build_plug_in, usual_slurm
from support.recorded import assert_records_agree
from support.site import MIB, ROOT

pytestmark = [pytest.mark.tier("Slurm"), pytest.mark.plain_build]

# The plug-in then runs in a clone of slurmstepd, and the Prolog inside the job's cgroup.
CONTAINED = "SlurmdParameters=config_overrides,contain_spank\nPrologFlags=Contain,RunInJob"
# Whether it is the system's own Slurm, whether on cgroup v2, and lines for slurm.conf.
CLUSTERS = {
    "v1": (False, False, ""),
    "v2": (False, True, ""),
    "contained": (False, False, CONTAINED),
    "system": (True, False, ""),
}


def run_jobs(request, site, cluster):
    of_system, on_version_2, conf = CLUSTERS[cluster]
    prefix = SYSTEM_SLURM if of_system else usual_slurm()
    build_plug_in(site, prefix)  # not in the emulated machine, where it would take minutes
    folder = "/scratch/site" if on_version_2 else site.folder / "site"
    command = ["env", f"PYTHONPATH={ROOT}/tests", sys.executable, "-m", "support.accuracy"]
    command += [site.build, folder, prefix, conf]
    if on_version_2:
        request.getfixturevalue("cgroup2_vm")(site.folder, *command, memory="4G", steady="1")
    else:
        subprocess.run(command, cwd=site.folder, check=True)
    site.call("import", site.folder / "sacct.json")
    for node in ("cpu01", "apu01"):
        site.call("--once", "--spool", site.folder / node, program="jobtally-ingest")
    truth = json.loads((site.folder / "truth.json").read_text())
    assert truth["on_version_2"] == on_version_2
    jobs = {name: site.json("job", job) for name, job in truth["ids"].items()}
    return SimpleNamespace(site=site, jobs=jobs, **truth)


@pytest.fixture(scope="module")
def outcomes(slurm_tier, make_site):
    """Tests run in the order of their lines, so each cluster's outcome is kept until all are done."""
    with ExitStack() as stack:
        yield {}, lambda: stack.enter_context(make_site())


@pytest.fixture(params=CLUSTERS)
def ran(request, outcomes):
    known, new_site = outcomes
    if request.param not in known:
        known[request.param] = None
        known[request.param] = run_jobs(request, new_site(), request.param)
    assert known[request.param], "its jobs could not be run; see the first failure"
    return known[request.param]


@pytest.mark.parametrize("name", ["steps", "two_seconds", "cancelled", "orphan", "unwatched"])
def test_each_jobs_cpu_time_is_the_kernels(ran, name):
    cpu = ran.jobs[name]["cpu"]
    print(f"{ran.slurm}, {name}: jobtally {cpu['used_seconds']}, kernel {ran.cpu_seconds[name]}")
    assert cpu["used_seconds"] == like_the_kernels(ran.cpu_seconds[name])
    assert cpu["source"] == "collector"


def test_jobs_that_share_a_node_add_up_to_the_kernels_cpu_time(ran):
    used = sum(job["cpu"]["used_seconds"] for name, job in ran.jobs.items() if name not in ran.cpu_seconds)
    print(f"jobtally {used}, kernel {ran.shared_cpu_seconds}")
    assert used == like_the_kernels(ran.shared_cpu_seconds)


def test_steps_add_up_to_their_job(ran):
    steps = ran.jobs["steps"]["steps"]
    assert sorted(step["name"] for step in steps) == ["0", "1", *ran.own_steps]
    assert sum(step["cpu_seconds"] for step in steps) == like_the_kernels(ran.cpu_seconds["steps"])


@pytest.mark.parametrize(
    ("name", "mib"), [("steps", 300), ("spike", 800), ("shm", 400), ("oom", 128), ("oom_in_step", 128)]
)
def test_a_brief_need_of_memory_is_seen(ran, name, mib):
    memory = ran.jobs[name]["memory"]
    print(f"{name}: {memory['peak_bytes'] / MIB:.0f} MiB")
    assert memory["peak_bytes"] == pytest.approx(mib * MIB, rel=0.1)
    assert (memory["oom_kills"] > 0) == name.startswith("oom")


def test_a_kill_is_put_down_to_its_step(ran):
    assert [step["name"] for step in ran.jobs["oom_in_step"]["steps"] if step["oom_kills"]] == ["0"]


def test_page_cache_is_not_need(ran):
    memory = ran.jobs["page_cache"]["memory"]
    print(memory)
    assert memory["peak_bytes"] < 50 * MIB


@pytest.mark.parametrize(("name", "mib"), [("fio", 256), ("steps", 128)])
def test_storage_io_is_the_kernels(ran, name, mib):
    io, kernel = ran.jobs[name]["io"], ran.io[name]
    print(io, kernel)
    assert io["write_bytes"] == pytest.approx(mib * MIB, rel=0.05)
    assert io["read_bytes"] == pytest.approx(kernel["read_bytes"], rel=0.05)  # with programs that were not cached
    assert io["read_bytes"] >= mib * MIB
    assert not io["partial"]


def test_storage_io_is_told_from_other_reads_and_writes(ran):
    io = ran.jobs["zero_to_null"]["io"]
    assert io["read_bytes"] + io["write_bytes"] < 0.025 * 2000 * MIB  # programs that were not in the cache
    assert [io["syscall_read_bytes"], io["syscall_write_bytes"]] == pytest.approx([2000 * MIB] * 2, rel=0.01)


def test_a_job_neither_waits_for_a_hung_collector_nor_is_lost_to_it(ran):
    job = ran.jobs["unwatched"]  # it began and ended while the collector was stopped
    assert (job["state"], job["io"]["partial"]) == ("completed", False)
    assert job["io"]["write_bytes"] == pytest.approx(32 * MIB, rel=0.05)


def test_the_io_of_a_job_that_left_a_process_behind_is_a_lower_bound(ran):
    assert ran.jobs["orphan"]["io"]["partial"]


@pytest.mark.parametrize("name", ["sacct.json", "sacct.txt"])
def test_slurms_records_are_read(ran, site, name):
    assert_records_agree(site, ran.site.folder, name)
