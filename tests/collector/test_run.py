"""`jobtally run`, against what the kernel and arithmetic say."""

import json
import os
import pty
import pwd
import re
import select
import signal
import subprocess
import sys

import pytest

from support.site import MIB, wait_for

USER = pwd.getpwuid(os.geteuid()).pw_name


@pytest.mark.parametrize("workload", ["spin 0.2", "children 3000", "orphan 0.7", "parallel 3 1.5"])
def test_cpu_time_agrees_with_a_cgroup(site, cpu_cgroup, workload):
    procs, kernel_seconds = cpu_cgroup
    job = site.measure("sh", "-c", f"echo $$ >{procs} && exec {site.workload} {workload}")
    assert kernel_seconds() >= 0.2
    assert job["cpu"]["used_seconds"] == pytest.approx(kernel_seconds(), abs=0.01 * kernel_seconds() + 0.020)


@pytest.mark.parametrize(("mode", "seconds"), [("spin", 0.2), ("orphan", 0.5), ("unreaped", 0.5)])
def test_cpu_time_agrees_with_the_commands_own_clock(site, mode, seconds):
    job = site.measure(site.workload, mode, seconds)
    assert job["cpu"]["used_seconds"] == pytest.approx(seconds, abs=0.01 * seconds + 0.020)


@pytest.mark.parametrize("delay", [0, 3.3])
def test_memory_held_for_a_moment_is_seen(site, delay):
    job = site.measure(site.workload, "hold", 400, 0.3, delay)
    assert job["memory"]["peak_bytes"] == pytest.approx(400 * MIB, rel=0.1)
    assert job["memory"]["upper_bound_bytes"] >= 400 * MIB


def test_page_cache_is_not_need_and_storage_traffic_is_counted(site):
    path = site.folder / "data"
    written = site.measure(site.workload, "write", path, 400)
    # The kernel may evict part of the file at any time, so it is asked how much the mapping had to fetch.
    counters = site.folder / "counters"
    script = '"$0" map "$1" 0.5; while read -r line; do echo "$line"; done </proc/$$/io >"$2"'
    mapped = site.measure("sh", "-c", script, site.workload, path, counters)
    fetched = int(dict(line.split(": ") for line in counters.read_text().splitlines())["read_bytes"])
    read = site.measure(site.workload, "reread", path)
    assert written["memory"]["peak_bytes"] < 50 * MIB
    assert mapped["memory"]["peak_bytes"] < 50 * MIB
    assert written["io"]["write_bytes"] == pytest.approx(400 * MIB, rel=0.02)
    assert read["io"]["read_bytes"] == pytest.approx(400 * MIB, rel=0.02)
    assert mapped["io"]["read_bytes"] == pytest.approx(fetched, abs=MIB)


def test_a_copy_between_devices_is_not_storage_traffic(site):
    io = site.measure("dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=100", "status=none")["io"]
    assert io["syscall_write_bytes"] == 100 * MIB
    assert io["syscall_read_bytes"] == pytest.approx(100 * MIB, abs=64 * 1024)
    assert io["write_bytes"] < 64 * 1024  # the kernel may write down when dd was last read


@pytest.mark.parametrize("mode", ["share", "inherit"])
def test_memory_that_eight_ranks_share_counts_once(site, mode):
    assert 360 * MIB < site.measure(site.workload, mode, 8, 400, 1)["memory"]["peak_bytes"] < 600 * MIB


def test_memory_that_ranks_do_not_share_adds_up(site):
    command = f"for i in 1 2 3; do {site.workload} hold 100 3 0 & done; wait"
    assert site.measure("sh", "-c", command)["memory"]["peak_bytes"] == pytest.approx(300 * MIB, rel=0.1)


