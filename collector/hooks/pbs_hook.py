"""A PBS hook that tells jobtally-collector whose a job is when it begins. At a site that uses pbs_cgroups, it also
hands over the cgroup's final counters.

docs/admins/pbs.md says how to install it. An error in a hook would reject the job, so this one accepts whatever
happens. It only reads the kernel's files and writes one to a tmpfs, and never waits. For Python 3.6 and later."""

import glob
import os
import re
import socket
import time
from typing import Any, Dict, Optional  # noqa: UP035 (PBS brings its own, older Python)

import pbs  # type: ignore[import-not-found]

# ruff: noqa: UP006, UP045
HOOK_DIR = os.environ.get("JOBTALLY_HOOK_DIR", "/run/jobtally")
CGROUP_ROOT = os.environ.get("JOBTALLY_CGROUP_ROOT", "/sys/fs/cgroup")
SILENT_AFTER_SECONDS = 24 * 3600  # with no collector to remove them, files must not fill the tmpfs


def write(directory: str, name: str, heading: str, values: Dict[str, object]) -> None:
    lines = [f"{key}={value}".replace("\n", " ") for key, value in values.items() if value is not None]
    draft = os.path.join(directory, f".{name}.{os.getpid()}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
        file.write("\n".join([heading, *lines, "end\n"]))
    os.rename(draft, os.path.join(directory, name))


def assigned(job: Any, node: str, resource: str) -> Optional[int]:
    """Sums this node's parts of exec_vnode, such as (n1[0]:ncpus=6+n1[1]:ngpus=1)+(n2:ncpus=6)."""
    parts = [part.strip("()").split(":") for part in str(job.exec_vnode).split("+")]
    own = [part for part in parts if re.split(r"[.\[]", part[0])[0] == node]
    amounts = [item.partition("=") for part in own for item in part[1:]]
    return sum(int(amount) for name, _, amount in amounts if name == resource) if own else None


def begin(job: Any, raw_id: str) -> None:
    node = pbs.get_local_nodename().split(".")[0]
    count = assigned(job, node, "ngpus")
    whole = count and count == len(glob.glob("/dev/nvidia[0-9]*"))
    project = None if str(job.project) == "_pbs_project_default" else job.project
    note = {
        "user": job.euser,  # no uid: looking it up could wait for a directory server
        "account": project or job.Account_Name,
        "partition": getattr(job.queue, "name", job.queue),
        "cpus": assigned(job, node, "ncpus"),
    }
    if whole or count == 0:  # PBS counts GPUs, but does not name them
        note["gpus"] = "all" if whole else ""
    write(HOOK_DIR, f"{node}.{raw_id}.job", "jobtally 1", note)


def number(path: str, key: str = "") -> Optional[int]:
    try:
        with open(path) as file:
            found = re.search(f"^{key}([0-9]+)", file.read(), re.MULTILINE)
    except OSError:
        return None
    return int(found.group(1)) if found else None


def find_cgroup(top: str, job_id: str) -> Optional[str]:
    unit = re.sub(r"[^A-Za-z0-9_.:]", lambda found: f"\\x{ord(found.group()):02x}", job_id)
    name = glob.escape(job_id)
    patterns = [f"*.service/jobid/{name}", f"pbspro/{name}", f"pbspro.slice/pbspro-{unit}.slice"]
    if "[" not in job_id:  # on version 2, a sub-job's directory cannot be told from its name
        sequence = job_id.split(".")[0]
        patterns += [f"*.service/jobs/{sequence}", f"*.service/jobs/{sequence}.[0-9]*"]
    found = [path for pattern in patterns for path in glob.glob(os.path.join(glob.escape(top), pattern))]
    return os.path.relpath(found[0], top) if found else None


def end(job: Any, raw_id: str, inbox: str) -> None:
    version_2 = os.path.exists(f"{CGROUP_ROOT}/cgroup.controllers")
    top = CGROUP_ROOT if version_2 else f"{CGROUP_ROOT}/cpuacct"
    path = find_cgroup(top, str(job.id))
    if not path:
        return
    if version_2:
        cpu = number(f"{top}/{path}/cpu.stat", "usage_usec ")
        peak = number(f"{top}/{path}/memory.peak")
        kills = number(f"{top}/{path}/memory.events", "oom_kill ")
    else:
        nanoseconds = number(f"{top}/{path}/cpuacct.usage")
        cpu = None if nanoseconds is None else nanoseconds // 1000
        peak = number(f"{CGROUP_ROOT}/memory/{path}/memory.max_usage_in_bytes")
        kills = number(f"{CGROUP_ROOT}/memory/{path}/memory.oom_control", "oom_kill ")
    now = int(time.monotonic() * 1000)
    report = {"job": raw_id, "cgroup": path, "inode": os.stat(f"{top}/{path}").st_ino, "monotonic_ms": now}
    counters = {"cpu_us": cpu, "memory_peak": peak, "oom_kills": kills, "last": 1}
    write(inbox, f"{now:015}.{os.getpid()}", "jobtally 1", {**report, **counters})


def handle(event: Any) -> None:
    inbox = os.path.join(HOOK_DIR, socket.gethostname().split(".")[0] + ".inbox")
    alive = os.path.join(inbox, ".alive")
    if not os.path.exists(alive) or os.stat(alive).st_mtime < time.time() - SILENT_AFTER_SECONDS:
        return
    raw_id = re.split("[.@]", str(event.job.id))[0]
    if event.type == pbs.EXECJOB_BEGIN:
        begin(event.job, raw_id)
    elif event.type == pbs.EXECJOB_EPILOGUE:
        end(event.job, raw_id, inbox)


try:
    handle(pbs.event())
except Exception as error:
    pbs.logmsg(pbs.EVENT_DEBUG, f"jobtally: {error!r}")
pbs.event().accept()
