"""`jobtally doctor` on Apache Kafka."""

import subprocess

import pytest

from support.doctor import assert_fails, assert_is, configure, examine
from support.kafka import secure_properties, start_real_kafka
from support.posting import start_collector, write_secret
from support.records import drop
from support.site import wait_for
from support.topics import Topic, job_message

pytestmark = pytest.mark.tier("Kafka")


def test_topic_lag_and_expiry(site):
    def ask(*flags):
        return examine(site, *topic.flags, "--skip", "slurm", *flags)

    topic = Topic(site, start_real_kafka(site))
    wait_for(lambda: ask()["broker"]["status"] == "ok", "the broker")
    for _ in range(2):  # this broker would create a topic that was asked for
        checks = ask()
        assert_fails(checks["topic"], f"there is no topic {topic.name}", f"--create --topic {topic.name}")
        assert_is(checks["lag"], "unknown", '"topic" must pass first')
    assert not list(site.folder.glob("kafka/data/topic*")) + list(site.folder.glob("kafka/data/__consumer*"))

    topic.send_jobs([1, 2])
    topic.send_jobs([3], partition=2)
    checks = ask("--max-lag", "1h")
    assert_is(checks["topic"], "ok")
    assert_is(checks["replicas"], "ok", "only one broker")
    assert_is(checks["lag"], "ok", f"wait for group {topic.name}: 3, the oldest")
    assert_fails(ask("--max-lag", "0s")["lag"], ": 3, the oldest", "Start jobtally-ingest")  # so it took none
    topic.read()
    checks = ask("--max-lag", "0s")
    assert_is(checks["lag"], "ok", "no message waits")
    assert_is(checks["missed_offsets"], "ok")

    topic.send_jobs([4, 5, 6])
    topic.expire(4)
    assert_fails(ask("--max-lag", "1h")["lag"], "read them: 2", "retention.ms")
    topic.read(status=None)
    checks = ask("--max-lag", "0s")
    assert_is(checks["lag"], "ok", "no message waits")
    assert_fails(checks["missed_offsets"], f"topic {topic.name} that expired unread: 2,")


def test_a_wrong_password_is_told_but_not_shown(bare):
    def broker(password):
        lines = [f"{key} = {value}" for key, value in secure_properties(bare, password).items()]
        configure(bare, "collector.conf", "\n".join([f"kafka_brokers = {address}", "[kafka]", *lines]))
        return examine(bare)["broker"]

    address = start_real_kafka(bare, password="right-horse")
    wait_for(lambda: broker("right-horse")["status"] == "ok", "the broker")
    check = broker("wrong-horse")
    assert_fails(check, "Invalid username or password", "[kafka]")
    assert "horse" not in str(check)


def test_scram_works_or_the_library_is_blamed(bare):
    properties = secure_properties(bare, "right-horse") | {"sasl.mechanism": "SCRAM-SHA-512"}
    address = start_real_kafka(bare, password="right-horse")
    lines = [f"kafka_brokers = {address}", "[kafka]", *(f"{key} = {value}" for key, value in properties.items())]
    config = write_secret(bare, "scram.conf", "\n".join(lines))
    version = subprocess.check_output(["pkg-config", "--modversion", "rdkafka"], text=True).strip()
    is_old = tuple(map(int, version.split("."))) < (2, 6, 1)
    outcome = f"librdkafka {version}. Install 2.6.1 or later" if is_old else "Kafka answers"
    wait_for(lambda: outcome in str(examine(bare, "--config", config)["broker"]), "the doctor's verdict")
    drop(bare.spool, [job_message(1)])
    start_collector(bare, "--config", config).wait_for_log(outcome if is_old else "created the Kafka topic").stop()
