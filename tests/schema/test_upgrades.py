"""Migrations are all or nothing and one at a time, and no program goes on under a schema that it does not know."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.locks import blocking, holding, wait_until_blocked
from support.posting import Posting
from support.records import Subject, drop
from support.site import ROOT, wait_for
from support.stand_ins import START

VERSIONS = ["9", *(str(int(path.name[:3])) for path in sorted(ROOT.glob("schema/[0-9]*.sql")))]
REFUSAL = f"schema version 999, and this jobtally knows only up to {VERSIONS[-1]}"


@pytest.fixture
def empty(bare, postgres):
    """A site whose database has nothing but what comes before the first migration."""
    bare.env["JOBTALLY_DATABASE"] = postgres()
    bare.sql((ROOT / "schema/migration_begin.sql").read_text())
    return bare


@pytest.fixture
def baseline(empty):
    """A site whose database is at version 9."""
    for path in sorted(ROOT.glob("schema/baseline/*.sql")):
        empty.sql(path.read_text())
    empty.sql("INSERT INTO migration VALUES (9)")
    return empty


def tables(site):
    return site.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'jobtally' ORDER BY 1").split()


def waiting(site):
    where = "NOT granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    return site.sql(f"SELECT locktype FROM pg_locks WHERE {where} ORDER BY 1").split()


def test_two_at_once_take_turns(empty):
    with blocking(empty, "migration") as wait_until_stuck:
        first = empty.start("jobtally", "init")
        wait_until_stuck()
        second = empty.start("jobtally", "init")
        wait_for(lambda: waiting(empty) == ["advisory", "relation"], "the second to wait for the first")
    assert (first.process.wait(120), second.process.wait(120)) == (0, 0), first.log + second.log
    assert "is now up to date" in first.log
    assert "was already up to date" in second.log
    assert empty.sql("SELECT version FROM migration ORDER BY 1").split() == VERSIONS


def test_one_that_fails_or_is_killed_half_way_leaves_nothing(empty):
    with blocking(empty, "migration") as wait_until_stuck:
        killed = empty.start("jobtally", "init")
        wait_until_stuck()  # with the baseline's tables made
        killed.kill()
    for version, in_the_way in ((9, "sum_change"), (10, "deadline_days")):
        empty.sql(f"CREATE TABLE {in_the_way} ()")
        assert f'migration {version}: database "' in empty.call("init", status=1).stderr
        assert (set(tables(empty)), empty.sql("TABLE migration")) == ({"migration", in_the_way}, "")
        empty.sql(f"DROP TABLE {in_the_way}")
    empty.call("init")
    empty.call("audit")


@pytest.mark.parametrize("version", [1, 8])
def test_a_version_that_was_never_released_is_refused_and_left_as_it_is(empty, version):
    empty.sql(f"INSERT INTO migration SELECT generate_series(1, {version})")
    for done in (empty.call("init", status=1), empty.call("jobs", status=1), empty.ingest(status=1)):
        assert f"has schema version {version}, which was never released" in done.stderr
        assert "Export it with the jobtally that made it" in done.stderr
    assert (tables(empty), empty.sql("SELECT max(version) FROM migration")) == (["migration"], str(version))


def test_an_older_version_needs_init(baseline):
    assert "Run: jobtally init" in baseline.call("jobs", status=1).stderr
    assert "is now up to date" in baseline.call("init").stdout
    baseline.call("jobs")


def test_the_rollups_are_not_changed_while_an_older_program_writes_runs(baseline):
    with ThreadPoolExecutor(1) as pool:
        with holding(baseline, "DO $$ BEGIN PERFORM pg_advisory_xact_lock(1785684596, 102); END $$"):  # a writer's
            upgrade = pool.submit(baseline.call, "init")
            wait_until_blocked(baseline, 1)
        upgrade.result()
    assert baseline.sql("SELECT version FROM migration ORDER BY 1").split() == VERSIONS


def test_version_10_moves_missed_deadlines_into_the_timeouts_and_touches_no_other_rollup(baseline):
    def add(job, day, state, hours, wait_ms):
        amounts = "cpu_ms gpu_ms core_us cpu_capped_us cpu_available_us gpu_busy_us gpu_measured_us covered_core_us"
        row = dict.fromkeys([*amounts.split(), "memory_used_mib_ms", "memory_held_mib_ms", "ordinal", "part"], 0)
        row |= {"cluster": "lab", "raw_id": job, "owner": "", "class": "default", "user": "alice", "runs": 1}
        row |= {"day": day, "state": state, "charged_us": hours * 3600 * 10**6, "wait_ms": wait_ms}
        row |= {"booked": True, "provisional": False}
        baseline.sql(f"INSERT INTO run_day SELECT * FROM json_populate_record(NULL::run_day, '{json.dumps(row)}')")

    huge = 2 * 10**9  # Two runs of so many hours overflow a bigint.
    add(1, "2025-01-01", "timeout", 1, 5)
    add(2, "2026-03-01", "deadline", huge, 9000)
    add(3, "2026-03-02", "deadline", huge, 7)
    add(4, "2026-03-02", "failed", 8, 3000)
    baseline.sql("SELECT fold_sums(true)")
    add(5, "2026-04-01", "deadline", 16, 1)
    assert baseline.sql("SELECT count(*) FROM sum_change") == "1"
    other_rollups = "SELECT xmin, * FROM usage_sum WHERE day < '2026-01-01' ORDER BY shape"
    before = baseline.sql(other_rollups)
    baseline.call("init")
    assert baseline.sql(other_rollups) == before
    for by in ("cluster", "user", "account,day", "user,class,month", "user,day"):  # They read different shapes.
        total = baseline.json("usage", "--by", by)["total"]
        assert (total["runs"], total["failed_hours"], total["timeout_hours"]) == (5, 8, 1 + 2 * huge + 16)
        assert total["max_wait_seconds"] == 9
    assert "wrong_sums" not in {item["kind"] for item in baseline.json("audit", status=None)["items"]}


def test_every_program_refuses_a_newer_schema(site):
    records = drop(site.spool, Subject(1, "n1").steady(START, 100, cpus=1))
    site.sql("INSERT INTO migration (version) VALUES (999)")
    commands = ["init", "jobs", "job 1", "usage", "audit", "export", "import -", "rates show", "token list"]
    commands += ["allocation balance", "set-aside list", "set-aside replay", "serve --listen 127.0.0.1:0"]
    calls = [site.call(*command.split(), status=1) for command in commands]
    calls += [site.ingest(status=1), site.call("--spool", site.spool, program="jobtally-ingest", status=1)]
    for done in calls:
        assert REFUSAL in done.stderr, done.args
        assert "Upgrade this program" in done.stderr
    assert records.exists()


def test_a_running_ingest_stops_writing_after_an_upgrade_and_loses_nothing(site):
    posting = Posting(site)
    ingest = posting.start_ingest()
    collector = posting.start_collector()
    drop(site.spool, Subject(1, "n1").steady(START, 100, cpus=1))
    wait_for(lambda: site.job_if(1), "the first job")
    site.sql("INSERT INTO migration (version) VALUES (999)")
    records = drop(site.spool, Subject(2, "n1").steady(START, 100, cpus=1))
    ingest.wait_for_log(REFUSAL)
    collector.wait_for_log("Records wait in the spool")
    assert records.exists()
    assert site.sql("SELECT raw_id FROM observation") == "1"
    site.sql("DELETE FROM migration WHERE version = 999")  # as if the program had been upgraded
    wait_for(lambda: site.job_if(2), "the second job", 120)
    collector.stop()
    ingest.stop()
