"""A write of a large share of all runs suspends the readers' indexes, and they always come back."""

import os

import pytest

from support.centre import as_role
from support.locks import holding
from support.site import wait_for

HEADER = "JobID|JobIDRaw|Cluster|User|Account|Partition|State|Submit|Start|End|ElapsedRaw|NCPUS|NodeList\n"
FIRST_START = 1735689600
EARLIER_JOBS, JOBS = 20_000, 80_000
DEFINITIONS = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'jobtally' ORDER BY 1"
IDENTITY = "SELECT to_regclass('reader_job_by_listed_at')::oid"


def history(first=EARLIER_JOBS, count=JOBS):
    """Each job takes one core for an hour."""
    starts = ((job, FIRST_START + job * 60) for job in range(first + 1, first + count + 1))
    rows = (f"{n}|{n}|lab|u{n % 5}|a|cpu|COMPLETED|{at}|{at}|{at + 3600}|3600|1|n1\n" for n, at in starts)
    return HEADER + "".join(rows)


@pytest.fixture(autouse=True)
def grown(site):
    assert site.sql(IDENTITY) == ""
    site.call("import", site.write("earlier.txt", history(0, EARLIER_JOBS)), env=as_role("ingest"))
    assert site.sql(IDENTITY) != ""


def test_indexes_come_back_after_a_killed_import_and_not_before(site):
    before = site.sql(DEFINITIONS)
    pipe = site.folder / "history"
    os.mkfifo(pipe)
    importer = site.start("jobtally", "import", pipe)
    with pipe.open("w") as feed:
        print(history(), end="", file=feed, flush=True)
        wait_for(lambda: site.sql(IDENTITY) == "", "the indexes to be suspended")
        site.ingest(env=as_role("ingest"))
        assert site.sql(IDENTITY) == ""
        assert len(site.json("jobs", "--user", "u1", "--sort", "elapsed", "--limit", 7)["jobs"]) == 7
        importer.kill()
    held = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid <> pg_backend_pid() AND database = "
    held += "(SELECT oid FROM pg_database WHERE datname = current_database())"
    wait_for(lambda: site.sql(held) == "0", "the import's connections to end")
    site.ingest(env=as_role("ingest"))
    assert site.sql(DEFINITIONS) == before
    total = site.json("usage")["total"]
    assert EARLIER_JOBS + 50_000 <= total["runs"] == total["charged_hours"]


def test_only_a_long_write_that_need_not_wait_suspends_them(site):
    before, identity = site.sql(DEFINITIONS), site.sql(IDENTITY)
    path = site.write("history.txt", history())
    with holding(site, "LOCK job IN ACCESS SHARE MODE"):
        site.call("import", path)
    site.call("import", path)
    assert site.sql(IDENTITY) == identity
    site.call(
        "rates", "load", site.write("rates.ini", "[class default]\nweight = 3\n"), "--from", "2025-01-01", "--yes"
    )
    assert site.sql(IDENTITY) != identity
    assert site.sql(DEFINITIONS) == before
    assert site.json("usage")["total"]["charged_hours"] == 3 * (EARLIER_JOBS + JOBS)


def test_the_other_indexes_come_back_if_the_extension_for_names_has_gone_meanwhile(site):
    others = [index for index in site.sql(DEFINITIONS).splitlines() if "gin_trgm_ops" not in index]
    site.sql("SELECT suspend_indexes(); DROP EXTENSION IF EXISTS pg_trgm")
    site.ingest(env=as_role("ingest"))
    assert site.sql(DEFINITIONS).splitlines() == others
