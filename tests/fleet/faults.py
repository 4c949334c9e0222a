"""Streams a simulated fleet through the real pipeline, breaks each part, and compares the outcome with the truth.

    PYTHONPATH=tests python3 -m fleet.faults BUILD [OPTION...]

The seed fixes the fleet, the faults and their order; where exactly a kill lands is up to the machine. It needs
root, and runs in namespaces of its own, so its ports, mounts and processes end with it. The last line of output
is JSON. The exit status is 3 if the outcome is wrong.
"""

import argparse
import collections
import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fleet.cluster import TOPIC, Cluster
from fleet.failover import Failovers, ReplicatedCluster
from fleet.proxy import ANSWERING, ASKING
from fleet.servers import AIM, PATIENCE, Postgres, Session, happens_within
from fleet.verdict import problems_of
from support.kafka import kafka_jars
from support.site import Site, wait_for

BACKENDS = """
    DO 'BEGIN PERFORM pg_stat_clear_snapshot(); END';
    SELECT application_name, pid FROM pg_stat_activity JOIN pg_locks USING (pid) WHERE mode = 'RowExclusiveLock'"""
STUCK = BACKENDS + " AND NOT granted AND application_name ~ '{}'"
# It writes segments, and holds compaction's lock.
MERGING = f"""{BACKENDS} AND relation = 'jobtally.segment'::regclass
    AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objid = 61 AND granted)"""
CONSUMERS = "^ingest-[0-9]"
FULL = "No space left on device"


