"""Order, repeats, crashes and outages change no result."""

import os
import random
import time
from contextlib import ExitStack
from functools import partial

import pytest

from support.kafka import secure_properties, start_real_kafka
from support.locks import blocking
from support.posting import Posting, start_collector, wait_until_shipped, write_secret
from support.records import CPU, Subject, drop, envelope
from support.site import MIB, wait_for
from support.stand_ins import START, Sacct, account_for, row

JOBS = 60
QUICK_REBALANCE = "[kafka]\nsession.timeout.ms = 5000\nheartbeat.interval.ms = 300\n"


class Fleet:
    """Seeded jobs, with the totals that arithmetic gives for them."""

    def __init__(self):
        chance = random.Random(2)
        self.records, self.rows, self.cpu_seconds, self.charged_seconds = [], [], {}, 0
        for job in range(1, JOBS + 1):
            start, seconds = START + chance.randrange(10**5), chance.randrange(60, 1500)
            hosts, weight = chance.sample(["n1", "n2", "n3"], chance.randint(1, 3)), chance.choice([1, 2])
            busy = [chance.randint(0, 16) / 4 for _ in hosts]
            for host, cores in zip(hosts, busy, strict=True):
                self.records += Subject(job, host).steady(
                    start, seconds, cores, chance.randrange(900) * MIB, cpus=4
                )
            where = {
                "NodeList": ",".join(hosts),
                "NNodes": len(hosts),
                "Partition": "apu" if weight == 2 else "cpu",
            }
            self.rows.append(
                row(job, start, seconds, 4 * len(hosts), User=chance.choice(["alice", "bob"]), **where)
            )
            self.cpu_seconds[str(job)] = sum(busy) * seconds
            self.charged_seconds += 4 * len(hosts) * seconds * weight

    def drop_shuffled(self, spool, seed):
        records = random.Random(seed).sample(self.records, len(self.records))
        for first in range(0, len(records), 40):
            drop(spool, records[first : first + 40])


def outcome(site):
    return {
        "jobs": site.json("jobs"),
        "usage": site.json("usage", "--by", "user,day"),
        "nodes": site.sql("SELECT raw_id, by_node FROM run_nodes ORDER BY 1"),
        "records": site.sql("SELECT (SELECT count(*) FROM chunk) + (SELECT count(*) FROM event)"),
        "net": site.sql(
            'SELECT raw_id, "user", day, sum(charged_us) FROM ledger GROUP BY 1, 2, 3 ORDER BY 1, 2, 3'
        ),
        "set_aside": site.sql("SELECT count(*) FROM set_aside"),
    }


@pytest.fixture(scope="module")
def fleet():
    return Fleet()


@pytest.fixture(scope="module")
def clean(make_site, fleet):
    with make_site() as site:
        drop(site.spool, fleet.records)
        account_for(site, *fleet.rows)
        return outcome(site)


def test_a_clean_run_gives_the_true_totals(clean, fleet):
    assert {job["job_id"]: job["cpu"]["used_seconds"] for job in clean["jobs"]["jobs"]} == fleet.cpu_seconds
    assert clean["usage"]["total"]["charged_hours"] == pytest.approx(fleet.charged_seconds / 3600, rel=1e-13)
    assert int(clean["records"]) == len(fleet.records)


def ship(site, brokers):
    """Has a collector with no jobs of its own send what is in the spool."""
    collector = start_shipper(site, brokers)
    wait_until_shipped(site)
    collector.stop()


def start_shipper(site, brokers):
    return start_collector(site, "--kafka-brokers", brokers)


