"""Debian's VictoriaMetrics, fed with the values of a file of records."""

import http.client
import re
import subprocess
import time
from contextlib import closing

from pipeline import cpu_seconds

from support.site import free_port, wait_for


class Victoria:
    def __init__(self, site):
        self.site, self.port = site, free_port()
        self.daemon = site.spawn(
            "victoria-metrics",
            f"-httpListenAddr=127.0.0.1:{self.port}",
            f"-storageDataPath={site.folder / 'victoria'}",
            "-retentionPeriod=12",
        )
        self.daemon.wait_for_log("starting http server")
        wait_for(self.answers, "VictoriaMetrics")

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120))

    def get(self, path):
        with self.connect() as connection:
            connection.request("GET", path)
            reply = connection.getresponse()
            assert reply.status == 200, path
            return reply.read().decode()

    def answers(self):
        try:
            return self.get("/health")
        except ConnectionError:
            return False

    def metric(self, pattern):
        return sum(map(float, re.findall(rf"^{pattern} (\S+)$", self.get("/metrics"), re.MULTILINE)))

    def feed(self, records):
        with (
            records.open("rb") as source,
            subprocess.Popen([self.site.build / "tools/remote_write"], stdin=source, stdout=-1) as requests,
            self.connect() as connection,
        ):
            while size := int.from_bytes(requests.stdout.read(4), "little"):
                connection.request("POST", "/api/v1/write", requests.stdout.read(size))
                reply = connection.getresponse()
                assert (reply.status, reply.read()) == (204, b"")
            sent = int.from_bytes(requests.stdout.read(8), "little")
        assert requests.returncode == 0
        return sent

    def measure(self, records, values):
        """CPU seconds until all is stored, without the forced merge; and bytes after that merge, with the index."""
        before = cpu_seconds(self.daemon.process.pid)
        sent = self.feed(records)
        assert values <= sent < values * 1.001  # a rounded counter's last values may be shipped again, exactly
        self.get("/internal/force_flush")
        wait_for(lambda: self.metric(r'vm_rows\{type="storage/\w+"\}') >= sent, "the peer to hold every value")
        cpu = cpu_seconds(self.daemon.process.pid) - before
        self.get("/internal/force_merge")
        time.sleep(1)
        wait_for(lambda: not self.metric(r"vm_active_(?:force_)?merges\S*"), "the forced merge", 240)
        assert self.metric(r'vm_rows\{type="storage/\w+"\}') == sent
        series = self.metric(r'vm_data_size_bytes\{type="storage/\w+"\}')
        index = self.metric(r'vm_data_size_bytes\{type="indexdb\S*"\}')
        self.daemon.stop()
        return cpu, series + index, index
