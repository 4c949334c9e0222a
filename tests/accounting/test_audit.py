"""jobtally audit: each kind of item, and the nearest case that is none. Expected hours are CPUs times hours."""

import time

import pytest

from support.records import Subject, drop
from support.stand_ins import START, account_for, epoch, row

HOUR = 3600
DAY = 24 * HOUR
US_PER_HOUR = 3_600_000_000
COLUMNS = (
    "JobID|JobIDRaw|Cluster|User|Account|Partition|State|Submit|Start|End|ElapsedRaw|NCPUS|NNodes|NodeList|"
    "AllocTRES|JobName"
)


def audit(site, *flags, status=3, **options):
    return site.json("audit", *flags, status=status, **options)


def found(report, *keys):
    return sorted(tuple(item[key] for key in ("kind", "job_id", *keys)) for item in report["items"])


def messages(report):
    return {item["job_id"]: item["message"] for item in report["items"]}


def dump(site, *rows):
    lines = ["|".join(str(one[column]) for column in COLUMNS.split("|")) for one in rows]
    return site.write("dump.txt", "\n".join([COLUMNS, *lines, ""]))


def post(site, job, hours, kind="usage", raw_id="raw_id", account="account"):
    """Adds a ledger entry like the job's first."""
    same = 'cluster, owner, started_at, submitted_at, "user", partition, class, day, rate_version'
    site.sql(
        f"INSERT INTO ledger (kind, raw_id, account, charged_us, reason, author, {same}) "
        f"SELECT '{kind}', {raw_id}, {account}, {hours * US_PER_HOUR}, 'why', 'who', {same} FROM ledger "
        f"WHERE raw_id = '{job}' ORDER BY id LIMIT 1"
    )


def sample(site, job, host, start=START, seconds=600, **facts):
    drop(site.spool, Subject(job, host).steady(start, seconds, cpus=1, cores=1, **facts))


def test_a_database_that_nobody_damaged_is_clean(site):
    site.call("init", "--timezone", "Europe/Berlin")
    sample(site, 1, "n1", need=1 << 20, gpus=1, gpu_loads=[0.5])
    account_for(
        site,
        row(1, seconds=600, tres="mem=1G,gres/gpu=1"),
        row(2, start=START - 9 * DAY, seconds=3 * DAY + 7, cpus=7, NodeList="n[1-2],g1", NNodes=3),
        row(3, start=START - DAY, State="REQUEUED"),
        row(3, start=START - DAY + 2 * HOUR, seconds=0),
        row(4, start=int(time.time()) - HOUR, State="RUNNING"),
    )
    rates = site.write("rates.ini", "[class big]\nmatch_hosts = g1\nweight = 1.7\n")
    site.call("rates", "load", rates, "--from", "2026-01-01", "--yes")
    site.call("run", "--", "true")
    site.ingest()
    assert audit(site, status=0) == {
        "runs": 6,
        "dump_runs": None,
        "pending_jobs": 0,
        "discrepancies": 0,
        "notes": 0,
        "items": [],
    }
    assert "Discrepancies: 0." in site.call("audit").stdout


def test_the_admin_role_can_audit(site):
    account_for(site, row(1))
    assert audit(site, status=0, env={"PGOPTIONS": "-c role=jobtally_admin"})["runs"] == 1


