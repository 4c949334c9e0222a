"""One batch of jobs with known appetites on a real Slurm, through collectors, Apache Kafka, ingest and PostgreSQL.
Only the APUs are stand-ins. `batch` runs it once for all the tests that ask for it."""

import os
import shutil
import subprocess
from contextlib import nullcontext
from pathlib import Path

import pytest

from support.fixtures import scratch_site
from support.kafka import start_real_kafka
from support.node import paused
from support.site import MIB, ROOT, TOOLS, wait_for
from support.stand_ins import ApuNode
from support.web import Server

APU_PERCENT = {"0": 73, "1": 0}
WORKLOAD = "/var/lib/slurm/workload"  # the lab's folder, as its jobs see it
ODD_NAME = "a|b\nJobState=FAILED größe"
FIO = "fio --filename=fio.dat --size=256M --bs=1M --direct=1 --name=w --rw=write --name=r --stonewall --rw=read"
HOLD = "mkfifo $SLURM_JOB_ID.end; read _ <$SLURM_JOB_ID.end"  # costs no CPU time; ended by Batch.release
# Name: memory, script.
APPETITES = {
    "spike": ("1G", "dd if=/dev/zero of=/dev/null bs=800M count=1"),
    "shm": ("512M", f"dd if=/dev/zero of=/dev/shm/x bs=1M count=400; {HOLD}; rm /dev/shm/x"),
    "oom": ("128M", "dd if=/dev/zero of=/dev/null bs=400M count=1"),
    "oom_in_step": ("128M", "srun dd if=/dev/zero of=/dev/null bs=400M count=1; true"),
    "page_cache": ("1G", "dd if=/dev/zero of=cache.dat bs=1M count=600 conv=fsync; rm cache.dat"),
    "fio": ("512M", f"{FIO}; rm fio.dat; cat /proc/$$/io >fio.io"),
    "zero_to_null": ("128M", "dd if=/dev/zero of=/dev/null bs=1M count=2000"),
}
MARK = "SELECT watermark FROM source"


def findings_of(job):
    return {finding["id"]: finding for finding in job["findings"]}


class Lab:
    """Starts with the plug-in and without the Prolog script."""

    def __init__(self, site):
        self.folder = site.folder / "lab"
        self.hooks = site.folder / "hooks"
        self.prolog = site.write("prolog", "#!/bin/sh\n")
        self.prolog.chmod(0o755)

    def up(self, site):
        plug_in = f"required {Path(site.workload).parents[1]}/lib/jobtally.so hook_dir={self.hooks}"
        settings = [f"SLURM_LAB_PROLOG={self.prolog}", f"SLURM_LAB_SPANK={plug_in}"]
        subprocess.run(["env", *settings, TOOLS / "slurm-lab", "up", self.folder], check=True)
        shutil.copy(site.workload, self.folder)

    def swap_the_plug_in_for_the_prolog(self):
        (self.folder / "etc/plugstack.conf").write_text("")
        self.prolog.write_text(
            f"#!/bin/sh\nJOBTALLY_HOOK_DIR={self.hooks} exec {ROOT}/collector/hooks/slurm-prolog\n"
        )

    def inside(self, node="head", user=""):
        return ["env", f"SLURM_LAB_NODE={node}", f"SLURM_LAB_USER={user}", TOOLS / "slurm-lab", "run", self.folder]

    def run(self, *command, user=""):
        return subprocess.run([*self.inside(user=user), *command], check=True, stdout=-1, text=True).stdout.strip()

    def submit(self, user, script, *flags):
        return self.run("sbatch", "--parsable", "--time=10", *flags, "--wrap", script, user=user)

    def wait_until_gone(self, *selection):
        loop = 'while [ -n "$(squeue -h "$@")" ]; do sleep 0.2; done'
        self.run("timeout", "300", "sh", "-c", loop, "sh", *selection)

    def file(self, user, name):
        return self.folder / "home" / user / name

    def cgroup(self, node):
        cpuacct = next(line for line in (self.folder / "run/cgroups").read_text().split() if "cpuacct" in line)
        return Path(cpuacct, f"slurm_{node}")

    def kernel_cpu_seconds(self, node):
        """Of all jobs so far: the node's cgroup keeps what removed ones used."""
        usage = self.cgroup(node) / "cpuacct.usage"
        return int(usage.read_text()) / 1e9 if usage.exists() else 0

    def down(self):
        subprocess.run([TOOLS / "slurm-lab", "down", self.folder], check=True)


