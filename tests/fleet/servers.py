"""Processes and disks for the fault tests. Those with fixed ports are meant for namespaces of their own."""

import contextlib
import errno
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

from support.site import TOOLS, psql, wait_for

PATIENCE = 300  # seconds, for what must happen
AIM = 6  # seconds to wait for a victim to get to the chosen spot; after that it is struck wherever it is


def happens_within(seconds, condition, pause=0.02):
    """For what only aims a fault, so that no verdict hangs on it. Returns the condition's last value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(pause)
    return value


class Service:
    """A process that can be killed and started again. Its log goes on."""

    def __init__(self, site, name, command, env=None):
        self.name, self.command, self.env = name, list(map(str, command)), site.env | (env or {})
        self.log_path, self.process = site.folder / f"{name}.log", None
        self.start()

    def start(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=self.env, cwd="/", bufsize=0
            )

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def running(self):
        return self.process.poll() is None

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()


class Disk:
    """A small tmpfs."""

    def __init__(self, path, size):
        self.path = path
        path.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size},mode=755", "small", path], check=True)

    def fill(self):
        with (self.path / "ballast").open("ab", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def clear(self):
        (self.path / "ballast").unlink()


class Session:
    """One connection that stays open, and so can hold a lock."""

    def __init__(self, uri):
        self.psql = subprocess.Popen(
            ["psql", "-XAtq", uri], stdin=-1, stdout=-1, stderr=subprocess.DEVNULL, bufsize=0
        )

    def ask(self, sql):
        """The lines of the answer; none if it failed."""
        with contextlib.suppress(BrokenPipeError):
            self.psql.stdin.write(f"{sql};\n\\echo END\n".encode())
        lines = []
        while (line := self.psql.stdout.readline().decode().strip("\n")) not in ("END", ""):
            lines.append(line)
        return lines

    def close(self):
        self.psql.communicate()


class Postgres(Service):
    PORT = 5432

    def __init__(self, site, folder, port=PORT, follows=None, settings=()):
        """With `follows`, it is a standby of the server on that port."""
        self.port, data = port, folder / f"data-{port}"
        data.mkdir(0o700)
        shutil.chown(data, "postgres")
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name))
        as_postgres = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
        # Small WAL files, so that a full disk stops the log too.
        how = ["--username=jobtally", "--auth=trust", "--encoding=UTF8", "--locale=C", "--wal-segsize=1"]
        make = [programs / "initdb", *how]
        if follows:
            make = [programs / "pg_basebackup", "-Rc", "fast", "-d", self.uri(follows, name="standby")]
        subprocess.run([*as_postgres, *make, "--no-sync", "-D", data], check=True, capture_output=True, cwd="/")
        settings = [
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "dynamic_shared_memory_type=sysv",
            "max_wal_size=32MB",
            "shared_buffers=32MB",
            f"port={port}",
            *settings,
        ]
        command = [*as_postgres, programs / "postgres", "-D", data, *(f"-c{each}" for each in settings)]
        super().__init__(site, f"postgres-{port}", command)

    @staticmethod
    def uri(port=PORT, database="postgres", name="check"):
        return f"postgresql://jobtally@127.0.0.1:{port}/{database}?sslmode=disable&gssencmode=disable&application_name={name}"

    @classmethod
    def uri_of_several(cls, ports, name="check"):
        return cls.uri(",127.0.0.1:".join(map(str, ports)), name=name)

    def sql(self, query):
        return psql(self.uri(self.port), query)

    def stop(self):
        """At once, but without leaving shared memory behind."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.communicate()

    def kill(self):
        """The server and all its children at once. They become ours, since we are the namespace's first process."""
        pid = self.process.pid
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        children = list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
        for child in children:
            os.kill(child, signal.SIGKILL)
        super().kill()
        for child in children:
            os.waitpid(child, 0)

    def probes_clients(self):
        """Whether the kernel will ask each client within a minute if it is still there."""
        sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
        timers = [row[5].split(":") for row in sockets if row[1].endswith(f":{self.port:04X}") and row[3] == "01"]
        ticks = [int(left, 16) for kind, left in timers if kind == "02"]  # established, and keep-alive
        return bool(ticks) and max(ticks) <= 60 * os.sysconf("SC_CLK_TCK")

    def bring_up(self):
        def answers():
            if not self.running:  # it gives up if it cannot recover for want of room
                self.start()
            return subprocess.run(["pg_isready", "-q", "-d", self.uri(self.port)]).returncode == 0

        wait_for(answers, "PostgreSQL", PATIENCE)


class Broker(Service):
    """Apache Kafka, which tells its clients to come through the proxy."""

    PORT, PROXY_PORT = 9092, 9192
    ADDRESS = f"127.0.0.1:{PROXY_PORT}"

    def __init__(self, site, jars):
        properties = [
            f"advertised.listeners=PLAINTEXT://{self.ADDRESS}",
            "broker.session.timeout.ms=3000",  # how long it waits for its killed self to time out
            "broker.heartbeat.interval.ms=500",
        ]
        command = [TOOLS / "kafka-broker", "run", jars, site.folder / "kafka", self.PORT, self.PORT + 1]
        super().__init__(site, "broker", command, {"KAFKA_PROPERTIES": "\n".join(properties)})
