"""The whole pipeline, with a simulated fleet that streams into it a round at a time.

part 0, 1: the simulator on the collector's own spool and shipper --+
part 2: a bad road, then a real collector's spool ------------------+-- proxy -- Kafka -- ingest-N --+
                  ... or another's, which posts ------------------- proxy ------------- ingest-web -+- proxy -- DB
the scheduler: a bad road, then Kafka, or a file that ingest-web follows
"""

import contextlib
import json
import subprocess
from datetime import datetime

from fleet.mischief import RecordRoad, Road
from fleet.proxy import Proxy
from fleet.servers import PATIENCE, Broker, Disk, Postgres, Service
from support.fleet import RATES, Fleet
from support.posting import make_certificate, write_secret
from support.records import drop
from support.site import wait_for
from support.stand_ins import CgroupTree

DATABASE_PROXY_PORT, POSTING_PORT, POSTING_PROXY_PORT = 5532, 8643, 8743
START = "2026-03-30T17:00:00Z"  # a month and a quarter end on the second day
TOPIC, JOBCOMP_TOPIC = "jobtally", "jobcomp"
PARTS, CRAMPED_PART, ROAD_PART = 3, 1, 2
QUICK = "[kafka]\nreconnect.backoff.max.ms = 500\n"
QUICK_GROUP = QUICK + "session.timeout.ms = 1500\nheartbeat.interval.ms = 200\n"


class SimulatedCollector(Service):
    """It sends what its nodes did up to `gate` seconds into the span."""

    gate = 0

    def start(self):
        super().start()
        self.open_gate(self.gate)

    def open_gate(self, seconds):
        self.gate = seconds
        with contextlib.suppress(BrokenPipeError):  # its death is noticed elsewhere
            self.process.stdin.write(b"%d\n" % seconds)


