"""A run is charged once, however its dumps overlap, and an import can be taken back."""

import itertools
import json
import random
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import pytest

from support.imports import imported, totals
from support.stand_ins import START, account_for, row

pytestmark = pytest.mark.both_builds

HOUR = 3600
AS_INGEST = {"PGOPTIONS": "-c role=jobtally_ingest"}
BOTH_ORDERS = pytest.mark.parametrize("order", [1, -1])


@dataclass(frozen=True)
class Run:
    raw_id: int = 42
    start: int = START
    end: int = START + 2 * HOUR
    submit: int = START - HOUR
    cpus: int = 10
    user: str = "ann"
    account: str = "chem"
    cluster: str = "hpc1"
    state: str = "COMPLETED"
    task: str = ""

    def cut(self, start, end):
        return replace(self, start=max(self.start, start), end=min(self.end, end))

    def moved(self, seconds):
        return replace(self, start=self.start + seconds, end=self.end + seconds, submit=self.submit + seconds)


RUN = Run()


def utc(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def sacct_text(runs, without=()):
    columns = {
        "Cluster": lambda run: run.cluster,
        "JobID": lambda run: run.task or run.raw_id,
        "JobIDRaw": lambda run: run.raw_id,
        "User": lambda run: run.user,
        "Account": lambda run: run.account,
        "Submit": lambda run: utc(run.submit),
        "Start": lambda run: utc(run.start),
        "End": lambda run: utc(run.end),
        "ElapsedRaw": lambda run: run.end - run.start,
        "NCPUS": lambda run: run.cpus,
        "State": lambda run: run.state,
    }
    names = [name for name in columns if name not in without]
    rows = [names, *([str(columns[name](run)) for name in names] for run in runs)]
    return "".join("|".join(values) + "\n" for values in rows)


def sacct_json(runs):
    def job(run):
        array, _, task = run.task.partition("_")
        return {
            "job_id": run.raw_id,
            "cluster": run.cluster,
            "user": run.user,
            "account": run.account,
            "nodes": "n1",
            "array": {"job_id": int(array or 0), "task_id": {"set": bool(task), "number": int(task or 0)}},
            "state": {"current": [run.state]},
            "time": {"submission": run.submit, "start": run.start, "end": run.end, "elapsed": run.end - run.start},
            "tres": {"allocated": [{"type": "cpu", "name": "", "count": run.cpus}]},
            "steps": [],
        }

    return json.dumps({"meta": {"plugin": {"data_parser": "data_parser/v0.0.45"}}, "jobs": list(map(job, runs))})


def jobcomp(runs):
    def message(run):
        array, _, task = run.task.partition("_")
        names = {"jobid": run.raw_id, "cluster": run.cluster, "username": run.user, "account": run.account}
        times = {"@submit": utc(run.submit), "@start": utc(run.start), "@end": utc(run.end)}
        held = {"elapsed": run.end - run.start, "total_cpus": run.cpus, "nodes": "n1", "state": run.state}
        return names | times | held | ({"array_job_id": int(array), "array_task_id": int(task)} if task else {})

    return "".join(json.dumps(message(run)) + "\n" for run in runs)


def pbs_log(runs):
    """An S record for each run, and an R or E record if it has ended."""

    def line(run, kind, time, more=""):
        stamp = datetime.fromtimestamp(time, UTC).strftime("%m/%d/%Y %H:%M:%S")
        who = f"user={run.user} project={run.account} jobname=j queue=q ctime={run.submit} start={run.start}"
        return f"{stamp};{kind};{run.raw_id}.srv;{who} exec_vnode=(n1:ncpus={run.cpus}){more}\n"

    def end(run):
        more = f" end={run.end} Exit_status={int(run.state == 'FAILED')} resources_used.walltime={walltime(run)}"
        return line(run, "R" if run.state == "REQUEUED" else "E", run.end, more)

    return "".join(line(run, "S", run.start) + ("" if run.state == "RUNNING" else end(run)) for run in runs)


def walltime(run):
    seconds = run.end - run.start
    return f"{seconds // HOUR:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def qstat(runs):
    def local(seconds):
        return datetime.fromtimestamp(seconds, UTC).ctime()

    def job(run):
        who = {"Job_Name": "j", "Job_Owner": f"{run.user}@login", "project": run.account, "queue": "q"}
        times = {"ctime": local(run.submit), "stime": local(run.start), "mtime": local(run.end)}
        held = {"exec_vnode": f"(n1:ncpus={run.cpus})", "resources_used": {"walltime": walltime(run)}}
        ended = {"job_state": "F", "obittime": local(run.end), "Exit_status": int(run.state == "FAILED")}
        return who | times | held | ({"job_state": "R"} if run.state == "RUNNING" else ended)

    head = {"timestamp": max(run.end for run in runs), "pbs_version": "22.05.11", "pbs_server": "srv"}
    return json.dumps(head | {"Jobs": {f"{run.raw_id}.srv": job(run) for run in runs}}, indent=1)


def load(site, text, *flags, status=0):
    return imported(site, site.write("dump", text), *flags, status=status)


def ledger(site):
    """Core-seconds by account."""
    rows = site.sql("SELECT account, sum(charged_us) / 1000000 FROM ledger GROUP BY 1").splitlines()
    return {account: float(net) for account, net in (line.split("|") for line in rows) if float(net)}


def set_aside(site):
    return site.json("set-aside", "list")["records"]


def audited(site, status=0):
    return [(item["kind"], item["message"]) for item in site.json("audit", status=status)["items"]]


LONG = Run(end=START + 10 * HOUR)
PIECES = [LONG.cut(0, START + 4 * HOUR), LONG.cut(START + 4 * HOUR, LONG.end)]


@BOTH_ORDERS
@pytest.mark.parametrize(
    ("pieces", "whole"),
    [
        (sacct_text(PIECES), sacct_text([LONG])),
        (sacct_text(PIECES, without=["Submit"]), sacct_text([LONG], without=["Submit"])),
        (sacct_text(PIECES[:1]), jobcomp([LONG])),
        (sacct_text([LONG.cut(START + 777, START + 9999)]), sacct_json([LONG])),
        (sacct_text([replace(LONG.cut(START + HOUR, START + 2 * HOUR), state="RUNNING")]), sacct_text([LONG])),
        (sacct_text([LONG.cut(0, START + 6 * HOUR)]), sacct_text(PIECES[1:])),
    ],
    ids=["months", "no submit time", "completion log", "odd window", "running", "overlapping pieces"],
)
def test_a_whole_run_replaces_its_pieces(site, pieces, whole, order):
    for text in [pieces, whole][::order]:
        load(site, text)
    assert (totals(site), ledger(site)) == ((1, 100 * HOUR, 0), {"chem": 100 * HOUR})
    assert (site.sql("SELECT count(*) FROM run"), audited(site)) == ("1", [])


BERLIN = ("--timezone", "Europe/Berlin")
SHORT = Run(submit=START - 7, end=START + 101)
TWINS = {
    "no cluster": (RUN, ["Cluster"], (), "the same run is stored for"),
    "other cluster": (RUN, ["Cluster"], ("--cluster", "old"), "the same run is stored for"),
    "zone": (RUN, [], BERLIN, "wrong time zone"),
    "zone of a short run": (SHORT, [], ("--timezone", "Asia/Kathmandu"), "wrong time zone"),
    "zone of a requeued run": (replace(SHORT, state="REQUEUED"), [], BERLIN, "wrong time zone"),
    "zone without a submit time": (SHORT, ["Submit"], BERLIN, "wrong time zone"),
    "zone and cluster": (RUN, ["Cluster"], BERLIN, "the same run is stored for"),
    "zone and cluster without a submit time": (SHORT, ["Cluster", "Submit"], BERLIN, "the same run is stored for"),
    "zone without a raw id": (replace(RUN, task="40_2"), ["JobIDRaw"], BERLIN, "wrong time zone"),
}


@BOTH_ORDERS
@pytest.mark.parametrize("case", TWINS)
def test_the_same_run_under_another_name_or_zone_is_set_aside_until_the_first_is_undone(site, case, order):
    run, without, flags, reason = TWINS[case]
    first, second = [(sacct_text([run]),), (sacct_text([run], without), *flags)][::order]
    once = {"chem": run.cpus * (run.end - run.start)}
    load(site, *first)
    counts = load(site, *second, status=1)
    assert (counts["new"], counts["unchanged"], counts["set_aside"], ledger(site)) == (0, 0, 1, once)
    (kept,) = set_aside(site)
    assert (kept["kind"], kept["place"].partition(",")[0]) == ("conflict", "import 2")
    assert reason in kept["reason"]

    undone = site.json("imports", "undo", 1, env=AS_INGEST)
    assert (undone["removed"], undone["conflicts"], ledger(site), totals(site)) == (1, 1, {}, (0, 0, 0))
    assert undone["charged_hours"] == pytest.approx(-once["chem"] / HOUR)
    assert load(site, *second)["new"] == 1
    assert (ledger(site), set_aside(site), audited(site)) == (once, [], [])


@BOTH_ORDERS
@pytest.mark.parametrize(
    ("without", "flags"), [(["Cluster"], ()), ([], BERLIN), (["Cluster"], ("--timezone", "Pacific/Auckland"))]
)
def test_pieces_without_a_submit_time_are_known_under_another_name_or_zone(site, without, flags, order):
    whole = LONG.moved(13)
    pieces = [whole.cut(0, START + 4 * HOUR), whole.cut(START + 4 * HOUR, whole.end)]
    first, second = [(sacct_text([whole]),), (sacct_text(pieces, ["Submit", *without]), *flags)][::order]
    load(site, *first)
    load(site, *second, status=1)
    assert ledger(site) == {"chem": 100 * HOUR}


OPEN = replace(RUN, state="RUNNING", end=START + HOUR)
OPEN_TWINS = {
    "sacct in another zone": (sacct_text([RUN]), (sacct_text([OPEN]), *BERLIN)),
    "sacct without a cluster": (sacct_text([RUN]), (sacct_text([OPEN], ["Cluster"]),)),
    "qstat in another zone": (pbs_log([RUN]), (qstat([OPEN]), "--timezone", "America/Lima")),
    "a log under another name": (pbs_log([RUN]), (pbs_log([OPEN]), "--cluster", "other")),
}


@pytest.mark.parametrize("case", OPEN_TWINS)
def test_a_run_that_has_ended_is_not_opened_under_another_name_or_zone(site, case):
    ended, running = OPEN_TWINS[case]
    load(site, ended)
    load(site, *running, status=1)
    assert (site.sql("SELECT state FROM run"), audited(site)) == ("completed", [])


@pytest.mark.parametrize("case", OPEN_TWINS)
def test_an_open_twin_holds_back_no_charge_and_is_listed_by_the_audit(site, case):
    ended, running = OPEN_TWINS[case]
    load(site, *running)
    load(site, ended)
    assert ledger(site) == {"chem": 20 * HOUR}
    assert [kind for kind, _ in audited(site, 3)].count("counted_twice") == 1
    site.call("imports", "undo", 1)
    assert (site.sql("SELECT state FROM run"), audited(site)) == ("completed", [])


def test_a_pbs_log_under_a_second_name_leaves_no_run_open(site):
    load(site, pbs_log([RUN]))
    assert load(site, pbs_log([RUN]), "--cluster", "other", status=1)["new"] == 0
    assert site.sql("SELECT state FROM run") == "completed"


def test_a_recurring_job_that_comes_run_by_run_has_no_twins(site):
    hourly = [Run(7, START + n * HOUR, START + n * HOUR + 1, START + (n - 1) * HOUR + 1) for n in range(5)]
    for run in hourly:
        load(site, sacct_text([replace(run, state="RUNNING")]))
        assert "counted_twice" not in [kind for kind, _ in audited(site, None)]
        load(site, sacct_text([run]))
    assert ledger(site) == {"chem": 50}


def test_two_clusters_and_a_recurring_job_are_not_taken_for_one_run(site):
    others = [
        replace(RUN, cluster="b", user="bob"),
        replace(RUN.moved(61), cluster="c"),
        RUN.moved(400 * 24 * HOUR),
    ]
    hourly = [Run(7, START + n * HOUR, START + n * HOUR + 1, START + (n - 1) * HOUR + 1) for n in range(30)]
    load(site, sacct_text([RUN, *hourly[:9]], without=["Cluster"]), "--cluster", "hpc1")
    load(site, sacct_text(others + hourly[9:]))
    assert (totals(site), audited(site)) == ((34, 10 * (8 * HOUR + 30), 0), [])


def test_a_run_that_its_scheduler_gives_for_two_clusters_is_listed_by_the_audit(site):
    load(site, sacct_text([RUN]))
    load(site, sacct_text([replace(RUN, cluster="renamed")]))
    assert [kind for kind, _ in audited(site, 3)] == ["counted_twice"]
    site.call("imports", "undo", 1)
    assert (ledger(site), audited(site)) == ({"chem": 20 * HOUR}, [])


def test_the_audit_finds_runs_that_are_stored_twice(site):
    load(site, sacct_text([RUN, replace(RUN, raw_id=43)]))
    load(site, sacct_text([RUN.moved(-HOUR)]) + sacct_text([replace(RUN, raw_id=43)], ["Cluster"]), status=1)
    site.call("set-aside", "replay", status=1)
    site.call("set-aside", "replay", "--force", status=2)
    site.call("set-aside", "replay", "--force", *(kept["id"] for kept in set_aside(site)), env=AS_INGEST)
    assert ledger(site) == {"chem": 80 * HOUR}
    items = site.json("audit", status=3)["items"]
    assert [(item["kind"], item["job_id"], item["at_stake_hours"]) for item in items] == [
        ("counted_twice", job, 20) for job in ("42", "43")
    ]
    site.call("imports", "undo", 2)  # what was replayed belongs to no import
    assert ledger(site) == {"chem": 80 * HOUR}
    site.call("allocation", "correct", 43, "--cluster", "slurm", "--elapsed", "0s", "--reason", "twice")
    assert [kind for kind, _ in audited(site, 3)].count("counted_twice") == 1


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(
    ("form", "forged", "reason"),
    [
        (jobcomp, replace(RUN, cpus=6400, end=RUN.end + HOUR), "cpus is 6400, not 10"),
        (jobcomp, replace(RUN, end=RUN.end + HOUR), "ended_at is"),
        (jobcomp, replace(RUN, end=RUN.end + HOUR, state="REQUEUED"), "ended_at is"),
        (jobcomp, replace(RUN, end=START + 1, state="NODE_FAIL"), "ended_at is"),
        (pbs_log, replace(RUN, end=RUN.end + HOUR, state="REQUEUED"), "ended_at is"),
        (jobcomp, replace(RUN, start=START - 60), "overlaps"),
        (sacct_text, replace(RUN, account="victim"), 'account is "victim", not "chem"'),
        (sacct_text, replace(RUN, user="zed"), 'user is "zed", not "ann"'),
        (sacct_text, replace(RUN, cpus=99, start=START + 60), "overlaps"),
    ],
)
def test_of_two_records_that_contradict_each_other_the_first_stands(site, form, forged, reason, together):
    if not together:
        load(site, form([RUN]))
    load(site, form([RUN, forged] if together else [forged]), status=1)
    assert ledger(site) == {"chem": 20 * HOUR}
    assert reason in set_aside(site)[0]["reason"]


def test_a_running_job_that_ends_and_a_more_trusted_source_go_through(site):
    load(site, sacct_text([replace(RUN, state="RUNNING", account="early", end=START + 60)]))
    load(site, jobcomp([replace(RUN, cpus=20)]))
    load(site, sacct_text([RUN]))
    assert ledger(site) == {"chem": 20 * HOUR}


def test_a_live_source_does_not_count_an_imported_run_again(site):
    run = Run(1, submit=START - 5, end=START + HOUR, cpus=1, user="alice", account="physics")
    load(site, sacct_text([run], without=["Cluster"]))
    account_for(site, row(1, START), status=None)
    assert (ledger(site), set_aside(site)[0]["place"]) == ({"physics": HOUR}, "sacct, job 1")
    site.call("imports", "undo", 1)
    site.call("set-aside", "replay")
    assert site.sql("SELECT cluster FROM run") == "lab"


@BOTH_ORDERS
@pytest.mark.parametrize("together", [True, False])
def test_a_task_without_its_raw_id_is_matched_when_that_comes(site, order, together):
    tasks = [replace(RUN, raw_id=50 + n, task=task) for n, task in enumerate(["40_1", "40_2", "60+1"])]
    files = [site.write("named", sacct_text(tasks, without=["JobIDRaw"])), site.write("raw", sacct_text(tasks[1:]))]
    for paths in [files[::order]] if together else [[path] for path in files[::order]]:
        imported(site, *paths)
    raw_ids = "SELECT string_agg(raw_id, ' ' ORDER BY raw_id) FROM run"
    assert (site.sql(raw_ids), ledger(site), audited(site)) == ("40_1 51 52", {"chem": 60 * HOUR}, [])
    site.call("imports", "undo", 2 if order == 1 else 1)
    assert (site.sql(raw_ids), ledger(site), audited(site)) == ("40_1 40_2 60+1", {"chem": 60 * HOUR}, [])


def test_an_undo_removes_only_what_that_import_alone_brought(site):
    a, b, c = (replace(RUN, raw_id=n, account=name) for n, name in enumerate("abc", 1))
    load(site, sacct_text([a, b]))
    load(site, sacct_text([b, c]))
    assert "-20.00 charged hours" in site.call("imports", "undo", 1).stdout
    assert ledger(site) == {"b": 20 * HOUR, "c": 20 * HOUR}
    entries = site.sql("SELECT charged_us / 3600000000 FROM ledger WHERE account = 'a' ORDER BY id")
    assert entries.split() == ["20", "-20"]
    assert [found["undone"] for found in site.json("imports", "list")["imports"]] == [True, False]
    assert "undone already" in site.call("imports", "undo", 1, status=1).stderr
    assert "there is no import 9" in site.call("imports", "undo", 9, status=1).stderr
    site.call("imports", "undo", "last", status=2)
    site.call("imports", "undo", 2, env={"PGOPTIONS": "-c role=jobtally_serve"}, status=1)
    site.call("imports", "undo", 2)
    assert (ledger(site), totals(site), site.json("jobs")["jobs"], audited(site)) == ({}, (0, 0, 0), [], [])


def test_an_undo_loses_no_refund_or_correction_in_silence(site):
    load(site, sacct_text([RUN]))
    site.call("allocation", "correct", 42, "--account", "bio", "--reason", "moved")
    site.call("allocation", "refund", 42, "--hours", 5, "--reason", "outage")
    said = site.call("imports", "undo", 1, "--force", status=1).stderr
    assert ledger(site) == {"bio": 15 * HOUR}
    site.call(*said.partition("back: jobtally ")[2].split())
    assert "has a correction" in site.call("imports", "undo", 1, status=1).stderr
    site.call("imports", "undo", 1, "--force")
    assert ledger(site) == {}
    assert "it has no effect" in audited(site)[0][1]
    load(site, sacct_text([RUN]))
    assert ledger(site) == {"bio": 20 * HOUR}


@BOTH_ORDERS
def test_exports_from_before_and_after_an_undo_restore_onto_each_other(site, make_site, order):
    load(site, sacct_text([RUN]))
    load(site, sacct_text([replace(RUN, raw_id=43, account="bio")]))
    exports = [site.call("export").stdout]
    site.call("imports", "undo", 1)
    exports.append(site.call("export").stdout)
    with make_site() as copy:
        for export in exports[::order]:
            load(copy, export)
        assert (ledger(copy), totals(copy), audited(copy)) == ({"bio": 20 * HOUR}, (1, 20 * HOUR, 0), [])
        assert copy.json("imports", "list") == site.json("imports", "list")


def make_history(dice):
    """Two days on two clusters that share job ids. Each run has its own account."""
    runs = []
    for cluster, number in itertools.product(["hpc1", "hpc2"], range(10, 16)):
        submit = START + dice.randrange(24 * HOUR)
        job = Run(number, cpus=dice.randint(1, 64), cluster=cluster, task=dice.choice(["", "", f"5_{number}"]))
        for state in dice.choice([["COMPLETED"], ["FAILED"], ["REQUEUED", "COMPLETED"]]):
            start = submit + dice.randrange(2 * HOUR)
            end = start + dice.choice([1, 20, 200, 900]) * 60 + dice.randrange(1, 60)
            runs.append(replace(job, submit=submit, start=start, end=end, state=state, account=f"a{len(runs)}"))
            submit = end
    return runs


def make_dump(dice, history, faults):
    """The text and flags of a dump of some window, and the true times that it tells of."""
    cluster = dice.choice(["hpc1", "hpc1", "hpc2"])
    start, end = sorted(START + hour * HOUR for hour in dice.sample(range(0, 52, 4), 2))
    runs = [run for run in history if run.cluster == cluster and run.start < end and run.end > start] or history[:1]
    form = dice.choice([sacct_text, sacct_text, sacct_text, sacct_json, jobcomp])
    if form is not jobcomp and dice.random() < 0.7:
        runs = [run.cut(start, end) if run.start < end and run.end > start else run for run in runs]
    dice.shuffle(runs)
    if form is not sacct_text or not faults:
        return form(runs), (), runs
    without = [name for name in ("Cluster", "JobIDRaw") if dice.random() < 0.4]
    zone = dice.choice(["UTC", "UTC", "Asia/Tokyo", "Asia/Kolkata", "America/Lima"])
    return sacct_text(runs, without), ("--timezone", zone), runs


def make_pbs_history(dice):
    """PBS keeps a requeued job's submit time."""
    submits = {}
    return [
        replace(run, task="", submit=submits.setdefault((run.cluster, run.raw_id), run.submit))
        for run in make_history(dice)
    ]


def make_pbs_dump(dice, history, faults):
    """As make_dump. PBS cuts no run, but shows one as open, and qstat shows only a job's last."""
    cluster = dice.choice(["hpc1", "hpc1", "hpc2"])
    start, end = sorted(START + hour * HOUR for hour in dice.sample(range(0, 52, 4), 2))
    runs = [run for run in history if run.cluster == cluster and run.start < end and run.end > start]
    runs = [run if run.end <= end else replace(run, state="RUNNING", end=end) for run in runs]
    form = dice.choice([pbs_log, qstat])
    if form is qstat:
        runs = [run for run in runs if run.state != "REQUEUED"]
    runs = runs or [next(run for run in history if run.cluster == cluster and run.state != "REQUEUED")]
    dice.shuffle(runs)
    flags = ("--cluster", dice.choice([cluster, cluster, f"old-{cluster}"] if faults else [cluster]))
    if form is qstat and faults:
        flags += ("--timezone", dice.choice(["UTC", "UTC", "Asia/Tokyo", "Asia/Kolkata", "America/Lima"]))
    return form(runs), flags, [run for run in runs if run.state != "RUNNING"]


def whole_pbs_dumps(history):
    return [
        (pbs_log(run for run in history if run.cluster == name), "--cluster", name) for name in ("hpc1", "hpc2")
    ]


SCHEDULERS = {
    "slurm": (make_history, make_dump, lambda history: [(sacct_json(history),)]),
    "pbs": (make_pbs_history, make_pbs_dump, whole_pbs_dumps),
}


def worth(pieces):
    """Core-seconds by account, counting each second of a run once."""
    total, reached = Counter(), {}
    for run in sorted(pieces, key=lambda run: run.start):
        since = max(run.start, reached.get(run.account, 0))
        total[run.account] += run.cpus * max(run.end - since, 0)
        reached[run.account] = max(run.end, since)
    return total


def accounts_set_aside(site):
    return set(site.sql("SELECT convert_from(content, 'UTF8')::json #>> '{data,account}' FROM set_aside").split())


@pytest.mark.parametrize("faults", [False, True], ids=["true dumps", "wrong zones and missing columns"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_any_imports_and_undos_leave_the_true_ledger_or_list_the_difference(site, scheduler, seed, faults):
    history_of, dump_of, whole_dumps = SCHEDULERS[scheduler]
    dice = random.Random(seed)
    history = history_of(dice)
    standing, numbers = {}, itertools.count(1)
    for _ in range(20):
        if standing and dice.random() < 0.3:
            number = dice.choice(sorted(standing))
            site.call("imports", "undo", number)
            del standing[number]
        else:
            text, flags, standing[next(numbers)] = dump_of(dice, history, faults)
            load(site, text, *flags, status=None if faults else 0)
        truth, charged = worth(itertools.chain(*standing.values())), Counter(ledger(site))
        assert not charged - truth
        assert set(truth - charged) <= (accounts_set_aside(site) if faults else set())
    still_open = site.sql("SELECT job_id FROM run WHERE ended_at IS NULL").split() if scheduler == "pbs" else []
    assert [item for item in site.json("audit", status=None)["items"] if item["job_id"] not in still_open] == []
    for number in dice.sample(sorted(standing), len(standing) if faults else 0):
        site.call("imports", "undo", number)
    for dump in whole_dumps(history):
        load(site, *dump)
    assert (ledger(site), totals(site)[0], set_aside(site)) == (worth(history), len(history), [])
    assert audited(site) == []