def test_each_damaged_table_is_named_once_with_its_cause(site):
    account_for(site, *(row(job, cpus=4) for job in range(1, 14)))
    site.sql("""
        UPDATE run SET cpus = 5 WHERE raw_id = '1';
        UPDATE run SET charged_us = charged_us * 3 WHERE raw_id = '2';
        UPDATE run_day SET cpu_ms = 1 WHERE raw_id = '3';
        DELETE FROM run_day WHERE raw_id = '4';
        DELETE FROM run WHERE raw_id = '5';
        UPDATE run SET booked = false WHERE raw_id = '6';
        DELETE FROM statement WHERE raw_id = '7';
        UPDATE run SET charge_parts = jsonb_set(charge_parts::jsonb, '{0,weight_ppm}', '5')
        WHERE raw_id = '8'""")
    post(site, 9, 1)
    post(site, 10, -4)
    post(site, 10, 4, account="'other'")
    post(site, 11, 2, raw_id="'99'")
    post(site, 12, -4, kind="refund")
    post(site, 13, 1)
    post(site, 13, -1)
    report = audit(site)
    [left_over] = [item for item in report["items"] if "of the kept findings" in item["message"]]  # of jobs 5 and 6
    report["items"].remove(left_over)
    assert found(report, "at_stake_hours") == [
        ("wrong_charge", "2", 8),
        ("wrong_charge", "8", 0),
        ("wrong_days", "3", 0),
        ("wrong_days", "4", 4),
        ("wrong_days", "5", 4),
        ("wrong_ledger", "10", 4),
        ("wrong_ledger", "5", 4),
        ("wrong_ledger", "9", 1),
        ("wrong_ledger", "99", 2),
        ("wrong_run", "1", 4),
        ("wrong_run", "5", 4),
        ("wrong_run", "6", 4),
        ("wrong_run", "7", 4),
        ("wrong_sums", None, 0),  # they still have the old cpu_ms of job 3
    ]
    said = messages(report)
    assert "cpus is 5, not 4" in said["1"]
    assert "cpu_ms is 1, not 14400000" in said["3"]
    assert "5 h, not 4 h, for 2026-03-10" in said["9"]
    assert "account other" in said["10"]


def test_a_job_that_waits_is_pending_and_one_that_failed_is_not(site):
    account_for(site, row(1))
    site.sql("UPDATE run SET charged_us = 1; INSERT INTO unsettled VALUES ('lab', '1', '', now())")
    report = audit(site, status=0)
    assert (report["pending_jobs"], report["items"]) == (1, [])
    site.sql("UPDATE unsettled SET failure = 'too large'")
    report = audit(site)
    assert (report["pending_jobs"], found(report)) == (0, [("cannot_settle", "1")])
    assert "too large" in messages(report)["1"]


def test_a_runaway_is_open_a_day_past_its_limit(site):
    now = int(time.time())
    account_for(
        site,
        row(1, start=now - 2 * DAY - HOUR, State="RUNNING"),
        row(2, start=now - 2 * DAY + HOUR, State="RUNNING"),
        row(3, start=now - 9 * DAY, State="RUNNING", TimelimitRaw="UNLIMITED"),
        row(4, start=now - 9 * DAY, State="SUSPENDED", End="Unknown"),
    )
    assert found(audit(site)) == [("runaway", "1")]


def test_samples_need_a_record_that_lists_their_host(site):
    sample(site, 1, "n1", seconds=1800)
    sample(site, 2, "n1", start=int(time.time()) - HOUR)
    sample(site, 3, "n1")
    sample(site, 3, "n9")
    account_for(site, row(3, seconds=600))
    assert found(audit(site), "host", "at_stake_hours") == [
        ("samples_without_run", "1", None, 0.5),
        ("samples_without_run", "3", "n9", None),
    ]


def test_a_run_lacks_samples_only_while_collectors_report(site):
    sample(site, 1, "n1")
    sample(site, 2, "n1", start=START + 9 * DAY)
    account_for(
        site,
        row(1, seconds=600),
        row(2, start=START + 9 * DAY, seconds=600),
        row(3, start=START + 60, NodeList="n2"),
        row(4, start=START + 60, seconds=59),
        row(5, start=START - HOUR),
        row(6, start=START + 4 * DAY),
        row(7, start=START + 60, Cluster="other"),
    )
    report = audit(site, status=0)
    assert (found(report), report["notes"]) == ([("run_without_samples", "3")], 1)


