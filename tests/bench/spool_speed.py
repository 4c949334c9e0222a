"""spool_speed.py BUILD [KIND...]: how long other jobs wait, and ingest's memory, beside each kind of costly file.

One user's files are put in the spool of a running ingest, which stores, derives, compacts and downsamples them. All
the while another user's small jobs arrive, one at a time. It needs root, to give the files their owners.
"""

import os
import sys
import time
from pathlib import Path

from pipeline import cpu_seconds, peak_mb, pipeline, show

from support import costly_files as costly
from support.records import drop

NOBODY = 65534
WATCHED_MAX = int(os.environ.get("SECONDS_EACH", "40"))
WORK_LEFT = """
    SELECT (SELECT count(*) FROM unsettled WHERE owner = 'nobody' AND (due_at <= now() OR attempts > 0))
         + (SELECT count(*) FROM (SELECT FROM unmerged_chunk LIMIT 1) c)
         + (SELECT count(*) FROM (SELECT FROM segment WHERE detailed_since IS NOT NULL LIMIT 1) s)"""


def wait_of_job(p, ingest, number):
    """The seconds from a job's file to its run. It has no samples, so that it leaves nothing to compact."""
    began = time.monotonic()
    drop(p.site.spool, [costly.between_events(costly.own(f"other{number}"), [], 60)])
    while not p.number(f"SELECT count(*) FROM run WHERE raw_id = 'other{number}'"):
        assert ingest.process.poll() is None, ingest.log
        if time.monotonic() - began > 60:
            break
        time.sleep(0.1)
    return time.monotonic() - began


def measure(p, files):
    """Returns the longest wait, ingest's peak in MB, its CPU seconds, and whether it finished with the files."""
    site, staging = p.site, p.site.folder / "staging"
    staging.mkdir(exist_ok=True)
    for content in files:
        os.chown(drop(staging, [content]), NOBODY, -1)
    flags = "--compact-interval", "1s", "--full-detail", "2s"
    ingest = site.start("jobtally-ingest", "--spool", site.spool, *flags)
    wait_of_job(p, ingest, time.monotonic_ns())
    for path in sorted(staging.iterdir()):
        path.rename(site.spool / path.name)
    waits, until, done = [], time.monotonic() + WATCHED_MAX, False
    while not done and time.monotonic() < until:
        waits.append(wait_of_job(p, ingest, time.monotonic_ns()))
        done = not any(site.spool.iterdir()) and not p.number(WORK_LEFT)
    figures = max(waits), peak_mb(ingest), cpu_seconds(ingest.process.pid), done
    ingest.kill()
    return figures


def main(build, kinds):
    met = True
    for kind in kinds or costly.KINDS:
        files = costly.KINDS[kind]() if kind in costly.KINDS else [Path(kind).read_bytes()]
        with pipeline(build) as p:
            wait, peak, cpu, done = measure(p, files)
        rest = "" if done else f", unfinished after {WATCHED_MAX} s"
        print(f"{kind}: {sum(map(len, files)) / 1e6:.1f} MB, {cpu:.1f} s of ingest's CPU{rest}")
        show("  another user's longest wait, s", f"{wait:.1f}", "under 5", wait < 5)
        show("  ingest's peak memory, MB", f"{peak:.0f}", "under 200", peak < 200)
        met &= wait < 5 and peak < 200
    return met


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
