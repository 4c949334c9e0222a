"""Findings of real workloads. Each goes on until its running job shows the finding, so a busy machine only delays
it: threads count as ready whether or not they get a CPU, and quotas are far below any fair share."""

import json
import os
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from support.site import MIB, wait_for

pytestmark = pytest.mark.plain_build

CGROUPS = Path("/sys/fs/cgroup")
PATIENCE = 120  # seconds; a workload ends by itself after 300
SETTINGS = "findings_after = 0s\ninterval = 1s\nship_interval = 1s\n"

LEAK = """
import time
start, kept = time.monotonic(), []
while (age := time.monotonic() - start) < 300:
    kept += [b"x" * 2**20 for _ in range(int(age * 2) - len(kept))]
    time.sleep(0.1)
"""

# It joins the cgroup last, so that no page which others need is read at the slow pace.
READER = """
import mmap, os, sys
block, file = mmap.mmap(-1, 4096), os.open(sys.argv[1], os.O_RDONLY | os.O_DIRECT)
os.preadv(file, [block], 0)
os.write(os.open(sys.argv[2], os.O_WRONLY), b"0")
for _ in range(1500):
    os.preadv(file, [block], 0)
"""


def ids(job):
    return {finding["id"] for finding in job["findings"]}


@pytest.fixture
def cgroup(root):
    """Gives a function that makes a cgroup beneath our own. Version 2 gives a cgroup with processes in it no
    controllers to hand down."""
    own = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        own |= dict.fromkeys(controllers.split(","), path)
    made = {}

    def make(controller, name="job"):
        if controller not in own:
            pytest.skip("needs cgroup v1")
        parent = (CGROUPS / controller / own[controller].lstrip("/")).resolve()  # two may share a hierarchy
        if (parent, name) not in made:
            made[parent, name] = Path(tempfile.mkdtemp(prefix="jobtally-test-", dir=parent))
        return made[parent, name]

    yield make
    for folder in made.values():
        wait_for(lambda folder=folder: not (folder / "tasks").read_text(), "the cgroup to empty")
        folder.rmdir()


@contextmanager
def running(site, *command):
    leader = site.spawn("setsid", *command).process
    try:
        yield leader
    finally:
        with suppress(ProcessLookupError):
            os.killpg(leader.pid, signal.SIGKILL)
        leader.kill()
        leader.wait()


def job_when(site, condition, *arguments):
    deadline = time.monotonic() + PATIENCE
    while True:
        done = site.call("job", *arguments, "--format", "json", status=None)
        if done.returncode == 0 and condition(job := json.loads(done.stdout)):
            return job
        assert time.monotonic() < deadline, done.stderr or job["findings"]
        time.sleep(0.5)


def wrapped_until(site, condition, flags, *command, settings=""):
    config = ("--config", site.write("c.conf", SETTINGS + settings))
    with running(site, site.program(), "run", "--job", "live", *config, *flags, "--", *command):
        return job_when(site, condition, "live", *config)


def test_stalled(bare):
    command = ("sh", "-c", '"$0" spin 0.3; sleep 300', bare.workload)
    settings = "[finding stalled]\nfor = 2s\n"
    job = wrapped_until(bare, lambda job: ids(job) == {"stalled"}, ["--cpus", 1], *command, settings=settings)
    assert job["findings"][0]["evidence"]["stalled_seconds"] >= 2


@pytest.mark.parametrize(("limit", "near"), [("215M", True), ("250M", False)])
def test_memory_near_limit(bare, limit, near):
    def holds_it_all(job):
        return (job["memory"]["peak_bytes"] or 0) >= 200 * MIB and "memory_growth" not in ids(job)

    job = wrapped_until(bare, holds_it_all, ["--mem", limit], bare.workload, "hold", 200, 300, 0)
    assert ("memory_near_limit" in ids(job)) == near


def test_memory_growth(bare):
    job = wrapped_until(bare, lambda job: "memory_growth" in ids(job), ["--mem", "24M"], sys.executable, "-c", LEAK)
    (evidence,) = (finding["evidence"] for finding in job["findings"] if finding["id"] == "memory_growth")
    assert evidence["from_bytes"] + 2 * MIB < evidence["to_bytes"] <= job["memory"]["peak_bytes"]


