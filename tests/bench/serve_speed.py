"""serve_speed.py BUILD [SECONDS]: `jobtally serve` under load. It shares two CPUs with PostgreSQL and the clients.

First, how many job summaries a second it gives over 64 connections. Each request names another job and shows its
owner's token. Then, how long a job's report takes beside callers of the heaviest questions and stalled readers."""

import http.client
import multiprocessing
import os
import statistics
import subprocess
import sys
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from pipeline import cpu_seconds, show

from support.fixtures import scratch_site
from support.load import FIRST_ID, import_array, memory, read_status, reply_files, send_request
from support.records import Subject, drop
from support.site import GIB, wait_for
from support.stand_ins import START, account_for, row
from support.web import Server

TASKS, HEAVY_CALLERS, STALLED_READERS, REQUESTS_EACH = 10_000, 20, 200, 4
MOST_SLOWDOWN, MOST_MB = 3, 300
ARRAY = f"/api/v1/jobs/big/{FIRST_ID}"
HEAVY_QUESTIONS = {
    "a year of the cluster": "/api/v1/clusters?period=2026",
    "a year by user and month": "/api/v1/usage?by=user,month&period=2026",
    "a year by user, with a filter": "/api/v1/usage?state=completed&period=2026",
    "all balances": "/api/v1/allocations/balances",
    "10,000 jobs": "/api/v1/jobs?limit=10000",
    "an array of 10,000 tasks": ARRAY,
    "that array as a PDF": ARRAY + "?format=pdf",
    "an export of all jobs": "/api/v1/export?format=csv",
    "an audit": "/api/v1/audit",
}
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


def measure_rate(site, seconds):
    """Returns whether the target is met."""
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
    server.daemon.stop()
    rate = requests / microseconds * 1e6
    met = rate >= LEAST_RATE and p99 < MOST_P99_MS * 1000 and not errors
    print(
        f"serve: {rate:.0f} job summaries a second over {CONNECTIONS} connections, "
        f"p99 {p99 / 1000:.1f} ms, {errors:.0f} errors"
    )
    print(f"  CPU for each: {ours:.0f} us in serve and {postgres:.0f} us in PostgreSQL")
    print(f"  target: {LEAST_RATE} a second, p99 under {MOST_P99_MS} ms: {'met' if met else 'MISSED'}")
    return met


def new_tokens(server, count):
    """Admins', since those may ask everything and are refused least."""
    return [server.token(uuid.uuid4().hex, "--admin") for _ in range(count)]


def report_p99(address, paths, token, seconds):
    """In milliseconds. One client asks for a job after each pause of 2 ms."""
    waits, end = [], time.monotonic() + seconds
    with closing(http.client.HTTPConnection(*address)) as connection:
        while (began := time.monotonic()) < end:
            connection.request("GET", paths[len(waits) % len(paths)], headers={"Authorization": f"Bearer {token}"})
            reply = connection.getresponse()
            body = reply.read()
            waits.append(time.monotonic() - began)
            assert reply.status == 200, body
            time.sleep(0.002)
    return 1000 * statistics.quantiles(waits, n=100)[98]


@contextmanager
def stalled_readers(server, tokens):
    with ExitStack() as stack:
        for token in tokens * REQUESTS_EACH:
            assert read_status(stack.enter_context(send_request(server, "/api/v1/jobs?limit=150", token))) == 200
        yield


def kill(server):
    """Also ends its queries, which could go on for minutes."""
    server.daemon.kill()
    backends = "FROM pg_stat_activity WHERE application_name = 'jobtally' AND datname = current_database()"
    wait_for(lambda: not server.site.sql(f"SELECT pg_terminate_backend(pid) {backends}"), "its queries to end")


@contextmanager
def heavy_callers(server, path, tokens):
    """Each asks again at once, or after Retry-After. Gives a count of the statuses. Kills the server at the end."""
    statuses, done = Counter(), threading.Event()

    def ask(token):
        while not done.is_set():
            with closing(server.connect()) as connection:
                connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
                reply = connection.getresponse()
                statuses[reply.status] += 1
                while reply.read(1 << 20):
                    pass
            done.wait(int(reply.getheader("Retry-After", 0)))

    with ThreadPoolExecutor(len(tokens)) as pool:
        callers = [pool.submit(ask, token) for token in tokens]
        try:
            yield statuses
            assert not any(caller.done() for caller in callers), [c.exception() for c in callers if c.done()]
        finally:
            done.set()
            kill(server)


