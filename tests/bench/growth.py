"""growth.py BUILD [DIMENSION...]: how each command's time and memory grow with ten times the size of its input.

Time is the CPU time of the program and of PostgreSQL, so neither threads nor the disk hide a square. Memory is
the program's peak, and the most that a process of PostgreSQL holds privately meanwhile; the larger growth counts.
A dimension with a miss is measured again, and each command's least cost counts. Needs root, for a cgroup."""

import json
import re
import resource
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import books_speed
from pipeline import pipeline

from support.crowd import DAY, Crowd, write_sacct
from support.fixtures import new_cpu_cgroup, scratch_site
from support.records import Subject, drop
from support.site import GIB
from support.stand_ins import START, CgroupTree, put, row

MOST, MOST_FOR_A_PAGE = 12, 3
PAGES = re.compile(r"jobs|user|account|cluster|allocation check")
ATTEMPTS = 3
YEAR = ("--period", 2026)


class Cost(NamedTuple):
    seconds: float
    own_mb: float
    postgres_mb: float


class Server:
    """PostgreSQL, in a cgroup that counts the CPU time of its short-lived processes exactly."""

    def __init__(self, p, cgroup):
        self.site, self.postmaster = p.site, p.postmaster
        procs, self.own_seconds = cgroup
        procs.write_text(str(self.postmaster))  # the checkpointer and its like stay outside

    def seconds(self):
        """With those of the programs that have ended."""
        programs = resource.getrusage(resource.RUSAGE_CHILDREN)
        return self.own_seconds() + programs.ru_utime + programs.ru_stime

    def private_mb(self):
        """Of the largest of its processes."""
        most = 0
        for pid in Path(f"/proc/{self.postmaster}/task/{self.postmaster}/children").read_text().split():
            with suppress(OSError, IndexError):  # it has ended
                most = max(most, int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]))
        return most * 1024 / 1e6


class Trial:
    """One dimension at one size, with a database of its own."""

    def __init__(self, site, server):
        self.site, self.server, self.costs = site, server, {}
        self.dump, self.output = site.folder / "dump", site.folder / "output"

    @contextmanager
    def database(self, name):
        before = self.site.env.get("JOBTALLY_DATABASE")
        self.server.site.sql(f"CREATE DATABASE {name}")
        uri = self.server.site.env["JOBTALLY_DATABASE"]
        self.site.env["JOBTALLY_DATABASE"] = uri.replace("/postgres?", f"/{name}?")
        self.site.call("init")
        yield
        self.site.env["JOBTALLY_DATABASE"] = before or uri
        self.server.site.sql(f"DROP DATABASE {name} WITH (FORCE)")

    def measure(self, what, *arguments, program="jobtally", statuses=(0,), for_seconds=None):
        """Leaves what the command prints in self.output."""
        usage, peaks, ended = self.site.folder / "usage", [], threading.Event()

        def watch():
            peaks.append(self.server.private_mb())
            while not ended.wait(0.02):
                peaks.append(self.server.private_mb())

        command = ["/usr/bin/time", "-qf", "%M", "-o", usage]
        if for_seconds:
            command += ["timeout", "--preserve-status", for_seconds]
        command += [self.site.program(program), *arguments]
        watcher = threading.Thread(target=watch)
        watcher.start()
        with self.output.open("wb") as output, ExitStack() as stack:
            stack.callback(watcher.join)
            stack.callback(ended.set)
            before = self.server.seconds()
            done = subprocess.run(list(map(str, command)), env=self.site.env, input=b"", stdout=output, stderr=-1)
            seconds = self.server.seconds() - before
        assert done.returncode in statuses, (what, done.stderr, self.output.read_bytes()[:2000])
        self.costs[what] = Cost(seconds, int(usage.read_text()) * 1024 / 1e6, max(peaks))

    def ingest(self, what, *flags):
        self.measure(what, *flags, program="jobtally-ingest")

    def count(self, condition="true"):
        return int(self.site.sql(f"SELECT count(*) FROM run WHERE {condition}"))


# The commands, in groups.


def store(t, runs, records=()):
    """The samples come first, as on a live site. Every run must end up whole, or it would be cheap for nothing."""
    if records:
        for first in range(0, len(records), 5000):
            drop(t.site.spool, records[first : first + 5000])
        t.ingest("ingest", "--once", "--spool", t.site.spool)
    t.measure("import", "import", t.dump)
    t.measure("import, again", "import", t.dump)
    assert t.count() == t.count("booked AND covered_ms >= 60000" if records else "booked") == runs


def report(t, job, compared):
    for form in ("text", "json", "html", "pdf"):
        t.measure(f"job as {form}", "job", job, "--format", form)
    t.measure("compare", "compare", *compared)


def summarise(t, user, account):
    t.measure("jobs", "jobs")
    t.measure("usage", "usage", "--by", "user,day", *YEAR)
    t.measure("user", "user", user, *YEAR)
    t.measure("account", "account", account, *YEAR)
    t.measure("cluster", "cluster", *YEAR)
    t.measure("allocation statement", "allocation", "statement", account, *YEAR)
    t.measure("silent-nodes", "silent-nodes")


