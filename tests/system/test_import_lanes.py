"""Histories long enough for the import's threads and batches: whatever happens meanwhile, the totals are those of
the file."""

import random
from collections import Counter

import pytest

from support.imports import imported
from support.records import Subject, drop
from support.site import wait_for

HEADER = "JobID|JobIDRaw|Cluster|User|Partition|State|Submit|Start|End|ElapsedRaw|NCPUS|NodeList\n"
FIRST_START = 1735689600
JOBS = 9000


class History:
    """Some jobs are requeued, some are first seen running, and some are listed twice, all in a shuffled order."""

    def __init__(self):
        chance = random.Random(7)
        self.rows, self.hours, self.runs = [], Counter(), 0
        for job in range(1, JOBS + 1):
            user, partition, cpus = f"u{job % 5}", chance.choice(["cpu", "apu"]), chance.randint(1, 64)
            start = FIRST_START + job * 60
            for state in ["REQUEUED"] * (job % 10 == 0) + ["COMPLETED"]:
                seconds = chance.randint(2, 100_000)
                row = f"{job}|{job}|lab|{user}|{partition}|{{}}|{start - 5}|{start}|{{}}|{{}}|{cpus}|n1\n"
                self.rows += [row.format(state, start + seconds, seconds)] * (1 + (job % 13 == 0))
                self.rows += [row.format("RUNNING", "Unknown", seconds // 2)] * (job % 7 == 0)
                self.hours[user] += cpus * seconds * (2 if partition == "apu" else 1) / 3600
                self.runs += 1
                start += seconds + 30
        chance.shuffle(self.rows)

    def write(self, site, name="history.txt", rows=None):
        return site.write(name, HEADER + "".join(rows or self.rows))

    def assert_stored(self, site):
        usage = site.json("usage", "--by", "user")
        assert {row["user"]: row["charged_hours"] for row in usage["rows"]} == pytest.approx(self.hours, rel=1e-12)
        assert usage["total"]["runs"] == self.runs
        assert int(site.sql("SELECT sum(charged_us) FROM ledger")) == round(self.hours.total() * 3600) * 10**6
        assert site.sql("SELECT count(*) FROM unsettled") == "0"
        assert site.sql("SELECT count(*) FROM run WHERE NOT booked") == "0"


@pytest.fixture(scope="module")
def history():
    return History()


def test_a_long_history_is_charged_once_and_counted(site, history):
    path = history.write(site)
    counts = imported(site, path)
    assert counts["new"] == history.runs
    assert counts["new"] + counts["updated"] + counts["unchanged"] == len(history.rows)
    history.assert_stored(site)
    assert imported(site, path)["unchanged"] == len(history.rows)
    history.assert_stored(site)
    site.call("audit")  # which rebuilds runs, days and ledger from the stored records


def test_two_imports_and_a_settling_service_at_once(site, history):
    service = site.start("jobtally-ingest", "--spool", site.spool)
    paths = history.write(site), history.write(site, "backwards.txt", history.rows[::-1])
    for importer in [site.start("jobtally", "import", path) for path in paths]:
        assert importer.process.wait(180) == 0, importer.log
    service.stop()
    history.assert_stored(site)


def test_an_import_that_was_killed_can_simply_be_repeated(site, history):
    path = history.write(site)
    importer = site.start("jobtally", "import", path)
    wait_for(lambda: site.sql("SELECT count(*) FROM run") != "0", "the first batch")
    importer.kill()
    imported(site, path)
    history.assert_stored(site)


def test_one_connection_and_the_ingest_role_are_enough(site, history):
    uri = site.env["JOBTALLY_DATABASE"]
    name = site.sql("SELECT 'lone_' || current_database()")
    site.sql(f"CREATE ROLE {name} LOGIN CONNECTION LIMIT 1 IN ROLE jobtally_ingest")
    site.call("import", history.write(site), env={"JOBTALLY_DATABASE": f"{uri}&user={name}"})
    history.assert_stored(site)


def test_samples_that_came_first_join_their_run(site):
    drop(site.spool, Subject(5, "n1").steady(FIRST_START, 100, busy_cores=1.5))
    site.ingest()
    times = f"{FIRST_START}|{FIRST_START}|{FIRST_START + 100}|100"
    imported(site, site.write("one.txt", f"{HEADER}5|5|lab|ann|cpu|COMPLETED|{times}|2|n1\n"))
    job = site.json("job", "5")
    assert (job["provisional"], job["cpu"]["efficiency"], len(job["runs"])) == (False, 0.75, 1)
