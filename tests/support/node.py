"""A collector on stand-in cgroup and sysfs trees, with an ingest behind it."""

import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support.site import ROOT, wait_for
from support.stand_ins import CgroupTree, slurm_files

PROLOG = ROOT / "collector/hooks/slurm-prolog"


def run_prolog(hooks, host, job, gpus, **variables):
    """Unless SLURM_CONF says otherwise, Slurm has detected all of the node's GPUs."""
    variables = {"SLURM_CONF": slurm_files(hooks.with_name("conf-cache")), "SLURM_JOB_GPUS": gpus} | variables
    variables |= {"SLURM_JOB_ID": str(job), "SLURMD_NODENAME": host, "SLURM_JOB_USER": "alice"}
    subprocess.run([PROLOG], env=variables | {"JOBTALLY_HOOK_DIR": hooks}, check=True)


@contextmanager
def paused(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        wait_for(lambda: ") T " in Path(f"/proc/{daemon.process.pid}/stat").read_text(), "the daemon to stop")
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


class Node:
    def __init__(self, site, version):
        self.site = site
        self.cgroups = CgroupTree(site.folder / "cgroup", version)
        self.sysfs = site.folder / "sys"
        self.hooks = site.folder / "hooks"
        self.hooks.mkdir()
        site.start("jobtally-ingest", "--spool", site.spool)

    def start(self, *flags, under=()):
        directories = ["--cgroup-root", self.cgroups.root, "--sysfs-root", self.sysfs, "--hook-dir", self.hooks]
        names = ["--cluster", "lab", "--host", "n1", "--spool", self.site.spool, "--ship-interval", "1s"]
        collector = self.site.start("jobtally-collector", *directories, *names, *flags, under=under)
        return collector.wait_for_log("watching")

    def prolog(self, job, gpus="", **variables):
        run_prolog(self.hooks, "n1", job, gpus, **variables)

    def wait_for_cpu(self, job, seconds):
        return wait_for(lambda: self.site.job_if(job, lambda j: j["cpu"]["used_seconds"] == seconds), "the sample")

    def end(self, job):
        self.cgroups.remove(job)
        return wait_for(lambda: self.site.job_if(job, lambda j: j["end"]), "the job's end")