def audit_and_export(t):
    t.measure("audit", "audit")
    t.measure("audit --against", "audit", "--against", t.dump)
    t.measure("doctor", "doctor", "--skip", "slurm,pbs", statuses=(0, 1))  # it cannot judge made-up nodes
    t.measure("export of a period", "export", *YEAR)
    for form in ("xdmod", "js1", "jsonl"):
        t.measure(f"export as {form}", "export", "--format", form)
    exported, runs = t.output.rename(t.site.folder / "export.jsonl"), t.count()
    with t.database("restored"):
        t.measure("import of the export", "import", exported)
        assert t.count() == runs


def change(t, job, user):
    rates = t.site.write("rates.ini", "[class default]\nweight = 3\n")
    t.measure("rates load", "rates", "load", rates, "--from", "2020-01-01", "--yes")
    which = (job, "--at", "2027-01-01T00:00:00Z", "--reason", "a test")
    t.measure("allocation correct", "allocation", "correct", *which, "--account", "optics")
    t.measure("allocation refund", "allocation", "refund", *which)
    t.measure("pseudonymise", "pseudonymise", user, "--yes")


def exercise(t, runs, records=(), job=1, task=None):
    """Every command on jobs of alice. The dump has a small job 2, to compare with."""
    store(t, runs, records)
    report(t, job, (task or job, 2))
    summarise(t, "alice", "physics")
    if records:
        t.ingest("ingest --compact", "--compact")
        t.ingest("ingest, downsampling", "--compact", "--full-detail", "0s")
        t.measure("job as html, from segments", "job", job, "--format", "html")
    audit_and_export(t)
    change(t, task or job, "alice")


def collect(t, tree, jobs):
    flags = ["--cluster", "lab", "--cgroup-root", tree.root, "--hook-dir", t.site.folder / "hooks"]
    t.measure("collector --once", "--once", *flags, program="jobtally-collector")
    assert len(json.loads(t.output.read_text())["jobs"]) == jobs
    flags += ["--spool", t.site.folder / "collected"]
    t.measure("collector, for 3 s", *flags, program="jobtally-collector", for_seconds=3)
    assert any((t.site.folder / "collected").glob("*.jtr"))


# The dimensions.


def write_dump(t, rows):
    rows = [*rows, row(2, START - DAY, seconds=60)]
    names = list(dict.fromkeys(name for each in rows for name in each))
    lines = ["|".join(str(each.get(name, "")) for name in names) for each in rows]
    t.dump.write_text("\n".join(["|".join(names), *lines, ""]))


