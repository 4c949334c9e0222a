"""The pipeline on three brokers and a synchronous pair of PostgreSQL servers. One of each dies for good."""

import signal
import subprocess

from fleet.cluster import JOBCOMP_TOPIC, TOPIC, Cluster
from fleet.proxy import ANSWERING, Proxy
from fleet.servers import AIM, PATIENCE, Postgres, happens_within
from support.kafka import ThreeBrokers
from support.site import wait_for

PRIMARY_PORT, LOG_PROXY_PORT = 5433, 5533
# The primary's own default would not wait for the standby.
PRIMARY_SETTINGS = ["synchronous_standby_names=standby", "synchronous_commit=local", "wal_keep_size=64MB"]
UNCONFIRMED = "SELECT application_name FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


class ReplicatedCluster(Cluster):
    SPOOL_LIMITS, cramped_hosts = ("1G", "1G"), frozenset()

    def start_servers(self, jars):
        self.kafka = ThreeBrokers(self.site, jars)
        self.brokers = self.kafka.address
        self.database = Postgres(self.site, self.database_disk.path, PRIMARY_PORT, settings=PRIMARY_SETTINGS)
        self.database.bring_up()
        self.log_wire = Proxy(LOG_PROXY_PORT, PRIMARY_PORT)
        self.standby = Postgres(self.site, self.database_disk.path, follows=LOG_PROXY_PORT)
        self.standby.bring_up()
        self.database_ports = [self.standby.port, PRIMARY_PORT]  # libpq by itself would take the first
        self.site.env["JOBTALLY_DATABASE"] = Postgres.uri(PRIMARY_PORT)
        self.kafka.wait_until_up()

    def start_programs(self):
        """They must create the topics before a test's tool has a broker do it."""
        super().start_programs()
        wait_for(lambda: self.kafka.copies(TOPIC) and self.kafka.copies(JOBCOMP_TOPIC), "the topics", PATIENCE)
        self.ends()


class Failovers:
    """Each card lets one round of records stream."""

    def __init__(self, faults):
        self.faults = faults

    def deck(self):
        return [
            (card,)
            for card in (self.flow, self.fill_kafka, self.kill_leader, self.flow, self.kill_primary, self.flow)
        ]

    def flow(self):
        self.faults.cluster.stream()
        self.faults.cluster.drain(self.faults.tend)

    def fill_kafka(self):
        """With nobody reading, so that Kafka has the only copies of what it confirms."""
        cluster = self.faults.cluster
        for consumer in cluster.consumers:
            consumer.process.send_signal(signal.SIGSTOP)
        before = cluster.ends()
        cluster.stream()
        cluster.wait_until_shipped(self.faults.tend)
        self.unread = [end for end in cluster.ends() - before if end.startswith(TOPIC)]

    def kill_leader(self):
        cluster = self.faults.cluster
        partition = min(self.unread).split("|")[1]
        ask = [cluster.site.build / "tools/topic_tool", cluster.brokers, TOPIC, partition, "leader"]
        leader = cluster.kafka.brokers[int(subprocess.check_output(ask))]
        cluster.stream()
        self.faults.kill(leader, "broker")
        for consumer in cluster.consumers:  # or they might have fetched some of it as they were stopped
            consumer.kill()
            consumer.start()

    def kill_primary(self):
        """While it has commits that never reach the standby. None of those may have been confirmed to a node."""

        def all_posted():
            return not any(cluster.couriers[-1].spool.glob("*.jtr"))

        cluster = self.faults.cluster
        cluster.log_wire.cut(ANSWERING)
        cluster.stream()
        happens_within(10 * AIM, lambda: "ingest-web" in cluster.site.sql(UNCONFIRMED) or all_posted())
        happens_within(AIM, all_posted)  # what waited may have been that ingest's other work, and not yet a post
        self.faults.hits["commits waiting for the standby"] += len(cluster.site.sql(UNCONFIRMED).split())
        self.faults.kill(cluster.database, "PostgreSQL")
        cluster.log_wire.mend()
        cluster.database = cluster.standby
        cluster.site.env["JOBTALLY_DATABASE"] = Postgres.uri()
        assert cluster.site.sql(f"SELECT pg_promote(true, {PATIENCE})") == "t"
