"""A topic of a test's own on a real broker, with messages at known offsets."""

import itertools
import subprocess
from pathlib import Path

from support.records import Subject
from support.stand_ins import START

QUICK = "[kafka]\nsession.timeout.ms = 3000\nheartbeat.interval.ms = 300\n"
_numbers = itertools.count()


def job_message(job):
    """One job that used `job` CPU seconds."""
    return b"".join(Subject(job, "n1").steady(START, 10, job / 10, cpus=1024))


def jobs_seen(site):
    rows = site.sql("SELECT raw_id::int FROM run WHERE cpu_used_us = raw_id::bigint * 1000000 ORDER BY 1")
    return list(map(int, rows.split()))


class Topic:
    def __init__(self, site, brokers, properties=""):
        self.site, self.brokers, self.name = site, brokers, f"topic{next(_numbers)}"
        self.group, self.config = self.name, site.write(f"{self.name}.conf", QUICK + properties)

    @property
    def flags(self):
        names = ["--kafka-topic", self.name, "--kafka-group", self.group]
        return ["--kafka-brokers", self.brokers, *names, "--config", self.config]

    def tool(self, partition, *arguments):
        program = Path(self.site.workload).with_name("topic_tool")
        subprocess.run([program, self.brokers, self.name, *map(str, (partition, *arguments))], check=True)

    def send(self, messages, partition=0, codec="none", times=1):
        files = []
        for number, message in enumerate(messages):
            files.append(self.site.folder / f"message-{number}")
            files[-1].write_bytes(message)
        self.tool(partition, "send", codec, times, *files)

    def send_jobs(self, jobs, partition=0):
        self.send(map(job_message, jobs), partition)

    def expire(self, before, partition=0):
        self.tool(partition, "expire", before)

    def read(self, *flags, **options):
        return self.site.call("--once", *self.flags, *flags, program="jobtally-ingest", **options)

    def start_ingest(self, *flags):
        return self.site.start("jobtally-ingest", *self.flags, *flags)
