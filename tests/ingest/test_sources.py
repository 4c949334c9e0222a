"""One history, from any of its sources, in any order, any number of times."""

import csv
import gzip
import json
import os
import random
import subprocess
import time
from pathlib import Path

import pytest

from support.imports import imported, read, sample, totals
from support.kafka import start_real_kafka
from support.records import Subject, drop
from support.site import GIB, wait_for
from support.stand_ins import START, Sacct, account_for, epoch, row

HOUR = 3600
HEADER = "JobID|JobIDRaw|Cluster|User|Account|Partition|State|Submit|Start|End|ElapsedRaw|"
HEADER += "NNodes|NCPUS|NodeList|AllocTRES"


def text_of(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


class Run:
    """One run, as each of Slurm's records would tell of it."""

    def __init__(self, job, start=START, seconds=HOUR, cpus=2, user="alice", state="COMPLETED", wait=5):
        self.job, self.start, self.seconds, self.cpus, self.user, self.state = (
            job,
            start,
            seconds,
            cpus,
            user,
            state,
        )
        self.submit, self.end = start - wait, start + seconds

    def sacct(self, running=False):
        state, end, elapsed = ("RUNNING", "Unknown", 1) if running else (self.state, self.end, self.seconds)
        fields = [
            self.job,
            self.job,
            "lab",
            self.user,
            "physics",
            "batch",
            state,
            self.submit,
            self.start,
            end,
            elapsed,
        ]
        return "|".join(map(str, [*fields, 1, self.cpus, "n1", f"cpu={self.cpus},mem=8G,node=1"]))

    def jobcomp(self):
        return (
            f"JobId={self.job} UserId={self.user}(1) GroupId=users(1) Name=x JobState={self.state} Partition=batch "
            f"TimeLimit=60 StartTime={text_of(self.start)} EndTime={text_of(self.end)} NodeList=n1 NodeCnt=1 "
            f"ProcCnt={self.cpus} WorkDir=/ ReservationName= Tres=cpu={self.cpus} Account=physics QOS=normal "
            f"WcKey= Cluster=lab SubmitTime={text_of(self.submit)} EligibleTime={text_of(self.submit)} "
            "DerivedExitCode=0:0 ExitCode=0:0 \n"
        )

    def message(self, **more):
        times = {"@submit": text_of(self.submit), "@start": text_of(self.start), "@end": text_of(self.end)}
        who = {
            "jobid": self.job,
            "cluster": "lab",
            "username": self.user,
            "account": "physics",
            "partition": "batch",
        }
        held = {"total_cpus": self.cpus, "total_nodes": 1, "nodes": "n1", "elapsed": self.seconds}
        return json.dumps(who | times | held | {"state": self.state, "exit_code": "0:0"} | more)

    def pbs(self):
        return (
            f"03/10/2026 09:00:00;E;{self.job}.srv;user={self.user} queue=q ctime={self.submit} start={self.start} "
            f"exec_vnode=(n1:ncpus={self.cpus}) end={self.end} Exit_status=0\n"
        )


def sacct_text(rows, header=HEADER):
    return "\n".join([header, *rows, ""])


def sacct_file(site, rows, name="sacct.txt", header=HEADER):
    return site.write(name, sacct_text(rows, header))


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_any_order_repetition_and_split_gives_the_same_totals(site, seed):
    chance = random.Random(seed)
    site.call("init", "--timezone", "Europe/Berlin")
    site.call("rates", "load", site.write("rates.ini", "[class default]\nweight = 1.3\n"))
    first = epoch("2025-10-01T00:00:00+00:00")
    runs = [
        Run(
            chance.randrange(1, 60),
            first + i * 40 * HOUR,
            chance.randrange(39 * HOUR),
            chance.randrange(1, 99),
            user,
        )
        for i, user in enumerate(chance.choices(["alice", "bob"], k=120))
    ]
    pieces = []
    for forms in ([Run.sacct, lambda run: run.sacct(running=True)], [Run.jobcomp], [Run.message]):
        lines = [form(run).rstrip("\n") for run in runs for form in forms for _ in range(chance.randint(1, 2))]
        chance.shuffle(lines)
        pieces += [([HEADER] if Run.sacct in forms else []) + lines[part::3] for part in range(3)]
    chance.shuffle(pieces)
    new = sum(imported(site, "--timezone", "UTC", site.write("piece", "\n".join([*p, ""])))["new"] for p in pieces)

    cpu_seconds = sum(run.cpus * run.seconds for run in runs)
    assert (new, totals(site)) == (len(runs), (len(runs), cpu_seconds, 0))
    assert int(site.sql("SELECT sum(charged_us) FROM ledger")) == cpu_seconds * 1_300_000
    days = site.json("usage", "--by", "day")["rows"]
    for month in site.json("usage", "--by", "month")["rows"]:
        own = [round(day["allocated_cpu_seconds"] * 1000) for day in days if day["day"].startswith(month["month"])]
        assert sum(own) == round(month["allocated_cpu_seconds"] * 1000)
    years = [site.json("usage", "--period", year)["total"]["allocated_cpu_seconds"] for year in (2025, 2026)]
    assert round(sum(years) * 1000) == cpu_seconds * 1000
    site.call("audit")  # it rebuilds every roll-up from the runs


def test_a_run_in_the_repeated_hour_is_one_run_in_both_sources(build):
    true = Run(1, epoch("2026-10-25T02:10:00+01:00"), 600)
    on_the_clock = Run(1, epoch("2026-10-25T02:10:00+00:00"), 600)
    result = read(build, on_the_clock.jobcomp(), sacct_text([true.sacct()]), flags=["--timezone", "Europe/Berlin"])
    assert (result.totals, result.columns("started_at")) == ((1, 1200, 0), [epoch("2026-10-25T01:10:00+00:00")])


def test_runs_an_hour_apart_on_an_ordinary_day_stay_two(build):
    first, second = Run(1, seconds=600), Run(1, START + HOUR, 600)
    assert read(build, first.jobcomp(), sacct_text([second.sacct()])).totals == (2, 2400, 0)


def test_the_live_source_reads_steps_of_each_run_of_a_requeued_job(site):
    later = {"start": START + 2 * HOUR, "cpus": 2, "tres": "mem=8G"}
    account_for(
        site,
        row(1, cpus=2, State="REQUEUED"),
        row("1.batch", TotalCPU="30:00.000", State="OUT_OF_MEMORY"),
        row(1, **later),
        row("1.batch", **later, TotalCPU="30:00.000", MaxRSS="1G", NTasks=1),
        row("1.0", **later, TotalCPU="01:00:00", TRESUsageInTot="gres/gpumem=9G,mem=2G,vmem=7G", JobName="a\nb"),
        row(2, Start="None"),
        row("2.batch", TotalCPU="09:00:00"),
    )
    runs = site.json("job", 1)["runs"]
    figures = [(run["cpu"]["efficiency"], run["memory"]["efficiency"]) for run in runs]
    assert figures == [(0.25, None), (0.75, (1 + 2) / 8)]  # the two steps ran at one time
    assert site.sql("SELECT stated_oom FROM run ORDER BY started_at").split() == ["t", "f"]
    assert totals(site) == (2, 4 * HOUR, 0)


@pytest.mark.plain_build
def test_too_many_steps_do_not_hold_up_the_charges(site):
    sacct = Sacct(site.folder)
    sacct.set(row(1))
    flood = site.write(
        "flood",
        f"""#!/bin/sh
        case "$*" in *--allocations*) touch {site.folder}/calm ;; esac
        [ -e {site.folder}/calm ] && exec {sacct.program} "$@"
        exec dd if=/dev/zero bs=1M seek=255 count=2 2>/dev/null
        """,
    )
    flood.chmod(0o755)
    assert "too many to read" in site.ingest("--sacct", flood, status=1).stderr
    assert totals(site) == (1, HOUR, 0)
    assert ["allocations" in call for call in sacct.calls[:2]] == [True, False]


@pytest.mark.public_samples
def test_the_labs_text_and_json_are_the_same_runs(site):
    for name in ("sacct-P-wide-D.txt", "sacct.json", "jobcomp.txt"):
        imported(site, sample(f"slurm-lab/{name}"))
        assert totals(site) == (28, 570, 86)
    site.call("audit", "--against", sample("slurm-lab/sacct.json"))


def test_the_counts_say_what_changed_and_a_dry_run_changes_nothing(site):
    assert imported(site, sacct_file(site, [Run(1).sacct(), Run(2).sacct(running=True)]))["new"] == 2
    later = sacct_file(site, [Run(job).sacct() for job in (1, 2, 3)])
    assert imported(site, "--dry-run", later)["finished"] == 3
    assert totals(site)[0] == 1
    counts = imported(site, later)
    assert (counts["new"], counts["updated"], counts["unchanged"]) == (1, 1, 1)


def test_gzip_utf16_and_standard_input_give_the_same(site):
    text = "\r\n".join([HEADER, *(Run(job, user="zoë").sacct() for job in range(1, 2000)), ""])
    (site.folder / "packed").write_bytes(gzip.compress(text.encode("utf-16")))
    assert imported(site, site.folder / "packed", "--encoding", "UTF-16")["new"] == 1999
    assert "1999 unchanged" in site.call("import", "-", input=text).stdout
    (site.folder / "cut").write_bytes(gzip.compress(text.encode())[:-999])
    assert "cannot read" in site.call("import", site.folder / "cut", status=1).stderr
    assert site.json("usage")["rows"][0]["user"] == "zoë"


def test_a_bom_latin_1_and_units_give_the_same(site):
    text = "\n".join([HEADER, Run(1, user="zoë").sacct(), ""])
    latin_1 = text.replace("8G", "8192.00M").encode("latin-1")
    for data, encoding in (text.encode(), "UTF-8"), (text.encode("utf-8-sig"), "UTF-8"), (latin_1, "ISO-8859-1"):
        (site.folder / "dump").write_bytes(data)
        counts = imported(site, site.folder / "dump", "--encoding", encoding)
    assert (counts["unchanged"], site.sql("SELECT count(*) FROM statement"), site.json("job", 1)["user"]) == (
        1,
        "1",
        "zoë",
    )


@pytest.mark.plain_build
@pytest.mark.parametrize("form", ["text", "json", "pbs"])
def test_memory_does_not_grow_with_the_file(site, form):
    def peak_kib(runs):
        job = {
            "job_id": 1,
            "nodes": "n1",
            "state": {"current": "COMPLETED"},
            "time": {"start": START, "end": START + 1, "elapsed": 1},
            "tres": {"allocated": [{"type": "cpu", "count": 1}]},
        }
        text = {
            "text": lambda: f"{HEADER}\n" + f"{Run(1).sacct()}\n" * runs,
            "json": lambda: json.dumps({"jobs": [job] * runs}),
            "pbs": lambda: Run(1).pbs() * runs,
        }[form]()
        command = [site.program(), "import", "--dry-run", "-"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=site.env) as reader:
            reader.stdin.write(text.encode())  # it returns once all but a pipe's worth has been read
            reader.stdin.flush()
            status = Path(f"/proc/{reader.pid}/status").read_text()
        assert reader.returncode == 0
        return int(status.split("VmHWM:")[1].split()[0])

    assert peak_kib(150_000) < peak_kib(50_000) + 8 * 1024  # the file grows by over 10 MiB


def test_a_terminal_shows_the_progress(site):
    dump = sacct_file(site, [Run(job).sacct() for job in range(1, 2100)])
    screen, terminal = os.openpty()
    subprocess.run([site.program(), "import", "--dry-run", dump], stderr=terminal, env=site.env, check=True)
    os.write(terminal, b"$")
    shown = b""
    while not shown.endswith(b"$"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"#" in shown
    assert b"000 runs" in shown
    assert "#" not in site.call("import", "--dry-run", dump).stderr


def test_the_schedulers_totals_stand_in_only_where_no_collector_saw_it_all(site):
    drop(site.spool, Subject(2, "n1").steady(START, HOUR, busy_cores=2, need=GIB))
    site.ingest()
    rows = []
    for job, used in ((1, "00:30:00"), (2, "00:30:00"), (3, "03:00:00"), (4, "49710-06:28:14")):
        rows.append(f"{Run(job).sacct()}|{used}||")
        step = f"{job}.0|{job}.0|lab||physics||COMPLETED|{START}|{START}|{START + HOUR}|{HOUR}|1|2|n1|cpu=2"
        rows.append(f"{step}|{used}|2G|2")
    imported(site, sacct_file(site, rows, header=f"{HEADER}|TotalCPU|MaxRSS|NTasks"))
    jobs = [site.json("job", job) for job in (1, 2, 3, 4)]
    assert [(job["cpu"]["efficiency"], job["cpu"]["source"]) for job in jobs] == [
        (0.25, "scheduler"),
        (1, "collector"),
        (1, "scheduler"),
        (None, None),
    ]
    assert [(job["memory"]["efficiency"], job["memory"]["source"]) for job in jobs[:2]] == [
        (None, "scheduler"),
        (0.125, "collector"),
    ]
    # Only the larger of the step's two tasks is known.
    assert [jobs[0]["memory"][f"{side}_bound_bytes"] for side in ("lower", "upper")] == [2 * GIB, 2 * 2 * GIB]
    assert "figures are the scheduler's" in site.call("job", 1).stdout
    total = site.json("usage")["total"]
    assert (total["cpu_efficiency"], total["coverage"], total["wasted_hours"]) == (0.75, 0.75, 1.5)


def test_usage_has_waits_and_lost_hours_and_csv_holds_no_formula(site):
    runs = [Run(1, wait=10), Run(2, state="TIMEOUT", wait=50), Run(3, cpus=5, state="FAILED", user='=a("b",c)')]
    imported(site, sacct_file(site, [run.sacct() for run in runs]))
    site.call("usage", "-o", site.folder / "usage.csv")
    with (site.folder / "usage.csv").open(newline="") as table:
        odd, alice = csv.DictReader(table)
    assert (odd["user"], odd["failed_hours"], odd["cpu_efficiency"]) == ('\'=a("b",c)', "5", "")
    assert (alice["timeout_hours"], alice["mean_wait_seconds"], alice["max_wait_seconds"]) == ("2", "30", "50")
    listed = csv.DictReader(site.call("jobs", "--format", "csv").stdout.splitlines())
    assert {row["job_id"]: row["charge.charged_hours"] for row in listed} == {"1": "2", "2": "2", "3": "5"}


def test_a_jobcomp_file_is_followed_across_half_written_lines_and_rotation(site):
    log = site.write("jobcomp.log", Run(1).jobcomp() + Run(2, cpus=48).jobcomp()[:170])
    site.ingest("--follow", log)
    assert totals(site) == (1, 2 * HOUR, 0)
    with log.open("a") as more:
        more.write(Run(2, cpus=48).jobcomp()[170:] + Run(3).jobcomp())
    log.rename(site.folder / "jobcomp.log.1")
    site.write("jobcomp.log", Run(4).jobcomp())
    (site.folder / "jobcomp.log.2.gz").write_bytes(gzip.compress(Run(5).jobcomp().encode()))
    site.ingest("--follow", log)
    assert totals(site) == (5, 56 * HOUR, 0)
    assert site.sql("SELECT count(*) FROM set_aside") == "0"


def test_a_gzip_file_is_followed_while_it_is_written(site):
    packed = gzip.compress("".join(Run(job, cpus=48).jobcomp() for job in range(1, 400)).encode())
    log = site.write("jobcomp.log", "")
    for cut in 1, 2, 12, 200, len(packed) // 2, len(packed) - 3:
        (site.folder / "jobcomp.log.1.gz").write_bytes(packed[:cut])
        site.ingest("--follow", log, status=None)  # it says that the file is cut short
        runs, cpu_seconds, _ = totals(site)
        assert cpu_seconds == runs * 48 * HOUR
    for whole in packed, packed + gzip.compress(Run(400, cpus=48).jobcomp().encode()):
        (site.folder / "jobcomp.log.1.gz").write_bytes(whole)
        site.ingest("--follow", log)
    assert totals(site) == (400, 400 * 48 * HOUR, 0)
    assert site.sql("SELECT count(*) FROM set_aside") == "0"


def test_pbs_logs_are_followed_from_day_to_day_past_a_stray_file(site):
    (site.folder / "accounting").mkdir()
    site.write("accounting/0-notes", "not a log\n")
    today = site.write("accounting/20260310", Run(1).pbs())
    ingest = site.start("jobtally-ingest", "--follow", today.parent, "--cluster", "hpc1")
    wait_for(lambda: totals(site)[0] == 1, "the first day")
    with today.open("a") as more:
        more.write(Run(2).pbs())
    site.write("accounting/20260311", Run(3).pbs())
    wait_for(lambda: totals(site) == (3, 6 * HOUR, 0), "the second day")
    ingest.stop()
    assert ingest.log.count("0-notes is in no format") == 1
    assert site.json("job", "3.srv")["cluster"] == "hpc1"


@pytest.mark.parametrize("route", ["mock", pytest.param("kafka", marks=pytest.mark.tier("Kafka"))])
def test_job_completions_come_through_kafka_and_scripts_are_never_stored(site, route, request):
    brokers = start_real_kafka(site) if route == "kafka" else request.getfixturevalue("mock_kafka").address
    cut = Run(2).message(script="secret")[:-2]
    messages = Run(1).message(script="secret") + "\0", cut, Run(3).message(), Run(1).message()
    files = [site.write(f"message-{i}", message) for i, message in enumerate(messages)]
    subprocess.run([Path(site.workload).with_name("kafka_produce"), brokers, "done", *files], check=True)
    site.start("jobtally-ingest", "--kafka-brokers", brokers, "--jobcomp-topic", "done")
    wait_for(lambda: totals(site) == (2, 4 * HOUR, 0), "both jobs")
    assert (
        site.sql("SELECT count(*), count(*) FILTER (WHERE position('secret' IN content) > 0) FROM set_aside")
        == "1|0"
    )
    assert site.sql("SELECT count(*) FROM statement WHERE said::text LIKE '%secret%'") == "0"


def test_impossible_times_are_set_aside_and_the_rest_can_be_worked_out_again(site):
    rows = [
        Run(1).sacct(),
        Run(2).sacct().replace(str(START - 5), "1970-01-01T00:00:00"),
        Run(3).sacct().replace(str(START + HOUR), "1970-01-01T00:00:00"),
        Run(4).sacct().replace(f"|{HOUR}|", f"|{10_000 * HOUR}|"),
    ]
    errors = site.call("import", "--timezone", "Europe/Berlin", sacct_file(site, rows), status=1).stderr
    for cause in ":3: submitted_at lies before 1970", ":4: ended_at lies before 1970", ":5: the elapsed time is":
        assert cause in errors
    assert totals(site) == (1, 2 * HOUR, 0)
    site.call("init", "--timezone", "Asia/Tokyo")
    site.call("audit")


def test_a_finished_run_does_not_take_its_state_from_when_it_ran(site):
    stateless = sacct_file(site, [Run(1).sacct().replace("|COMPLETED", "")], "b", HEADER.replace("|State", ""))
    imported(site, sacct_file(site, [Run(1).sacct(running=True)]), stateless)
    assert totals(site) == (1, 2 * HOUR, 0)
    assert site.json("job", 1)["state"] is None


def test_files_that_follow_an_export_are_read_in_its_zone(site, make_site):
    local = site.write("jobcomp", Run(1, START + HOUR).jobcomp())  # Berlin is an hour ahead
    with make_site() as origin:
        origin.call("init", "--timezone", "Europe/Berlin")
        imported(origin, sacct_file(origin, [Run(1).sacct()]))
        export = site.write("export", origin.call("export").stdout)
    with make_site() as other:
        assert "Import it first" in other.call("import", local, export, status=1).stderr
    imported(site, export, local)
    assert totals(site) == (1, 2 * HOUR, 0)
