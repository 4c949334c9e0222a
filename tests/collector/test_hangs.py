"""A process that hangs in the kernel must hold up neither the collector nor `jobtally run`."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from support.node import Node
from support.site import MIB, ROOT, wait_for
from support.stand_ins import put


@pytest.fixture
def spawn():
    with ExitStack() as stack:

        def end(process):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        def start(*command, **options):
            process = subprocess.Popen(command, stdin=-1, stdout=-1, text=True, start_new_session=True, **options)
            stack.enter_context(process)
            stack.callback(end, process)
            return process

        yield start


def status_of(pid, key):
    """This file takes no lock."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/status").read_text().split(f"\n{key}:")[1].split()[0]


def child_of(parent):
    def find():
        return [
            int(path.name) for path in Path("/proc").glob("[0-9]*") if status_of(path.name, "PPid") == str(parent)
        ]

    return wait_for(find, "a child")[0]


class DeadMount:
    """Real hangs, which need root and FUSE."""

    def __init__(self, site, spawn):
        (site.folder / "dead").mkdir()
        self.server = spawn(sys.executable, ROOT / "tests/support/dead_mount.py", site.folder / "dead")
        assert self.server.stdout.readline() == "mounted\n"
        hang = Path(site.workload).with_name("hang")  # never sanitized, which would make its mlockall do nothing
        self.command = [hang, f"/proc/{self.server.pid}/root{site.folder}/dead/file"]
        self.within = ["nsenter", f"--mount=/proc/{self.server.pid}/ns/mnt"]

    def hang(self, first):
        """Takes the pid of `command`, and returns its two processes once they hang. The mount is then dead."""
        assert self.server.stdout.readline() == "holding\n"
        os.kill(first, signal.SIGUSR1)
        wait_for(lambda: status_of(first, "State") == "D", "the first process to hang")
        second = child_of(first)
        wait_for(lambda: status_of(second, "State") == "T", "the second process to stop")
        os.kill(second, signal.SIGCONT)
        wait_for(lambda: status_of(second, "State") == "D", "the second process to hang")
        print(file=self.server.stdin, flush=True)
        return [first, second]

    def release(self):
        self.server.kill()


@pytest.fixture
def dead(namespaces, site, spawn):
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("needs /dev/fuse")
    site.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # the search for leaks waits for every thread, a hung one too
    mount = DeadMount(site, spawn)
    yield mount
    mount.release()  # before anything waits for the processes


def make_pbs_job(node, name, seconds, pids=()):
    directory = node.cgroups.root / f"pbs_jobs.service/jobs/{name}"
    put(directory / "cgroup.procs", "\n".join(map(str, pids)))
    put(directory / "cpu.stat", f"usage_usec {seconds * 10**6}")


def test_processes_that_hang_on_a_dead_mount_and_in_exec_hold_up_no_job(site, spawn, dead):
    """Linux 7.3 blocks readers of their `cmdline` and `environ`; Debian's 6.1 also those of `stat` and `io`."""
    node = Node(site, 2)
    pids = dead.hang(spawn(*dead.command, env={"PBS_JOBID": "3[1].pbs1"}).pid)
    node.cgroups.set(1, 1, pids=pids)
    make_pbs_job(node, "3.1", 7, pids)  # only their environment can name it
    put(node.cgroups.root / "system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/slurm/cgroup.procs", pids[0])
    collector = node.start("--interval", "1s", under=dead.within)
    for seconds in (2, 3):
        for job, own in ((1, pids), (2, ())):
            node.cgroups.set(job, seconds, pids=own)
        node.wait_for_cpu(1, seconds)
        node.wait_for_cpu(2, seconds)
    collector.stop()
    node.start("--interval", "1s")
    node.cgroups.set(2, 4)
    node.wait_for_cpu(2, 4)
    assert not site.job_if("3[1]")
    dead.release()
    node.wait_for_cpu("3[1]", 7)


def test_run_measures_and_passes_signals_on_while_a_process_hangs(site, spawn, dead):
    script = f"trap 'exit 3' TERM; {' '.join(map(str, dead.command))} & echo $!; read x; exit 1"
    run = spawn(site.program(), "run", "--", "sh", "-c", script, env=site.env)
    dead.hang(int(run.stdout.readline()))
    # It reads proportional sizes when forked processes seem to share much memory.
    wait_for(lambda: any(status_of(task.name, "State") == "D" for task in tasks(run.pid)), "a reading to hang")
    run.terminate()
    assert run.wait(30) == 3


