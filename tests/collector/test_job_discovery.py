"""Finding jobs in every layout, PBS without cgroups, the hooks' reports, and a look at the node. Cgroups and PBS's
files are stand-ins here; the processes are real."""

import json
import os
import pwd
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.node import Node, paused
from support.site import MIB, ROOT, wait_for
from support.stand_ins import put

NOBODY = pwd.getpwnam("nobody")
OTHER_UID = 61002


@pytest.fixture
def spawn():
    """Starts processes that last until the test ends."""
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, stdin=-1, stdout=-1, text=True, **options))
            stack.callback(process.kill)
            return process

        yield start


def look(site, *flags, status=0):
    directories = ["--cgroup-root", site.folder / "cgroup", "--hook-dir", site.folder / "hooks"]
    names = ["--cluster", "lab", "--host", "n1"]
    return site.call(*directories, *names, *flags, program="jobtally-collector", status=status)


def sample(site, *flags):
    return {job["raw_id"]: job for job in json.loads(look(site, "--once", *flags).stdout)["jobs"]}


def make_cgroup(site, version, path, seconds, pids=()):
    root = site.folder / "cgroup"
    directory = root / ("cpuacct" if version == 1 else "") / path
    if version == 2:
        put(root / "cgroup.controllers", "")
        put(directory / "cpu.stat", f"usage_usec {round(seconds * 1e6)}")
    else:
        put(directory / "cpuacct.usage", round(seconds * 1e9))
    put(directory / "cgroup.procs", "\n".join(map(str, pids)))
    return directory


LAYOUTS = {
    1: {
        "slurm/uid_5/job_1": "1",
        "slurm_n1/uid_5/job_2": "2",
        "slurm_n2/uid_5/job_3": None,
        "slurm/uid_5/job_x": None,
        "pbspro/4.server": "4",
        "pbspro.slice/pbspro-5\\x5b7\\x5d.pbs\\x2d1.slice": "5[7]",
        "pbs_jobs.service/jobid/6[0].server.example.org": "6[0]",
        "site.service/jobid/7.server": "7",
        "pbs_jobs.service/jobid/8.server.orphan": None,
        "pbs_jobs.service/jobid/9x.server": None,
    },
    2: {
        "system.slice/slurmstepd.scope/job_1": "1",
        "batch.slice/n1_slurmstepd.scope/job_2": "2",
        "system.slice/n2_slurmstepd.scope/job_3": None,
        "user.slice/slurmstepd.scope/job_4": None,
        "system.slice/slurmstepd.scope/system": None,
        "pbs_jobs.service/jobs/5": "5",
        "pbs_jobs.service/jobid/6[1].server": "6[1]",
    },
}


@pytest.mark.parametrize("version", [1, 2])
def test_every_layout_is_found_and_nothing_else(bare, version):
    for place, path in enumerate(LAYOUTS[version]):
        make_cgroup(bare, version, path, place)
    expected = {raw_id: place * 10**6 for place, raw_id in enumerate(LAYOUTS[version].values()) if raw_id}
    assert {raw_id: job["sample"]["cpu_used_us"] for raw_id, job in sample(bare).items()} == expected
    assert list(sample(bare, "--scheduler", "slurm")) == sorted(["1", "2"], reverse=version == 2)


def test_a_pbs_sub_job_is_named_by_its_processes_but_not_as_another_job(bare, spawn):
    for name, claim in (("12.2", "12[1].server"), ("13.1", "99.server")):
        process = spawn("sh", "-c", "echo; read x", env={"PBS_JOBID": claim})
        process.stdout.readline()
        make_cgroup(bare, 2, f"pbs_jobs.service/jobs/{name}", 1, [process.pid])
    assert list(sample(bare)) == ["12[1]"]
    assert "jobs/13.1: no process in it tells" in look(bare, "--check").stdout