# Its argument says who writes to the inherited array. It prints the kernel's sum, which it takes once all have
# written, and it ends a second later.
FORKS = """
import multiprocessing, os, re, sys, time
array, workers = bytearray(b"x") * (400 << 20), []
written = multiprocessing.Barrier(4)

def work(role):
    if role in sys.argv[1]:
        array[::4096] = bytes(len(array) // 4096)
    written.wait()

def worker():
    work("workers")
    written.wait()

for _ in range(3):
    workers.append(multiprocessing.get_context("fork").Process(target=worker))
    workers[-1].start()
work("parent")
rollups = [open(f"/proc/{pid}/smaps_rollup").read() for pid in (os.getpid(), *(w.pid for w in workers))]
print(sum(int(re.search(r"Pss_Anon: +(\\d+)", text)[1]) << 10 for text in rollups))
time.sleep(1)
written.wait()
"""


@pytest.mark.parametrize(("writers", "arrays"), [("workers", 4), ("parent", 2), ("nobody", 1)])
def test_inherited_memory_adds_up_once_it_is_written_to(site, writers, arrays):
    kernels = int(site.call("run", "--", sys.executable, "-c", FORKS, writers).stdout)
    assert kernels == pytest.approx(arrays * 400 * MIB, rel=0.1)
    assert site.json("job", 1)["memory"]["peak_bytes"] == pytest.approx(kernels, rel=0.1)
    if arrays == 1:
        assert re.search(r"peak \d+ MiB as polled, at most 1\.6\d* GiB", site.call("job", 1).stdout)


@pytest.mark.plain_build
def test_forks_that_fault_without_copying_do_not_keep_it_reading(site):
    """Without a budget, it would read the sizes of 1.6 GiB ten times a second."""
    script = """if True:
        import mmap, os, time
        def wrappers_time(): return int(open(f"/proc/{wrapper}/stat").read().split()[14])
        array, wrapper, end = bytearray(b"x") * (400 << 20), os.getppid(), time.time() + 20
        is_parent = all(os.fork() for _ in range(3))
        while time.time() < end:
            with mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE) as scratch:
                scratch.write(bytes(1 << 20))
            time.sleep(0.01)
        if is_parent: print(wrappers_time())"""
    ticks = int(site.call("run", "--", sys.executable, "-c", script).stdout)
    assert ticks / os.sysconf("SC_CLK_TCK") < 0.8
    assert site.json("job", 1)["memory"]["peak_bytes"] < 500 * MIB


def test_programs_add_up_to_the_whole_although_their_processes_are_short(site):
    job = site.measure("sh", "-c", f"for _ in $(seq 40); do {site.workload} spin 0.03; done")
    used = {program["name"]: program["cpu_seconds"] for program in job["programs"]}
    assert sum(used.values()) == pytest.approx(job["cpu"]["used_seconds"], abs=0.02)
    assert used["(unnamed)"] + used.get("workload", 0) >= 40 * 0.03


@pytest.mark.plain_build
def test_it_costs_under_one_percent_of_a_core(site):
    """The command reads its wrapper's CPU clock as a 20 s job goes by, beside eight ranks that share memory."""
    script = f"""
        {site.workload} share 8 400 24 &
        sleep 3; cut -d' ' -f1 /proc/$PPID/schedstat; sleep 20; cut -d' ' -f1 /proc/$PPID/schedstat; wait"""
    before, after = map(int, site.call("run", "--", "sh", "-c", script).stdout.split())
    assert 0 < (after - before) / 20e9 < 0.01


def test_a_process_that_lives_on_is_noted(site):
    stop = site.folder / "stop"
    waits = f"until [ -e {stop} ] || [ ! -e {site.folder} ]; do sleep 0.1; done"
    left = site.measure("sh", "-c", f"nohup sh -c '{waits}' >/dev/null 2>&1 &")
    stop.touch()
    assert "left a process running" in " ".join(left["notes"])
    assert "left a process running" in site.call("job", 1).stdout
    assert site.measure("sh", "-c", "sleep 0.2 & wait")["notes"] == []


def test_streams_and_exit_status_pass_through(site):
    done = site.call("run", "--", "sh", "-c", "cat; echo oops >&2; exit 7", input="data\n", status=7)
    assert done.stdout == "data\n"
    assert done.stderr.startswith("oops\nVerdict ")
    assert f'\nJob      1 "sh", {USER} on local: failed (exit code 7)\n' in done.stderr