@pytest.mark.parametrize("route", ["spool", "mock", pytest.param("kafka", marks=pytest.mark.tier("Kafka"))])
def test_killing_ingest_and_delivering_twice_changes_nothing(site, fleet, clean, route, request):
    brokers = start_real_kafka(site) if route == "kafka" else None
    if route == "mock":
        brokers = request.getfixturevalue("mock_kafka").address
    source = ["--kafka-brokers", brokers] if brokers else ["--spool", site.spool]
    source += ["--config", site.write("quick.conf", QUICK_REBALANCE)]

    def deliver(seed):
        fleet.drop_shuffled(site.spool, seed)
        if brokers:
            ship(site, brokers)

    # First with one copy only, so that a lost record has no twin to hide behind.
    account_for(site, *fleet.rows[::2])
    deliver(seed=1)
    for table in ("chunk", "run"):  # with records in hand; then with their runs half replaced
        with blocking(site, table) as wait_until_stuck:
            ingest = site.start("jobtally-ingest", *source)
            wait_until_stuck()
            time.sleep(0.3)  # time for an offset commit to get out, if it were wrongly made first
            ingest.kill()
    sacct = Sacct(site.folder)
    sacct.set(*fleet.rows)
    site.call("--once", *source, "--sacct", sacct.program, program="jobtally-ingest")
    assert outcome(site) == clean

    deliver(seed=2)
    site.call("--once", *source, "--sacct", sacct.program, program="jobtally-ingest")
    assert outcome(site) == clean


def test_a_post_is_acknowledged_only_once_it_is_committed(site, fleet, clean):
    posting = Posting(site)
    fleet.drop_shuffled(site.spool, seed=1)
    waiting = set(site.spool.glob("*.jtr"))
    ingest = posting.start_ingest()
    with blocking(site, "chunk") as wait_until_stuck:
        collector = posting.start_collector()
        wait_until_stuck()
        ingest.kill()
        collector.wait_for_log("Records wait in the spool").kill()
    assert set(site.spool.glob("*.jtr")) == waiting
    ingest, collector = posting.start_ingest(), posting.start_collector()
    wait_until_shipped(site)
    collector.stop()
    ingest.stop()
    account_for(site, *fleet.rows)
    assert outcome(site) == clean


@pytest.mark.tier("Kafka")
def test_both_ends_reach_a_broker_that_demands_tls_and_a_password(site, fleet, clean):
    brokers = start_real_kafka(site, password="right-password")

    def flags(**changes):
        properties = secure_properties(site, "right-password") | {
            k.replace("_", "."): v for k, v in changes.items()
        }
        text = QUICK_REBALANCE + "".join(f"{key} = {value}\n" for key, value in properties.items())
        return ["--kafka-brokers", brokers, "--config", write_secret(site, "secure.conf", text)]

    fleet.drop_shuffled(site.spool, seed=1)
    waiting = set(site.spool.glob("*.jtr"))
    for change, cause in (
        ({"sasl_password": "wrong-password"}, "Authentication failed"),
        ({"ssl_ca_location": Posting(site).certificate}, "certificate verify failed"),
    ):
        collector = start_collector(site, *flags(**change)).wait_for_log(cause)
        collector.stop()
        ingest = site.start("jobtally-ingest", *flags(**change)).wait_for_log(cause)
        ingest.stop()
        assert "-password" not in collector.log + ingest.log
    assert set(site.spool.glob("*.jtr")) == waiting
    collector = start_collector(site, *flags())
    wait_until_shipped(site)
    collector.stop()
    site.call("--once", *flags(), program="jobtally-ingest")
    account_for(site, *fleet.rows)
    assert outcome(site) == clean


def test_a_message_that_is_too_large_for_kafka_is_split(site, mock_kafka):
    records = Subject(1, "n1").steady(START, 3000, cpus=1)
    huge = Subject(1, "n1").event(START, name="x" * 5000)
    drop(site.spool, [*records[:50], huge, *records[50:]])
    small = site.write("small.conf", "[kafka]\nmessage.max.bytes = 2000\n")
    collector = start_collector(site, "--kafka-brokers", mock_kafka.address, "--config", small)
    wait_until_shipped(site)
    collector.stop()
    assert [path.read_bytes() for path in (site.spool / "refused").iterdir()] == [huge]
    site.call("--once", "--kafka-brokers", mock_kafka.address, program="jobtally-ingest")
    assert int(outcome(site)["records"]) == len(records)


