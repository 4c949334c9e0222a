"""Brokers: the real one, and librdkafka's mock for injecting faults."""

import shutil
import subprocess
import time
from collections import Counter

import pytest

from support.posting import make_certificate
from support.site import TOOLS, free_port, wait_for


class MockKafka:
    def __init__(self, build):
        self.process = subprocess.Popen(
            [build / "tools/mock_kafka"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.address = self.process.stdout.readline().strip()

    def tell(self, command):
        print(command, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline().strip() == command

    def close(self):
        self.process.communicate()


def secure_properties(site, password):
    """What a client of start_real_kafka(site, password=password) needs."""
    return {
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": site.folder / "broker.crt",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "jobtally",
        "sasl.password": password,
    }


def kafka_jars():
    if not shutil.which("mvn") or not shutil.which("java"):
        pytest.skip("the Kafka tier needs Java and Maven")
    return subprocess.check_output([TOOLS / "kafka-broker", "fetch"], text=True).strip()


class ThreeBrokers:
    """A cluster of Apache Kafka on loopback; it ends with the site. Topics have Kafka's defaults: one replica."""

    def __init__(self, site, jars):
        self.site, self.brokers = site, {}
        ports = {number: (free_port(), free_port()) for number in (1, 2, 3)}
        self.address = ",".join(f"127.0.0.1:{port}" for port, _ in ports.values())
        voters = ",".join(f"{number}@127.0.0.1:{port}" for number, (_, port) in ports.items())
        for number, own in ports.items():
            properties = f"node.id={number}\ncontroller.quorum.voters={voters}\noffsets.topic.replication.factor=3"
            command = [TOOLS / "kafka-broker", "run", jars, site.folder / f"kafka-{number}", *own]
            self.brokers[number] = site.spawn("env", f"KAFKA_PROPERTIES={properties}", *command)

    def wait_until_up(self):
        def all_answer():
            assert all(broker.process.poll() is None for broker in self.brokers.values())
            time.sleep(1)  # they need the CPU more than the doctor does
            return "brokers: 3" in self.site.call("doctor", "--kafka-brokers", self.address, status=None).stdout

        wait_for(all_answer, "three brokers", 300)
        return self

    def copies(self, topic):
        """How many brokers have each partition on their disks."""
        return list(Counter(path.name for path in self.site.folder.glob(f"kafka-?/data/{topic}-*")).values())


def start_real_kafka(site, under=(), password=None):
    """Apache Kafka on loopback; it ends with the site. Returns its address. With a password, it takes only TLS."""
    port, controller_port = free_port(), free_port()
    secure = []
    if password:
        certificate, key = make_certificate(site, "broker")
        secure = [site.write("broker.pem", key.read_text() + certificate.read_text()), password]
    broker = site.spawn(
        *under,
        TOOLS / "kafka-broker",
        "run",
        kafka_jars(),
        site.folder / "kafka",
        port,
        controller_port,
        *secure,
    )
    probe = [*under, "bash", "-c", f": </dev/tcp/127.0.0.1/{port}"]
    wait_for(
        lambda: broker.process.poll() is not None or subprocess.run(probe, capture_output=True).returncode == 0,
        "the broker's port",
        120,
    )
    assert broker.process.poll() is None, broker.log
    return f"127.0.0.1:{port}"