def test_the_command_inherits_no_descriptor_or_signal_state_of_ours(site):
    probe = ["sh", "-c", "ls /proc/$$/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status"]
    ignoring = ["env", "--ignore-signal=USR1,CHLD"]
    direct = subprocess.run([*ignoring, *probe], input="", capture_output=True, text=True)
    assert site.call("run", "--", *probe, under=ignoring).stdout == direct.stdout


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_a_signal_reaches_the_command_and_ends_the_wrapper_the_same_way(site, number):
    report = site.folder / "report.json"
    script = "echo ready; exec sleep 60"
    wrapper = site.spawn(
        "env", "--default-signal", site.program(), "run", "--report", report, "--", "sh", "-c", script
    ).wait_for_log("ready")
    wrapper.process.send_signal(number)
    assert wrapper.process.wait(30) == -number
    assert json.loads(report.read_text())["exit_signal"] == number


def test_a_command_may_handle_the_signal(site):
    script = "trap 'exit 42' TERM; echo ready; while :; do sleep 0.1; done"
    wrapper = site.start("jobtally", "run", "--", "sh", "-c", script).wait_for_log("ready")
    wrapper.process.terminate()
    assert wrapper.process.wait(30) == 42


@pytest.mark.parametrize("leaves_the_group", [False, True])
def test_ctrl_c_reaches_the_command_once(site, leaves_the_group):
    script = (
        "import signal as s, sys; s.pthread_sigmask(s.SIG_BLOCK, [2]); print('ready', flush=True)\n"
        "sys.exit(10 + bool(s.sigtimedwait([2], 20)) + bool(s.sigtimedwait([2], 1)))"
    )
    if leaves_the_group:  # as timeout(1) does
        script = f"import os; os.setpgid(0, 0); {script}"
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(site.program(), ["jobtally", "run", "--", sys.executable, "-c", script], site.env)
    with open(terminal, closefd=False) as screen:
        assert "this is job 1" in screen.readline()
        assert screen.readline() == "ready\n"
    os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 11
    os.close(terminal)


def test_its_own_failures_have_envs_statuses(site):
    assert "No such file" in site.call("run", "--", "/no/such/program", status=127).stderr
    assert "Permission denied" in site.call("run", "--", site.write("plain", ""), status=126).stderr
    marker = site.folder / "ran"
    for flags in (["--cpus", "0"], ["--nmae", "x"], ["--report", "/no/such/directory/r"], ["--job", "../x"]):
        site.call("run", *flags, "--", "touch", marker, status=125)
    assert not marker.exists()
    assert site.json("jobs")["jobs"] == []


def test_the_stored_job_is_the_reported_one(site):
    site.call("rates", "load", site.write("rates.ini", "[class default]\nweight = 1.5\n"))
    reported = site.measure("sleep", "0.3", flags=["--name", "nap", "--cpus", "4"])
    assert site.json("job", reported["job_id"]) == reported
    assert (reported["origin"], reported["name"], reported["provisional"]) == ("self", "nap", False)
    assert reported["charge"]["charged_hours"] == pytest.approx(4 * reported["elapsed_seconds"] * 1.5 / 3600)
    assert int(site.sql("SELECT sum(charged_us) FROM ledger")) == round(6e6 * reported["elapsed_seconds"])


def test_cpus_default_to_what_the_process_may_use(site):
    one = min(os.sched_getaffinity(0))
    assert site.measure("true", under=["taskset", "-c", one])["allocated"]["cpus"] == 1


def test_without_postgresql_it_still_reports(bare, namespaces):
    hidden = 'mount -t tmpfs none /usr/lib/postgresql && PATH=/usr/bin:/bin exec "$@"'
    under = ["unshare", "--mount", "sh", "-c", hidden, "-"]
    done = bare.call("run", "--", bare.workload, "spin", 0.2, under=under)
    assert done.stderr.startswith("Verdict ")
    assert f'\nJob      1 "workload", {USER} on local: completed' in done.stderr
    assert not (bare.home / "postgres").exists()
    assert bare.call("job", 1, under=under).stdout == done.stderr
    bare.call("init")  # with PostgreSQL, later
    assert [job["job_id"] for job in bare.json("jobs")["jobs"]] == ["1"]


