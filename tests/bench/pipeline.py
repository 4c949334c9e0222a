"""What the benchmarks of ingest and of reports share."""

import os
import subprocess
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from support.fixtures import scratch_site
from support.fleet import RATES

HOUR = 3600
STRETCH = 4 * HOUR


def cpu_seconds(pid):
    """Of the process, and of the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def show(what, figure, target=None, met=None):
    verdict = "" if target is None else f"  target {target}: {'met' if met else 'MISSED'}"
    print(f"{what:<66}{figure:>12}{verdict}", flush=True)


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def recent_stretch(hours):
    """The start of a stretch, at least that long ago."""
    return int(time.time() - hours * HOUR) // STRETCH * STRETCH


class Pipeline:
    """A site with a PostgreSQL server of its own, so that all of that server's CPU time is ours."""

    def __init__(self, site):
        self.site = site
        site.call("init")
        site.env["JOBTALLY_DATABASE"] = site.json("local", "status")["uri"]
        assert site.sql("SHOW fsync") == site.sql("SHOW synchronous_commit") == "on"
        self.postmaster = int(site.sql("SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)"))
        site.call("rates", "load", RATES, "--from", "2020-01-01")

    def postgres_seconds(self):
        while True:
            children = Path(f"/proc/{self.postmaster}/task/{self.postmaster}/children")
            try:
                pids = children.read_text()
                total = sum(map(cpu_seconds, [self.postmaster, *pids.split()]))
                if pids == children.read_text():  # or one may be counted twice
                    return total
            except (FileNotFoundError, ProcessLookupError):
                pass

    def once(self, *flags):
        """Runs ingest to its end. Returns wall seconds, its CPU seconds, PostgreSQL's, and its peak in MB."""
        before, began = self.postgres_seconds(), time.monotonic()
        usage = self.site.folder / "usage"  # a child of this process would inherit its peak
        under = ["/usr/bin/time", "-f", "%U %S %M", "-o", usage, self.site.program("jobtally-ingest")]
        subprocess.run([*under, *flags], env=self.site.env, check=True)
        wall = time.monotonic() - began
        self.site.sql("CHECKPOINT")
        user, system, peak = map(float, usage.read_text().split())
        return wall, user + system, self.postgres_seconds() - before, peak * 1024 / 1e6

    def number(self, query):
        return float(self.site.sql(query) or 0)


@contextmanager
def pipeline(build):
    with scratch_site(build) as site:
        try:
            yield Pipeline(site)
        finally:
            del site.env["JOBTALLY_DATABASE"]  # so that the server is stopped


def peak_mb(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def show_growth(work, **figures):
    """Each is a pair: at a tenth of the size, and at the full size."""
    times = work[1] / work[0]
    for what, (small, large) in figures.items():
        name = f"Growth of {what.replace('_', ' ')} with {times:.1f} times the values"
        show(name, f"{large / small:.1f}", "no faster", large / small <= times)