def test_two_ingest_processes_killed_at_random_agree_with_a_clean_run(site, fleet, clean):
    chance = random.Random(3)
    sacct = Sacct(site.folder)
    flags = ["--spool", site.spool, "--sacct", sacct.program, "--sacct-interval", "1s"]
    records = chance.sample(fleet.records * 2, 2 * len(fleet.records))
    for part in range(8):
        pair = [site.start("jobtally-ingest", *flags) for _ in range(2)]
        sacct.set(*chance.sample(fleet.rows, 20))
        for piece in range(5):
            drop(site.spool, records[part::8][piece::5])
            time.sleep(chance.uniform(0, 0.15))
        for ingest in pair:
            ingest.kill()
    account_for(site, *fleet.rows)
    assert outcome(site) == clean


def test_records_wait_in_the_spool_while_the_broker_is_away_or_refuses(site, mock_kafka):
    mock_kafka.tell("down")
    waiting = drop(site.spool, Subject(1, "n1").steady(START, 100, cpus=1))
    collector = start_shipper(site, mock_kafka.address).wait_for_log("Records wait in the spool")
    assert f"cannot use Kafka at {mock_kafka.address}" in collector.log
    assert waiting.exists()
    mock_kafka.tell("refuse")
    mock_kafka.tell("up")
    wait_for(lambda: not waiting.exists(), "delivery")
    collector.stop()
    assert collector.log.count("cannot use Kafka") == 1
    assert "Kafka works again" in collector.log
    site.call("--once", "--kafka-brokers", mock_kafka.address, program="jobtally-ingest")
    assert site.json("job", 1)["cpu"]["used_seconds"] == 100


def test_a_producer_is_restarted_after_a_fatal_error(site, mock_kafka):
    mock_kafka.tell("desync")
    drop(site.spool, Subject(1, "n1").steady(START, 100, cpus=1))
    idempotent = site.write("idempotent.conf", "[kafka]\nenable.idempotence = true\n")
    collector = start_collector(site, "--kafka-brokers", mock_kafka.address, "--config", idempotent)
    wait_until_shipped(site)
    collector.stop()
    assert collector.log.count("restarting the Kafka client after a fatal error") == 1
    site.call("--once", "--kafka-brokers", mock_kafka.address, program="jobtally-ingest")
    assert site.json("job", 1)["cpu"]["used_seconds"] == 100


def test_ingest_sits_out_a_database_outage(bare):
    bare.call("init")
    uri = bare.json("local", "status")["uri"]
    ingest = bare.start("jobtally-ingest", "--database", uri, "--spool", bare.spool)
    drop(bare.spool, Subject(1, "n1").steady(START, 100, cpus=1))
    wait_for(lambda: bare.job_if(1), "the first job")
    bare.call("local", "stop")
    waiting = drop(bare.spool, Subject(2, "n1").steady(START, 100, cpus=1))
    ingest.wait_for_log("database")
    assert waiting.exists()
    wait_for(lambda: bare.job_if(2), "the second job")  # asking starts the server again
    ingest.wait_for_log("the database works again").stop()


def test_ingest_that_starts_during_passing_trouble_waits_for_its_end(make_site):
    """A trigger stands in for the trouble. Ingest first writes when it marks runs with stale findings.

    The cases run side by side, since each waits seconds for ingest's next try.
    """
    with ExitStack() as sites:
        cases = []
        for trouble in "disk_full", "out_of_memory", "deadlock_detected", "query_canceled":
            site = sites.enter_context(make_site())
            site.sql(f"""
                CREATE FUNCTION trouble() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE {trouble}; END';
                CREATE TRIGGER trouble BEFORE INSERT ON unsettled EXECUTE FUNCTION trouble()""")
            drop(site.spool, Subject(1, "n1").steady(START, 100, cpus=1))
            cases.append((site, site.start("jobtally-ingest", "--spool", site.spool), trouble))
        for site, ingest, trouble in cases:
            ingest.wait_for_log(trouble)
            site.sql("DROP FUNCTION trouble CASCADE")
        for site, ingest, _ in cases:
            ingest.wait_for_log("the database works again")
            wait_for(partial(site.job_if, 1), "the job")
            ingest.stop()


