"""Stand-in devices, from the collector through ingest to the job's document."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest

from support.devices import (
    AmdSocket,
)
from support.node import PROLOG, run_prolog
from support.rig import US, Rig
from support.site import GIB, wait_for
from support.stand_ins import CgroupTree, put, slurm_files


class Cluster(Rig):
    def __init__(self, site):
        super().__init__(site)
        self.cgroups = CgroupTree(site.folder / "cgroup", 2)
        self.hooks = site.folder / "hooks"
        self.hooks.mkdir()
        self.proc.mkdir(exist_ok=True)
        site.start("jobtally-ingest", "--spool", site.spool)

    def submit(self, job, gpus, variables=None, **usage):
        run_prolog(self.hooks, "n1", job, gpus, **variables or {})
        self.cgroups.set(job, 1, **usage)

    def collect(self):
        settings = self.settings | {"cgroup_root": self.cgroups.root, "hook_dir": self.hooks, "cluster": "lab"}
        settings |= {"host": "n1", "spool": self.site.spool, "ship_interval": "1s", "interval": "1s"}
        self.site.env |= {f"JOBTALLY_{key.upper()}": str(value) for key, value in settings.items()}
        self.collector = self.site.start("jobtally-collector").wait_for_log("watching")
        del self.site.env["JOBTALLY_CLUSTER"]

    @contextmanager
    def paused(self):
        """So that the collector never reads a file that is half written."""
        pid = self.collector.process.pid
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED)
        yield
        os.kill(pid, signal.SIGCONT)

    def report(self, job, condition):
        return wait_for(lambda: self.site.job_if(job, condition), f"job {job}")

    def end(self, job):
        """Until then, some of its counters are rounded."""
        with self.paused():
            self.cgroups.remove(job)
        return self.report(job, lambda job: job["end"])


def test_the_reports_of_two_jobs_on_one_apu_node(site):
    node = Cluster(site)
    apus = [AmdSocket(node.sysfs, domain) for domain in (0, 1)]
    apus[0].allocate(os.getpid(), 3 * GIB)
    node.add_port(0, 0)
    node.submit(1, "0", anonymous=GIB, pids=[os.getpid()])
    node.submit(2, "1")
    node.collect()
    for job in (1, 2):
        node.report(job, lambda job: job["network"]["received_bytes"] == 0)
    with node.paused():
        apus[0].run(1, busy=100, memory=30, watts=500, throttled=20)
        apus[1].run(1, busy=0, watts=120)
        node.add_port(1000, 50)
    for job in (1, 2):
        node.report(job, lambda job: job["energy"]["joules"] and job["network"]["received_bytes"])
    first, second = node.end(1), node.end(2)
    node.collector.stop()
    assert [first["gpu"][key] for key in ("utilization", "memory_activity", "throttled")] == [1, 0.3, 0.2]
    assert (first["gpu"]["memory_peak_bytes"], first["memory"]["peak_bytes"]) == (3 * GIB, 4 * GIB)
    assert [(job["energy"]["joules"], job["energy"]["node_joules"]) for job in (first, second)] == [
        (500, None),
        (120, None),
    ]
    [device] = second["nodes"][0]["gpu"]["devices"]
    keys = ("address", "type", "utilization", "joules", "memory_bytes")
    assert [device[key] for key in keys] == ["0001:01:00.0", "mi300a", 0, 120, 128 * GIB]
    assert second["network"] == {"received_bytes": 4000, "sent_bytes": 200, "scope": "shared"}


def test_the_report_of_a_job_alone_on_an_h100_node(site):
    node = Cluster(site)
    load = {"total": 80 * GIB, "used_with_reserve": 0, "busy": 80, "gpm": 1, "gpm_2": 50, "gpm_3": 25}
    node.nvidia.card(0, "NVIDIA H100 PCIe", millijoules=0, processes=f"{os.getpid()} {GIB}", **load)
    node.add_zone("intel-rapl:0", "package-0", 0)
    node.add_adapter("eno1", 0, 0)
    stats = "snapshot_time 1.0 secs.nsecs\n"
    node.put("proc/fs/lustre/llite/work-ff/stats", stats)
    node.put("proc/fs/lustre/mdc/work-MDT0000-mdc-ff/stats", stats)
    node.submit(1, "0", pids=[os.getpid()])
    node.collect()
    node.report(1, lambda job: job["energy"]["gpu_joules"] == 0)
    with node.paused():
        node.nvidia.set(0, millijoules=300_000)
        node.add_zone("intel-rapl:0", "package-0", 200 * US)
        node.add_adapter("eno1", 7000, 900)
        node.put("proc/fs/lustre/llite/work-ff/stats", stats + "open 6 samples [regs]")
        node.put("proc/fs/lustre/mdc/work-MDT0000-mdc-ff/stats", stats + "req_waittime 12 samples [usec] 1 2 20 36")
    running = node.report(
        1,
        lambda job: (
            job["energy"]["joules"] == 500 and job["io"]["metadata_operations"] and job["network"]["received_bytes"]
        ),
    )
    assert running["network"]["received_bytes"] == 6 * 1024
    job = node.end(1)
    node.collector.stop()
    assert [job["energy"][key] for key in ("gpu_joules", "node_joules", "scope")] == [300, 200, "node"]
    keys = ("utilization", "sm_activity", "occupancy", "memory_peak_bytes")
    assert [job["gpu"][key] for key in keys] == [0.8, 0.5, 0.25, GIB]
    assert job["network"] == {"received_bytes": 7000, "sent_bytes": 900, "scope": "node"}
    assert job["io"]["metadata_operations"] == 12
    assert job["nodes"][0]["gpu"]["devices"][0]["memory_bytes"] == 80 * GIB


@pytest.mark.parametrize("hook", ["script", "plug-in"])
@pytest.mark.parametrize(
    ("indices", "cuda", "noted"),
    [("1,2", "0,1", "1,2"), ("1,2", "MIG-5f,2", "MIG-5f,2"), ("0", "GPU-ab", "GPU-ab"), (None, "GPU-ab", "")],
)
def test_slurms_hooks_prefer_uuids_and_say_where_its_files_are(bare, hook, indices, cuda, noted):
    hooks = bare.folder / "hooks"
    put(hooks / f"{socket.gethostname().split('.')[0]}.inbox/.alive", "")
    command = [PROLOG] if hook == "script" else [bare.build / "tools/stepd_stand_in", f"hook_dir={hooks}"]
    if not command[0].exists():
        pytest.skip("Slurm's headers are not installed")
    variables = {
        "SLURM_JOB_ID": "7",
        "SLURMD_NODENAME": "n1",
        "SLURM_CONF": "/var/spool/slurmd/conf-cache/slurm.conf",
    }
    variables |= {"CUDA_VISIBLE_DEVICES": cuda, "JOBTALLY_HOOK_DIR": hooks}
    subprocess.run(command, env=variables | ({"SLURM_JOB_GPUS": indices} if indices else {}), check=True)
    assert {f"gpus={noted}", f"slurm_conf={variables['SLURM_CONF']}"} < set(
        (hooks / "n1.7.job").read_text().split()
    )


@pytest.fixture
def crossed(site):
    """Two cards whose minor numbers run against PCI order. This process keeps the second busy."""
    node = Cluster(site)
    node.nvidia.card(0, bus=3, minor=1)
    node.nvidia.card(1, bus=65, minor=0, busy=99, processes=f"{os.getpid()} {GIB}")
    return node


def gpus_of(job):
    return [(device["address"], device["utilization"]) for device in job["nodes"][0]["gpu"]["devices"]]


def test_slurms_index_is_looked_up_in_the_files_that_slurmd_uses(site, crossed):
    conf = slurm_files(site.folder / "etc", "Name=gpu File=/dev/nvidia[0-1]", "NodeName=n1 Gres=gpu:2")
    crossed.submit(1, "0", {"SLURM_CONF": conf}, pids=[os.getpid()])
    crossed.submit(2, "1", {"SLURM_CONF": conf})
    crossed.collect()
    jobs = [crossed.report(job, lambda job: job["gpu"]["utilization"] is not None) for job in (1, 2)]
    assert [gpus_of(job) for job in jobs] == [[("0000:41:00.0", 0.99)], [("0000:03:00.0", 0)]]
    said = site.call("--check", "--cluster=lab", program="jobtally-collector", env={"SLURM_CONF": str(conf)}).stdout
    assert "Slurm's GPUs: 2\n  index 0: 0000:41:00.0 /dev/nvidia0\n  index 1: 0000:03:00.0 /dev/nvidia1\n" in said
    assert "cannot judge" not in said


def test_a_job_on_its_neighbours_gpu_is_measured_there_and_neither_is_judged(site, crossed):
    crossed.submit(2, "1")
    crossed.submit(1, "0")
    crossed.collect()
    assert crossed.report(2, lambda job: job["gpu"]["utilization"])["gpu"]["utilization"] == 0.99
    crossed.cgroups.set(1, 1, pids=[os.getpid()])
    job = crossed.report(1, lambda job: job["gpu"]["utilization"])
    assert (gpus_of(job), job["allocated"]["gpus"]) == ([("0000:41:00.0", 0.99)], 1)
    neighbour = crossed.report(2, lambda job: job["gpu"]["utilization"] is None)
    assert all("not certain which GPUs" in report["verdict"]["text"] for report in (job, neighbour))
    said = site.call("--check", "--cluster=lab", program="jobtally-collector").stdout
    assert "cannot judge its GPUs: a job's processes used a GPU that it was not given" in said
    assert "cannot judge its GPUs: a job's GPU was used by another job" in said
    crossed.collector.stop()
    site.env["JOBTALLY_CLUSTER"] = "lab"
    crossed.nvidia.set(1, processes="")  # so only the checkpoint can tell the next collector
    crossed.cgroups.set(1, 2, pids=[os.getpid()])
    crossed.collect()
    crossed.report(1, lambda job: job["cpu"]["used_seconds"] == 2)
    assert "not certain which GPUs" in crossed.end(1)["verdict"]["text"]


def test_a_job_is_measured_where_gpus_are_no_gres(site, crossed):
    crossed.submit(1, "", {"SLURM_CONF": slurm_files(site.folder / "etc", "")}, pids=[os.getpid()])
    crossed.collect()
    assert gpus_of(crossed.report(1, lambda job: job["gpu"]["utilization"])) == [("0000:41:00.0", 0.99)]


def test_a_job_that_is_requeued_onto_its_node_gets_its_new_gpu(site, crossed):
    """With PrologFlags=RunInJob, the cgroup is there before the Prolog replaces the last run's note."""
    crossed.submit(7, "1")
    crossed.collect()
    crossed.report(7, lambda job: job["gpu"]["utilization"])
    run_prolog(crossed.hooks, "n1", 7, "0")
    job = crossed.report(7, lambda job: job["gpu"]["utilization"] == 0)
    assert (gpus_of(job), job["allocated"]["gpus"]) == ([("0000:03:00.0", 0)], 1)
    assert "not certain" not in job["verdict"]["text"]
