"""The runs that `jobtally run` keeps in files, as a user in a container meets them."""

import json
import os
import pty
import pwd
import re
import shutil
import signal
import subprocess
import time
from datetime import datetime

import pytest

from support.records import PROGRAM_CPU, Subject, drop
from support.site import MIB, wait_for

NAMELESS = next(uid for uid in range(54321, 60000) if uid not in {entry.pw_uid for entry in pwd.getpwall()})
OUTLIVES_NOBODY = ["sh", "-c", "while kill -0 $PPID; do sleep 0.1; done"]
ELSEWHERE = {"JOBTALLY_HOST": "another-container"}


@pytest.fixture
def files(bare):
    """A site in which `run` makes no database, as inside a batch job."""
    bare.env["SLURM_JOB_ID"] = "1"
    return bare


@pytest.fixture
def nameless(bare, root):
    """What runs a command as a uid that has no user name."""
    shutil.copytree(bare.build / "bin", bare.folder / "bin")
    bare.build = bare.folder
    os.chown(bare.folder, NAMELESS, NAMELESS)
    return ["setpriv", f"--reuid={NAMELESS}", f"--regid={NAMELESS}", "--clear-groups"]


@pytest.mark.plain_build
def test_a_uid_without_a_name_gets_its_report_and_keeps_its_run(bare, nameless):
    report = json.loads(bare.call("run", "--format", "json", "--", "true", under=nameless).stderr)
    assert (report["user"], report["state"]) == (str(NAMELESS), "completed")
    assert bare.json("job", 1, under=nameless) == report
    assert f"uid {NAMELESS}, which has no user name" in bare.call("init", under=nameless, status=1).stderr


@pytest.mark.plain_build
def test_such_a_uid_keeps_its_run_with_the_home_that_docker_gives_it(bare, nameless):
    del bare.env["JOBTALLY_HOME"]
    bare.env |= {"HOME": "/", "TMPDIR": str(bare.folder)}
    report = json.loads(bare.call("run", "--format", "json", "--", "true", under=nameless).stderr)
    assert bare.json("job", 1, under=nameless) == report
    home = bare.folder / f"jobtally-{NAMELESS}"
    assert home.stat().st_mode & 0o777 == 0o700

    os.chown(home, NAMELESS + 1, 0)
    for directory in (home, home / "runs"):
        directory.chmod(0o777)
    assert "may not be kept" in bare.call("run", "--", "true", under=nameless).stderr
    assert not (home / "runs/2").exists()


def start_run(site):
    wrapper = site.start("jobtally", "run", "--", *OUTLIVES_NOBODY)
    wait_for(lambda: site.job_if(1), "the running job")
    return wrapper


def age_files(site, seconds):
    for path in [*site.home.glob("runs/1/*"), *site.home.glob("spool/*.open")]:
        os.utime(path, (time.time() - seconds,) * 2)


def test_a_killed_run_has_ended_for_another_container_on_the_machine(files):
    wrapper = start_run(files)
    wrapper.process.send_signal(signal.SIGSTOP)
    os.waitpid(wrapper.process.pid, os.WUNTRACED)
    age_files(files, 3600)
    suspended = files.json("job", 1, env=ELSEWHERE)
    assert suspended["state"] == "running"
    age_files(files, 0)
    wrapper.kill()
    job = files.json("job", 1, env=ELSEWHERE)
    assert (job["state"], job["provisional"], job["elapsed_seconds"]) == (None, False, suspended["elapsed_seconds"])


def test_a_run_of_another_machine_ends_once_it_has_long_been_silent(files):
    """There, a wrapper that lives may hold a lock that cannot be seen here."""
    start_run(files).kill()
    (marker,) = files.home.glob("spool/*.open")
    with open("/proc/sys/kernel/random/boot_id") as boot:
        marker.write_text(marker.read_text().replace(boot.read().strip(), "0a1b2c3d-0000-4000-8000-000000000000"))
    age_files(files, 60)
    assert files.json("job", 1, env=ELSEWHERE)["state"] == "running"
    age_files(files, 180)
    ended = files.json("job", 1, env=ELSEWHERE)
    assert (ended["state"], ended["provisional"]) == (None, False)
    assert [path.name for path in files.home.glob("runs/1/*")] == [f"{marker.stem}.jtr"]
    files.call("init")
    assert [job["end"] for job in files.json("jobs")["jobs"]] == [ended["end"]]


