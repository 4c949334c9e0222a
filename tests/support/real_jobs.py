"""Real processes in real cgroups of version 1, beneath our own, laid out as Slurm does."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from support.site import wait_for

CONTROLLERS = ("cpuacct", "memory", "cpuset")
CPUSET_FILES = ("cpuset.cpus", "cpuset.mems")


def own_cgroups():
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    return {name: Path(f"/sys/fs/cgroup/{name}{path}") for _, names, path in lines for name in names.split(",")}


def can_make_real_jobs():
    return os.geteuid() == 0 and set(CONTROLLERS) <= set(own_cgroups())


class RealJobs:
    """`root` is the collector's cgroup_root. Close it, or the cgroups stay."""

    def __init__(self, root):
        self.root, self.keepers = root, {}
        root.mkdir()
        self.keeper = shutil.copy("/bin/sh", root / "slurmstepd")
        for name in CONTROLLERS:
            parent = own_cgroups()[name]
            (root / name).symlink_to(tempfile.mkdtemp(prefix="jobtally-test-", dir=parent))
            if name == "cpuset":
                for file in CPUSET_FILES:
                    (root / name / file).write_text((parent / file.replace(".", ".effective_")).read_text())
                (root / name / "cgroup.clone_children").write_text("1")
            (root / name / "slurm/uid_0").mkdir(parents=True)

    def folder(self, job, controller="cpuacct"):
        return self.root / f"{controller}/slurm/uid_0/job_{job}"

    def start(self, job, script):
        """A shell stands in for slurmstepd, which is in the step's memory cgroup, and reaps the script."""
        tasks = [self.folder(job, name) / "step_batch/task_0" for name in CONTROLLERS]
        for task in reversed(tasks):
            task.mkdir(parents=True)
        join = "".join(f"echo 0 >{task}/cgroup.procs; " for task in tasks)
        keep = f'echo 0 >{self.folder(job, "memory")}/step_batch/cgroup.procs; /bin/sh -c "$0"; :'
        self.keepers[job] = subprocess.Popen(
            [self.keeper, "-c", keep, join + script], stdin=subprocess.DEVNULL, start_new_session=True
        )

    def pids(self, job):
        return [int(pid) for pid in (self.folder(job) / "step_batch/task_0/cgroup.procs").read_text().split()]

    def end(self, *jobs):
        for job in jobs:
            with suppress(ProcessLookupError):
                os.killpg(self.keepers[job].pid, signal.SIGKILL)
        for job in jobs:
            self.keepers.pop(job).wait()
            for name in CONTROLLERS:
                remove(self.folder(job, name))

    def close(self):
        self.end(*self.keepers)
        for name in CONTROLLERS:
            remove((self.root / name).resolve())


def remove(top):
    def attempt():
        with suppress(OSError):  # busy until its last process has died
            for folder, _, _ in os.walk(top, topdown=False):
                os.rmdir(folder)
        return not top.exists()

    wait_for(attempt, f"{top} to empty")