def test_a_host_is_overallocated_only_where_that_is_certain(site):
    rates = "[class n]\nmatch_hosts = n[1-9]\ncores = 4\nthreads_per_core = 2\ngpus = 1\n"
    site.call("rates", "load", site.write("rates.ini", rates))
    sample(site, 30, "seen", start=START - 9 * DAY, node_cpus=2)
    later = START + 600
    account_for(
        site,
        *(row(1, cpus=5), row(2, start=later, cpus=4)),
        *(row(3, cpus=4, NodeList="n2"), row(4, start=later, cpus=4, NodeList="n2")),  # just full
        *(row(5, cpus=8, NodeList="n3"), row(6, start=START + HOUR - 5, cpus=8, NodeList="n3")),
        row(7, cpus=8, NodeList="n4", End=START + 3 * HOUR),  # suspended
        row(8, start=later, cpus=8, NodeList="n4"),
        *(row(9, cpus=9, NodeList="n[5-6]", NNodes=2), row(10, start=later, cpus=7, NodeList="n5")),  # 1 + 8
        *(row(11, cpus=16, NodeList="n[7-8]", NNodes=2), row(12, start=later, NodeList="n8")),
        *(row(13, NodeList="n9", tres="gres/gpu=1"), row(14, start=later, NodeList="n9", tres="gres/gpu=1")),
        row(15, cpus=999, NodeList="unsized"),
        *(row(30, start=START - 9 * DAY, seconds=600, NodeList="seen"), row(31, cpus=3, NodeList="seen")),
    )
    report = audit(site, status=0)
    assert found(report, "host") == [
        ("host_overallocated", "12", "n8"),
        ("host_overallocated", "14", "n9"),
        ("host_overallocated", "2", "n1"),
        ("host_overallocated", "31", "seen"),
    ]
    assert "9 CPUs were allocated, of 8" in messages(report)["2"]
    assert "2 GPUs were allocated, of 1" in messages(report)["14"]


def test_an_apu_must_be_charged_as_one_until_the_rates_are_mended(site):
    sample(site, 1, "n1", gpu_shares_memory=True)
    sample(site, 2, "n2", gpu_shares_memory=True)
    sample(site, 3, "n3", gpus=1)
    account_for(
        site,
        row(1, seconds=600),
        row(2, seconds=600, NodeList="n2", Partition="apu"),
        row(3, seconds=600, NodeList="n3"),
    )
    assert found(audit(site), "host") == [("apu_not_charged", "1", "n1")]
    rates = site.write("rates.ini", "[class mi300]\nmatch_hosts = n1\nweight = 2\n")
    site.call("rates", "load", rates, "--from", "2026-01-01", "--yes")
    site.ingest()
    assert audit(site, status=0)["runs"] == 3


def test_text_is_short_and_safe_and_json_is_complete(site):
    account_for(site, *(row(job) for job in range(1, 14)))
    post(site, 1, 1, account="E'a\\x1b[2J\\nb'")
    site.sql("DELETE FROM run_day")
    text = site.call("audit", status=3).stdout
    assert text.count("it has 0 rows, not 1") == 10
    assert "and 3 more" in text
    assert "\x1b" not in text
    assert "a\\x1b[2J" in text
    assert len(audit(site)["items"]) == 13 + 1


@pytest.mark.parametrize(
    "flags", [("--cluster", "lab"), ("--against", "-", "--timezone", "Mars/Base"), ("--against=-", "--cluster=a b")]
)
def test_wrong_flags_are_wrong_usage(bare, flags):
    bare.call("audit", *flags, status=2)


def test_a_dump_that_cannot_be_read_is_a_failure(site):
    assert "nowhere" in site.call("audit", "--against", site.folder / "nowhere", status=1).stderr


def test_against_a_dump_that_agrees(site):
    rows = [
        row(1, State="REQUEUED"),
        row(1, start=START + 2 * HOUR),
        row(2, cpus=2, NodeList="n[1-2]", NNodes=2),
        *(row(job) for job in range(100, 1200)),
    ]
    outside = [row(3, start=START - DAY), row(4, start=START + DAY), row(5, Cluster="other")]
    account_for(site, *rows, row(6), *outside)
    rows[2] |= {"NodeList": "n2,n1"}
    report = audit(site, "--against", dump(site, *rows, row(6, seconds=60, State="RUNNING")), status=0)
    assert (report["dump_runs"], report["items"]) == (1103, [])


