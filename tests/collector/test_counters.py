"""Counts of threads and calls, and CPU time by hardware thread, against the kernel's own; and what the
collector spools where it has to remember or to look again."""

import json
import os
import signal
from contextlib import closing
from pathlib import Path

import pytest

from support import records
from support.real_jobs import RealJobs, can_make_real_jobs
from support.site import GIB, wait_for
from support.stand_ins import ApuNode, CgroupTree, put, slurm_files


@pytest.fixture
def jobs(bare):
    if not can_make_real_jobs():
        pytest.skip("needs root, and cgroup v1 controllers")
    with closing(RealJobs(bare.folder / "cgroup")) as jobs:
        yield jobs


def start_collector(site, *flags):
    """It has taken a whole sample by the time this returns, and takes another when it is stopped."""
    places = ["--cgroup-root", site.folder / "cgroup", "--hook-dir", site.folder / "hooks", "--spool", site.spool]
    return site.start("jobtally-collector", "--cluster", "lab", *places, *flags).wait_for_log("watching")


def spooled(site):
    files = sorted(site.folder.rglob("*.jtr"))
    lines = site.call("export", *files).stdout.splitlines() if files else []
    found = [line["data"] for line in map(json.loads, lines) if line.get("type") == "record"]
    return sorted(found, key=lambda record: record["at"])


def columns_of(site, metric, job=None):
    chosen = [record for record in spooled(site) if job in (None, record["raw_id"])]
    return [column for record in chosen for column in record.get("columns", []) if column["metric"] == metric]


def last_values(site, metric, job=None):
    return {column["device"]: column["points"][-1][1] for column in columns_of(site, metric, job)}


def states(pids):
    tasks = [task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir()]
    return "".join(sorted((task / "stat").read_text().rpartition(") ")[2][0] for task in tasks))


def await_stop(jobs, marker):
    wait_for(marker.exists, "the job's work")
    wait_for(lambda: len(jobs.pids(1)) == 1 and states(jobs.pids(1)) == "T", "the job to stop itself")
    wait_for(lambda: states([jobs.keepers[1].pid]) == "S", "its slurmstepd to sleep")


def calls_in(text):
    return [int(text.split(key)[1].split()[0]) for key in ("syscr:", "syscw:")]


def test_ready_and_blocked_threads(bare, jobs):
    jobs.start(1, f"exec {bare.workload} threads 3 2")
    # Each blocked thread waits for a sleeping child, and the main thread sleeps too.
    wait_for(lambda: states(jobs.pids(1)) == "DDRRRSSS", "the threads to reach their states")
    start_collector(bare).stop()
    assert last_values(bare, records.THREADS_READY) == {0: 3}
    assert last_values(bare, records.THREADS_BLOCKED) == {0: 2}


