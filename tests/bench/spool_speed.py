"""spool_speed.py BUILD [SECONDS [KIND...]]: other jobs' wait, and ingest's memory, beside each kind of costly file.

One user's files are put in the spool of a running ingest, which stores, derives, compacts and downsamples them, for
that many seconds at most. All the while another user's small jobs arrive, one at a time. It needs root, to give the
files their owners.
"""

import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from pipeline import cpu_seconds, peak_mb, pipeline, show

from support import costly_files as costly
from support.records import drop

NOBODY = 65534
WAIT_MAX, MEMORY_MAX_MB = 5, 200
GIVE_UP = 30
HAS_WORK = """
    SELECT EXISTS (SELECT FROM unsettled WHERE owner = 'nobody' AND (due_at <= now() OR attempts > 0))
        OR EXISTS (TABLE unmerged_chunk) OR EXISTS (SELECT FROM segment WHERE detailed_since IS NOT NULL)"""


@dataclass
class Cost:
    wait: float = 0
    work: float = 0  # the most CPU time of ingest and PostgreSQL during one wait; other load does not change it
    peak_mb: float = 0
    cpu_seconds: float = 0
    finished: bool = False
    died: bool = False

    def __str__(self):
        end = "DIED" if self.died else "finished" if self.finished else "unfinished"
        waited = f"wait {self.wait:.1f} s ({self.work:.1f} of CPU)"
        return f"{waited}, {self.peak_mb:.0f} MB, {self.cpu_seconds:.1f} s of CPU in all, {end}"


def wait_of_job(p, ingest):
    """The seconds from a job's file to its run. It has no samples, so that it leaves nothing to compact."""
    began, job = time.monotonic(), f"other{time.monotonic_ns()}"
    drop(p.site.spool, [costly.between_events(costly.own(job), [], 60)])
    while ingest.process.poll() is None and time.monotonic() - began < GIVE_UP:
        if p.number(f"SELECT count(*) FROM run WHERE raw_id = '{job}'"):
            break
        time.sleep(0.1)
    return time.monotonic() - began


def measure(p, files, seconds):
    site, staging, cost = p.site, p.site.folder / "staging", Cost()
    staging.mkdir(exist_ok=True)
    for content in files:
        os.chown(drop(staging, [content]), NOBODY, -1)
    flags = "--compact-interval", "1s", "--full-detail", "2s"
    ingest = site.start("jobtally-ingest", "--spool", site.spool, *flags)
    wait_of_job(p, ingest)
    for path in sorted(staging.iterdir()):
        path.rename(site.spool / path.name)
    until = time.monotonic() + seconds
    before = p.postgres_seconds()
    while not cost.finished and time.monotonic() < until:
        cost.wait = max(cost.wait, wait_of_job(p, ingest))
        cost.died = ingest.process.poll() is not None
        if cost.died:
            print(ingest.log[-1000:])
            break
        spent = cpu_seconds(ingest.process.pid) + p.postgres_seconds() - before
        cost.work = max(cost.work, spent - cost.cpu_seconds)
        cost.peak_mb, cost.cpu_seconds = peak_mb(ingest), spent
        cost.finished = not any(site.spool.iterdir()) and site.sql(HAS_WORK) == "f"
    ingest.kill()
    return cost


def main(build, seconds, kinds):
    met = True
    for kind in kinds or costly.KINDS:
        files = costly.KINDS[kind]()
        with pipeline(build) as p:
            cost = measure(p, files, seconds)
        prompt, small = cost.wait < WAIT_MAX and not cost.died, cost.peak_mb < MEMORY_MAX_MB
        print(f"{kind}, {sum(map(len, files)) / 1e6:.1f} MB: {cost}")
        show("  another user's longest wait, s", f"{cost.wait:.1f}", f"under {WAIT_MAX}", prompt)
        show("  ingest's peak memory, MB", f"{cost.peak_mb:.0f}", f"under {MEMORY_MAX_MB}", small)
        met &= prompt and small
    return met


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 40, sys.argv[3:]))
