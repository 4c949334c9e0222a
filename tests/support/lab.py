"""A real Slurm, by way of tools/slurm-lab. It is Debian 13's, or the one under the prefix in SLURM_LAB_PREFIX."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from support.site import ROOT, TOOLS, wait_for

LAB = "/var/lib/slurm"  # the lab's folder, as its daemons and jobs see it
WORKLOAD = f"{LAB}/workload"
HOLD = "mkfifo $SLURM_JOB_ID.end; read _ <$SLURM_JOB_ID.end"  # costs no CPU time; ended by Lab.release
ODD_NAME = "a|b\nJobState=FAILED größe"
SYSTEM_SLURM = ""  # as a prefix


@cache
def usual_slurm():
    if "SLURM_LAB_PREFIX" in os.environ:
        return os.environ["SLURM_LAB_PREFIX"]
    return subprocess.run([TOOLS / "fetch-slurm"], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def build_plug_in(site, prefix):
    """Slurm loads only a plug-in that was built with its own headers."""
    folder = Path(site.workload).parents[1] / "for" / Path(prefix).name
    flags = [f"BUILD={folder}", f"CPPFLAGS=-isystem {prefix}/include"]
    subprocess.run(["make", "-sC", ROOT, "spank", *flags], check=True)
    return folder / "lib/jobtally.so"


class Lab:
    def __init__(self, site, prefix=None):
        self.site = site
        self.prefix = usual_slurm() if prefix is None else prefix
        self.folder = site.folder / "lab"
        self.hooks = site.folder / "hooks"
        self.prolog = site.write("prolog", "#!/bin/sh\n")
        self.prolog.chmod(0o755)

    @contextmanager
    def up(self, **settings):
        """Each setting is a variable of slurm-lab, in lower case and without SLURM_LAB_."""
        variables = [
            f"SLURM_LAB_{key.upper()}={value}" for key, value in (settings | {"prefix": self.prefix}).items()
        ]
        try:
            subprocess.run(["env", *variables, TOOLS / "slurm-lab", "up", self.folder], check=True)
            shutil.copy(self.site.workload, self.folder)
            release = tuple(map(int, self.run("sinfo", "--version").split()[1].split(".")[:2]))
            # From 25.05 the extern step has no process, and on cgroup v1 no CPU counter.
            has_extern = release < (25, 5) or self.cgroup("cpu01").suffix == ".scope"
            self.own_steps = ["batch", "extern"] if has_extern else ["batch"]
            yield self
        finally:
            subprocess.run([TOOLS / "slurm-lab", "down", self.folder], check=True)

    def up_with_the_plug_in(self, **settings):
        line = f"required {build_plug_in(self.site, self.prefix)} hook_dir={self.hooks}"
        return self.up(prolog=self.prolog, spank=line, **settings)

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

    def release(self, user, job):
        pipe = self.file(user, f"{job}.end")
        wait_for(pipe.exists, f"job {job} to wait", 600)
        with open(os.open(pipe, os.O_WRONLY), "w") as end:
            end.write("\n")

    def collector(self, node, *flags):
        daemon = self.site.start("jobtally-collector", "--hook-dir", self.hooks, *flags, under=self.inside(node))
        return daemon.wait_for_log(f"jobs of lab on {node}")

    def cgroup(self, node):
        """The one above all of the node's jobs."""
        own = (self.folder / "run/cgroups").read_text().split()
        scopes = [Path(path) for path in own if path.endswith(f"/{node}_slurmstepd.scope")]
        return scopes[0] if scopes else Path(next(path for path in own if "cpuacct" in path), f"slurm_{node}")

    def kernel_cpu_seconds(self, node):
        """Of all jobs so far: the node's cgroup keeps what removed ones used."""
        top = self.cgroup(node)
        if top.suffix != ".scope":
            usage = top / "cpuacct.usage"
            return int(usage.read_text()) / 1e9 if usage.exists() else 0

        def seconds(cgroup):
            stat = cgroup / "cpu.stat"
            return int(stat.read_text().split()[1]) / 1e6 if stat.exists() else 0

        def settled():  # a slurmstepd is in `system` before and after its job's time
            before = seconds(top / "system")
            total = seconds(top)
            return seconds(top / "system") == before and [total - before]

        return wait_for(settled, "the last slurmstepd to end")[0]

    def kernel_io(self, user, name):
        """Of a job's script and what it waited for, but not of its steps."""
        lines = self.file(user, f"{name}.io").read_text().splitlines()
        return {key: int(value) for key, value in (line.split(": ") for line in lines)}