def tasks(pid):
    return list(Path(f"/proc/{pid}/task").iterdir())


class StandInProc:
    """Processes that hang in one chosen file, on any kernel: opening a FIFO waits for its other end."""

    def __init__(self, root):
        self.root = root

    def set(self, pid, written=0, ticks=1, threads=1):
        stat = f"{pid} (a.out) R 1 {pid} {pid} 0 -1 0 0 0 0 0 {ticks} 0 0 0 20 0 {threads} 0 5{' 0' * 30}"
        counts = {"rchar": 0, "wchar": written, "syscr": 0, "syscw": 1, "read_bytes": 0, "write_bytes": written}
        put(self.root / f"{pid}/environ", "PBS_JOBID=1.pbs1\0")
        put(self.root / f"{pid}/status", "Name:\ta.out\nRssAnon:\t1024 kB\nVmHWM:\t1024 kB")
        put(self.root / f"{pid}/io", "\n".join(f"{key}: {value}" for key, value in counts.items()))
        put(self.root / f"{pid}/task/{pid}/stat", stat)
        put(self.root / f"{pid}/stat", stat)

    def hang(self, pid, file):
        os.mkfifo(self.root / "fifo")
        os.link(self.root / "fifo", self.root / f"held-{pid}")
        os.replace(self.root / "fifo", self.root / f"{pid}/{file}")

    def release(self, pid, **figures):
        self.set(pid, **figures)
        os.close(os.open(self.root / f"held-{pid}", os.O_RDWR))


def wait_for_io(site, job, written, partial):
    def has_it(found):
        return (found["io"]["write_bytes"], found["io"]["partial"]) == (written, partial)

    wait_for(lambda: site.job_if(job, has_it), f"{written} bytes in job {job}")


@pytest.mark.parametrize("file", ["stat", "io", "task/{}/stat"])
def test_a_job_with_hung_processes_is_partial_and_the_rest_is_measured(site, file):
    node, proc = Node(site, 2), StandInProc(site.folder / "proc")
    hung = range(100, 140)
    for pid in (*hung, 200, 300):
        proc.set(pid, MIB, threads=2)
    node.cgroups.set(1, 0, pids=[*hung, 200])
    node.cgroups.set(2, 0, pids=[300])
    collector = node.start("--proc-root", proc.root, "--interval", "1s")
    wait_for_io(site, 1, 41 * MIB, partial=False)
    for pid in hung:
        proc.hang(pid, file.format(pid))
    for turn in (2, 3):
        for job, pid, pids in ((1, 200, [*hung, 200]), (2, 300, [300])):
            proc.set(pid, turn * MIB)
            node.cgroups.set(job, turn, pids=pids)
        node.wait_for_cpu(1, turn)
        wait_for_io(site, 1, (40 + turn) * MIB, partial=True)
        wait_for_io(site, 2, turn * MIB, partial=False)
    assert len(tasks(collector.process.pid)) < 2 * len(hung)  # a process costs one thread, however often it is due
    proc.release(hung[0], written=11 * MIB)
    wait_for_io(site, 1, 53 * MIB, partial=True)
    collector.stop()


def test_without_cgroups_a_hung_process_stays_in_its_job_and_counts_once(root, site):
    node, proc = Node(site, 2), StandInProc(site.folder / "proc")
    jobs = site.folder / "pbs/mom_priv/jobs"
    for ending in ("JB", "SC"):
        put(jobs / f"1.pbs1.{ending}", "")
    for pid in (100, 200):
        proc.set(pid, ticks=100)
    for path in (jobs / "1.pbs1.SC", proc.root / "100", proc.root / "200"):
        os.chown(path, 61002, -1)
    node.start("--proc-root", proc.root, "--pbs-home", site.folder / "pbs", "--interval", "1s")
    node.wait_for_cpu(1, 2)
    proc.hang(100, "stat")
    proc.set(200, ticks=300)
    node.wait_for_cpu(1, 4)
    wait_for(lambda: site.job_if(1, lambda job: job["io"]["partial"]), "the hang to be noticed")
    proc.release(100, ticks=200)
    node.wait_for_cpu(1, 5)
