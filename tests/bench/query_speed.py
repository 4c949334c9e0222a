"""query_speed.py BUILD [RUNS...]: usage, summaries and lists of jobs over a year of a made-up centre.

A fortnight of 3,000 users is imported the usual way, and then copied 25 times in SQL, with other ids and dates. The
triggers keep the sums meanwhile. The ledger and the statements are not copied, and the table run is unlogged:
neither changes what these queries read. Times are medians through `jobtally serve`, from request to last byte."""

import json
import math
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.crowd import DAY, Crowd, write_sacct
from support.fixtures import scratch_site
from support.stand_ins import epoch
from support.web import Server

USERS, COPIES, SEED_DAYS = 3000, 26, 14
YEAR, ODD_DATES = ("2025-01-01", "2026-01-01"), ("2025-01-02", "2025-12-24")
SORTS = ["start", "elapsed", "charged_hours", "cpu_efficiency", "memory_efficiency", "gpu_utilization"]
DIRECT = """
SELECT json_agg(t) FROM (
    SELECT "user", count(*) FILTER (WHERE ended_at > '{0}' AND ended_at <= '{1}') AS runs,
           sum(cpus * elapsed_ms * share) / 1e3 AS allocated_cpu_seconds,
           sum(coalesce(gpus, 0) * elapsed_ms * share) / 1e3 AS allocated_gpu_seconds,
           sum(core_us * share) / 3.6e9 AS core_hours, sum(charged_us * share) / 3.6e9 AS charged_hours,
           sum(cpu_capped_us * share) / nullif(sum(cpu_available_us * share), 0) AS cpu_efficiency
    FROM run, LATERAL (SELECT CASE WHEN started_at >= '{0}' AND ended_at <= '{1}' THEN 1 ELSE
                              date_part('epoch', least(ended_at, '{1}') - greatest(started_at, '{0}')) /
                              date_part('epoch', ended_at - started_at) END) clipped (share)
    WHERE booked AND started_at < '{1}' AND (ended_at > '{0}' OR started_at >= '{0}') GROUP BY 1 ORDER BY 1) t"""


def multiply(site, table, step):
    """Copies a table's rows of finished jobs, and builds its indexes afterwards."""
    own = f"FROM pg_index WHERE indrelid = '{table}'::regclass"
    indexes = site.sql(f"SELECT pg_get_indexdef(indexrelid) {own}").splitlines()
    plain = site.sql(f"SELECT string_agg(indexrelid::regclass::text, ',') {own} AND NOT indisprimary")
    site.sql(f"DROP INDEX {plain}; ALTER TABLE {table} DROP CONSTRAINT {table}_pkey")
    site.sql(f"CREATE UNLOGGED TABLE seed_{table} AS SELECT * FROM {table} WHERE NOT provisional")
    listed = (
        f"SELECT quote_ident(attname), atttypid::regtype FROM pg_attribute WHERE attrelid = '{table}'::regclass"
    )
    columns = [line.split("|") for line in site.sql(f"{listed} AND attnum > 0 ORDER BY attnum").splitlines()]
    for copy in range(1, COPIES):
        values = [
            f"({name}::bigint + {copy * step})::text" if name in ("raw_id", "job_id")
            else f"{name} + {copy * SEED_DAYS}" if kind == "date"
            else f"{name} + interval '{copy * SEED_DAYS * 24} hours'" if kind.startswith("timestamp")
            else name
            for name, kind in columns
        ]  # fmt: skip
        site.sql(f"SET work_mem = '512MB'; INSERT INTO {table} SELECT {', '.join(values)} FROM seed_{table}")
    site.sql(f"DROP TABLE seed_{table}")
    site.sql(f"SET maintenance_work_mem = '512MB'; {';'.join(indexes)}")


