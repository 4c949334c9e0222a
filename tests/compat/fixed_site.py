"""A site whose programs and database see a clock that the test sets, so that no answer depends on the real day."""

import itertools
import os
import re
import shutil
import signal
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path

from support.fixtures import scratch_site
from support.site import psql, wait_for
from support.stand_ins import epoch

NOW = "2026-12-28T12:00:00+00:00"  # when the questions are asked


def server_programs():
    """Debian keeps them off the PATH."""
    return Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))).parent


class FixedPostgres:
    """A PostgreSQL of its own, because the shared one has the real time. Its sites share its clock."""

    def __init__(self, host):
        self.numbers = itertools.count()
        self.clock = host.write("clock", "")
        self.set_time(NOW)
        library = shutil.copy(host.build / "tools/fixed_clock.so", host.folder)  # where the server can read it
        self.env = {"LD_PRELOAD": library, "FIXED_CLOCK": str(self.clock)}
        self.uri = f"postgresql:///postgres?host={host.folder}&user=jobtally"
        self.log = host.folder / "postgres.log"
        owner = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        if owner:
            shutil.chown(host.folder, owner)
        programs, data = server_programs(), host.folder / "data"
        with self.log.open("w") as log:
            how = {"user": owner, "cwd": "/", "stdout": log, "stderr": log}
            flags = ["--no-sync", "--auth=trust", "--username=jobtally", "--encoding=UTF8", "--locale=C"]
            subprocess.run([programs / "initdb", *flags, data], check=True, env={"TZ": "UTC"}, **how)
            flags = ["-D", data, "-k", host.folder, "--listen_addresses=", "--fsync=off"]
            self.process = subprocess.Popen([programs / "postgres", *flags], env=self.env, **how)

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        return subprocess.run(["pg_isready", "--quiet", "--dbname", self.uri]).returncode == 0

    def set_time(self, time):
        os.utime(self.clock, (epoch(time), epoch(time)))

    @contextmanager
    def site(self, build, inputs):
        """A site with an empty database, and with the files of the archive `inputs` in its directory."""
        name = f"site{next(self.numbers)}"
        psql(self.uri, f"CREATE DATABASE {name}")
        with scratch_site(build) as site:
            site.env |= self.env
            site.env["JOBTALLY_DATABASE"] = self.uri.replace("/postgres?", f"/{name}?")
            site.env["ASAN_OPTIONS"] += ":verify_asan_link_order=0"
            with tarfile.open(inputs) as archive:
                for member in archive:
                    path = site.folder / member.name
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(archive.extractfile(member).read())
                    path.chmod(member.mode)
            yield site


@contextmanager
def fixed_postgres(plain_build):
    with scratch_site(plain_build) as host:
        postgres = FixedPostgres(host)
        try:
            wait_for(postgres.is_ready, "PostgreSQL")
            yield postgres
        finally:
            postgres.process.send_signal(signal.SIGQUIT)
            postgres.process.wait()


def portable(site, text):
    """Replaces what differs between test runs: the directory, and random pseudonyms."""
    text = text.replace(str(site.folder), "/var/lib/jobtally")
    return re.sub(r"former-[0-9a-f]{10}", "former-0123456789", text)