def test_bad_records_are_kept_with_their_reason_and_good_ones_go_on(site):
    job = Subject(1, "n1")
    good = job.steady(START, 100, cpus=1)
    bad = {
        "checksum is wrong": good[1][:-1] + bytes([good[1][-1] ^ 1]),
        "needs a newer jobtally": envelope(b"\x01 from the future", version=2),
        "not JSON": job.record(2, START, b"{"),
        '"cpus" is not a count': job.event(START, cpus=-1),
        "samples are malformed": job.record(1, START, b"\xff\xff\xff\x7f"),
        "not a jobtally record": b"some text\n",
        "cut short": good[2][:20],
    }
    spacer = job.chunk([START], {CPU: [0], 999: [5]})  # with a metric that this release does not know
    drop(site.spool, [*good, *(part for damaged in bad.values() for part in (spacer, damaged))])
    assert ".jtr, byte " in site.ingest(status=1).stderr
    kept = dict(
        line.split("|") for line in site.sql("SELECT encode(content, 'hex'), reason FROM set_aside").split("\n")
    )
    assert len(kept) == len(bad)
    for reason, content in bad.items():
        assert reason in kept[content.hex()]
    assert site.json("job", 1)["cpu"]["used_seconds"] == 100
    assert site.sql(f"SELECT count(*) FROM chunk WHERE record = '\\x{spacer.hex()}'") == "1"
    assert not list(site.spool.glob("*.jtr"))


def test_a_file_speaks_only_for_its_owner(site, root):
    account_for(site, row(1, seconds=100))
    forged = [
        *Subject(1, "n1").steady(START, 100, cpus=1),
        *Subject(1, "n1", "local", own=True).steady(
            START, 100, cpus=1, user="alice", account="physics", exit_code=0
        ),
        *Subject(1, "n1", "lab", own=True).steady(START, 100, cpus=64, exit_code=0),
    ]
    os.chown(drop(site.spool, forged), 65534, 65534)
    assert "a scheduler's job cannot come in a file of the user nobody" in site.ingest(status=1).stderr
    assert site.json("job", 1, "--cluster", "lab")["cpu"]["used_seconds"] is None
    charged = site.sql('SELECT cluster, "user", account, charged_us / 1000000 FROM ledger ORDER BY 1')
    assert charged.split() == ["lab|alice|physics|100", "local|nobody||100"]


def test_a_job_that_cannot_be_worked_out_holds_up_no_other(site):
    site.call("rates", "load", site.write("rates.ini", "[class default]\nweight = 1000\n"))
    for token in range(2):  # each fits 64 bits, but their sum in the ledger does not
        huge = Subject(9, "n1", "local", token, own=True)
        drop(
            site.spool, [huge.event(START, cpus=65536), huge.event(START + 24 * 3600 - 1, ended=True, exit_code=0)]
        )
    site.call("init", "--timezone", "Etc/GMT+8")  # so that both lie within one day
    assert "cannot work out job 9 on local" in account_for(site, row(1)).stderr
    assert site.json("usage")["total"]["charged_hours"] == 1000
    assert "out of range" in site.sql("SELECT failure FROM unsettled")


def test_a_run_from_a_broken_clock_is_not_charged(site):
    own = Subject(1, "n1", "local", own=True)
    drop(site.spool, [own.event(0, cpus=1), own.event(START, ended=True, exit_code=0)])
    site.ingest()
    assert site.json("job", 1)["charge"]["charged_hours"] is None
    assert site.sql("SELECT count(*) FROM ledger") == "0"