def fill(site, count):
    site.call("init")
    site.env["JOBTALLY_DATABASE"] = site.json("local", "status")["uri"]
    site.sql("ALTER SYSTEM SET autovacuum = off")
    site.sql("ALTER SYSTEM SET max_wal_size = '8GB'")
    site.sql("SELECT pg_reload_conf()")
    crowd, since = Crowd(1, USERS), epoch(f"{YEAR[0]}T00:00:00+00:00")
    seed = list(crowd.runs(count // COPIES, since, SEED_DAYS * DAY))
    site.call("import", write_sacct(site.folder / "seed.txt", seed))
    # Stands in for collectors on the GPU nodes.
    site.sql("UPDATE run SET gpus_measured = 1, gpu_load_ppm = abs(hashtext(raw_id) % 1000000) WHERE gpus = 1")
    site.sql("ALTER TABLE run SET UNLOGGED, DISABLE TRIGGER ranked")  # the copies have their ranks
    step = seed[-1]["JobID"]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda table: multiply(site, table, step), ("run", "run_day")))
    site.sql("ALTER TABLE run ENABLE TRIGGER ranked")
    last = since + COPIES * SEED_DAYS * DAY
    running = (crowd.run(step * COPIES + n, last - 5 * n) for n in range(1, count // 4000))
    site.call(
        "import", write_sacct(site.folder / "now.txt", (r | {"State": "RUNNING", "End": ""} for r in running))
    )
    site.sql("VACUUM ANALYZE")


class Clock:
    def __init__(self, site):
        self.server = Server(site, "--request-rate", 100_000, "--query-timeout", "10m", role="serve")
        self.connection, self.figures = self.server.connect(), {}

    def get(self, path, token=None):
        """Milliseconds, and the document. What is slow is asked less often."""
        times = []
        while len(times) < 2 or (len(times) < 9 and sum(times) < 300):
            began = time.perf_counter()
            headers = {"Authorization": f"Bearer {token or self.server.admin}"}
            self.connection.request("GET", f"/api/v1/{path}", headers=headers)
            reply = self.connection.getresponse()
            body = reply.read()
            times.append((time.perf_counter() - began) * 1000)
            assert reply.status == 200, body
            if times[0] > 1000:
                break
        return statistics.median(times[1:] or times), json.loads(body)

    def show(self, what, ms, most=None):
        self.figures[what] = ms
        verdict = "" if most is None else f"  under {most}: {'met' if ms < most else 'MISSED'}"
        print(f"{what:64} {ms:8.1f} ms{verdict}", flush=True)


def time_usage(site, clock):
    for what, dates, most in (("a year by user", YEAR, 100), ("arbitrary dates by user", ODD_DATES, 250)):
        began = time.perf_counter()
        direct = json.loads(site.sql(DIRECT.format(*(f"{day} 00:00Z" for day in dates))))
        direct_ms = (time.perf_counter() - began) * 1000
        ms, usage = clock.get(f"usage?from={dates[0]}&to={dates[1]}")
        for ours, theirs in zip(usage["rows"], direct, strict=True):
            assert all(v == ours[k] or math.isclose(v, ours[k], rel_tol=1e-6) for k, v in theirs.items()), theirs
        clock.show(f"{what}, equal to the direct SQL's", ms, most)
        met = "" if dates != YEAR else f"; at least 50: {'met' if direct_ms >= 50 * ms else 'MISSED'}"
        print(f"{'  the direct SQL':64} {direct_ms:8.1f} ms  {direct_ms / ms:.0f} times as long{met}")
    clock.show("July to June by user", clock.get("usage?from=2024-07-01&to=2025-07-01")[0], 100)
    times = []
    for _ in range(5):
        began = time.perf_counter()
        site.call("usage", "--period", 2025, "--format", "json")
        times.append((time.perf_counter() - began) * 1000)
    clock.show("a year by user, as a command", statistics.median(times))


def time_summaries(site, clock, names):
    account = names["large account"]
    site.call("allocation", "grant", account, "--hours", 1e8, "--from", YEAR[0], "--to", "2200-01-01")
    for what, path in {
        "usage by account and month": "usage?by=account,month&",
        "usage by user in one partition": "usage?partition=gpu&",
        "summary of the cluster": "clusters?",
        "summary of the busiest user": f"users/{names['busiest user']}?",
        "summary of a usual user": f"users/{names['usual user']}?",
        "summary of the largest account": f"accounts/{account}?",
    }.items():
        clock.show(f"a year's {what}", clock.get(f"{path}period=2025")[0])
    clock.show("balance of the largest account", clock.get(f"allocations/balances?account={account}")[0])


def time_lists(clock, names):
    for who in ("usual user", "busiest user"):
        token = clock.server.token(who.replace(" ", "-"), "--user", names[who])
        clock.show(f"the latest jobs of the {who}", clock.get("jobs", token)[0], 20)
    filters = {
        "none": "",
        "usual user": f"user={names['usual user']}",
        "busiest user": f"user={names['busiest user']}",
        "large account": f"account={names['large account']}",
        "cluster": "cluster=big",
        "partition (7 %)": "partition=gpu",
        "state (9 %)": "state=failed",
        "running": "state=running",
        "finding": "finding=memory_overrequest",
        "a year": "period=2025",
        "a month": "period=2025-03",
        "a day": "from=2025-03-05&to=2025-03-06",
        "search (20 %)": "search=case1",
    }
    print("\nA page of 100 jobs in ms: the slowest of descending, ascending and a deep page. * MISSED 20 ms.")
    print(f"{'filter':16}", *(f"{sort[:9]:>10}" for sort in SORTS))
    for what, query in filters.items():
        cells = []
        for sort in SORTS:
            times = [clock.get(f"jobs?{query}&sort={sort}&order={order}")[0] for order in ("desc", "asc")]
            deep = clock.get(f"jobs?sort={sort}&limit=1&{middle_of(query)}")[1]["next_cursor"]
            times += [clock.get(f"jobs?{query}&sort={sort}&cursor={deep}")[0]] if deep else []
            clock.figures[f"a page by {sort}, filter: {what}"] = max(times)
            cells.append(f"{max(times):9.1f}{' ' if max(times) < 20 else '*'}")
        print(f"{what:16}", *cells, flush=True)


def middle_of(query):
    """A filter whose first job lies deep in any list: a cursor only names a place in the order."""
    return "user=u900&from=2025-03-05&to=2025-03-16" if "2025-03" in query else "user=u900&period=2025-07"


def measure(site):
    clock = Clock(site)
    accounts = clock.get("usage?by=account")[1]["rows"]
    largest = max(accounts, key=lambda account: account["runs"])["account"]
    names = {"busiest user": "u0", "usual user": f"u{USERS // 6}", "large account": largest}
    time_usage(site, clock)
    time_summaries(site, clock, names)
    time_lists(clock, names)
    status = Path(f"/proc/{clock.server.daemon.process.pid}/status").read_text()
    peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
    print(f"{'the peak memory of jobtally serve':64} {peak:8.1f} MiB")
    return clock.figures | {"the peak memory": peak}


def measure_at(build, count):
    with scratch_site(build) as site:
        began = time.monotonic()
        fill(site, count)
        print(f"\n{site.json('usage')['total']['runs']} runs, stored in {time.monotonic() - began:.0f} s")
        return measure(site)


def main(build, counts):
    figures = [measure_at(build, count) for count in counts]
    work = counts[-1] / counts[0]
    if work > 1:
        growth = {what: figures[-1][what] / small for what, small in figures[0].items()}
        print(f"\nWith {work:.0f} times the runs, the median grew {statistics.median(growth.values()):.1f} times.")
        for place, what in enumerate(sorted(growth, key=growth.get, reverse=True)):
            if place < 3 or growth[what] > work:
                print(f"{what:64} {growth[what]:8.1f} times  {'met' if growth[what] <= work else 'MISSED'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sorted(map(int, sys.argv[2:])) or [500_000, 5_000_000])