def measure_under_load(site, seconds=10, questions=HEAVY_QUESTIONS):
    """Times a job's JSON report beside each heavy question in turn. The heaviest is the one that delays it most.

    The site must hold jobs of 2026, and gets an array of 10,000 tasks. Returns whether the target is met."""
    if not site.job_if(f"raw:{FIRST_ID}"):
        import_array(site, TASKS, "sweeper")
    server = Server(site, role="serve")
    jobs = server.json("/api/v1/jobs?sort=elapsed&limit=200")["jobs"]
    paths = [f"/api/v1/jobs/{job['cluster']}/{job['job_id']}" for job in jobs]
    readers, callers = new_tokens(server, STALLED_READERS // REQUESTS_EACH), new_tokens(server, HEAVY_CALLERS)
    server.daemon.stop()
    print(f"\nA job's report beside {HEAVY_CALLERS} callers of one question and {STALLED_READERS} stalled readers:")
    print(f"{'':32}{'p99 idle':>10}{'p99 busy':>10}{'times':>7}{'peak MB':>9}  the callers' replies")
    slowdowns, peaks = {}, {}
    # In a process of its own, the timed client does not wait for the other clients' hold on the interpreter.
    with multiprocessing.Pool(1) as timer:
        for name, path in questions.items():
            server = Server(site, "--request-rate", 100_000, role="serve")
            client = (server.address, paths, server.admin)
            timer.apply(report_p99, (*client, 2))
            idle = timer.apply(report_p99, (*client, seconds))
            with stalled_readers(server, readers), heavy_callers(server, path, callers) as statuses:
                busy = timer.apply(report_p99, (*client, seconds))
                assert reply_files(server) >= STALLED_READERS, "the readers were cut off before the end"
                slowdowns[name], peaks[name] = busy / idle, memory(server, "VmHWM") / 1e6
                print(
                    f"{name:32}{idle:7.2f} ms{busy:7.2f} ms{busy / idle:7.1f}{peaks[name]:9.0f}  {dict(statuses)}"
                )
                assert set(statuses) <= {200, 429, 503}
    heaviest, largest = max(slowdowns, key=slowdowns.get), max(peaks, key=peaks.get)
    is_quick, is_small = slowdowns[heaviest] <= MOST_SLOWDOWN, peaks[largest] < MOST_MB
    show(f"The worst slowdown, beside {heaviest}", f"{slowdowns[heaviest]:.1f}", MOST_SLOWDOWN, is_quick)
    show(f"The most memory, beside {largest}, MB", f"{peaks[largest]:.0f}", f"under {MOST_MB}", is_small)
    return is_quick and is_small


def time_command(site, *arguments):
    """Its CPU seconds and its peak in KiB."""
    usage = site.folder / "usage"
    site.call(*arguments, "-o", os.devnull, under=["/usr/bin/time", "-f", "%U %S %M", "-o", usage])
    user, system, peak = map(float, usage.read_text().split())
    return user + system, peak


def measure_growth(site):
    """Ten times the tasks or jobs may cost twelve times as much. The site must have the large array."""
    small = FIRST_ID + TASKS
    import_array(site, TASKS // 10, "sweeper", small)
    pairs = [(("job", small), ("job", FIRST_ID), form) for form in ("json", "text", "html", "pdf")]
    pairs += [
        (("jobs", "--limit", 1000), ("jobs", "--limit", 10000), form) for form in ("json", "csv", "text", "html")
    ]
    met = True
    for *commands, form in pairs:
        few, many = (min(time_command(site, *command, "--format", form) for _ in range(3)) for command in commands)
        growth = max(large / small for small, large in zip(few, many, strict=True))
        what = (
            f"{commands[0][0]} as {form}, from 1,000 to 10,000 ({many[0]:.2f} s, {many[1] / 1024:.0f} MiB): growth"
        )
        show(what, f"{growth:.1f}", "at most 12", growth <= 12)
        met &= growth <= 12
    return met


def main(build, seconds):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with scratch_site(build) as site:
        fill(site)
        met = [measure_rate(site, seconds), measure_under_load(site), measure_growth(site)]
        del site.env["JOBTALLY_DATABASE"]  # so that PostgreSQL is stopped
    return not all(met)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if len(sys.argv) > 2 else 10))