class Faults:
    """Each fault lets one round of records stream, strikes while they do, and mends what it broke."""

    def __init__(self, cluster, seed):
        self.cluster, self.chance = cluster, random.Random(seed)
        self.kills, self.hits, self.problems = collections.Counter(), collections.Counter(), []

    def deck(self):
        tables = ["chunk", "statement", "run", "ledger", "kafka_position", "compaction"]
        cards = [(self.kill_ingest, table) for table in tables]
        cards += [(self.kill_while_compacting, victim) for victim in ("ingest", "PostgreSQL")]
        cards += [(self.kill_database,), (self.kill_backend,), (self.kill_broker,), (self.change_group,)]
        cards += [(self.cut_database,), (self.cut_nodes,), (self.fill_database,), (self.fill_spools,)]
        return self.chance.sample(cards, len(cards))

    def pause(self, most):
        time.sleep(self.chance.uniform(0, most))

    def tend(self):
        """No fault is a reason for one of jobtally's programs to end."""
        for service in self.cluster.ingests + self.cluster.collectors:
            if not service.running:
                self.problems.append(
                    f"{service.name} ended with {service.process.returncode}: {service.log[-300:]}"
                )
                service.start()

    def kill(self, service, kind):
        self.tend()
        service.kill()
        self.kills[kind] += 1

    def bounce(self, service, kind):
        self.kill(service, kind)
        service.start()

    def dismiss(self, consumer):
        self.kill(consumer, "ingest")
        self.cluster.consumers.remove(consumer)

    def stream(self):
        """In every round one collector dies as it spools or sends, and then one of either kind or an ingest."""
        self.cluster.stream()
        self.pause(0.05)
        self.bounce(self.chance.choice(self.cluster.simulated), "collector")
        self.pause(0.3)
        if self.chance.random() < 0.5:
            self.bounce(self.chance.choice(self.cluster.collectors), "collector")
        else:
            self.bounce(self.chance.choice(self.cluster.ingests), "ingest")

    @contextlib.contextmanager
    def caught_at(self, table, who=CONSUMERS):
        """Holds a table until an ingest waits for it. Gives its name and its backend's pid, or two Nones.

        Half of the time it has just been let go, so that strikes fall around the commit as well as before it.
        """
        let_go, delay = self.chance.random() < 0.5, self.chance.uniform(0, 0.02)
        with contextlib.closing(Session(Postgres.uri(name="trap"))) as trap:
            trap.ask(f"BEGIN; LOCK jobtally.{table} IN SHARE MODE")
            self.stream()
            stuck = happens_within(AIM, lambda: trap.ask(STUCK.format(who)))
            self.hits[f"caught at {table}"] += bool(stuck)
            if let_go:
                trap.ask("ROLLBACK")
                time.sleep(delay)
            yield stuck[0].split("|") if stuck else (None, None)

    def kill_while_compacting(self, victim):
        """No lock can stop only compaction, so this watches for the moment."""
        fallback = self.chance.choice(self.cluster.ingests)
        with contextlib.closing(Session(Postgres.uri(name="trap"))) as trap:
            self.stream()
            merging = happens_within(AIM, lambda: trap.ask(MERGING), pause=0.001)
            if victim == "PostgreSQL":
                self.kill(self.cluster.database, victim)
            else:
                self.bounce(self.ingest_called(merging and merging[0].split("|")[0], fallback), victim)
        self.hits["caught compacting"] += bool(merging)

    def ingest_called(self, name, fallback):
        return next((ingest for ingest in self.cluster.ingests if ingest.name == name), fallback)

    def any_table(self):
        return self.chance.choice(["chunk", "run", "ledger"])

    def kill_ingest(self, table):
        fallback = self.chance.choice(self.cluster.ingests)
        with self.caught_at(table, CONSUMERS if table == "chunk" else "^ingest") as (name, _):
            self.bounce(self.ingest_called(name, fallback), "ingest")

    def kill_database(self):
        with self.caught_at(self.any_table()):
            self.kill(self.cluster.database, "PostgreSQL")
        self.pause(1)

    def kill_backend(self):
        """PostgreSQL then ends all its other processes, and recovers."""
        database = self.cluster.database
        recoveries = database.log.count("ready to accept connections")
        with self.caught_at(self.any_table()) as (_, pid), contextlib.suppress(ProcessLookupError):
            os.kill(
                int(
                    pid
                    or self.cluster.site.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")
                ),
                signal.SIGKILL,
            )
            self.kills["PostgreSQL backend"] += 1
            happens_within(10 * AIM, lambda: database.log.count("ready to accept connections") > recoveries)

    def kill_broker(self):
        self.cluster.stream()
        self.pause(0.1)
        self.bounce(self.cluster.broker, "broker")
        self.pause(1)
        self.bounce(self.chance.choice(self.cluster.simulated), "collector")
        self.cluster.ends()

    def change_group(self):
        """Two join, and then some leave for good."""
        self.cluster.add_consumer()
        self.cluster.add_consumer()
        with self.caught_at("chunk"):
            while len(self.cluster.consumers) > self.chance.randint(2, 3):
                self.dismiss(self.chance.choice(self.cluster.consumers))

    def directions(self):
        return self.chance.choice([[ASKING], [ANSWERING], [ASKING, ANSWERING]])

    def cut_database(self):
        """A cut that lasts is left to TCP's probes, which take too long to wait for. But they must be on."""
        wait_for(self.cluster.database.probes_clients, "PostgreSQL to watch for ingests that vanish", PATIENCE)
        with self.caught_at(self.any_table()):
            self.cluster.database_wire.cut(*self.directions())
        time.sleep(self.chance.uniform(1, 3))
        self.hits["database connections cut"] += self.cluster.database_wire.mend()

    def cut_nodes(self):
        """From the broker, which ingest loses too, and from the ingest that takes posts."""
        wires = {"Kafka": self.cluster.kafka_wire, "HTTP": self.cluster.posting_wire}
        for wire in wires.values():
            wire.cut(*self.directions())
        self.stream()
        time.sleep(self.chance.uniform(1, 3))
        for name, wire in wires.items():
            self.hits[f"{name} connections cut"] += wire.mend()

    def fill(self, disk, services):
        """Returns whether one of the services ran out of room."""

        def complaints():
            disk.fill()  # again, since they also remove files
            return sum(service.log.count(FULL) for service in services)

        before = complaints()
        self.stream()
        felt = happens_within(AIM, lambda: complaints() > before)
        self.pause(1)
        return felt

    def fill_database(self):
        self.hits["database disk full"] += self.fill(self.cluster.database_disk, [self.cluster.database])
        self.bounce(self.chance.choice(self.cluster.ingests), "ingest")
        self.pause(1)
        self.cluster.database_disk.clear()

    def fill_spools(self):
        self.hits["spool disk full"] += self.fill(self.cluster.spools, self.cluster.simulated)
        self.bounce(self.chance.choice(self.cluster.simulated), "collector")
        self.cluster.spools.clear()

    def kill_ingest_with_records_in_hand(self):
        """Up to ten times, while no chunk can be stored. None of the records may count as read meanwhile."""
        cluster = self.cluster
        while cluster.consumers:
            self.dismiss(cluster.consumers[0])
        cluster.stream()
        cluster.end_simulation()
        ends = {end for end in cluster.ends() if end.startswith(TOPIC)}
        with contextlib.closing(Session(Postgres.uri(name="trap"))) as trap:
            trap.ask("BEGIN; LOCK jobtally.chunk IN SHARE MODE")
            while cluster.consumers_made < 12 and not cluster.has_read(ends):
                cluster.add_consumer()
                stuck = STUCK.format(cluster.consumers[0].name)
                happens_within(10 * AIM, lambda stuck=stuck: trap.ask(stuck) or cluster.has_read(ends))
                self.dismiss(cluster.consumers[0])
        cluster.add_consumer()

    def play(self, cards):
        cluster = self.cluster
        for fault, *arguments in cards:
            print(f"round {cluster.round + 1} of {len(cards)}:", fault.__name__, *arguments, flush=True)
            cluster.tell_of_jobs()
            fault(*arguments)
            cluster.database.bring_up()
            self.tend()
            if cluster.round == len(cards) // 2:  # however slow the machine, the other faults meet compacted data
                wait_for(lambda: self.tend() or cluster.has_segments(), "the services to compact", PATIENCE)
        cluster.end_simulation()
        cluster.drain(self.tend)
        cluster.settle()
        print("stragglers", flush=True)
        cluster.tell_of_jobs()
        cluster.stream()
        cluster.drain(self.tend)
        cluster.stop_programs()
        cluster.settle()


