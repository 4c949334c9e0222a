"""The main job on the real thing: Slurm, collectors, Apache Kafka, ingest, PostgreSQL, the command and the API.
Only the APUs are stand-ins."""

import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.kafka import start_real_kafka
from support.site import GIB, MIB, ROOT, TOOLS, wait_for
from support.stand_ins import ApuNode
from support.web import Server

pytestmark = pytest.mark.tier("Slurm")

APU_PERCENT = {"0": 73, "1": 0}
WORKLOAD = "/var/lib/slurm/workload"  # the lab's folder, as its jobs see it
ODD_NAME = "a|b\nJobState=FAILED größe"


class Lab:
    def __init__(self, site):
        self.folder = site.folder / "lab"
        self.hooks = site.folder / "hooks"

    def up(self, site):
        script = f"#!/bin/sh\nJOBTALLY_HOOK_DIR={self.hooks} exec {ROOT}/collector/hooks/slurm-prolog\n"
        prolog = site.write("prolog", script)
        prolog.chmod(0o755)
        subprocess.run(["env", f"SLURM_LAB_PROLOG={prolog}", TOOLS / "slurm-lab", "up", self.folder], check=True)
        shutil.copy(site.workload, self.folder)

    def inside(self, node="head", user=""):
        return ["env", f"SLURM_LAB_NODE={node}", f"SLURM_LAB_USER={user}", TOOLS / "slurm-lab", "run", self.folder]

    def run(self, *command, user=""):
        return subprocess.run([*self.inside(user=user), *command], check=True, stdout=-1, text=True).stdout.strip()

    def submit(self, user, script, *flags):
        return self.run("sbatch", "--parsable", "--time=5", *flags, "--wrap", script, user=user)

    def wait_until_empty(self):
        self.run("timeout", "180", "sh", "-c", 'while [ -n "$(squeue -h)" ]; do sleep 0.5; done')

    def kernel_cpu_seconds(self, node):
        """Of all jobs so far: the node's cgroup keeps what removed ones used."""
        cpuacct = next(line for line in (self.folder / "run/cgroups").read_text().split() if "cpuacct" in line)
        return int(Path(cpuacct, f"slurm_{node}/cpuacct.usage").read_text()) / 1e9

    def down(self):
        subprocess.run([TOOLS / "slurm-lab", "down", self.folder], check=True)


def start_pipeline(site, lab):
    kafka = ["--kafka-brokers", start_real_kafka(site, lab.inside())]
    apus = ApuNode(site.folder / "sys")
    for index, percent in APU_PERCENT.items():
        apus.set(int(index), percent)
    daemons = [
        site.start(
            "jobtally-collector",
            *kafka,
            "--spool",
            site.folder / node,
            "--hook-dir",
            lab.hooks,
            *extra,
            under=lab.inside(node),
        ).wait_for_log(f"jobs of lab on {node}")
        for node, extra in (("cpu01", []), ("apu01", ["--sysfs-root", apus.root]))
    ]
    following = ["--sacct", "sacct", "--sacct-interval", "2s", "--findings-after", "5s"]
    return [*daemons, site.start("jobtally-ingest", *kafka, *following, under=lab.inside())]


def run_batch(site, lab):
    # 35 s, so that it ends half way between two samples. It is alone on cpu01 until the kernel has been asked.
    steps = f"srun {WORKLOAD} write data 128; {WORKLOAD} reread data; {WORKLOAD} crunch 300 34"
    ids = {"main": lab.submit("alice", steps, "-J", "main", "-w", "cpu01", "--mem=2G")}
    on_apu = ["-w", "apu01", "-A", "physics"]
    for name in ("gpu_a", "gpu_b"):
        script = f"echo $SLURM_JOB_GPUS >{name}; sleep 12"
        ids[name] = lab.submit("bob", script, "-p", "gpu", "--gres=gpu:1", "-c", "2", *on_apu)
    ids["requeued"] = lab.submit(
        "bob", f"{WORKLOAD} spin 1; [ $SLURM_RESTART_COUNT ] || sleep 99", "--requeue", *on_apu
    )
    ids["array"] = lab.submit("bob", f"{WORKLOAD} spin 0.5; sleep 1", "--array=0-1", "-J", ODD_NAME, *on_apu)
    running = wait_for(
        lambda: site.job_if(
            ids["requeued"], lambda job: job["account"] and job["name"] and job["elapsed_seconds"] > 6
        ),
        "a running job's report",
    )
    lab.run("scontrol", "requeue", ids["requeued"])
    lab.wait_until_empty()
    kernel_seconds = lab.kernel_cpu_seconds("cpu01")
    uneven = f"srun sh -c '[ $SLURMD_NODENAME = apu01 ] && exec {WORKLOAD} spin 1; exec {WORKLOAD} spin 3'"
    ids["two_nodes"] = lab.submit("alice", uneven, "-N", "2")
    lab.wait_until_empty()
    return ids, running, kernel_seconds