def test_against_a_dump_every_difference_has_its_cause_and_hours(site):
    now = int(time.time())
    account_for(site, *(row(job, cpus=4) for job in range(1, 8)), row(9, start=now - 2 * HOUR, State="RUNNING"))
    before = site.sql("SELECT count(*) FROM statement")
    path = dump(
        site,
        row(1, cpus=4, seconds=2 * HOUR),
        row(2, cpus=6),
        row(3, cpus=4, tres="mem=1024M,gres/gpu=2"),
        row(4, cpus=4, User="bob"),
        row(5, cpus=4, Account="biology"),
        row(7, cpus=4),
        row(7, start=START + 5 * HOUR, cpus=2),
        row(8, cpus=3),
        row(8, cpus=3),
        row(9, start=now - 2 * HOUR),
    )
    report = audit(site, "--against", path)
    assert found(report, "at_stake_hours") == [
        ("differs_from_dump", "1", 4),
        ("differs_from_dump", "2", 2),
        ("differs_from_dump", "3", 0),
        ("differs_from_dump", "4", 4),
        ("differs_from_dump", "5", 4),
        ("missing_here", "7", 2),
        ("missing_here", "8", 3),
        ("missing_here", "9", 1),
        ("missing_in_dump", "6", 4),
    ]
    said = messages(report)
    assert "elapsed: 3600 s here, 7200 s in the dump" in said["1"]
    assert said["2"] == "CPUs: 4 here, 6 in the dump (line 3)"
    assert "GPUs: 0 here, 2 in the dump" in said["3"]
    assert "user: alice here, bob in the dump" in said["4"]
    assert "account: physics here, biology in the dump" in said["5"]
    assert "final record" in said["9"]
    assert site.sql("SELECT count(*) FROM statement") == before


def test_against_a_dump_each_of_a_jobs_many_runs_is_found(site):
    """More runs than one batch holds, in falling order. The first lasts through all the others."""
    rows = [row(1, START + n * HOUR, seconds=60, State="REQUEUED") for n in range(1200)]
    rows[0] = row(1, seconds=1300 * HOUR, State="REQUEUED")
    account_for(site, *rows[1:], rows[0], status=1)
    site.call("set-aside", "replay", "--force", site.json("set-aside", "list")["records"][0]["id"])
    rows[7] = rows[7] | {"Account": "biology"}
    rows[30] = rows[30] | {"Start": START + 30 * HOUR + 10, "ElapsedRaw": 50}
    rows[1100] = row(1, START + 1100 * HOUR + 600, seconds=60)
    rows[0] = rows[0] | {"Start": START + 500 * HOUR - 60, "ElapsedRaw": 800 * HOUR + 60}
    report = audit(site, "--against", dump(site, *reversed(rows)))
    hours = [(item["kind"], (epoch(item["start"]) - START) // HOUR) for item in report["items"]]
    assert sorted(item for item in hours if "dump" in item[0] or "missing" in item[0]) == [
        ("differs_from_dump", 7),
        ("differs_from_dump", 30),
        ("differs_from_dump", 499),
        ("missing_here", 1100),
        ("missing_in_dump", 1100),
    ]


def test_against_a_dump_with_a_bad_record_nothing_is_proved(site):
    account_for(site, row(1))
    assert found(audit(site, "--against", dump(site, row(1), row(2, cpus=10**9)))) == [("unusable_in_dump", None)]
    assert site.sql("SELECT count(*) FROM set_aside") == "0"


def test_an_overspent_allocation(site):
    account_for(site, row(1, cpus=10))
    site.call("allocation", "grant", "physics", "--hours", 10, "--period", 2026)
    assert audit(site, status=0)["items"] == []
    account_for(site, row(2))
    (item,) = audit(site)["items"]
    assert item["kind"] == "overspent"
    assert "physics" in item["message"]


def test_a_charge_too_large_for_the_ledger_is_not_passed_over(site):
    site.call("rates", "load", site.write("rates.ini", "[class default]\nweight = 1000\n"))
    account_for(site, row(1, seconds=DAY, cpus=100_000), row(2, seconds=DAY, cpus=200_000))
    assert found(audit(site)) == [("wrong_charge", "2")]
