"""One installation of jobtally in a scratch folder, and ways to run its programs."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / "tests/tools"
# Debian's psql on the PATH is a Perl script that takes longer to start than most queries take to run.
PSQL = max(Path("/usr/lib/postgresql").glob("*/bin/psql"), default="psql")
MIB = 1 << 20
GIB = 1 << 30


def wait_for(condition, what, seconds=60):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def psql(uri, query):
    done = subprocess.run(
        [PSQL, "-XAtq", "-v", "ON_ERROR_STOP=1", uri, "-c", query],
        capture_output=True,
        text=True,
        env={"PATH": os.environ["PATH"], "PGOPTIONS": "-c search_path=jobtally", "PGCLIENTENCODING": "UTF8"},
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout.strip()


class Daemon:
    """A process of ours whose output goes to a file."""

    def __init__(self, command, log, env=None):
        self.log_path = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                list(map(str, command)), stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=env
            )

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, text):
        wait_for(lambda: text in self.log or self.process.poll() is not None, f"{text!r} in {self.log_path}")
        assert text in self.log
        return self

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(30) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()


class Site:
    def __init__(self, build, folder):
        self.build = build
        self.folder = folder
        self.home = folder / "home"
        self.spool = folder / "spool"
        self.spool.mkdir()
        self.workload = str(build / "tools/workload")
        if build.name == "sanitized":  # a workload's appetite must not depend on the build
            self.workload = str(build.parent / "tools/workload")
        self.daemons = []
        shutil.copy(ROOT / "tests/support/known-leaks", folder)  # where other users can read it too
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "TZ": "UTC",
            "JOBTALLY_HOME": str(self.home),
            "ASAN_OPTIONS": f"log_path={folder}/sanitizer",
            "LSAN_OPTIONS": f"suppressions={folder}/known-leaks:print_suppressions=0",
            "UBSAN_OPTIONS": f"log_path={folder}/sanitizer:print_stacktrace=1",
        }

    def program(self, name="jobtally"):
        return str(self.build / "bin" / name)

    def call(self, *arguments, program="jobtally", status=0, under=(), env=None, **options):
        """Runs a program to its end, and checks its exit status unless that is None."""
        options.setdefault("input", "")
        done = subprocess.run(
            [*map(str, under), self.program(program), *map(str, arguments)],
            capture_output=True,
            text=True,
            errors="surrogateescape",
            env=self.env | (env or {}),
            timeout=180,
            **options,
        )
        assert status is None or done.returncode == status, done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.call(*arguments, "--format", "json", **options).stdout)

    def job_if(self, job_id, condition=lambda job: True):
        done = self.call("job", job_id, "--format", "json", status=None)
        job = json.loads(done.stdout) if done.returncode == 0 else None
        return job if job and condition(job) else None

    def measure(self, *command, flags=(), **options):
        """The JSON report of `jobtally run`."""
        report = self.folder / "report.json"
        self.call("run", "--report", report, *flags, "--", *command, **options)
        return json.loads(report.read_text())

    def ingest(self, *arguments, **options):
        return self.call("--once", "--spool", self.spool, *arguments, program="jobtally-ingest", **options)

    def spawn(self, *command):
        self.daemons.append(Daemon(command, self.folder / f"daemon-{len(self.daemons)}.log", self.env))
        return self.daemons[-1]

    def start(self, program, *arguments, under=()):
        return self.spawn(*under, self.program(program), *arguments)

    def write(self, name, text):
        path = self.folder / name
        path.write_text(text)
        return path

    def sql(self, query):
        return psql(self.env["JOBTALLY_DATABASE"], query)

    def close(self):
        for daemon in self.daemons:
            daemon.kill()
        for _ in range(3):  # on a busy disk, its last checkpoint can outlast pg_ctl's patience
            if self.call("local", "stop", status=None).returncode == 0:
                break
        findings = [path.read_text() for path in self.folder.glob("sanitizer.*")]
        findings += [daemon.log for daemon in self.daemons if "runtime error: " in daemon.log]  # UBSan's
        assert not findings, findings[0]
