"""Migrations are all or nothing and one at a time, and no program goes on under a schema that it does not know."""

import pytest

from support.locks import blocking
from support.posting import Posting
from support.records import Subject, drop
from support.site import ROOT, wait_for
from support.stand_ins import START

VERSIONS = [str(int(path.name[:3])) for path in sorted(ROOT.glob("schema/[0-9]*.sql"))]
REFUSAL = f"schema version 999, and this jobtally knows only up to {VERSIONS[-1]}"


@pytest.fixture
def empty(bare, postgres):
    """A site whose database has nothing but what comes before the first migration."""
    bare.env["JOBTALLY_DATABASE"] = postgres()
    bare.sql((ROOT / "lib/db/sql/migration_begin.sql").read_text())
    return bare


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
        wait_until_stuck()  # with the first migration's tables made
        killed.kill()
    empty.sql("CREATE TABLE missed_offsets ()")  # in the way of the eighth
    assert 'migration 8: database "' in empty.call("init", status=1).stderr
    assert (tables(empty), empty.sql("TABLE migration")) == (["migration", "missed_offsets"], "")
    empty.sql("DROP TABLE missed_offsets")
    empty.call("init")
    empty.call("audit")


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
