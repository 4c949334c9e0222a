"""The runs that `jobtally run` keeps in files, as a user in a container meets them."""

import json
import os
import pty
import pwd
import shutil
import signal
import subprocess
import time

import pytest

from support.site import wait_for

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
