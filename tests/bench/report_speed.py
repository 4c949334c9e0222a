"""report_speed.py BUILD [SIZE]: a simulated job of 128 APU nodes and 24 h, from its last records to its reports.

It runs at SIZE and at a tenth of it. As on a live site, the last hour is still in chunks and the rest in segments.
"""

import json
import os
import statistics
import sys
import time
from pathlib import Path

from pipeline import cpu_seconds, peak_mb, pipeline, recent_stretch, show, show_growth, stamp

from support.fleet import Fleet
from support.site import wait_for
from support.web import Server


def end_job(p, nodes):
    """Returns the job's values, the seconds and CPU seconds from its end to its report, and ingest's MB."""
    site, shape = p.site, {"job_nodes": nodes, "job_length": "24h", "apu_percent": 100, "half_percent": 0}
    fleet = Fleet(site, nodes=nodes, span="24h", start=stamp(recent_stretch(25)), **shape)
    values = fleet.play(to_spool=site.spool, stop="23h")["values"]
    peak = p.once("--once", "--compact", "--spool", site.spool)[3]
    values += fleet.play(to_spool=site.spool, skip="23h", stop="86370s")["values"]
    peak = max(peak, p.once("--once", "--compact-interval", "24h", "--spool", site.spool)[3])
    assert p.number("SELECT count(*) FROM chunk") > 100 * nodes
    values += fleet.play(to_spool=site.folder / "end", skip="86370s")["values"]
    ingest = site.start("jobtally-ingest", "--spool", site.spool)
    time.sleep(1)
    os.sync()
    before, began = cpu_seconds(ingest.process.pid), time.monotonic()
    for path in sorted((site.folder / "end").glob("*.jtr")):
        path.rename(site.spool / path.name)
    wait_for(lambda: p.number("SELECT count(*) FROM run WHERE ended_at IS NOT NULL"), "the report")
    took, cpu = time.monotonic() - began, cpu_seconds(ingest.process.pid) - before
    peak = max(peak, peak_mb(ingest))
    ingest.stop()
    return values, took, cpu, peak


def time_summary(site, job_id, nodes):
    """The median of what a portal waits for the job's document."""
    server = Server(site, role="serve")
    waits = []
    for _ in range(11):
        began = time.monotonic()
        reply = server.request(f"/api/v1/jobs/fleet/{job_id}", server.admin)
        waits.append(time.monotonic() - began)
    assert len(json.loads(reply.text)["nodes"]) == nodes
    return statistics.median(waits)


def time_command(site, job_id, ending):
    """The seconds, CPU seconds and MB of `jobtally job`, in the middle one of three runs."""
    path, usage, runs = site.folder / f"report.{ending}", site.folder / "usage", []
    for _ in range(3):
        began = time.monotonic()
        done = site.call("job", job_id, "-o", path, under=["/usr/bin/time", "-f", "%U %S %M", "-o", usage])
        user, system, peak = map(float, usage.read_text().split())
        runs.append((time.monotonic() - began, user + system, peak * 1024 / 1e6))
        assert not done.stderr, done.stderr
    assert ending != "html" or "Over time" in path.read_text()
    return sorted(runs)[1]


def measure(build, nodes):
    with pipeline(build) as p:
        values, ending, cpu, peak = end_job(p, nodes)
        print(f"One job of {nodes} APU nodes and 24 h: {values:,} values")
        show(f"  from its last records to its report, s ({cpu:.2f} of CPU)", f"{ending:.2f}", "under 2", ending < 2)
        show("  ingest's peak memory, MB", f"{peak:.0f}", "under 200", peak < 200)
        job_id = p.site.sql("SELECT job_id FROM run")
        summary = time_summary(p.site, job_id, nodes) * 1000
        show("  its summary from the API, ms", f"{summary:.1f}", "at most 20", summary <= 20)
        took = {}
        for form, most in (("json", None), ("html", 600), ("pdf", 2000)):
            seconds, cpu, memory = took[form] = time_command(p.site, job_id, form)
            what = f"  jobtally job as {form.upper()}, ms ({cpu * 1000:.0f} of CPU, {memory:.0f} MB)"
            show(what, f"{seconds * 1000:.0f}", most and f"at most {most}", most and seconds * 1000 <= most)
        return values, ending, peak, summary, took["html"][0], took["html"][2], took["pdf"][0]


def main(build, size):
    nodes = max(round(128 * size), 10)
    work, *figures = zip(measure(build, round(nodes / 10)), measure(build, nodes), strict=True)
    names = "settling time", "ingest's memory", "summary time", "HTML time", "HTML memory", "PDF time"
    show_growth(work, **dict(zip(names, figures, strict=True)))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), float(sys.argv[2]) if len(sys.argv) > 2 else 1)