class Cluster:
    SPOOL_LIMITS = ("1G", "64K")

    def __init__(self, site, chance, rounds, options):
        self.site, self.chance, self.rounds, self.round = site, chance, rounds, 0
        self.preload = {"LD_PRELOAD": str(site.build / "tools/early_commit.so")} if options.early_commit else {}
        self.detail = ["--full-detail", options.full_detail]
        self.span = options.days * 86400
        self.start = int(datetime.fromisoformat(START).timestamp())
        # Days of samples at the default interval would make a test of speed of it.
        self.fleet = Fleet(
            site, seed=options.seed, nodes=options.nodes, span=f"{self.span}s",
            start=START, interval="60s", ship_interval="180s",
            job_length="10s-16h", half_percent=20, reboot_percent=8, job_ids=8 * options.nodes, skew="10s",
        )  # fmt: skip
        self.posting_wire = Proxy(POSTING_PROXY_PORT, POSTING_PORT)
        self.spools = Disk(site.folder / "spools", "32m")
        self.database_disk = Disk(site.folder / "database", "512m")
        self.start_servers(options.jars)
        self.lay_roads()
        site.call("init")
        site.call("rates", "load", RATES)
        self.start_programs()

    def start_servers(self, jars):
        self.broker, self.brokers = Broker(self.site, jars), Broker.ADDRESS
        self.kafka_wire = Proxy(Broker.PROXY_PORT, Broker.PORT)
        self.database = Postgres(self.site, self.database_disk.path)
        self.database_wire, self.database_ports = Proxy(DATABASE_PROXY_PORT, Postgres.PORT), [DATABASE_PROXY_PORT]
        self.database.bring_up()
        self.site.env["JOBTALLY_DATABASE"] = Postgres.uri()
        self.ends()

    def ends(self):
        """Waits until every partition answers. Returns TOPIC|PARTITION|OFFSET of those that are not empty."""

        def ask():
            done = subprocess.run(command, capture_output=True, text=True)
            return done.returncode == 0 and done

        command = [self.site.build / "tools/kafka_ends", self.brokers, TOPIC, JOBCOMP_TOPIC]
        return set(wait_for(ask, "the brokers", PATIENCE).stdout.split())

    def round_of(self, ms):
        return (ms // 1000 - self.start) * self.rounds // self.span

    def lay_roads(self):
        records, jobs = self.site.folder / "road.records", self.site.folder / "road.jobs"
        self.fleet.play(parts=PARTS, part=ROAD_PART, file=records)
        self.road = RecordRoad(self.chance, self.rounds, records.read_bytes(), self.round_of)
        self.truth = self.fleet.truth(jobcomp=jobs)
        self.job_road = Road(self.chance, self.rounds)
        for line in jobs.read_text().splitlines(keepends=True):
            end = datetime.fromisoformat(json.loads(line)["@end"] + "Z")
            self.job_road.send(line, self.round_of(int(end.timestamp()) * 1000))
        self.followed = self.site.write("jobcomp.json", "")

    def start_programs(self):
        site = self.site
        key = ["--cluster-key-file", write_secret(site, "cluster.key", "0123456789abcdef" * 4 + "\n")]
        quick = ["--config", site.write("producer.conf", QUICK)]
        self.consumers, self.consumers_made = [], 0
        listen = ["--ingest-listen", f"127.0.0.1:{POSTING_PORT}"]
        certificate, tls_key = make_certificate(site)
        listen += ["--tls-certificate", certificate, "--tls-key", tls_key]
        post = ["--ingest-url", f"https://127.0.0.1:{POSTING_PROXY_PORT}", "--ca-file", certificate]
        self.web = self.start_ingest("ingest-web", *listen, *key, "--follow", self.followed)
        self.add_consumer()
        self.add_consumer()
        self.simulated = []
        for part, limit in enumerate(self.SPOOL_LIMITS):
            where = {
                "collector": self.spools.path / f"part-{part}",
                "kafka": self.brokers,
                "host": f"part-{part}",
            }
            command = self.fleet.command(parts=PARTS, part=part, gated=True, spool_limit=limit, **where)
            self.simulated.append(SimulatedCollector(site, f"part-{part}", command + quick))
        self.couriers = [
            self.start_courier("courier-kafka", "--kafka-brokers", self.brokers, *quick),
            self.start_courier("courier-web", *post, *key),
        ]

    def start_courier(self, name, *flags):
        """The real collector, on a node without jobs."""
        (self.site.folder / name).mkdir()
        spool = self.site.folder / name / "spool"
        spool.mkdir()
        places = [
            "--cgroup-root",
            CgroupTree(spool.with_name("cgroup"), 2).root,
            "--hook-dir",
            spool.with_name("hooks"),
        ]
        command = [self.site.program("jobtally-collector"), "--cluster", "fleet", "--host", name, "--spool", spool]
        courier = Service(self.site, name, [*command, "--ship-interval", "1s", *places, *flags])
        courier.spool = spool
        return courier

    def start_ingest(self, name, *flags, env=None):
        database = Postgres.uri_of_several(self.database_ports, name)
        command = [self.site.program("jobtally-ingest"), "--database", database]
        return Service(self.site, name, [*command, "--compact-interval", "1s", *self.detail, *flags], env)

    def add_consumer(self):
        self.consumers_made += 1
        flags = ["--kafka-brokers", self.brokers, "--jobcomp-topic", JOBCOMP_TOPIC]
        flags += ["--config", self.site.write(f"consumer-{self.consumers_made}.conf", QUICK_GROUP)]
        self.consumers.append(self.start_ingest(f"ingest-{self.consumers_made}", *flags, env=self.preload))

    @property
    def ingests(self):
        return [*self.consumers, self.web]

    @property
    def collectors(self):
        return [*self.simulated, *self.couriers]

    @property
    def cramped_hosts(self):
        """Those whose spool is so small that it gets thinned."""
        hosts = {host for run in self.truth for host in run["hosts"].split(",")}
        return {host for host in hosts if int(host[3:]) % PARTS == CRAMPED_PART}

    def tell_of_jobs(self):
        """Needs the broker."""
        lines = self.job_road.arrivals(self.round)
        with self.followed.open("a") as followed:
            followed.writelines(lines[1::2])
        files = [self.site.write(f"job-{number}", line) for number, line in enumerate(lines[::2])]
        command = [self.site.build / "tools/kafka_produce", self.brokers, JOBCOMP_TOPIC, *files]
        wait_for(
            lambda: not files or subprocess.run(command, capture_output=True).returncode == 0, "Kafka", PATIENCE
        )

    def stream(self):
        """Lets the nodes send the next round's records, and returns at once."""
        records = self.road.arrivals(self.round)
        self.round += 1
        for collector in self.simulated:
            collector.open_gate(min(self.round, self.rounds) * self.span // self.rounds)
        for first in range(0, len(records), 20):
            drop(self.chance.choice(self.couriers).spool, records[first : first + 20])

    def has_read(self, ends):
        with contextlib.suppress(RuntimeError):  # PostgreSQL may still be recovering
            return set(self.site.sql("SELECT topic, partition, next_offset FROM kafka_position").split()) >= ends

    def has_segments(self):
        with contextlib.suppress(RuntimeError):
            return self.site.sql("SELECT EXISTS (TABLE segment)") == "t"

    def wait_until_shipped(self, tend):
        def shipped():
            tend()
            return not any(any(courier.spool.glob("*.jtr")) for courier in self.couriers)

        wait_for(shipped, "the couriers' spools to empty", PATIENCE)

    def drain(self, tend):
        """Waits until the running programs have stored all that was sent. Calls `tend` meanwhile."""

        def stored():
            tend()
            return self.has_read(ends)

        self.wait_until_shipped(tend)
        ends = self.ends()
        wait_for(stored, "ingest to reach the topics' ends", PATIENCE)

    def end_simulation(self):
        """A collector that stops gives its spool a few seconds, and leaves the rest to the next one."""

        def delivered(collector):
            collector.process.stdin.close()
            assert collector.process.wait(PATIENCE) == 0, collector.log
            if empty := not any((self.spools.path / collector.name).glob("*.jtr")):
                return empty
            collector.start()

        while self.simulated:
            collector = self.simulated.pop()
            wait_for(
                lambda collector=collector: delivered(collector), f"{collector.name}'s spool to empty", PATIENCE
            )

    def stop_programs(self):
        for service in self.ingests + self.collectors:
            service.kill()
        theirs = "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'ingest%'"
        wait_for(lambda: self.site.sql(theirs) == "0", "their transactions to end", PATIENCE)

    def settle(self):
        """Settles and compacts what is not due yet, too."""

        def done():
            flags = ["--once", "--compact", *self.detail, "--follow", self.followed]
            call = self.site.call(*flags, program="jobtally-ingest", status=None)
            assert call.returncode == 0 or "a long transaction" in call.stderr, call.stderr
            return call.returncode == 0

        wait_for(done, "compaction", PATIENCE)