def read_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("build", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--decks", type=int, default=1, help="how often each fault comes; 0 leaves only kills of ingest"
    )
    parser.add_argument(
        "--failover", action="store_true", help="instead, kill for good one broker of three and a primary"
    )
    parser.add_argument("--nodes", type=int, default=6)
    parser.add_argument("--days", type=int, default=2)
    parser.add_argument(
        "--early-commit", action="store_true", help="break ingest's commit order, to see the check fail"
    )
    parser.add_argument("--full-detail", default="90d", help="ingest's setting; make it short to downsample too")
    parser.add_argument("--keep", action="store_true", help="leave the folder with the logs")
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--jars", help=argparse.SUPPRESS)
    return parser.parse_args()


def inside(options):
    began = time.monotonic()
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    faults = Faults(None, options.seed)
    cards = [card for _ in range(options.decks) for card in faults.deck()] or [
        (faults.kill_ingest_with_records_in_hand,)
    ]
    if options.failover:
        cards = Failovers(faults).deck()
    site = Site(options.build.resolve(), options.folder)
    kind = ReplicatedCluster if options.failover else Cluster
    cluster = faults.cluster = kind(site, random.Random(options.seed), len(cards), options)
    faults.play(cards)
    problems = faults.problems + problems_of(cluster)
    for problem in problems[:40]:
        print("PROBLEM", problem)
    result = {
        "seed": options.seed,
        "seconds": round(time.monotonic() - began),
        "runs": len(cluster.truth),
        "reboots": sum(run["state"] == "node_fail" for run in cluster.truth),
        "reused_ids": len({(run["raw_id"], run["user"]) for run in cluster.truth})
        - len({run["raw_id"] for run in cluster.truth}),
        "runs_under_90_percent_coverage": int(
            site.sql("SELECT count(*) FROM jobtally_views.runs WHERE coverage < 0.9")
        ),
        "partitions_compacted": int(site.sql("SELECT oldest_part - 1 FROM compaction")),
        "segments_downsampled": int(site.sql("SELECT count(*) FROM segment WHERE detailed_since IS NULL")),
        "records": cluster.road.counts,
        "kills": faults.kills.total(),
        "killed": faults.kills,
        "hits": faults.hits,
        "problems": len(problems),
    }
    print(json.dumps(result), flush=True)
    return 3 if problems else 0


def outside(options):
    jars = kafka_jars()
    folder = Path(tempfile.mkdtemp(prefix="jobtally-faults-", dir="/var/tmp"))
    folder.chmod(0o711)  # PostgreSQL's account must pass through
    alone = [
        "setpriv",
        "--pdeathsig=KILL",
        "unshare",
        "--mount",
        "--net",
        "--ipc",
        "--pid",
        "--kill-child",
        "--mount-proc",
    ]
    try:
        return subprocess.run(
            [*alone, sys.executable, "-m", "fleet.faults", *sys.argv[1:], "--folder", folder, "--jars", jars]
        ).returncode
    finally:
        if options.keep:
            print(f"the logs are in {folder}", file=sys.stderr)
        else:
            shutil.rmtree(folder)


if __name__ == "__main__":
    given = read_options()
    sys.exit(inside(given) if given.folder else outside(given))
