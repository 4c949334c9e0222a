"""serve_speed.py BUILD [SECONDS]: how many job summaries a second `jobtally serve` gives over 64 connections.

Each request names another job and shows its owner's token. serve, PostgreSQL and wrk share the same two CPUs."""

import os
import subprocess
import sys
from pathlib import Path

from pipeline import cpu_seconds

from support.fixtures import scratch_site
from support.records import Subject, drop
from support.site import GIB
from support.stand_ins import START, account_for, row
from support.web import Server

JOBS, USERS, CONNECTIONS = 2000, 20, 64
LEAST_RATE, MOST_P99_MS = 2000, 50
SCRIPT = """
local tokens, turn = {TOKENS}, 0
function request()
  turn = (turn + 7) % JOBS
  local token = tokens[turn % #tokens + 1]
  return wrk.format("GET", "/api/v1/jobs/lab/" .. turn + 1, {Authorization = "Bearer " .. token})
end
function done(summary, latency)
  local e = summary.errors
  local errors = e.connect + e.read + e.write + e.status + e.timeout
  print(summary.requests, summary.duration, latency:percentile(99), errors)
end
"""


def fill(site):
    site.call("init")
    site.env["JOBTALLY_DATABASE"] = site.json("local", "status")["uri"]
    jobs = range(1, JOBS + 1)
    drop(site.spool, [record for job in jobs for record in Subject(job, "n1").steady(START, 120, 1 + job % 4, GIB)])
    account_for(site, *(row(job, seconds=120, cpus=4, tres="mem=8G", User=f"u{(job - 1) % USERS}") for job in jobs))
    site.sql("ANALYZE")


def load(server, script, seconds):
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout", "10s", "-s", script, server.url]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [float(word) for word in output.splitlines()[-1].split()]


def main(build, seconds):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with scratch_site(build) as site:
        fill(site)
        server = Server(site, "--request-rate", 100_000, role="serve")
        tokens = ",".join(f'"{server.token(f"u{n}", "--user", f"u{n}")}"' for n in range(USERS))
        script = site.write("jobs.lua", SCRIPT.replace("TOKENS", tokens).replace("JOBS", str(JOBS)))
        load(server, script, 2)  # opens the connections to the database
        backends = site.sql("SELECT pid FROM pg_stat_activity WHERE application_name = 'jobtally'").split()
        groups = ([server.daemon.process.pid], backends)
        before = [sum(map(cpu_seconds, pids)) for pids in groups]
        requests, microseconds, p99, errors = load(server, script, seconds)
        ours, postgres = (
            1e6 * (sum(map(cpu_seconds, pids)) - was) / requests for pids, was in zip(groups, before, strict=True)
        )
    rate = requests / microseconds * 1e6
    met = rate >= LEAST_RATE and p99 < MOST_P99_MS * 1000 and not errors
    print(
        f"serve: {rate:.0f} job summaries a second over {CONNECTIONS} connections, "
        f"p99 {p99 / 1000:.1f} ms, {errors:.0f} errors"
    )
    print(f"  CPU for each: {ours:.0f} us in serve and {postgres:.0f} us in PostgreSQL")
    print(f"  target: {LEAST_RATE} a second, p99 under {MOST_P99_MS} ms: {'met' if met else 'MISSED'}")
    return not met


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if len(sys.argv) > 2 else 10))
