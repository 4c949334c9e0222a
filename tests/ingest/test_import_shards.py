"""Histories long enough for the import's threads and batches: whatever happens meanwhile, the totals are those of
the file."""

import hashlib
import random
from collections import Counter

import pytest

from support.imports import imported
from support.locks import holding, wait_until_blocked
from support.records import Subject, drop
from support.site import wait_for
from support.stand_ins import Sacct, row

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


def test_two_imports_and_a_deriving_service_at_once(site, history):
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


def one_job(site):
    """Two CPUs from 22:00 to 23:00 on the last day of 2024."""
    times = f"{FIRST_START - 7205}|{FIRST_START - 7200}|{FIRST_START - 3600}|3600"
    return site.write("one.txt", f"{HEADER}5|5|lab|ann|cpu|COMPLETED|{times}|2|n1\n")


def hours_by_day(site):
    query = "SELECT day, sum(charged_us) / 3600000000 FROM ledger GROUP BY 1 HAVING sum(charged_us) <> 0"
    return {day: float(hours) for day, hours in (line.split("|") for line in site.sql(query).split())}


def assert_succeed(*daemons):
    for daemon in daemons:
        assert daemon.process.wait(180) == 0, daemon.log


@pytest.mark.parametrize(
    ("rival", "hours"),
    [
        ("import", {"2024-12-31": 2}),
        ("sacct", {"2024-12-31": 2}),
        ("rates", {"2024-12-31": 6}),
        ("zone", {"2025-01-01": 2}),
    ],
)
def test_what_happens_while_a_new_job_is_half_stored_charges_it_once(site, rival, hours):
    sacct = Sacct(site.folder)
    sacct.set(row(5, FIRST_START - 7200, cpus=2, Submit=FIRST_START - 7205, User="ann"))
    rates = site.write("rates.ini", "[class default]\nweight = 3\n")
    command = {
        "import": ["jobtally", "import", one_job(site)],
        "sacct": ["jobtally-ingest", "--once", "--spool", site.spool, "--sacct", sacct.program],
        "rates": ["jobtally", "rates", "load", rates, "--from", "2024-01-01", "--yes"],
        "zone": ["jobtally", "init", "--timezone", "Asia/Tokyo"],
    }[rival]
    with holding(site, "LOCK run_day IN SHARE MODE"):
        importer = site.start("jobtally", "import", one_job(site))
        wait_until_blocked(site, 1)
        other = site.start(*command)
        wait_until_blocked(site, 2)
    assert_succeed(importer, other)
    assert hours_by_day(site) == hours
    assert site.json("audit")["pending_jobs"] == 0


def test_a_job_that_another_source_stores_at_the_last_moment_is_charged_once(site, make_site):
    with make_site() as elsewhere:
        imported(elsewhere, one_job(elsewhere))
        values = elsewhere.sql("SELECT format('%L, %L, %L, %L', cluster, raw_id, digest, said) FROM statement")
    with holding(
        site, f"INSERT INTO statement VALUES ({values}); INSERT INTO unsettled VALUES ('lab', '5', '', now())"
    ):
        importer = site.start("jobtally", "import", one_job(site))
        wait_until_blocked(site, 1)
    assert_succeed(importer)
    assert "0 new, 0 updated, 1 unchanged" in importer.log
    assert hours_by_day(site) == {"2024-12-31": 2}


def test_an_entry_that_had_to_wait_is_not_back_dated(site):
    with holding(site, "LOCK statement IN SHARE MODE"):
        importer = site.start("jobtally", "import", one_job(site))
        wait_until_blocked(site, 1)
        waiting_at = site.sql("SELECT now()")
    assert_succeed(importer)
    assert (
        site.sql(f"SELECT posted_at > '{waiting_at}' FROM ledger") == "t"
    )  # or a statement as of then would change


def test_the_facts_and_digest_of_a_stored_record_never_change(site):
    """Otherwise importing a file again after an upgrade would store its records a second time."""
    header = "JobID|Cluster|JobName|State|Start|End|ElapsedRaw|NCPUS\n"
    rows = '1|lab|"é"\\/\t.|COMPLETED|1735689600|1735689610|10|2\n2|lab|x|RUNNING|1735689600|Unknown|10|2\n'
    site.call("import", site.write("two.txt", header + rows))
    said = (
        r'{"cluster":"lab","raw_id":"1","source":"sacct","job_id":"1","name":"\"é\"\\/\t.","state":"completed",'
        '"started_at":"2025-01-01T00:00:00Z","ended_at":"2025-01-01T00:00:10Z","elapsed_ms":10000,"cpus":2}'
    )
    with_version = said.removesuffix("}") + ',"reader_version":1}'  # which is no part of the digest
    assert site.sql("SELECT said FROM statement WHERE raw_id = '1'") == with_version
    for raw_id, text in (("1", said), ("2", f"sacct 1735689600000 {-(2**63)}")):
        digest = int.from_bytes(hashlib.md5(text.encode()).digest()[:8], "little") >> 1
        assert site.sql(f"SELECT digest FROM statement WHERE raw_id = '{raw_id}'") == str(digest)
