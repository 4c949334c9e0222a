"""Topics on a cluster of three brokers, whose own default is one replica."""

import pytest

from support.doctor import assert_fails, assert_is, examine
from support.fixtures import scratch_site
from support.kafka import ThreeBrokers, kafka_jars
from support.posting import start_collector, wait_until_shipped
from support.records import drop
from support.site import wait_for
from support.topics import Topic, job_message, jobs_seen

pytestmark = pytest.mark.tier("Kafka")


@pytest.fixture(scope="module")
def kafka(build):
    with scratch_site(build) as host:
        yield ThreeBrokers(host, kafka_jars()).wait_until_up()


def check(topic):
    def made():
        checks = examine(topic.site, *topic.flags, "--skip", "lag,slurm")
        return checks["topic"]["status"] == "ok" and checks["replicas"]

    return wait_for(made, "the topic to have leaders")


def test_the_doctor_advises_replicas_and_misses_them(site, kafka):
    single, lax = Topic(site, kafka.address), Topic(site, kafka.address)
    assert_fails(examine(site, *single.flags)["topic"], "--replication-factor 3 --config min.insync.replicas=2")
    single.tool(0, "create", 1)
    lax.tool(0, "create", 3)
    assert_fails(check(single), f"topic {single.name} has 1 of 3 replicas", "kafka-reassign-partitions.sh")
    assert_fails(check(lax), "has min.insync.replicas=1", "--add-config min.insync.replicas=2")


def test_ingest_creates_a_replicated_topic(site, kafka):
    topic = Topic(site, kafka.address)
    topic.read()
    wait_for(lambda: kafka.copies(topic.name) == [3] * 12, "three copies of each partition")
    assert_is(check(topic), "ok", "outlive")


def test_what_a_collector_ships_to_a_new_topic_outlives_a_broker(site, kafka):
    """The last test here, since the broker stays dead."""
    topic = Topic(site, kafka.address)
    drop(site.spool, [job_message(1)])
    collector = start_collector(site, "--kafka-brokers", kafka.address, "--kafka-topic", topic.name)
    wait_until_shipped(site)
    collector.stop()
    wait_for(lambda: kafka.copies(topic.name) == [3] * 12, "three copies of each partition")
    assert_is(check(topic), "ok", "outlive")
    kafka.brokers[1].kill()
    wait_for(lambda: "brokers: 2" in str(examine(site, *topic.flags, "--skip", "topic")), "Kafka to notice", 120)
    assert_fails(check(topic), "has only 2 of its 3 replicas in sync")
    topic.read()
    assert jobs_seen(site) == [1]

    late = Topic(site, kafka.address)
    assert "replicas: 3" in late.read().stderr
