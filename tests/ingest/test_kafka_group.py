"""Ingest as a member of a consumer group, on a real broker."""

import re
import signal
import urllib.request
from pathlib import Path

import pytest

from support.fixtures import scratch_site
from support.kafka import start_real_kafka
from support.locks import blocking
from support.records import Subject
from support.site import MIB, psql, wait_for
from support.stand_ins import START
from support.topics import Topic, job_message, jobs_seen

pytestmark = pytest.mark.tier("Kafka")


@pytest.fixture(scope="module")
def brokers(build):
    with scratch_site(build) as host:
        yield start_real_kafka(host)


def missed(site):
    return site.sql("SELECT partition, first_offset, next_offset FROM missed_offsets ORDER BY 1, 2").split()


def wait_for_jobs(site, jobs):
    wait_for(lambda: jobs_seen(site) == list(jobs), "every job", 120)


def admit(site, allowed):
    """The start or the end of an outage of this site's database alone."""
    uri = site.env["JOBTALLY_DATABASE"]
    name = re.search(r"/(test\d+)\?", uri)[1]
    server = uri.replace(f"/{name}?", "/postgres?")
    psql(server, f"ALTER DATABASE {name} ALLOW_CONNECTIONS {allowed}")
    if not allowed:
        psql(server, f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{name}'")


@pytest.mark.parametrize("strategy", ["range", "cooperative-sticky"])
def test_processes_share_a_topic_and_come_and_go(site, brokers, strategy):
    topic = Topic(site, brokers, f"partition.assignment.strategy = {strategy}\n")
    sent = []

    def send_round():
        for partition in range(3):
            jobs = range(len(sent) + 1, len(sent) + 6)
            topic.send_jobs(jobs, partition)
            sent.extend(jobs)

    def start(name):
        return topic.start_ingest("--database", f"{site.env['JOBTALLY_DATABASE']}&application_name={name}")

    def both_store():
        send_round()
        wait_for_jobs(site, sent)
        return site.sql("SELECT count(DISTINCT name) FROM public.stored_by") == "2"

    site.sql(
        "CREATE TABLE public.stored_by (name text DEFAULT current_setting('application_name'));"
        "CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql "
        "AS $$ BEGIN INSERT INTO public.stored_by DEFAULT VALUES; RETURN NULL; END $$;"
        "CREATE TRIGGER note AFTER INSERT ON observation FOR EACH ROW EXECUTE FUNCTION public.note()"
    )
    send_round()
    first, second = start("first"), start("second")
    wait_for(both_store, "both processes to take a share", 120)
    send_round()
    first.kill()
    third = start("third")
    send_round()
    second.process.send_signal(signal.SIGSTOP)  # it loses its partitions, and wakes with stale ideas of them
    send_round()
    wait_for_jobs(site, sent)
    second.process.send_signal(signal.SIGCONT)
    send_round()
    third.stop()
    send_round()
    wait_for_jobs(site, sent)
    second.stop()
    assert missed(site) == []
    assert site.sql("SELECT next_offset FROM kafka_position").split() == [str(len(sent) // 3)] * 3


def test_an_outage_that_outlasts_max_poll_interval_loses_nothing(site, brokers):
    topic = Topic(site, brokers, "max.poll.interval.ms = 3000\nlog_level = 4\n")
    topic.send_jobs([1, 2])
    ingest = topic.start_ingest()
    wait_for_jobs(site, [1, 2])
    with blocking(site, "observation") as wait_until_stuck:  # so that it has records in hand
        topic.send_jobs([3, 4, 5])
        wait_until_stuck()
        admit(site, False)
    ingest.wait_for_log("MAXPOLL")  # the library's word for leaving the group
    topic.send_jobs([6, 7], partition=1)
    admit(site, True)
    wait_for_jobs(site, range(1, 8))
    ingest.stop()
    assert missed(site) == []
    assert site.sql("SELECT next_offset FROM kafka_position WHERE partition < 2 ORDER BY partition") == "5\n2"


def test_a_consumer_that_was_fenced_comes_back(site, brokers):
    """A second consumer with its group.instance.id is fatal to the first."""
    topic = Topic(site, brokers, "group.instance.id = same\n")
    topic.send_jobs([1])
    first = topic.start_ingest()
    wait_for_jobs(site, [1])
    second = topic.start_ingest()
    first.wait_for_log("fenced")
    second.kill()
    topic.send_jobs([2, 3])
    topic.send_jobs([4], partition=1)
    wait_for_jobs(site, [1, 2, 3, 4])
    first.stop()
    assert "restarting the Kafka client after a fatal error" in first.log
    assert missed(site) == []


def test_a_missing_topic_is_created_unless_the_site_forbids_that(site, brokers):
    topic = Topic(site, brokers, "allow.auto.create.topics = false\n")
    for _ in range(2):
        assert f"there is no Kafka topic {topic.name}" in topic.read(status=1).stderr
    topic = Topic(site, brokers)
    assert topic.read().stderr == f"jobtally-ingest: created the Kafka topic {topic.name}; replicas: 1\n"


def test_expired_offsets_are_reported_once_and_for_good(site, brokers):
    topic = Topic(site, brokers)
    topic.send_jobs([1, 2, 3])
    topic.send_jobs([11], partition=1)
    topic.expire(1)  # before ingest has ever run
    assert "partition 0: offsets 0 to 0 expired before they were read" in topic.read(status=1).stderr
    topic.send_jobs([4, 5, 6])
    topic.send_jobs([12, 13], partition=1)
    topic.expire(5)
    topic.expire(3, partition=1)  # with nothing after it
    # Under another name the group has no offsets, as when Kafka has expired those too.
    topic.group = "other"
    assert "partition 0: offsets 3 to 4 expired" in topic.read(status=1).stderr
    assert jobs_seen(site) == [2, 3, 6, 11]
    assert missed(site) == ["0|0|1", "0|3|5", "1|1|3"]
    topic.expire(6)  # which was read
    assert topic.read().stderr == ""
    ingest = topic.start_ingest("--metrics-listen", "127.0.0.1:0").wait_for_log("/metrics")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        re.search(r"http://\S+", ingest.log)[0]
    ) as reply:
        assert "\njobtally_ingest_missed_offsets 5\n" in reply.read().decode()
    ingest.stop()


def test_offsets_that_expire_beneath_a_slow_reader_are_reported(site, brokers):
    # A fetch that waited for more would bring all three before they expire.
    topic = Topic(site, brokers, "session.timeout.ms = 120000\nfetch.min.bytes = 1\n")
    topic.send_jobs([1])
    ingest = topic.start_ingest()
    wait_for_jobs(site, [1])
    ingest.process.send_signal(signal.SIGSTOP)
    topic.send_jobs([2])  # a fetch that is under way may still bring this one
    topic.send_jobs([3, 4])
    topic.expire(3)
    ingest.process.send_signal(signal.SIGCONT)
    wait_for(lambda: 4 in jobs_seen(site), "the job that is left")
    assert (jobs_seen(site), missed(site)) in (([1, 4], ["0|1|3"]), ([1, 2, 4], ["0|2|3"]))
    ingest.stop()


@pytest.mark.parametrize("later", [[4], []], ids=["busy", "quiet"])
def test_what_the_database_loses_is_read_again(site, brokers, later):
    """As after a failover to a replica that lagged."""
    topic = Topic(site, brokers)
    topic.send_jobs([1])
    ingest = topic.start_ingest()
    wait_for_jobs(site, [1])
    wait_for(lambda: site.sql("SELECT max(next_offset) FROM kafka_position") == "1", "the position")
    topic.send_jobs([2, 3])
    wait_for_jobs(site, [1, 2, 3])
    site.sql("""DELETE FROM observation WHERE raw_id <> '1';
                UPDATE kafka_position SET next_offset = 1 WHERE partition = 0;
                SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                WHERE datname = current_database() AND pid <> pg_backend_pid()""")
    if later:
        topic.send_jobs(later)
    wait_for(lambda: int(site.sql("SELECT count(*) FROM observation")) == 3 + len(later), "the lost records")
    ingest.stop()
    assert missed(site) == []


def test_a_topic_that_is_made_anew_is_read_from_its_start(site, brokers):
    topic = Topic(site, brokers)
    topic.send_jobs([1, 2, 3])
    topic.read()
    topic.tool(0, "delete")
    topic.send_jobs([4])
    assert "it is new, or has lost messages" in topic.read().stderr
    assert jobs_seen(site) == [1, 2, 3, 4]
    assert (missed(site), site.sql("SELECT max(next_offset) FROM kafka_position")) == ([], "1")


def test_no_message_blocks_a_partition(site, brokers):
    topic, done = Topic(site, brokers), Topic(site, brokers)
    deep = Subject(9, "n1").record(2, START, b"[" * 400_000)
    topic.send([b"", b"rubbish", deep, bytes(30 * MIB), job_message(1)], codec="gzip")
    secret = b'{"jobid": 1, "script": "secret", "x": '
    bad = [secret + b"[" * 5000, secret + b"[" + b"{}," * 10**6 + b"1]}", secret + b'"' + b"x" * 20 * MIB + b'"}']
    good = b'{"jobid": 7, "@start": "2026-03-01T10:00:00", "@end": "2026-03-01T11:00:00", "total_cpus": 2, '
    done.send([*bad, good + b'"nodes": "n1", "state": "COMPLETED", "x": [\n{}]}'], codec="gzip")
    topic.read("--jobcomp-topic", done.name, status=1)
    assert jobs_seen(site) == [1]
    assert site.json("usage")["total"]["charged_hours"] == 2
    reasons = site.sql("SELECT reason FROM set_aside")
    for limit in ("limit of 4 MiB", "limit of 6 MiB", "limit of 64", "limit of 10000"):
        assert limit in reasons
    assert site.sql("SELECT count(*), max(position('secret' IN content)) FROM set_aside") == "6|0"


@pytest.mark.plain_build
@pytest.mark.parametrize(("size", "times"), [(0, 300_000), (500_000, 330)], ids=["tiny", "large"])
def test_a_backlog_is_not_read_into_memory(site, brokers, size, times):
    topic = Topic(site, brokers)
    for partition in range(3):
        topic.send([Subject(1, "n1").event(START, padding="x" * size)], partition, times=times // 3)
    ingest = topic.start_ingest()
    read = "SELECT sum(next_offset) FROM kafka_position"
    wait_for(lambda: site.sql(read) == str(times), "the backlog", 600)
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{ingest.process.pid}/status").read_text())[1]) * 1024
    ingest.stop()
    assert peak < 150e6
