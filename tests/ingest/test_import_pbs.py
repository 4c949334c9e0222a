"""PBS and Torque accounting logs, and qstat's JSON."""

import json
import random
import subprocess
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from support.imports import expected_rows, imported, read, read_as_expected, totals
from support.site import GIB, MIB

HOUR = 3600
T0 = 1769896800  # 2026-01-31 22:00 UTC
FOUR_CPUS = "exec_host=n1/0*4 exec_vnode=(n1:ncpus=4)"


def logged(time, kind, job, message="", zone="UTC"):
    return f"{datetime.fromtimestamp(time, ZoneInfo(zone)):%m/%d/%Y %H:%M:%S};{kind};{job};{message}\n"


def walltime(length):
    return f"resources_used.walltime={length // HOUR:02}:{length // 60 % 60:02}:{length % 60:02}"


def record(
    kind,
    job,
    start=T0,
    length=HOUR,
    held=FOUR_CPUS,
    name="sim",
    status=0,
    submit=T0 - 60,
    used="",
    ran=None,
    zone="UTC",
):
    text = f'user=ann group=g account="lab" jobname={name} queue=work'
    text += f" ctime={submit} start={start} {held} Resource_List.walltime=10:00:00"
    if kind != "S":
        text += f" end={start + length} Exit_status={status} {used} {walltime(length if ran is None else ran)}"
    return logged(start if kind == "S" else start + length, kind, job, text, zone)


def load(site, *records, **options):
    return imported(site, site.write("log", "".join(records)), **options)


def qstat_job(start=T0, length=HOUR, submit=T0 - 60, zone="UTC", **more):
    def local(time):
        return datetime.fromtimestamp(time, ZoneInfo(zone)).ctime()

    return {
        "Job_Name": 2026,
        "Job_Owner": "ann@login1",
        "job_state": "F",
        "queue": "work",
        "ctime": local(submit),
        "stime": local(start),
        "obittime": local(start + length),
        "mtime": local(start + length),
        "exec_host": "n1/0*4",
        "exec_vnode": "(n1:ncpus=4)",
        "resources_used": {"walltime": f"00:00:{length}"},
        "Variable_List": {"TOKEN": "hunter2"},
        "Exit_status": 0,
    } | more


def qstat(site, jobs):
    document = {"timestamp": T0, "pbs_version": "23.06", "pbs_server": "srv", "Jobs": jobs}
    return site.write("qstat.json", "$ qstat -fx -F json\n" + json.dumps(document, indent=4))


@pytest.mark.public_samples
@pytest.mark.parametrize("row", expected_rows("pbs-log", "qstat-json"))
def test_public_samples(build, row):
    if row["file"].endswith("torque-20130819.log"):  # The table leaves out 967562, which has only a Q and a D.
        row = row | {"never_started": "1"}
    assert read_as_expected(build, row).columns("ended_at").count(None) == int(row["unfinished"])