def start_container(site, cgroup, host, limits):
    """Real cgroups, which a collector outside them sees as a container sees its own. Gives the words that run a
    command in them."""
    view = site.folder / host
    view.mkdir()
    folders = {controller: cgroup(controller, host) for controller in ("cpu", "cpuacct", "memory")}
    for controller, folder in folders.items():
        (view / controller).symlink_to(folder)
    for name, value in limits.items():
        (folders[name.split(".")[0]] / name).write_text(str(value))
    settings = site.write("collector.conf", SETTINGS)
    flags = ["--scheduler", "container", "--job-id", "box", "--host", host, "--cgroup-root", view]
    site.start("jobtally-collector", *flags, "--spool", site.spool, "--config", settings).wait_for_log("watching")
    joins = "".join(f"echo $$ > {folder}/cgroup.procs && " for folder in folders.values())
    return "sh", "-c", f'{joins}exec "$@"', "-"


def start_ingest(site, settings=""):
    site.start("jobtally-ingest", "--spool", site.spool, "--config", site.write("c.conf", SETTINGS + settings))


def box_when(site, condition):
    return job_when(site, condition, "box")


HUNDREDTH_OF_A_CPU = {"cpu.cfs_period_us": 200_000, "cpu.cfs_quota_us": 2000}


def test_out_of_memory(site, cgroup):
    start_ingest(site)
    inside = start_container(site, cgroup, "n1", {"memory.limit_in_bytes": 64 * MIB, "memory.swappiness": 0})
    with running(site, *inside, site.workload, "hold", 32, 300, 0):
        assert "out_of_memory" not in ids(box_when(site, lambda job: (job["memory"]["peak_bytes"] or 0) > 30 * MIB))
    with running(site, *inside, site.workload, "hold", 128, 0, 0) as greedy:
        assert greedy.wait(PATIENCE) == -signal.SIGKILL
    job = box_when(site, lambda job: "out_of_memory" in ids(job))
    assert "docker run --memory=128m" in str(job["findings"])
    assert "stayed within" not in str(job["findings"])


def test_throttled(site, cgroup):
    start_ingest(site)
    with running(site, *start_container(site, cgroup, "n1", HUNDREDTH_OF_A_CPU), site.workload, "parallel", 1, 300):
        (finding,) = box_when(site, lambda job: ids(job) == {"throttled"})["findings"]
    counts = dict(map(str.split, (cgroup("cpu", "n1") / "cpu.stat").read_text().splitlines()))
    assert 0 < finding["evidence"]["throttled_seconds"] <= int(counts["throttled_time"]) / 1e9


def test_imbalance(site, cgroup):
    """One host uses all of its quota, and the other does a little and waits."""
    start_ingest(site, "[finding throttled]\nenabled = no\n")
    work = {"n1": (site.workload, "parallel", 1, 300), "n2": (site.workload, "hold", 1, 300, 0)}
    with ExitStack() as stack:
        for host, command in work.items():
            stack.enter_context(running(site, *start_container(site, cgroup, host, HUNDREDTH_OF_A_CPU), *command))
        job = box_when(site, lambda job: ids(job) == {"imbalance"} and "(n1 and n2)" in str(job["findings"]))
    assert job["findings"][0]["advice"].endswith("mpirun --map-by node")


def test_serial_job(site, cgroup):
    start_ingest(site)
    with running(site, *start_container(site, cgroup, "n1", {}), site.workload, "parallel", 1, 300):
        if box_when(site, lambda job: job["coverage"])["allocated"]["cpus"] < 2:
            pytest.skip("needs two CPUs")
        assert box_when(site, lambda job: ids(job) == {"serial_job"})["cpu"]["efficiency"] < 0.55


def test_oversubscribed(site, cgroup):
    count = 3 * len(os.sched_getaffinity(0))

    def most_are_seen(job):
        return ids(job) == {"oversubscribed"} and job["findings"][0]["evidence"]["ready_threads"] > count * 2 / 3

    start_ingest(site)
    with running(site, *start_container(site, cgroup, "n1", {}), site.workload, "parallel", count, 300):
        assert box_when(site, most_are_seen)["findings"][0]["advice"].endswith("-x OMP_NUM_THREADS=1")


def test_io_bound(site, cgroup):
    data = site.write("data", "x" * 4096)
    number = data.stat().st_dev
    disk = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
    if not disk.exists():
        pytest.skip("needs a file system on a block device")
    device = ((disk.parent if (disk / "partition").exists() else disk) / "dev").read_text().strip()
    slow = cgroup("blkio")
    (slow / "blkio.throttle.read_iops_device").write_text(f"{device} 5")
    command = (sys.executable, "-c", READER, data, slow / "cgroup.procs")

    def mostly_waits(job):
        return ids(job) == {"io_bound"} and job["findings"][0]["evidence"]["waiting_share"] > 0.6

    start_ingest(site)
    with running(site, *start_container(site, cgroup, "n1", {}), *command):
        assert box_when(site, mostly_waits)["verdict"]["text"].endswith("it waited for storage.")