def test_a_terminal_is_told_the_id_before_the_command_starts(files):
    terminal, stream = pty.openpty()
    command = [files.program(), "run", "--", "sh", "-c", "echo started >&2; read line"]
    with subprocess.Popen(command, env=files.env, stdin=subprocess.PIPE, stderr=stream), open(terminal) as screen:
        lines = screen.readline(), screen.readline()
    os.close(stream)
    assert lines == ("jobtally: this is job 1; see it meanwhile with: jobtally job 1\n", "started\n")


def test_a_running_runs_figures_do_not_wait_for_a_shipment(files):
    """Nor for a sample: after the first 30 s, the next is five minutes away. A kill loses none of them."""
    files.env |= {"JOBTALLY_INTERVAL": "5m", "JOBTALLY_SHIP_INTERVAL": "10m"}
    work = f"sleep 32; {files.workload} spin 0.5; {files.workload} hold 100 1 0"
    wrapper = files.start("jobtally", "run", "--", "sh", "-c", f"{work}; echo done; {OUTLIVES_NOBODY[2]}")
    wrapper.wait_for_log("done")
    done_at = time.time()
    job = wait_for(lambda: files.job_if(1, lambda job: started(job) + job["elapsed_seconds"] > done_at), "news", 15)
    assert job["cpu"]["used_seconds"] >= 0.5
    assert job["memory"]["peak_bytes"] == pytest.approx(100 * MIB, rel=0.1)
    wrapper.kill()
    files.call("init")
    (stored,) = files.json("jobs")["jobs"]
    assert stored["elapsed_seconds"] >= job["elapsed_seconds"]
    assert stored["memory"]["peak_bytes"] == job["memory"]["peak_bytes"]


def test_the_ranks_of_a_large_job_do_not_each_replace_a_file_every_few_seconds(files):
    """They share one directory, on a file system that everyone uses."""

    def start(rank):
        under = ["env", f"PMI_RANK={rank}"]
        files.start("jobtally", "run", "--job", f"rank{rank}", "--", *OUTLIVES_NOBODY, under=under)

    start(32)
    wait_for(lambda: files.job_if("rank32"), "its first records")
    start(31)
    wait_for(lambda: files.job_if("rank31", lambda job: job["elapsed_seconds"] > 5), "two previews", 20)
    assert [path.parent.name for path in files.home.glob("runs/*/*.recent.jtr")] == ["rank31"]


def started(job):
    return datetime.fromisoformat(job["start"]).timestamp()


DAY = 86400
MARCH_1 = 1772323200


def keep_run(site, job, start, seconds, busy=1.0, written=None, **facts):
    """Leaves the files of a run that was measured then, on 2 cores."""
    facts = {"cpus": 2, "cores": 2, "exit_code": 0, "memory_limit_bytes": 800 * MIB} | facts
    records = Subject(job, "box", "local", token=start, own=True).steady(
        start, seconds, busy, seconds * MIB, **facts
    )
    for folder in (site.home / "spool", site.home / f"runs/{job}"):
        folder.mkdir(parents=True, exist_ok=True)
        drop(folder, records)
    os.utime(folder, (written or start + seconds,) * 2)


@pytest.fixture
def week(files):
    """Ids are not in the order of time, one is used twice, and one directory was copied later."""
    keep_run(files, 1, MARCH_1 + 100, 400, 2, name="Größe", written=MARCH_1 + 9 * DAY)
    keep_run(files, "case", MARCH_1 + DAY - 100, 200, 0.1, name="solver")
    keep_run(files, 10, MARCH_1 + 2 * DAY, 600, 1.5, name="mesh", exit_code=3)
    keep_run(files, "case", MARCH_1 + 3 * DAY, 100, 1.9, name="solver")
    keep_run(files, 9, MARCH_1 + 4 * DAY, 300, 1.8, name="Solver 10")
    return files


@pytest.fixture(params=["bin", pytest.param("portable", marks=pytest.mark.plain_build)])
def ask(request, week):
    """Asks the full or the static program."""
    program = f"../{request.param}/jobtally"
    return lambda *words, **options: week.call(*words, program=program, **options)