def test_cpu_time_by_hardware_thread_and_calls(bare, jobs):
    def kernel_us():
        return [int(ns) // 1000 for ns in (jobs.folder(1) / "cpuacct.usage_percpu").read_text().split()]

    cpus = sorted(os.sched_getaffinity(0))
    work = [
        f"taskset -c {cpu} {bare.workload} spin {seconds}" for cpu, seconds in ((cpus[0], 0.3), (cpus[-1], 0.1))
    ]
    copy = "dd if=/dev/zero of=/dev/null bs=1 count=5000 status=none"
    jobs.start(1, f"cd {bare.folder}; >began; kill -STOP $$; {'; '.join(work)}; {copy}; >done; kill -STOP $$")
    await_stop(jobs, bare.folder / "began")
    collector = start_collector(bare)
    os.kill(jobs.pids(1)[0], signal.SIGCONT)
    await_stop(jobs, bare.folder / "done")
    collector.stop()
    measured = last_values(bare, records.THREAD_CPU)
    assert {cpu: measured[cpu] for cpu in cpus} == pytest.approx({cpu: kernel_us()[cpu] for cpu in cpus}, abs=5000)
    assert measured[cpus[0]] >= 300_000
    each = [calls_in(Path(f"/proc/{pid}/io").read_text()) for pid in (*jobs.pids(1), jobs.keepers[1].pid)]
    calls = [last_values(bare, metric)[0] for metric in (records.READ_CALLS, records.WRITE_CALLS)]
    assert calls == list(map(sum, zip(*each, strict=True)))
    assert min(calls) >= 5000


def test_run_counts_its_commands_calls_and_none_of_its_own(bare):
    """The shell's last act is to become a `cat` of its own figures: two more reads, and one write."""
    script = "dd if=/dev/zero of=/dev/null bs=1 count=5000 status=none; sleep 1.2; exec cat /proc/self/io"
    reads, writes = calls_in(bare.call("run", "--job", "calls", "--", "sh", "-c", script).stdout)
    calls = [last_values(bare, metric)[0] for metric in (records.READ_CALLS, records.WRITE_CALLS)]
    assert calls == [reads + 2, writes + 1]


def test_gpus_that_were_found_keep_their_places_when_the_collector_restarts(bare):
    apus = ApuNode(bare.folder / "sys")
    CgroupTree(bare.folder / "cgroup", 2).set(1, 1, pids=[os.getpid()])
    for index in (1, 0):
        apus.set(index, 50)
        apus.allocate(index, os.getpid(), (index + 1) << 30)
        put(apus.root / f"class/kfd/kfd/proc/{os.getpid()}/queues/{index}/gpuid", 7000 + index)
        start_collector(bare, "--sysfs-root", apus.root).stop()
    facts = [record["event"] for record in spooled(bare) if "event" in record]
    assert facts[-1]["gpu_addresses"] == "0001:01:00.0,0000:01:00.0"
    assert last_values(bare, records.GPU_MEMORY) == {0: 2 << 30, 1: 1 << 30}


def test_gpfs_that_is_mounted_late_hides_storage_traffic_but_not_spikes(bare):
    proc, tree = bare.folder / "proc", CgroupTree(bare.folder / "cgroup", 2)

    def start_job(job):
        put(tree.root / "draft/io.stat", "8:0 rbytes=0 wbytes=4096")
        for name, text in (("cpu.stat", "usage_usec 1"), ("memory.stat", "anon 5\nfile 0"), ("memory.peak", GIB)):
            put(tree.root / "draft" / name, text)
        tree.folder(job, "").parent.mkdir(parents=True, exist_ok=True)
        (tree.root / "draft").rename(tree.folder(job, ""))

    put(proc / "self/mountinfo", "20 1 8:0 / / rw - ext4 /dev/sda rw")
    start_job(1)
    collector = start_collector(bare, "--proc-root", proc)
    put(proc / "self/mountinfo", "20 1 8:0 / / rw - ext4 /dev/sda rw\n21 20 0:50 / /work rw - gpfs work rw")
    start_job(2)
    collector.stop()
    assert [last_values(bare, records.WRITE, job) for job in "12"] == [{0: 4096}, {}]
    for job in "12":
        assert (
            max(value for column in columns_of(bare, records.NEED, job) for _, value in column["points"])
            == GIB - 4096
        )


@pytest.mark.plain_build
def test_gpu_memory_is_that_of_the_processes_that_the_job_has_now(bare):
    """A thousand processes are too costly to read at each sample. The one that holds memory is replaced in turn,
    and the job's CPU time tells which sample came after that."""
    apus, tree = ApuNode(bare.folder / "sys"), CgroupTree(bare.folder / "cgroup", 2)
    apus.set(0, 50)
    put(bare.folder / "hooks/n1.1.job", f"gpus=0\nslurm_conf={slurm_files(bare.folder / 'etc')}\nend")
    others = range(5_000_000, 5_001_000)  # above any real pid
    for turn in range(1, 7):
        apus.allocate(0, others.stop + turn, turn * GIB)
    tree.set(1, 0, pids=others)
    start_collector(bare, "--host", "n1", "--sysfs-root", apus.root, "--ship-interval", "1s")
    for turn in range(1, 7):
        put(
            tree.folder(1, "") / "step_batch/task_0/cgroup.procs", " ".join(map(str, [*others, others.stop + turn]))
        )
        for used in (2 * turn, 2 * turn + 1):  # the first sample may have begun too early
            put(tree.folder(1, "") / "cpu.stat", f"usage_usec {used}")
            wait_for(lambda used=used: last_values(bare, records.CPU) == {0: used}, "a sample")
        assert last_values(bare, records.GPU_MEMORY) == {0: turn * GIB}