def test_a_cgroup_named_by_sluid_is_found_once_its_slurmstepd_is_in_it(site, spawn):
    node = Node(site, 2)
    node.start()
    directory = make_cgroup(site, 2, "system.slice/slurmstepd.scope/sEKNKTV3WPV500", 3)
    put(directory / "step_0/user/task_0/cgroup.procs", spawn("slurmstepd: [666.0]", executable="cat").pid)
    put(directory / "step_0/slurm/cgroup.procs", spawn("slurmstepd: [4711.0 stepmgr]", executable="cat").pid)
    node.wait_for_cpu(4711, 3)
    assert not site.job_if(666)


def test_one_sample_has_the_counters_that_version_2_keeps(bare):
    directory = make_cgroup(bare, 2, "system.slice/slurmstepd.scope/job_1", 0)
    pressure = "some avg10=0.00 avg60=0.00 avg300=0.00 total={}\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=1"
    files = {
        "cpu.stat": "usage_usec 900\nuser_usec 700\nsystem_usec 200\nnr_throttled 2\nthrottled_usec 50",
        "memory.stat": "anon 10\nfile 30\nshmem 5",
        "memory.swap.current": 7,
        "memory.events": "oom 9\noom_kill 3\noom_group_kill 0",
        "step_0/cpu.stat": "usage_usec 600",
        "step_batch/cpu.stat": "usage_usec 300",
    } | {f"{name}.pressure": pressure.format(11 + i) for i, name in enumerate(("cpu", "memory", "io"))}
    for name, text in files.items():
        put(directory / name, text)
    job = sample(bare)["1"]
    assert (job["facts"]["scheduler"], job["facts"]["steps"]) == ("slurm", "0,batch")
    assert job["sample"] == {
        "cpu_used_us": 900,
        "cpu_system_us": 200,
        "cpu_throttled_us": 50,
        "cpu_pressure_us": 11,
        "memory_pressure_us": 12,
        "io_pressure_us": 13,
        "memory_need_bytes": 15,
        "memory_cache_bytes": 25,
        "memory_swap_bytes": 7,
        "oom_kills": 3,
        "step_cpu_us.0": 600,
        "step_cpu_us.1": 300,
    } | {key: value for key, value in job["sample"].items() if key.startswith("node_")}
    text = look(bare, "--check").stdout
    assert "Cgroups: version 2" in text
    assert "cannot measure short memory spikes: the kernel has no memory.peak" in text
    assert "cannot measure pressure" not in text
    assert not (bare.folder / "hooks").exists()


NAMED = {1: "slurm_gpu_02/uid_5/job_9", 2: "system.slice/gpu_02_slurmstepd.scope/job_9"}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("alias", ["NodeHostname=n[2,1,0]", "NodeAddr=n10,n1.example.org,n0"])
def test_the_node_has_the_name_that_slurm_conf_gives_its_host(bare, version, alias):
    make_cgroup(bare, version, NAMED[version], 1)
    bare.env["SLURM_CONF"] = str(bare.write("slurm.conf", f"NodeName=gpu_[01-03] {alias} CPUs=8\n"))
    seen = json.loads(look(bare, "--once").stdout)
    assert (seen["host"], [job["raw_id"] for job in seen["jobs"]]) == ("gpu_02", ["9"])
    look(bare, "--check")


@pytest.mark.parametrize("version", [1, 2])
def test_the_check_and_the_log_say_when_slurm_has_another_name_for_the_node(bare, version):
    make_cgroup(bare, version, NAMED[version], 1)
    bare.env["SLURM_CONF"] = str(bare.write("slurm.conf", "NodeName=gpu_[01-03]\n"))
    assert "Set host = gpu_02 in collector.conf." in look(bare, "--check", status=3).stdout
    flags = ["--cluster", "lab", "--host", "n1", "--cgroup-root", bare.folder / "cgroup", "--spool", bare.spool]
    bare.start("jobtally-collector", *flags, "--hook-dir", bare.folder / "hooks").wait_for_log("host = gpu_02")
    bare.write("slurm.conf", "NodeName=gpu_[01-03],n1\n")  # two slurmds on one machine, and no job yet on this one
    look(bare, "--check")


