"""Brokers: the real one, and librdkafka's mock for injecting faults."""

import shutil
import subprocess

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


def start_real_kafka(site, under=(), password=None):
    """Apache Kafka on loopback; it ends with the site. Returns its address. With a password, it takes only TLS."""
    if not shutil.which("mvn") or not shutil.which("java"):
        pytest.skip("the Kafka tier needs Java and Maven")
    jars = subprocess.run([TOOLS / "kafka-broker", "fetch"], check=True, stdout=subprocess.PIPE, text=True)
    port, controller_port = free_port(), free_port()
    secure = []
    if password:
        certificate, key = make_certificate(site, "broker")
        secure = [site.write("broker.pem", key.read_text() + certificate.read_text()), password]
    broker = site.spawn(
        *under,
        TOOLS / "kafka-broker",
        "run",
        jars.stdout.strip(),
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