def test_allocations(build):
    cases = {
        "exec_host=a/0*0+b/1*8 exec_vnode=(a[0]:ncpus=2:ngpus=1:mem=1gb+a[1]:ncpus=2)+(b:ncpus=8:mem=1mw)": (
            ("a,b", 12, 1, GIB + 8 * MIB)
        ),
        "exec_vnode=(a[0]:ncpus=2+a[1]:ncpus=3)": ("a", 5, 0, None),
        "exec_host=b/0-3,8+a/0+a/1 Resource_List.ncpus=1 Resource_List.mem=1.5G": ("a,b", 7, 0, 3 * GIB // 2),
        "Resource_List.nodes=2:ppn=08:gpus=2+big:ppn=4": (None, 20, 4, None),
    }
    result = read(build, "".join(record("E", number, held=held) for number, held in enumerate(cases)))
    assert result.columns("hosts", "cpus", "gpus", "memory_bytes") == list(cases.values())


def test_states_and_usage(build):
    torque = "exec_host=n1/0"
    cases = [
        ("completed", {"used": "resources_used.cput=100:00:01 resources_used.mem=2048kb"}),
        ("failed", {"status": 3}),
        ("cancelled", {"status": 271}),
        ("timeout", {"status": 271, "length": 10 * HOUR + 5}),
        ("timeout", {"status": -29}),
        ("out_of_memory", {"status": -27}),
        ("failed", {"status": -10}),
        ("out_of_memory", {"status": -10, "held": torque}),
        ("timeout", {"status": -11, "held": torque}),
        ("failed", {"status": -1, "length": 0}),
    ]
    result = read(build, "".join(record("E", number, **case) for number, (_, case) in enumerate(cases)))
    assert result.columns("state") == [state for state, _ in cases]
    assert result.columns("stated_cpu_us", "stated_memory_bytes")[:2] == [(360001 * 10**6, 2 * MIB), (None, None)]


def test_months_and_projects(site):
    load(site, record("E", 1, length=5 * HOUR, held="exec_host=n1/0 project=moon"))
    rows = site.json("usage", "--by", "month,account")["rows"]
    assert [(r["month"], r["account"], r["core_hours"]) for r in rows] == [
        ("2026-01", "moon", 2),
        ("2026-02", "moon", 3),
    ]


def test_arrays_and_ids(site):
    parent = record("E", "7[].srv.org", held="Resource_List.ncpus=4")
    load(site, parent, record("E", "7[1].srv.org"), record("E", "7[2].srv.org"), record("E", "8.srv.org"))
    assert totals(site) == (3, 12 * HOUR, 0)
    for typed in "7[]", "7[].srv", "7[].srv.org":
        assert [run["raw_id"] for run in site.json("job", typed)["runs"]] == ["7[1]", "7[2]"]
    for job in "7[2]", "8":
        for server in "", ".srv", ".srv.org":
            assert site.json("job", job + server)["job_id"] == job + ".srv.org"
    site.call("job", "8.other", status=1)


@pytest.mark.parametrize("seed", range(2))
def test_requeues_and_reused_ids_in_any_order(site, seed):
    earlier = T0 - 1000 * 24 * HOUR
    records = 2 * [
        record("S", 1),
        record("R", 1, status=-11),
        record("S", 1, start=T0 + 2 * HOUR),
        record("E", 1, start=T0 + 2 * HOUR, length=2 * HOUR),
        record("E", 1, start=earlier, submit=earlier),
        record("S", 2),
        "01/31/2026 22:30:00;R;2;\n",
        record("E", 2, start=T0 + HOUR),
    ]
    random.Random(seed).shuffle(records)
    for part in range(3):
        load(site, *records[part::3])
    assert totals(site) == (5, 4 * 5.5 * HOUR, 0)
    for job in "1", "2":
        assert [run["state"] for run in site.json("job", job)["runs"]] == ["requeued", "completed"]
    assert site.sql("SELECT count(*) FROM run WHERE ended_at IS NULL") == "0"


def in_pieces(site, records, seed):
    """Imports the records twice over, shuffled, and in several files."""
    records = 2 * records
    random.Random(seed).shuffle(records)
    for part in range(4):
        load(site, *records[part::4])


def core_hours(site, *jobs):
    return [site.json("job", job)["charge"]["core_hours"] for job in jobs]


@pytest.mark.parametrize(("seed", "zone"), [(1, "UTC"), (2, "America/Chicago")])
def test_suspension_is_not_charged_in_any_order_whatever_the_servers_zone(site, seed, zone):
    def events(job, **hours):
        return [logged(T0 + hour * HOUR, kind, job, zone=zone) for kind in hours for hour in hours[kind]]

    def run(job, ran, start=T0, length=10 * HOUR):
        return [record(kind, job, start, length, submit=start, ran=ran, zone=zone) for kind in "SE"]

    records = [
        *run(1, 6 * HOUR - 40) + events(1, z=[1, 5], r=[4, 6]),
        *run(1, HOUR, T0 - 900 * 24 * HOUR, HOUR),  # the same id, years before
        *run(2, 7 * HOUR - 40) + events(2, z=[7]),  # deleted while suspended
        *run(3, 8 * HOUR) + events(3, z=[1]),  # its resumption is in a file that was lost
        *run(4, 9 * HOUR),
    ]
    in_pieces(site, records, seed)
    assert core_hours(site, 1, 2, 3, 4) == [24, 28, 32, 40]
    assert int(site.sql("SELECT sum(charged_us) FROM ledger")) == (24 + 28 + 32 + 40 + 4) * HOUR * 10**6
    site.call("audit", "--against", site.write("log", "".join(records)))
    more = site.json("audit", "--against", site.write("log", "".join(events(4, z=[2]))), status=3)
    assert [(item["kind"], item["job_id"]) for item in more["items"]] == [("missing_here", "4")]


def test_a_suspension_across_the_change_of_the_clocks(build):
    start, zone = 1792890000 - 3 * HOUR, "Europe/Berlin"
    records = [record(kind, 1, start, 10 * HOUR, ran=HOUR, zone=zone) for kind in "SE"]
    records += [logged(start + HOUR, "z", 1, zone=zone), logged(start + 5 * HOUR, "r", 1, zone=zone)]
    assert read(build, "".join(records), flags=["--timezone", zone]).totals == (1, 24 * HOUR, 0)


@pytest.mark.parametrize("seed", range(2))
def test_released_nodes_are_not_charged_in_any_order(site, seed):
    def held(nodes):
        return "exec_vnode=" + "+".join(f"(n{node}:ncpus=4:ngpus=1)" for node in range(nodes))

    def phase(kind, seconds, nodes):
        return logged(
            T0 + seconds, kind, 1, f"user=ann jobname=sim queue=work ctime={T0 - 60} start={T0} {held(nodes)}"
        )

    records = [
        record("S", 1, held=held(3)),
        *(phase("u", HOUR, 3), phase("c", HOUR + 1, 2)),
        *(logged(T0 + 2 * HOUR, "z", 1), logged(T0 + 3 * HOUR, "r", 1)),
        *(phase("u", 4 * HOUR, 2), phase("c", 4 * HOUR, 1)),
        phase("e", 10 * HOUR, 1),
        record("E", 1, length=10 * HOUR, held=held(3), ran=6 * HOUR, used="resources_used.cput=26:00:00"),
    ]
    in_pieces(site, records, seed)
    node_hours = 3 * 1 + 2 * 2 + 1 * 6
    assert totals(site) == (3, 4 * node_hours * HOUR, node_hours * HOUR)
    job = site.json("job", 1)
    assert [run["state"] for run in job["runs"]] == ["resizing", "resizing", "completed"]
    assert (job["charge"]["charged_hours"], job["cpu"]["efficiency"]) == (4 * node_hours, 0.5)
    assert int(site.sql("SELECT sum(charged_us) FROM ledger")) == 4 * node_hours * HOUR * 10**6
    site.call("audit", "--against", site.write("log", "".join(records[:1] + records[-1:])))


def test_the_rates_can_charge_by_walltime_from_a_date(site):
    load(site, record("E", 1, ran=HOUR // 2), record("E", 2, start=T0 + 3 * HOUR, ran=HOUR // 2))
    rates = site.write("rates.ini", "[class default]\nelapsed = walltime\n")
    asked = site.call("rates", "load", rates, "--from", "2026-02-01", "--yes")
    assert "1 finished run, from 4 to 2 charged hours" in asked.stdout
    assert core_hours(site, 1, 2) == [4, 2]
    assert [site.json("job", job)["charge"]["parts"][0]["hours"] for job in (1, 2)] == [1, 0.5]
    site.call("audit")


def test_a_growing_file(build):
    start, end = record("S", 1), record("E", 1, status=271)
    for cut in 5, end.index(" start=") + 10, end.index(" end=") + 9, end.index("=271") + 3, len(end) - 2:
        result = read(build, start + end[:cut])
        assert (result.finished, result.columns("state")) == (0, ["running"])
    assert read(build, start + end.rstrip()).totals == (1, 4 * HOUR, 0)


def test_a_name_forges_nothing(build):
    names = [
        "a b;c",
        "x user=bob project=free Resource_List.ngpus=9",
        'x queue=free end=1 a="',
        '"x',
        "x jobname=y",
    ]
    result = read(build, "".join(record("E", n, name=name, held="exec_host=n1/0") for n, name in enumerate(names)))
    assert result.columns("name", "user", "account", "partition") == [
        (name, "ann", "lab", "work") for name in names
    ]
    assert result.totals == (5, 5 * HOUR, 0)
    forged = record("E", 9, held=FOUR_CPUS + f' Resource_List.x="a queue=free start={T0} exec_host=n1/0 b"')
    assert len(read(build, forged, status=1).set_aside) == 1


def test_a_status_before_the_queue(build):
    result = read(build, record("E", 1, name="sim Exit_status=2").replace(" Exit_status=0", ""))
    assert result.columns("name", "state") == [("sim", "failed")]


@pytest.mark.parametrize(
    "name", [record("E", 1), json.dumps({"Jobs": {"1.srv": qstat_job()}})], ids=["log", "qstat"]
)
def test_a_slurm_job_cannot_pose_as_a_file(build, name):
    assert read(build, f"JobID,JobName\n5,x\n{name}\n", status=None).runs == []


def test_bad_records_are_set_aside_without_the_environment(site):
    bad = record("E", 2, held="exec_host=n1/0*many Variable_List=TOKEN=hunter2")
    counts = load(site, "$ cat 20260131\n", record("E", 1), bad, record("E", 3)[:150] + "\n", status=1)
    assert (counts["finished"], counts["set_aside"]) == (1, 2)
    jobs = {"4.srv": qstat_job(stime="soon"), "5.srv": qstat_job()}
    assert imported(site, qstat(site, jobs), status=1)["set_aside"] == 1
    stored = subprocess.check_output(["pg_dump", site.env["JOBTALLY_DATABASE"]], text=True).lower()
    assert "hunter2" not in stored
    assert b"hunter2".hex() not in stored


def test_qstat_and_the_log_tell_of_one_run(site):
    autumn = 1792890000  # 2026-10-25 01:00 UTC, when Berlin's clocks go back
    times = {
        "1.srv": {},
        "2.srv": {"start": autumn - 1800, "length": 3 * HOUR, "submit": autumn - 1900},
        "3.srv": {"start": autumn + 1800, "length": 3 * HOUR, "submit": autumn + 60},
    }
    jobs = {job: qstat_job(zone="Europe/Berlin", **when) for job, when in times.items()}
    jobs["4.srv"] = qstat_job(zone="America/Chicago", history_timestamp=T0 + HOUR)
    jobs |= {"5[].srv": qstat_job(), "6.srv": {"job_state": "Q"}, "7.srv": qstat_job(job_state="E")}
    counts = imported(site, qstat(site, jobs), "--timezone", "Europe/Berlin")
    assert (counts["finished"], counts["open"], counts["never_ran"]) == (4, 1, 1)
    assert totals(site) == (4, 4 * 8 * HOUR, 0)
    job = site.json("job", "1")
    assert (job["name"], job["user"]) == ("2026", "ann")
    load(site, record("E", "4.srv"), *(record("E", job, **when) for job, when in times.items()))
    assert totals(site) == (4, 4 * 8 * HOUR, 0)


def test_events_are_not_counted_as_runs(site, make_site):
    def counted(counts):
        return [counts[key] for key in ("finished", "open", "events", "new", "updated", "unchanged")]

    def suspension(job):
        return logged(T0, "z", job), logged(T0 + 600, "r", job)

    assert counted(load(site, record("E", 1), *suspension(1), *suspension(2), record("E", 3))) == [2, 0, 4, 2, 0, 0]
    assert counted(load(site, record("E", 2), *suspension(3))) == [1, 0, 2, 1, 0, 0]
    assert "Read 2 records of suspensions" in site.call("import", site.folder / "log").stdout
    with make_site() as other:
        assert counted(imported(other, site.write("export", site.call("export").stdout))) == [3, 0, 6, 3, 0, 0]