@pytest.fixture(scope="module")
def batch(root, make_site):
    if not shutil.which("sbatch") or not Path("/sys/fs/cgroup/freezer").exists():
        pytest.skip("the Slurm tier needs Slurm's packages, and cgroup v1 controllers")
    with make_site() as site:
        site.call("rates", "load", site.write("rates.ini", "[class apu]\nmatch_hosts = apu01\nweight = 2\n"))
        lab = Lab(site)
        try:
            lab.up(site)
            daemons = start_pipeline(site, lab)
            ids, running, kernel_seconds = run_batch(site, lab)
            fields = "JobIDRaw,User,NCPUS,ElapsedRaw,NodeList"

            def finished_rows():
                rows = [line.split("|") for line in lab.run("sacct", "-aXDPn", "-o", fields).splitlines()]
                return len(rows) == 8 and site.json("usage")["total"]["runs"] == 8 and rows

            wait_for(finished_rows, "the final records")
            ends = "SELECT count(*) FROM event WHERE position('\"ended\":true' IN record) > 0"
            wait_for(lambda: site.sql(ends) == "9", "the end of each job on each node")
            wait_for(lambda: site.sql("SELECT count(*) FROM unsettled") == "0", "settling")
            for daemon in daemons:
                daemon.stop()
            gpus = {name: (lab.folder / "home/bob" / name).read_text().strip() for name in ("gpu_a", "gpu_b")}
            yield SimpleNamespace(
                site=site,
                jobs={name: site.json("job", job) for name, job in ids.items()},
                running=running,
                kernel_seconds=kernel_seconds,
                sacct=finished_rows(),
                gpus=gpus,
                server=Server(site),
            )
        finally:
            lab.down()


def elapsed_of(batch, job):
    return sum(int(row[3]) for row in batch.sacct if row[0] == job["job_id"])


def test_a_job_is_sampled_streamed_stored_and_charged(batch):
    job = batch.jobs["main"]
    assert (job["user"], job["account"], job["name"], job["state"]) == ("alice", "physics", "main", "completed")
    assert (job["provisional"], job["elapsed_seconds"]) == (False, elapsed_of(batch, job))
    assert job["elapsed_seconds"] >= 30
    assert job["cpu"]["used_seconds"] == pytest.approx(batch.kernel_seconds, rel=0.02)
    assert job["memory"]["peak_bytes"] == pytest.approx(300 * MIB, rel=0.05)
    assert job["allocated"]["memory_bytes"] == 2 * GIB
    assert job["io"]["write_bytes"] == pytest.approx(128 * MIB, rel=0.05)
    assert job["io"]["read_bytes"] == pytest.approx(128 * MIB, rel=0.1)
    assert job["charge"]["charged_hours"] == pytest.approx(job["elapsed_seconds"] / 3600)
    assert job["coverage"] > 0.95
    assert "memory_overrequest" in [finding["id"] for finding in job["findings"]]
    print(f"CPU seconds: jobtally {job['cpu']['used_seconds']}, kernel {batch.kernel_seconds}; I/O {job['io']}")


def test_the_api_shows_the_same(batch):
    for job in batch.jobs.values():
        assert batch.server.json(f"/api/v1/jobs/lab/{job['job_id']}") == job


def test_a_two_node_job_shows_both_nodes(batch):
    job = batch.jobs["two_nodes"]
    used = {node["host"]: node["cpu"]["used_seconds"] for node in job["nodes"]}
    assert used == pytest.approx({"apu01": 1, "cpu01": 3}, abs=0.1)
    text = batch.site.call("job", job["job_id"]).stdout
    assert "apu01: CPU" in text
    assert "cpu01: CPU" in text


def test_the_apu_node_costs_exactly_twice_as_much(batch):
    def per_core_second(name, cpus):
        job = batch.jobs[name]
        charged = batch.site.sql(f"SELECT sum(charged_us) FROM ledger WHERE raw_id = '{job['job_id']}'")
        return int(charged) / (cpus * elapsed_of(batch, job) * 10**6)

    assert (per_core_second("gpu_a", cpus=2), per_core_second("main", cpus=1)) == (2, 1)
    assert (batch.jobs["gpu_a"]["charge"]["class"], batch.jobs["main"]["charge"]["class"]) == ("apu", "default")


def test_usage_by_user_adds_up_to_what_sacct_says(batch):
    weights = {"apu01": 2, "cpu01": 1, "apu01,cpu01": 1.5}
    expected = {"alice": 0, "bob": 0}
    for _, user, cpus, elapsed, nodes in batch.sacct:
        expected[user] += int(cpus) * int(elapsed) * weights[nodes] / 3600
    usage = batch.site.json("usage", "--by", "user")
    assert {row["user"]: row["charged_hours"] for row in usage["rows"]} == pytest.approx(expected, rel=1e-12)
    assert usage["total"]["charged_hours"] == pytest.approx(sum(expected.values()), rel=1e-12)
    assert usage["running"]["runs"] == 0


def test_each_job_shows_its_own_apu(batch):
    assert sorted(batch.gpus.values()) == ["0", "1"]
    for name, index in batch.gpus.items():
        job = batch.jobs[name]
        assert job["gpu"]["utilization"] == APU_PERCENT[index] / 100
        assert ("idle_gpu" in [finding["id"] for finding in job["findings"]]) == (APU_PERCENT[index] == 0)


def test_a_running_job_is_reported_and_a_requeued_one_keeps_both_runs(batch):
    assert (batch.running["state"], batch.running["provisional"]) == ("running", True)
    job = batch.jobs["requeued"]
    assert [run["state"] for run in job["runs"]] == ["requeued", "completed"]
    assert [run["cpu"]["used_seconds"] for run in job["runs"]] == pytest.approx([1, 1], abs=0.1)
    assert job["elapsed_seconds"] == elapsed_of(batch, job)


def test_an_array_with_an_odd_name(batch):
    job = batch.jobs["array"]
    assert job["name"] == ODD_NAME
    assert [run["cpu"]["used_seconds"] for run in job["runs"]] == pytest.approx([0.5, 0.5], abs=0.1)