LISTS = {
    "": "9 case 10 case 1",
    "--limit 1": "9",
    "--order asc --limit 2": "1 case",
    "--sort elapsed": "10 1 9 case case",
    "--sort cpu_efficiency --order asc": "case 10 9 case 1",
    "--sort memory_efficiency --limit 2": "10 1",
    "--state failed,timeout": "10",
    "--search SOLV": "9 case case",
    "--search GRÖ": "1",
    "--search 10": "9 10",
    "--finding low_cpu": "case",
    "--finding silent_node": "",
    "--from 2026-03-02 --to 2026-03-03": "case",
    "--to 2026-03-03": "case 1",
    "--period 2026-02": "",
    "--cluster local --limit 3": "9 case 10",
    "--cluster viper": "",
    "--user someone-else": "",
    "--account physics": "",
}


def test_without_a_database_runs_are_listed_as_a_database_lists_them(week, ask):
    answers = {flags: json.loads(ask("jobs", *flags.split(), "--format", "json").stdout) for flags in LISTS}
    assert {flags: " ".join(job["job_id"] for job in page["jobs"]) for flags, page in answers.items()} == LISTS
    commands = [["jobs"], ["jobs", "--format", "csv"], ["job", "last"], ["compare", 1, "last", "case"]]
    commands += [["job", "last", "--format", "html"], ["jobs", "--cursor", answers["--limit 1"]["next_cursor"]]]
    shown = [ask(*command) for command in commands]
    assert [done.stderr for done in shown] == [""] * len(commands)
    assert not (week.home / "postgres").exists()
    week.call("init")
    assert {flags: week.json("jobs", *flags.split()) for flags in LISTS} == answers
    assert [week.call(*command).stdout for command in commands] == [done.stdout for done in shown]


def test_without_a_database_runs_are_found_and_compared(ask):
    def answer(*words):
        return json.loads(ask(*words, "--format", "json").stdout)

    assert answer("job", "last")["job_id"] == "9"
    assert answer("job", "last", "--at", "2026-03-02T12:00")["elapsed_seconds"] == 200
    assert answer("job", "last", "--at", "2026-03-03T00:00")["job_id"] == "10"
    assert "has no job that had started by then" in ask("job", "last", "--at", "2026-02-01", status=1).stderr
    assert "there is no job 7" in ask("compare", 1, 7, status=1).stderr
    ask("jobs", "--sort", "colour", status=2)
    comparison = answer("compare", 1, "case")
    assert (comparison["fastest"], [job["speedup"] for job in comparison["jobs"]]) == ("case", [0.25, 1])


def test_the_last_job_is_found_without_reading_old_runs(week):
    (week.home / "runs/10/damaged.jtr").write_text("not a record")
    os.utime(week.home / "runs/10", (MARCH_1 + 2 * DAY,) * 2)
    assert week.call("job", "last").stderr == ""
    assert "left out" in week.call("jobs").stderr


def test_the_last_job_may_be_one_that_the_database_does_not_have_yet(site):
    site.call("run", "--", "true")
    site.start("jobtally", "run", "--", *OUTLIVES_NOBODY)
    job = wait_for(lambda: site.job_if("last", lambda job: job["job_id"] == "2"), "the running job")
    assert job["state"] == "running"


def test_a_job_that_is_called_last_can_still_be_named(files):
    files.call("run", "--job", "last", "--", "true")
    files.call("run", "--", "true")
    assert [files.json("job", name)["job_id"] for name in ("last", "raw:last")] == ["1", "last"]


def test_own_runs_do_not_pass_for_the_list_of_a_database_that_is_down(week):
    down = {"JOBTALLY_DATABASE": f"host={week.folder}/none"}
    assert week.call("jobs", env=down, status=1).stdout == ""
    assert "from their files" in week.call("job", "last", env=down).stderr


def test_the_chart_of_programs_adds_up_to_the_whole(files):
    rates = {(PROGRAM_CPU, 0): 0.25e6, (PROGRAM_CPU, 1): 0.125e6}
    keep_run(files, 1, MARCH_1, 80, 1, programs="gzip,head", rates=rates)
    chart = re.search("The busiest programs.*?</figure>", files.call("job", 1, "--format", "html").stdout)[0]
    assert re.findall(">([^<]+)<", chart)[:3] == ["gzip", "head", "(the rest)"]
    bars = [float(right) - float(left) for left, right in re.findall(r'd="M([\d.]+),[\d.]+H([\d.]+)V', chart)]
    assert [80 * bar / sum(bars) for bar in bars] == pytest.approx([20, 10, 50], abs=0.2)
