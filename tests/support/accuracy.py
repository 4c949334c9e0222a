"""Jobs with known appetites on a real Slurm, with what the kernel counted for them. It needs no database, so that
it can run in an emulated machine:

    python3 -m support.accuracy BUILD FOLDER PREFIX [LINES_FOR_SLURM_CONF]

It works in FOLDER, and leaves the collectors' spools, Slurm's records and truth.json in the current directory.
"""

import json
import shutil
import sys
from contextlib import closing
from pathlib import Path

from support.lab import HOLD, ODD_NAME, WORKLOAD, Lab
from support.node import paused
from support.site import Site, wait_for

FIO = "fio --filename=fio.dat --size=256M --bs=1M --direct=1 --name=w --rw=write --name=r --stonewall --rw=read"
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
STEPS = f"srun {WORKLOAD} write data 128; {WORKLOAD} reread data; srun {WORKLOAD} crunch 300 3"
RECORDS = {
    "sacct.json": "--json",
    "sacct.txt": "--parsable2 --format=ALL",
    "listing.txt": "-XPn --format=JobIDRaw,User,Account,State,AllocCPUS,ElapsedRaw,NNodes",
}
PATIENCE = 600  # seconds; an emulated machine is slow


class Run:
    """Jobs on cpu01 run one at a time, so that the node's cgroup tells what each used. Those on apu01 share it."""

    def __init__(self, lab):
        self.lab = lab
        self.ids, self.cpu_seconds = {}, {}
        self.collectors = {
            node: lab.collector(node, "--spool", lab.site.folder / node) for node in ("cpu01", "apu01")
        }

    def alone(self, name, script, *flags, meanwhile=lambda job: None):
        before = self.lab.kernel_cpu_seconds("cpu01")
        self.ids[name] = self.lab.submit("alice", script, "-J", name, "-w", "cpu01", *flags)
        meanwhile(self.ids[name])
        self.lab.wait_until_gone("-u", "alice")
        self.cpu_seconds[name] = self.lab.kernel_cpu_seconds("cpu01") - before

    def cancel(self, job):
        wait_for(self.lab.file("alice", "cancel_me").exists, "the job to cancel", PATIENCE)
        self.lab.run("scancel", job)

    def one_at_a_time(self):
        self.alone("steps", f"{STEPS}; cat /proc/$$/io >steps.io", "--mem=1G")
        self.alone("two_seconds", f"{WORKLOAD} parallel 1 2")
        self.alone("orphan", f"{WORKLOAD} spin 500 & sleep 1")
        self.alone(
            "cancelled", f"{WORKLOAD} spin 0.5; >cancel_me; {WORKLOAD} spin 500; true", meanwhile=self.cancel
        )
        with paused(self.collectors["cpu01"]):
            self.alone("unwatched", f"srun {WORKLOAD} write data 32; {WORKLOAD} spin 0.5")

    def side_by_side(self):
        lab = self.lab
        for name, (memory, script) in APPETITES.items():
            self.ids[name] = lab.submit("bob", script, "-J", name, "-w", "apu01", f"--mem={memory}")
        self.ids["array"] = lab.submit("bob", "true", "-J", ODD_NAME, "-w", "apu01", "--array=0-1", "--gres=gpu:1")
        wait_for(lab.file("bob", f"{self.ids['shm']}.end").exists, "the shared memory to be held", PATIENCE)
        wait_for(lambda: lab.run("squeue", "-ho", "%j") == "shm", "the other jobs to end", PATIENCE)
        self.collectors["apu01"].stop()  # which takes a sample
        self.collectors["apu01"] = lab.collector("apu01", "--spool", lab.site.folder / "apu01")
        lab.release("bob", self.ids["shm"])
        lab.wait_until_gone()

    def keep(self, out):
        lab = self.lab
        runs = len(self.ids) + 1  # the array has two

        def is_recorded():  # the JSON of Slurm 22.05 lacks the jobs of the present second
            ended = "Unknown" not in lab.run("sacct", "-anP", "-o", "End")
            return ended and len(json.loads(lab.run("sacct", "-aD", "--json"))["jobs"]) == runs

        wait_for(is_recorded, "the final records", PATIENCE)
        for name, flags in RECORDS.items():
            (out / name).write_text(lab.run("env", "TZ=UTC", "sacct", "-aD", *flags.split()) + "\n")
        shutil.copy(lab.folder / "log/jobcomp.txt", out)
        for node, collector in self.collectors.items():
            collector.stop()
            shutil.copytree(lab.site.folder / node, out / node)
        truth = {
            "ids": self.ids,
            "cpu_seconds": self.cpu_seconds,
            "shared_cpu_seconds": lab.kernel_cpu_seconds("apu01"),
            "io": {"steps": lab.kernel_io("alice", "steps"), "fio": lab.kernel_io("bob", "fio")},
            "slurm": lab.run("sinfo", "--version"),
            "own_steps": lab.own_steps,
            "on_version_2": lab.cgroup("cpu01").suffix == ".scope",
        }
        (out / "truth.json").write_text(json.dumps(truth))


def main(build, folder, prefix, conf=""):
    Path(folder).mkdir()
    with closing(Site(Path(build), Path(folder))) as site, Lab(site, prefix).up_with_the_plug_in(conf=conf) as lab:
        run = Run(lab)
        run.one_at_a_time()
        run.side_by_side()
        run.keep(Path.cwd())


if __name__ == "__main__":
    main(*sys.argv[1:])
