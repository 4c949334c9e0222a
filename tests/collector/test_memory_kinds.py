"""Memory that a job cannot do without, but that the kernel counts as cache or not at all: locked files, mapped
files and HugeTLB pages. First on a real kernel, and then what it does to the advice."""

import json
import os
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from support.batch import findings_of
from support.devices import overwrite
from support.examples import StandInNode
from support.real_jobs import RealJobs, can_make_real_jobs
from support.site import GIB, MIB, wait_for
from support.stand_ins import account_for, put, row
from support.web import Server

pytestmark = pytest.mark.plain_build
# The same three jobs on both versions. Each has a file of 128 MiB, and only the third finds it in the cache.
WORK = {1: "lock {file} 900 64", 2: "map {file} 900", 3: "map {file} 900"}

GUEST = r"""
set -e
bin=$1 workload=$2 scope=/sys/fs/cgroup/system.slice/slurmstepd.scope
shift 2
set -- "$@" "huge 3 96 900"
echo 100 >/proc/sys/vm/nr_hugepages
# It looks every 5 s at worst. With --job, it makes no database.
JOBTALLY_HOME=/scratch/home "$bin"/jobtally run --job w --report wrapped.json -- "$workload" huge 2 32 15
mkdir -p $scope
for parent in ${scope%/*} $scope; do echo +memory >$parent/cgroup.subtree_control; done
for job in 1 2 3; do "$workload" write /scratch/$job 128; done
for job in 1 2; do dd if=/scratch/$job iflag=nocache count=0 status=none; done
job=0
for work; do
    task=$scope/job_$((++job))/step_batch/user/task_0
    mkdir -p $task
    sh -c "echo \$\$ >$task/cgroup.procs; exec $workload $work" >/dev/null 2>&1 &
    until grep -Eq '^(RssFile:\s+1[23]....|HugetlbPages:\s+98304) kB' /proc/$!/status &&
        grep -q '^State:.S' /proc/$!/status; do sleep 0.2; done
done
"$bin"/jobtally-collector --once --cluster lab >sample.json
"""


def values_by_job(text):
    return {int(job["raw_id"]): job["sample"] for job in json.loads(text)["jobs"]}


def has_mapped_its_file(pids):
    """It sleeps when it is done. The kernel's count of its pages is not exact."""
    texts = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    return any("State:\tS" in text and int(text.split("RssFile:")[1].split()[0]) >= 120_000 for text in texts)


def sample_version_1(site):
    if not can_make_real_jobs():
        pytest.skip("needs root, and cgroup v1 controllers")
    with closing(RealJobs(site.folder / "cgroup")) as jobs:
        for job, work in WORK.items():
            with (site.folder / str(job)).open("wb", buffering=0) as file:
                file.write(bytes(128 * MIB))
                os.fsync(file)
                if job != 3:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            jobs.start(job, f"exec {site.workload} {work.format(file=file.name)}")
            wait_for(lambda job=job: has_mapped_its_file(jobs.pids(job)), "the job to map its file")
        flags = ["--once", "--cluster", "lab", "--cgroup-root", jobs.root, "--hook-dir", site.folder / "hooks"]
        return values_by_job(site.call(*flags, program="jobtally-collector").stdout)


def assert_files_are_counted(jobs):
    locked, mapped, cached_before = (jobs[job] for job in WORK)
    assert locked["memory_need_bytes"] == pytest.approx((128 + 64) * MIB, rel=0.05)
    assert locked["memory_cache_bytes"] < 8 * MIB
    assert cached_before["memory_bound_bytes"] < 32 * MIB  # the kernel has it in the cgroup that wrote it
    for job in (mapped, cached_before):
        assert job["memory_need_bytes"] < 8 * MIB
        assert job["memory_with_mapped_bytes"] == pytest.approx(128 * MIB, rel=0.05)
    assert not any("memory_huge_bytes" in job for job in (locked, mapped, cached_before))


def test_locked_and_mapped_files_on_cgroup_v1(bare):
    assert_files_are_counted(sample_version_1(bare))