def test_a_node_where_nothing_can_be_found_fails_the_check(bare):
    (bare.folder / "cgroup").mkdir()
    assert "Cgroups: cannot be used" in look(bare, "--check", status=3).stdout
    assert "Use auto, slurm, pbs or container" in look(bare, "--scheduler", "lsf", status=1).stderr
    refused = look(bare, "--scheduler", "container", "--kafka-brokers", "127.0.0.1:1", status=1)
    assert "must travel in a file" in refused.stderr


def run_pbs_hook(site, kind, job_id, **attributes):
    job = {
        "type": f"execjob_{kind}",
        "id": job_id,
        "euser": "nobody",
        "project": "climate",
        "queue": "gpuq",
    }
    job |= {"exec_vnode": "(n1[0]:ncpus=1+n1[1]:ncpus=1:mem=1gb)+(n2:ncpus=6:ngpus=1)"} | attributes
    env = {
        "PYTHONPATH": ROOT / "tests/support/pbs_stand_in",
        "STAND_IN_EVENT": json.dumps(job),
        "JOBTALLY_HOOK_DIR": site.folder / "hooks",
        "JOBTALLY_CGROUP_ROOT": site.folder / "cgroup",
    }
    command = [sys.executable, "-B", ROOT / "collector/hooks/pbs_hook.py"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    assert done.stdout == "accepted\n"
    return done.stderr


@pytest.mark.parametrize(
    ("version", "path", "job_id"),
    [(1, "pbs_jobs.service/jobid/7[2].pbs1", "7[2].pbs1"), (2, "pbs_jobs.service/jobs/7", "7.pbs1")],
)
def test_the_pbs_hook_hands_over_a_jobs_owner_and_final_counters(site, version, path, job_id):
    node, raw_id = Node(site, version), job_id.split(".")[0]
    assert run_pbs_hook(site, "begin", job_id) == ""
    assert not list(node.hooks.iterdir())  # no collector has been there
    collector = node.start()
    assert "ValueError" in run_pbs_hook(site, "begin", "8.pbs1", exec_vnode="(n1:ncpus=many)")
    assert run_pbs_hook(site, "begin", job_id) == ""
    directory = make_cgroup(site, version, path, 1)
    node.wait_for_cpu(raw_id, 1)
    with paused(collector):
        make_cgroup(site, version, path, 2.5)
        assert run_pbs_hook(site, "epilogue", job_id) == ""
        shutil.rmtree(directory)
    job = wait_for(lambda: site.job_if(raw_id, lambda job: job["end"]), "the job's end")
    assert (job["user"], job["account"], job["partition"]) == ("nobody", "climate", "gpuq")
    assert (job["cpu"]["used_seconds"], job["allocated"]["cpus"], job["allocated"]["gpus"]) == (2.5, 2, 0)


def test_the_pbs_hook_takes_the_account_of_a_job_with_no_project(site):
    node = Node(site, 2)
    node.start()
    assert run_pbs_hook(site, "begin", "7.pbs1", project="_pbs_project_default", Account_Name="lab") == ""
    make_cgroup(site, 2, "pbs_jobs.service/jobs/7", 1)
    assert node.wait_for_cpu(7, 1)["account"] == "lab"


def kernel_cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def test_without_cgroups_a_pbs_job_gets_its_own_users_processes_and_no_others(root, site, spawn):
    node, jobs = Node(site, 2), site.folder / "pbs/mom_priv/jobs"
    for number, uid in ((1, NOBODY.pw_uid), (2, OTHER_UID)):
        put(jobs / f"{number}.pbs1.SC", "")
        os.chown(jobs / f"{number}.pbs1.SC", uid, -1)
        put(jobs / f"{number}.pbs1.JB", "")

    def work(uid, job, script="i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done"):
        options = {"user": uid, "env": {"PBS_JOBID": job}, "cwd": "/", "start_new_session": True}
        process = spawn("/bin/sh", "-c", f"({script}); echo; read x", **options)
        process.stdout.readline()
        return process

    first, second = work(NOBODY.pw_uid, "1.pbs1"), work(OTHER_UID, "2.pbs1", "true")
    work(NOBODY.pw_uid, "2.pbs1")  # claims the other user's job
    work(NOBODY.pw_uid, "")
    node.start("--pbs-home", site.folder / "pbs")
    used = kernel_cpu_seconds(first)
    assert used > 0
    node.wait_for_cpu(1, pytest.approx(used))
    later = work(NOBODY.pw_uid, "1.pbs1")
    first.kill()  # what it used stays counted, though its parent is outside the job
    first.wait()
    node.wait_for_cpu(1, pytest.approx(used + kernel_cpu_seconds(later)))
    (jobs / "2.pbs1.JB").unlink()
    job = wait_for(lambda: site.job_if(2, lambda job: job["end"]), "the job's end")
    assert (job["cpu"]["used_seconds"], job["io"]["partial"]) == (kernel_cpu_seconds(second), True)


def report(node, job, cpu_us, step="batch", extra="", uid=0):
    """As docs/internals/sampling.md gives it."""
    (inbox,) = node.hooks.glob("*.inbox")
    now = time.monotonic_ns() // 10**6
    path = f"system.slice/slurmstepd.scope/job_{job}"
    directory = node.cgroups.root / path
    inode = directory.stat().st_ino if directory.exists() else 1
    head = f"jobtally 1\njob={job}\ncgroup={path}\ninode={inode}\nmonotonic_ms={now}\ncpu_us={cpu_us}\n"
    (inbox / ".draft").write_text(f"{head}step=step_{step}\nlast=1\n{extra}end\n")
    os.chown(inbox / ".draft", uid, -1)
    (inbox / ".draft").rename(inbox / f"{now:015}.{job}.{step}")


def test_only_root_can_report(root, site):
    node = Node(site, 2)
    collector = node.start()
    assert [inbox.stat().st_mode & 0o777 for inbox in node.hooks.glob("*.inbox")] == [0o700]
    report(node, 1, 10**6, uid=NOBODY.pw_uid)
    report(node, 3, 10**6)
    node.wait_for_cpu(3, 1)
    assert "not a whole report from root" in collector.log
    assert not site.job_if(1)


def test_a_job_of_many_steps_keeps_its_totals_and_a_bounded_list(root, site):
    node = Node(site, 2)
    node.cgroups.set(1, 0)
    node.start()
    for step in range(100):
        report(node, 1, (step + 1) * 10**6, step, f"step_cpu_us=1000000\nread_bytes: 0\nwrite_bytes: {MIB}\n")
    job = node.end(1)
    assert (job["cpu"]["used_seconds"], job["io"]["write_bytes"]) == (100, 100 * MIB)
    assert sum(step["cpu_seconds"] or 0 for step in job["steps"]) == 100
    assert len(job["steps"]) <= 64


def test_a_step_that_came_and_went_between_two_collectors_makes_the_io_a_lower_bound(site):
    node = Node(site, 2)

    def set_cpu(job, total, batch):
        node.cgroups.set(job, total, pids=[os.getpid()])
        put(node.cgroups.folder(job, "cpuacct") / "step_batch/cpu.stat", f"usage_usec {batch * 10**6}")

    for job in (1, 2):
        set_cpu(job, 1, 1)
    node.start().stop()
    set_cpu(1, 5, 5)
    set_cpu(2, 5, 1)
    node.start().stop()
    assert [node.wait_for_cpu(job, 5)["io"]["partial"] for job in (1, 2)] == [False, True]


@pytest.mark.plain_build
@pytest.mark.parametrize("read_in_time", [True, False])
def test_without_a_hook_io_is_complete_only_if_slurmstepd_is_read_after_its_tasks(site, spawn, read_in_time):
    """With Slurm this is a race. Here the collector is stopped, so that the test decides who wins it."""
    node, path = Node(site, 2), "system.slice/slurmstepd.scope/job_1"
    (site.folder / "slurmstepd").symlink_to("/bin/sh")
    task = "dd if=/dev/zero of=/dev/null bs=1M count=32 status=none"
    stepd = spawn(site.folder / "slurmstepd", "-c", f"read line; {task}; echo; read line")
    for directory in (path, f"{path}/step_0"):
        make_cgroup(site, 2, directory, 1)
    make_cgroup(site, 2, f"{path}/step_0/slurm", 1, [stepd.pid])
    with paused(node.start()):
        print(file=stepd.stdin, flush=True)
        stepd.stdout.readline()
        if not read_in_time:
            stepd.communicate()
        node.cgroups.remove(1)
    io = wait_for(lambda: site.job_if(1, lambda job: job["end"]), "the job's end")["io"]
    assert (io["partial"], io["syscall_write_bytes"] // MIB) == ((False, 32) if read_in_time else (True, 0))


def test_setting_the_clock_does_not_stretch_a_job_even_over_a_restart(site):
    node, stepped = Node(site, 2), site.folder / "stepped"
    node.cgroups.set(1, 1)
    site.env |= {"LD_PRELOAD": str(site.build / "tools/clock_step.so"), "CLOCK_STEP_FILE": str(stepped)}
    site.env["ASAN_OPTIONS"] += ":verify_asan_link_order=0"  # the preloaded library comes before the sanitizer
    began = time.monotonic()
    collector = node.start()
    stepped.touch()
    now = subprocess.run(["date", "+%s"], env=site.env, capture_output=True, check=True).stdout
    assert int(now) > time.time() + 1800
    node.cgroups.set(1, 2)
    collector.stop()
    node.cgroups.set(1, 3)
    node.start().stop()
    stepped.unlink()
    assert node.wait_for_cpu(1, 3)["elapsed_seconds"] <= time.monotonic() - began + 1


def test_jobs_that_have_gone_leave_no_descriptor_or_watch(bare):
    root = bare.folder / "cgroup"
    make_cgroup(bare, 2, "system.slice/slurmstepd.scope/job_0", 1)
    flags = ["--cluster", "lab", "--cgroup-root", root, "--hook-dir", bare.folder / "hooks", "--spool", bare.spool]
    process = bare.start("jobtally-collector", *flags).wait_for_log("watching").process

    def held():
        try:
            infos = [path.read_text() for path in Path(f"/proc/{process.pid}/fdinfo").iterdir()]
            directories = [os.readlink(path) for path in Path(f"/proc/{process.pid}/fd").iterdir()]
        except FileNotFoundError:
            return None
        return sum(info.count("inotify wd") for info in infos), sum(
            "/job_" in directory for directory in directories
        )

    watches, _ = wait_for(held, "a steady look")
    directories = [make_cgroup(bare, 2, f"system.slice/slurmstepd.scope/job_{n}/step_0", 1) for n in range(1, 385)]
    wait_for(lambda: (held() or (0, 0))[1] == 385, "all jobs to be found")
    for directory in directories:
        shutil.rmtree(directory.parent)
    wait_for(lambda: held() == (watches, 1), "all to be let go")


def test_restarts_without_cgroups_count_nothing_twice_and_hide_no_new_work(root, site, spawn):
    node, jobs = Node(site, 2), site.folder / "pbs/mom_priv/jobs"
    put(jobs / "1.pbs1.SC", "")
    os.chown(jobs / "1.pbs1.SC", NOBODY.pw_uid, -1)
    put(jobs / "1.pbs1.JB", "")
    script = "while read n; do while [ $n -gt 0 ]; do n=$((n-1)); done; echo; done"
    options = {"user": NOBODY.pw_uid, "env": {"PBS_JOBID": "1.pbs1"}, "cwd": "/", "start_new_session": True}
    first, second = (spawn("/bin/sh", "-c", script, **options) for _ in range(2))

    def work(process, seconds):
        while kernel_cpu_seconds(process) < seconds:
            print(20000, file=process.stdin, flush=True)
            process.stdout.readline()
        return kernel_cpu_seconds(process)

    def start():
        return node.start("--pbs-home", site.folder / "pbs")

    used = work(first, 0.5)
    for _ in range(3):
        start().stop()
    first.kill()
    first.wait()
    start().stop()
    start()
    used += work(second, 0.2)
    job = node.wait_for_cpu(1, pytest.approx(used, abs=0.021))
    assert 0.5 <= sum(program["cpu_seconds"] for program in job["programs"]) <= used + 0.021


def node_with_a_pbs_job(site):
    node, jobs = Node(site, 2), site.folder / "pbs/mom_priv/jobs"
    put(jobs / "1.pbs1.SC", "")
    os.chown(jobs / "1.pbs1.SC", NOBODY.pw_uid, -1)
    put(jobs / "1.pbs1.JB", "")
    return node


def test_without_cgroups_a_child_that_nobody_waits_for_keeps_its_cpu_time(root, site, spawn):
    node = node_with_a_pbs_job(site)
    script = """if True:
        import os, signal, time
        def spin(seconds):
            while time.process_time() < seconds:
                pass
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        if os.fork() == 0:
            spin(0.5)
            input()
            os._exit(0)
        try:
            os.wait()
        except ChildProcessError:
            spin(0.4)
        time.sleep(600)"""
    options = {"user": NOBODY.pw_uid, "env": {"PBS_JOBID": "1.pbs1"}, "cwd": "/", "start_new_session": True}
    parent = spawn("/usr/bin/python3", "-S", "-c", script, **options)
    node.start("--pbs-home", site.folder / "pbs")
    wait_for(lambda: site.job_if(1, lambda job: (job["cpu"]["used_seconds"] or 0) >= 0.48), "the child's work")
    print(file=parent.stdin, flush=True)
    node.wait_for_cpu(1, pytest.approx(0.5 + 0.4, abs=0.06))


def test_without_cgroups_an_orphan_of_a_parent_that_never_waits_counts_once(root, site, spawn):
    node = node_with_a_pbs_job(site)
    script = """if True:
        import ctypes, os, signal, time
        def spin(seconds):
            while time.process_time() < seconds:
                pass
        ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            parent = os.getpid()
            if os.fork() == 0:
                spin(0.5)
                while os.getppid() == parent:
                    time.sleep(0.1)
            else:
                input()
            os._exit(0)
        os.wait()
        os.wait()
        spin(0.4)
        print(flush=True)
        time.sleep(600)"""
    options = {"user": NOBODY.pw_uid, "env": {"PBS_JOBID": "1.pbs1"}, "cwd": "/", "start_new_session": True}
    reaper = spawn("/usr/bin/python3", "-S", "-c", script, **options)
    collector = node.start("--pbs-home", site.folder / "pbs")
    wait_for(lambda: site.job_if(1, lambda job: (job["cpu"]["used_seconds"] or 0) >= 0.48), "the child's work")
    with paused(collector):  # so that both end between two samples
        print(file=reaper.stdin, flush=True)
        reaper.stdout.readline()
    job = wait_for(lambda: site.job_if(1, lambda job: job["cpu"]["used_seconds"] > 0.8), "the reaper's work")
    assert job["cpu"]["used_seconds"] == pytest.approx(0.5 + 0.4, abs=0.08)