def samples(job, host, start=START, token=1):
    """A minute of half a core."""
    return Subject(job, host, token=token).steady(start, 60, 0.5, GIB // 2, cpus=1)


def with_job_2(records):
    return [*samples(2, "n1", START - DAY), *(record for some in records for record in some)]


def tasks(t, size):
    places = [(10 + n, f"n{n % 100}", START + n // 100 * 70) for n in range(size)]
    write_dump(t, (row(job, start, 60, JobID=f"10_{job - 10}", NodeList=host) for job, host, start in places))
    exercise(t, size + 1, with_job_2(samples(*place) for place in places), job=10, task="10_5")


def steps(t, size):
    usage = {"User": "", "TotalCPU": "00:00:01", "MaxRSS": "100M", "NTasks": 1}
    write_dump(t, [row(1, seconds=2 * size), *(row(f"1.{n}", START + 2 * n, 2, **usage) for n in range(size))])
    exercise(t, 2)
    assert t.site.json("job", 1)["cpu"]["used_seconds"] == size
    tree = CgroupTree(t.site.folder / "cgroup", 2)
    tree.set(1, 1)
    for step in range(size // 10):  # these run at the same time
        put(tree.folder(1, "cpu") / f"step_{step}/cpu.stat", "usage_usec 1000")
        put(tree.folder(1, "cpu") / f"step_{step}/user/task_0/cgroup.procs", "")
    collect(t, tree, 1)


def requeues(t, size):
    starts = range(START, START + 70 * size, 70)
    write_dump(t, (row(1, start, 60, State="COMPLETED" if start == starts[-1] else "REQUEUED") for start in starts))
    exercise(t, size + 1, with_job_2(samples(1, "n1", start, token=start) for start in starts))


def pbs_line(kind, job, start, attempt):
    end = start + 60
    return (
        f"{datetime.fromtimestamp(end, UTC):%m/%d/%Y %H:%M:%S};{kind};{job};user=alice project=physics "
        f"queue=workq ctime={START - DAY} start={start} end={end} exec_host=n1/0 exec_vnode=(n1:ncpus=1) "
        f"Resource_List.ncpus=1 Exit_status={0 if kind == 'E' else -11} run_count={attempt}\n"
    )


def pbs_requeues(t, size):
    lines = [pbs_line("E" if n == size else "R", 1, START + 70 * n, n) for n in range(1, size + 1)]
    t.dump.write_text("".join([pbs_line("E", 2, START, 1), *lines]))
    exercise(t, size + 1)


def nodes(t, size):
    held = {"NodeList": f"n[1-{size}]", "NNodes": size, "AllocTRES": f"cpu={size},mem={size}G,node={size}"}
    write_dump(t, [row(1, seconds=60, cpus=size, **held)])
    exercise(t, 2, with_job_2(samples(1, f"n{n + 1}") for n in range(size)))


def jobs_on_a_node(t, size):
    jobs = range(10, 10 + size)
    write_dump(t, (row(job, seconds=90) for job in jobs))
    exercise(t, size + 1, with_job_2(samples(job, "n1") for job in jobs), job=10)
    tree = CgroupTree(t.site.folder / "cgroup", 2)
    for job in jobs[: size // 2]:
        tree.set(job, 1)
    collect(t, tree, size // 2)


def runs(t, size):
    """query_speed.py times the questions at a larger size."""
    year = list(Crowd(1, 100).runs(size, START - 60 * DAY, 350 * DAY))
    write_sacct(t.dump, year)
    store(t, len(year))
    report(t, 1, (1, 2))
    summarise(t, "u0", year[0]["Account"])
    audit_and_export(t)
    change(t, 1, "u0")


def accounts(t, size):
    """With grants on every level of the tree. books_speed.py times the questions on a longer history."""
    names = [f"a{n}" for n in range(size)]
    write_dump(t, (row(10 + n, START + n * 60, Account=name, User=f"u{n}") for n, name in enumerate(names)))
    store(t, size + 1)
    tree = t.site.write("tree", books_speed.tree_of([*names, "physics"]))
    t.measure("allocation import", "allocation", "import", tree)
    for level, share in books_speed.SETS["and on two levels between"].items():
        name, days = books_speed.LEVELS[level]
        t.site.sql(books_speed.ADD_GRANTS.format(share=share, name=name, days=days))
    t.measure("init", "init")
    for words in (
        "accounts",
        "grants",
        "balance",
        "burn-down root",
        "statement root",
        "check a0 --hours 0.1",
        "grant a0 --hours 1 --period 2026",
        "revoke 1 --reason mistaken",
        "account a0 --parent group1",
    ):
        t.site.sql("UPDATE balance_state SET cache_again_at = '-infinity'")  # so that a change pays for the cache
        t.measure(f"allocation {words.split()[0]}", "allocation", *words.split())
    t.measure("usage by account", "usage", "--by", "account", *YEAR)
    audit_and_export(t)
    change(t, 10, "u0")


# The larger size of each.
DIMENSIONS = {
    tasks: 4000,
    steps: 40_000,
    requeues: 3000,
    pbs_requeues: 6000,
    nodes: 8000,
    jobs_on_a_node: 2000,
    runs: 30_000,
    accounts: 4000,
}


def costs_at(server, dimension, size):
    with scratch_site(server.site.build) as site:
        trial = Trial(site, server)
        with trial.database("trial"):
            dimension(trial, size)
        return trial.costs


def judge(what, small, large):
    """Whether the target is met, and a line that says so."""
    seconds, *memory = (after / before for before, after in zip(small, large, strict=True))
    most = MOST_FOR_A_PAGE if PAGES.fullmatch(what) else MOST
    met = max(seconds, *memory) <= most
    return met, (
        f"  {what:28}{small.seconds:7.3f} to {large.seconds:6.3f} s{seconds:6.1f} times"
        f"{large.own_mb:7.0f} +{large.postgres_mb:4.0f} MB{max(memory):5.1f} times"
        f"  at most {most:2}: {'met' if met else 'MISSED'}"
    )


def measure(server, dimension, size):
    """Returns the commands that miss their target."""
    small, large = {}, {}
    for _ in range(ATTEMPTS):
        for least, count in ((small, size // 10), (large, size)):
            for what, cost in costs_at(server, dimension, count).items():
                least[what] = Cost(*map(min, cost, least.get(what, cost)))
        verdicts = {what: judge(what, small[what], large[what]) for what in small}
        missed = [what for what, (met, _) in verdicts.items() if not met]
        if not missed:
            break
    print(f"From {size // 10:,} to {size:,} {dimension.__name__.replace('_', ' ')}")
    print(*(line for _, line in verdicts.values()), sep="\n", flush=True)
    return [f"{what} ({dimension.__name__})" for what in missed]


def main(build, *chosen):
    named = {dimension.__name__: dimension for dimension in DIMENSIONS}
    if not named.keys() >= set(chosen):
        sys.exit(f"The dimensions are: {' '.join(named)}")
    missed = []
    with new_cpu_cgroup() as cgroup, pipeline(Path(build).resolve()) as p:
        server = Server(p, cgroup)
        for name in chosen or named:
            missed += measure(server, named[name], DIMENSIONS[named[name]])
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