@pytest.mark.tier("cgroup v2")
def test_locked_mapped_and_huge_pages_on_cgroup_v2(bare, cgroup2_vm):
    works = [work.format(file=f"/scratch/{job}") for job, work in WORK.items()]
    cgroup2_vm(bare.folder, "bash", bare.write("guest", GUEST), bare.build / "bin", bare.workload, *works)
    jobs = values_by_job((bare.folder / "sample.json").read_text())
    assert_files_are_counted(jobs)
    assert jobs[4]["memory_bound_bytes"] < 32 * MIB
    assert jobs[4]["memory_huge_bytes"] == 96 * MIB  # once, though four processes map it
    wrapped = json.loads((bare.folder / "wrapped.json").read_text())
    assert 32 * MIB <= wrapped["memory"]["peak_bytes"] < 40 * MIB


def memory_stat(cache=0, mapped=0, locked=0, **more):
    """Version 2's file for a job with 2 GiB of anonymous memory. The sizes are in GiB."""
    sizes = {"anon": 2, "file": cache, "shmem": 0, "file_mapped": mapped, **more}
    sizes |= {"inactive_anon": 2, "inactive_file": cache - locked, "active_file": 0, "unevictable": locked}
    return "\n".join(f"{key} {size * GIB}" for key, size in sizes.items())


def ten_minutes_of(site, stat, peak, limit=128, huge=0, mount_options="rw,nsdelegate"):
    """The report of a job on a STAND-IN node. The sizes are in GiB."""
    with tempfile.TemporaryDirectory(prefix="jobtally-test-", dir="/dev/shm") as folder:
        node, pid = StandInNode(site, Path(folder) / "n1", 8), os.getpid()
        proc, pages = node.folder / "proc", huge * 512
        pool = f"HugePages_Total: {pages + 10}\nHugePages_Free: 10\nHugepagesize: 2048 kB"
        put(proc / "meminfo", f"MemTotal: {2**29} kB\n{pool}\nHugetlb: {(pages + 10) * 2048} kB")
        put(proc / f"{pid}/status", f"Name:\tsolver\nHugetlbPages:\t{pages * 2048} kB")
        put(proc / f"{pid}/stat", Path("/proc/self/stat").read_text().strip())
        put(proc / "self/mountinfo", f"30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 {mount_options}")
        node.env |= {"JOBTALLY_CLUSTER": "lab", "JOBTALLY_PROC_ROOT": proc}
        node.cgroups.set(1, 0, peak=peak * GIB, limit=limit * GIB, cpus="0", pids=[pid])
        cgroup = node.cgroups.folder(1, "memory")
        put(cgroup / "memory.stat", stat)
        start = node.live_through(
            600, lambda t: overwrite(cgroup / "cpu.stat", f"usage_usec {round(t * 1e6)}"), [1]
        )
        site.daemons[-1].stop()
        site.spool = node.folder / "spool"
        account_for(site, row(1, start, 600, tres=f"mem={limit}G", TimelimitRaw=15))
    return site.json("job", 1)


@pytest.mark.parametrize(
    ("stat", "node", "need"),
    [
        (memory_stat(cache=100, mapped=100, locked=100), {"peak": 102}, 102),
        (memory_stat(cache=100, mapped=100), {"peak": 102}, 2),
        (memory_stat(), {"peak": 2, "huge": 100}, 102),
        (
            memory_stat(hugetlb=100),
            {"peak": 102, "huge": 100, "mount_options": "rw,memory_hugetlb_accounting"},
            102,
        ),
    ],
    ids=["locked", "mapped", "huge", "huge and in the cgroup"],
)
def test_a_job_that_fills_its_memory_with_such_pages_is_not_told_to_ask_for_less(site, stat, node, need):
    job = ten_minutes_of(site, stat, **node)
    assert (job["memory"]["peak_bytes"], job["memory"]["upper_bound_bytes"]) == (need * GIB, 102 * GIB)
    assert job["findings"] == []
    [run] = Server(site).json("/api/v1/jobs/lab/1/series")["runs"]
    assert max(filter(None, run["metrics"]["memory_bytes"]["spread"]["max"])) == need * GIB


def test_the_advice_leaves_room_for_mapped_files_but_not_for_other_cache(site):
    job = ten_minutes_of(site, memory_stat(cache=100, mapped=19), peak=102)
    finding = findings_of(job)["memory_overrequest"]
    assert "needed 2 GiB. With the files that it mapped, that is up to 21 GiB." in finding["message"]
    assert "--mem=26G" in finding["advice"]  # 21 GiB and 20 %, rounded up