def test_a_home_that_cannot_be_written_does_not_stop_the_command(bare):
    done = bare.call("run", "--", "echo", "hello", env={"JOBTALLY_HOME": "/proc/none"})
    assert done.stdout == "hello\n"
    assert "cannot use the directory /proc/none" in done.stderr
    assert "completed" in done.stderr


def test_ranks_with_one_id_make_one_job_and_start_no_database(bare):
    ranks = [
        bare.spawn(
            "env", f"JOBTALLY_HOST={host}", bare.program(), "run", "--job", "mpi", "--cpus", 1, "--", *command
        )
        for host, command in (("main1", [bare.workload, "spin", 0.6]), ("sub1", [bare.workload, "spin", 0.3]))
    ]
    assert [(rank.process.wait(30), rank.log) for rank in ranks] == [(0, "")] * 2
    job = bare.json("job", "mpi")
    used = {node["host"]: node["cpu"]["used_seconds"] for node in job["nodes"]}
    assert used == pytest.approx({"main1": 0.6, "sub1": 0.3}, abs=0.03)
    assert job["allocated"]["cpus"] == 2
    assert not (bare.home / "postgres").exists()


def test_a_job_can_be_looked_at_while_it_runs(site):
    wrapper = site.start("jobtally", "run", "--", "sleep", "60")
    job = wait_for(lambda: site.job_if(1), "the running job")
    assert (job["state"], job["provisional"], job["end"]) == ("running", True, None)
    wrapper.process.terminate()
    wrapper.process.wait(30)
    assert site.json("job", 1)["state"] == "cancelled"


def test_a_name_stays_text_on_the_terminal(site):
    report = site.call("run", "--name", "a\x1b[2J\nb\udce9\u202e", "--", "true").stderr
    assert '"a\\x1b[2J\\x0ab\ufffd\\u202e"' in report
    assert site.json("job", 1)["name"] == "a\x1b[2J\nb\ufffd\u202e"
    assert "\x1b" not in site.call("jobs").stdout


def test_a_run_whose_wrapper_was_killed_ends_at_its_last_sample(site):
    wrapper = site.start("jobtally", "run", "--", "sh", "-c", "while kill -0 $PPID; do sleep 0.1; done")
    wait_for(lambda: site.job_if(1), "the running job")
    wrapper.process.send_signal(signal.SIGSTOP)
    os.waitpid(wrapper.process.pid, os.WUNTRACED)
    running = site.json("job", 1)
    wrapper.kill()
    (job,) = site.json("jobs")["jobs"]
    assert (job["provisional"], job["state"], job["elapsed_seconds"]) == (False, None, running["elapsed_seconds"])


def test_closed_streams_stay_closed_and_cost_nothing(site):
    closed = ["sh", "-c", 'exec "$@" <&- 2>&-', "-"]
    done = site.call(
        "run", "--", "sh", "-c", "test -e /proc/$$/fd/0 || test -e /proc/$$/fd/2 || echo closed", under=closed
    )
    assert done.stdout == "closed\n"
    assert site.json("job", 1)["state"] == "completed"


def test_a_reader_sees_the_end_when_the_command_closes_its_output(site):
    command = [site.program(), "run", "--", "sh", "-c", "exec >&-; read line"]
    with subprocess.Popen(command, env=site.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as wrapper:
        assert select.select([wrapper.stdout], [], [], 20)[0]
        assert (wrapper.stdout.read(), wrapper.poll()) == (b"", None)


def test_a_child_from_before_does_not_count(site):
    before = ["sh", "-c", f'{site.workload} spin 0.3 & exec "$@"', "-"]
    assert site.measure("sleep", "1", under=before)["cpu"]["used_seconds"] < 0.05


def test_inside_a_batch_job_it_starts_no_database(bare):
    assert "jobtally:" not in bare.call("run", "--", "true", env={"SLURM_JOB_ID": "5"}).stderr
    assert not (bare.home / "postgres").exists()