class Batch:
    """Jobs on cpu01 run one at a time, so that the node's cgroup tells what each run used."""

    def __init__(self, site, lab):
        self.site, self.lab = site, lab
        self.ids, self.kernel_seconds, self.counted = {}, {}, 0
        kafka = ["--kafka-brokers", start_real_kafka(site, lab.inside())]
        self.apus = apus = ApuNode(site.folder / "sys")
        for index, percent in APU_PERCENT.items():
            apus.set(int(index), percent)
        self.daemons = {}
        for node, extra in (("cpu01", []), ("apu01", ["--sysfs-root", apus.root])):
            flags = [
                *kafka,
                "--spool",
                site.folder / node,
                "--hook-dir",
                lab.hooks,
                "--ship-interval",
                "5s",
                *extra,
            ]
            self.daemons[node] = site.start("jobtally-collector", *flags, under=lab.inside(node))
            self.daemons[node].wait_for_log(f"jobs of lab on {node}")
        following = ["--sacct", "sacct", "--sacct-interval", "2s", "--findings-after", "5s"]
        self.daemons["ingest"] = site.start("jobtally-ingest", *kafka, *following, under=lab.inside())

    def start(self, name, script, *flags):
        self.ids[name] = self.lab.submit("alice", script, "-J", name, "-w", "cpu01", *flags)
        return self.ids[name]

    def count(self, name, *states):
        self.lab.wait_until_gone("-u", "alice", *states)
        before, self.counted = self.counted, self.lab.kernel_cpu_seconds("cpu01")
        self.kernel_seconds.setdefault(name, []).append(self.counted - before)

    def alone(self, name, script, *flags):
        self.start(name, script, *flags)
        self.count(name)

    def await_report(self, name, condition):
        """A slow start or little CPU time makes a job run for longer, and changes nothing else."""
        return wait_for(lambda: self.site.job_if(self.ids[name], condition), f"the report of {name}", 300)

    def await_finding(self, name, finding=None):
        def is_ripe(job):
            well_seen = job["account"] and job["elapsed_seconds"] >= 10 and job["coverage"] > 0.9
            return well_seen and (not finding or finding in findings_of(job))

        self.await_report(name, is_ripe)

    def release(self, user, name):
        pipe = self.lab.file(user, f"{self.ids[name]}.end")
        wait_for(pipe.exists, f"{name} to wait")
        with open(os.open(pipe, os.O_WRONLY), "w") as end:
            end.write("\n")

    def start_on_the_apu_node(self):
        def submit(script, *flags):
            return self.lab.submit("bob", script, "-w", "apu01", "-A", "physics", *flags)

        for name in ("gpu_a", "gpu_b"):
            script = f"echo $SLURM_JOB_GPUS >{name}; {HOLD}"
            self.ids[name] = submit(script, "-p", "gpu", "--gres=gpu:1", "-c", "2")
        self.ids["array"] = submit(f"{WORKLOAD} spin 0.5", "--array=0-1", "-J", ODD_NAME)
        for name, (memory, script) in APPETITES.items():
            self.ids[name] = submit(script, "-J", name, f"--mem={memory}")

    def finish_on_the_apu_node(self):
        self.await_report("shm", lambda job: (job["memory"]["peak_bytes"] or 0) >= 400 * MIB)
        self.release("bob", "shm")
        for name in ("gpu_a", "gpu_b"):  # both before either ends, so that they cannot have one GPU in turn
            self.await_finding(name)
        for name in ("gpu_a", "gpu_b"):
            self.release("bob", name)

    def run_with_the_plug_in(self):
        lab = self.lab
        script = f"{WORKLOAD} spin 1; [ $SLURM_RESTART_COUNT ] || {{ >spun; sleep 500; }}"
        job = self.start("requeued", script, "--requeue")
        self.start_on_the_apu_node()
        wait_for(lab.file("alice", "spun").exists, "the first run's work")
        self.running = wait_for(
            lambda: self.site.job_if(
                job, lambda job: job["account"] and job["name"] and job["cpu"]["used_seconds"]
            ),
            "a running job's report",
        )
        lab.run("scontrol", "requeuehold", job)
        self.count("requeued", "-t", "R,CG")
        # Over 30 s, so that samples are 10 s apart by its end.
        steps = f"srun {WORKLOAD} write data 128; {WORKLOAD} reread data; {WORKLOAD} crunch 300 32"
        clock = "date +%s.%N >>main.times"
        self.start("main", f"{clock}; {steps}; {clock}; cat /proc/$$/io >main.io", "--mem=2G")
        self.finish_on_the_apu_node()
        lab.wait_until_gone("-n", "main")
        self.count("main", "-t", "R,CG")
        lab.run("scontrol", "release", job)
        self.count("requeued")
        self.alone("two_seconds", f"{WORKLOAD} parallel 1 2")
        self.alone("orphan", f"{WORKLOAD} spin 500 & sleep 1")
        job = self.start("cancelled", f"{WORKLOAD} spin 0.5; >cancel_me; {WORKLOAD} spin 500; true")
        wait_for(lab.file("alice", "cancel_me").exists, "the job to cancel")
        lab.run("scancel", job)
        self.count("cancelled")
        with paused(self.daemons["cpu01"]):
            self.alone("unwatched", f"srun {WORKLOAD} write data 32; {WORKLOAD} spin 0.5")
        lab.wait_until_gone()
        self.apu_kernel_seconds = lab.kernel_cpu_seconds("apu01")
        self.on_apu = [name for name in self.ids if name not in self.kernel_seconds]
        uneven = f"srun sh -c '[ $SLURMD_NODENAME = apu01 ] && exec {WORKLOAD} spin 1; exec {WORKLOAD} spin 3'"
        self.ids["two_nodes"] = lab.submit("alice", uneven, "-N", "2")
        self.count("two_nodes")
        self.two_nodes_apu_seconds = lab.kernel_cpu_seconds("apu01") - self.apu_kernel_seconds

    def run_wasteful_jobs(self):
        lab, spinning = self.lab, f"{WORKLOAD} spin 900 & {HOLD}; kill $!; wait"
        # With no srun, all runs on apu01. Its GPU's load shows work even if its core gets next to no time.
        self.ids["one_of_two_nodes"] = lab.submit("alice", spinning, "-N", "2", "--exclusive")
        self.await_finding("one_of_two_nodes")
        self.release("alice", "one_of_two_nodes")
        self.count("one_of_two_nodes")
        self.apus.set(0, 0)
        self.ids["idle_gpus"] = lab.submit("bob", HOLD, "-p", "gpu", "--gres=gpu:2", "-c", "4")
        self.start("one_of_four_cores", spinning, "-c", "4")
        self.await_finding("idle_gpus", "idle_gpu")
        self.release("bob", "idle_gpus")
        self.await_finding("one_of_four_cores", "serial_job")
        with paused(self.daemons["cpu01"]):  # a sample of the clean-up would stand for up to 10 s of a short job
            self.release("alice", "one_of_four_cores")
            self.count("one_of_four_cores")
        lab.wait_until_gone()

    def run_without_it(self):
        """Both jobs wait until they are seen. The first one's short step then races with the collector, and the
        second one's comes and goes while the collector is stopped."""
        lab = self.lab
        lab.swap_the_plug_in_for_the_prolog()
        for name in ("raced", "missed"):
            wait = "until [ -e {} ]; do sleep 0.1; done".format
            step = f"srun {WORKLOAD} write data 128; >{name}.done"
            job = self.start(name, f"{wait(name + '.go')}; {step}; {wait(name + '.end')}")
            wait_for(lambda job=job: self.site.job_if(job, lambda job: job["coverage"]), "a sample")
            with paused(self.daemons["cpu01"]) if name == "missed" else nullcontext():
                lab.file("alice", f"{name}.go").touch()
                wait_for(lab.file("alice", f"{name}.done").exists, "the step")
                wait_for(lambda job=job: not list(lab.cgroup("cpu01").glob(f"*/job_{job}/step_0")), "its end")
            lab.file("alice", f"{name}.end").touch()
            self.count(name)

    def await_the_steps(self):
        """A step may be recorded after its job. Ingest has read them all once a later call of sacct is stored."""

        def ended_steps():
            lines = self.lab.run("sacct", "-aDPn", "-o", "JobIDRaw,State,TotalCPU,End").splitlines()
            return all(not line.endswith("Unknown") for line in lines) and [line.split("|") for line in lines]

        self.steps = wait_for(ended_steps, "the steps' final records")
        for _ in range(2):
            before = self.site.sql(MARK)
            wait_for(lambda before=before: self.site.sql(MARK) != before, "ingest's next call of sacct")

    def settle(self):
        runs = len(self.ids) + 2  # the array and the requeued job have two each
        fields = "JobIDRaw,User,NCPUS,ElapsedRaw,NodeList,End"

        def finished_rows():
            rows = [line.split("|") for line in self.lab.run("sacct", "-aXDPn", "-o", fields).splitlines()]
            ended = [row[:-1] for row in rows if row[-1] != "Unknown"]
            return len(ended) == runs and self.site.json("usage")["total"]["runs"] == runs and ended

        self.sacct = wait_for(finished_rows, "the final records")
        ends = "SELECT count(*) FROM event WHERE position('\"ended\":true' IN record) > 0"
        wait_for(lambda: self.site.sql(ends) == str(runs + 2), "the end of each job on each node")
        self.await_the_steps()
        wait_for(lambda: self.site.sql("SELECT count(*) FROM unsettled") == "0", "settling")
        for daemon in self.daemons.values():
            daemon.stop()
        self.jobs = {name: self.site.json("job", job) for name, job in self.ids.items()}
        self.gpus = {name: self.lab.file("bob", name).read_text().strip() for name in ("gpu_a", "gpu_b")}
        self.server = Server(self.site)

    def kernel_io(self, user, name):
        """Of a job's script and what it waited for, but not of its steps."""
        lines = self.lab.file(user, f"{name}.io").read_text().splitlines()
        return {key: int(value) for key, value in (line.split(": ") for line in lines)}


@pytest.fixture(scope="session")
def batch(root, build, postgres):
    if not all(map(shutil.which, ("sbatch", "fio"))) or not Path("/sys/fs/cgroup/freezer").exists():
        pytest.skip("the Slurm tier needs Slurm's packages, fio, and cgroup v1 controllers")
    # It is slow, so it runs once, with the programs that notice more. No figure depends on their speed.
    with scratch_site(build / "sanitized") as site:
        site.env["JOBTALLY_DATABASE"] = postgres()
        site.call("init")
        site.call("rates", "load", site.write("rates.ini", "[class apu]\nmatch_hosts = apu01\nweight = 2\n"))
        lab = Lab(site)
        try:
            lab.up(site)
            done = Batch(site, lab)
            done.run_with_the_plug_in()
            done.run_wasteful_jobs()
            done.run_without_it()
            done.settle()
        finally:
            lab.down()
        yield done
