"""What ingest and PostgreSQL cost together, with fsync on. Usage: ingest_speed.py BUILD PART [SIZE]

backlog  empties a prefilled topic and compacts it, at SIZE and at a tenth of it, beside VictoriaMetrics
steady   runs 10,000 nodes in real time, on a database that holds their last two hours
group    runs 100,000 nodes in real time, through three ingest processes in one consumer group
"""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from pipeline import HOUR, cpu_seconds, peak_mb, pipeline, recent_stretch, show, show_growth, stamp
from victoria import Victoria

from support.fixtures import scratch_site
from support.fleet import Fleet, differences
from support.kafka import start_real_kafka
from support.site import wait_for

STORED_BYTES = """
    SELECT sum(pg_total_relation_size(oid)) FROM pg_class
    WHERE relnamespace = 'jobtally'::regnamespace AND relkind = 'r'
      AND relname ~ '^(segment|observation|event|chunk_.*)$'"""
# As if the samples had come when they were taken.
BACKDATE = """
    UPDATE observation o
    SET stored_at = now() - (to_timestamp({now}) - (SELECT min(at) FROM event WHERE observation_id = o.id))"""
RUNNING = "SELECT DISTINCT cluster, raw_id, owner FROM run WHERE ended_at IS NULL"
REFRESH_ALL = f"""
    INSERT INTO unsettled (cluster, raw_id, owner, due_at, refresh_at)
    SELECT *, now() + interval '1 h', to_timestamp(random()) FROM ({RUNNING}) r
    ON CONFLICT (cluster, raw_id, owner) DO UPDATE SET refresh_at = excluded.refresh_at"""


def empty_backlog(build, brokers, nodes, with_peer):
    with pipeline(build) as p:
        site, topic = p.site, f"backlog{nodes}"
        fleet = Fleet(site, nodes=nodes, span="4h", start=stamp(recent_stretch(5)), job_length="2h-4h")
        records, jobs = site.folder / "records", site.folder / "jobs.json"
        sent = fleet.play(kafka=brokers, kafka_topic=topic, file=records, jobcomp=jobs, truth=site.folder / "truth")
        values = sent["values"]
        os.sync()
        wall, own, postgres, peak = p.once(
            "--once", "--compact", "--kafka-brokers", brokers, "--kafka-topic", topic, "--kafka-group", topic
        )
        size = p.number(STORED_BYTES) / values
        site.call("import", jobs)
        truth = [json.loads(line) for line in (site.folder / "truth").read_text().splitlines()]
        assert differences(site, truth) == []
        assert p.number("SELECT count(*) FROM chunk") == 0
        cost = (own + postgres) / values * 1e9
        print(f"A backlog of {nodes} nodes and 4 h: {values:,} values in {sent['messages']:,} messages")
        show("  CPU a value: ingest + PostgreSQL, ns", f"{own / values * 1e9:.0f} + {postgres / values * 1e9:.0f}")
        show("  ingest's peak memory, MB", f"{peak:.0f}", "under 200", peak < 200)
        if with_peer:
            show("  million values a second", f"{values / wall / 1e6:.2f}", "at least 2", values / wall >= 2e6)
            peer_cpu, peer_size, peer_index = (x / values for x in Victoria(site).measure(records, values))
            show("  VictoriaMetrics' CPU a value, ns", f"{peer_cpu * 1e9:.0f}")
            show("  ours over that", f"{cost / peer_cpu / 1e9:.2f}", "at most 0.33", 3 * cost <= peer_cpu * 1e9)
            show("  bytes a value, with events and indexes", f"{size:.2f}", "at most 1.2", size <= 1.2)
            show(
                "  VictoriaMetrics' bytes a value: series + index",
                f"{peer_size - peer_index:.2f} + {peer_index:.2f}",
            )
            show("  ours over that", f"{size / peer_size:.2f}", "at most 0.5", 2 * size <= peer_size)
            _, own, postgres, _ = p.once("--compact", "--full-detail", "0s")
            site.sql("VACUUM FULL segment")
            show("  downsampling: CPU a value, ns", f"{(own + postgres) / values * 1e9:.0f}")
            show("  bytes a value after it", f"{p.number(STORED_BYTES) / values:.2f}")
        return values, wall, cost * values, peak


def backlog(build, size):
    with scratch_site(build) as host:
        brokers = start_real_kafka(host)
        nodes = max(round(800 * size), 10)
        small = empty_backlog(build, brokers, nodes // 10, with_peer=False)
        large = empty_backlog(build, brokers, nodes, with_peer=True)
    work, wall, cpu, memory = zip(small, large, strict=True)
    show_growth(work, time=wall, CPU_time=cpu, memory=memory)


@contextmanager
def session(site):
    """Gives a function from a query to its rows. A new connection for each would add to PostgreSQL's CPU time."""
    command = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", site.env["JOBTALLY_DATABASE"]]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as psql:

        def read_line():
            line = psql.stdout.readline()
            assert line, "psql has ended"
            return line

        def ask(query):
            print(query, "; SELECT 'end';", file=psql.stdin, flush=True)
            return [line.strip().split("|") for line in iter(read_line, "end\n")]

        yield ask


def report_delays(site, since, seconds, sim_now):
    """For each job that ends meanwhile, how long after its last node's end the database shows it as ended."""
    query = f"""SELECT raw_id, extract(epoch FROM ended_at) FROM jobtally.run
                WHERE ended_at > to_timestamp({since}) AND detail->>'end_missed' IS DISTINCT FROM 'true'"""
    delays, until = {}, time.monotonic() + seconds
    with session(site) as ask:
        while time.monotonic() < until:
            for raw_id, ended_at in ask(query):
                delays.setdefault(raw_id, sim_now() - float(ended_at))
            time.sleep(0.05)
    return sorted(delays.values())


def fill_history(p, fleet, seconds):
    """Leaves the first hour in segments and the second in chunks. Returns the values in each, and ingest's peak."""
    site, values = p.site, []
    ingest = site.start("jobtally-ingest", "--spool", site.spool)
    for hour, stop in enumerate((HOUR, seconds)):
        values.append(fleet.play(to_spool=site.spool, skip=f"{hour * HOUR}s", stop=f"{stop}s")["values"])
        wait_for(lambda: not any(site.spool.glob("*.jtr")), "the history", 240)
        if hour == 0:
            p.once("--compact")
    wait_for(lambda: not p.number("SELECT count(*) FROM unsettled WHERE due_at <= now()"), "settling", 120)
    peak = peak_mb(ingest)
    ingest.stop()
    return values, peak


def stream(p, fleet, brokers, start, history, window):
    """Every running job is made due for a refresh, so that refreshing takes all the time that it may."""
    site, watching = p.site, 15
    warm_up = 32  # until every node has shipped once: a new ingest must look each of them up
    kafka = {"kafka": brokers, "kafka_topic": "live", "jobcomp_to": "completions"}
    stop = history + warm_up + window + watching + 2
    command = fleet.command(**kafka, skip=f"{history}s", stop=f"{stop}s", speed=1, gated=True)
    with subprocess.Popen(command, env=site.env, stdin=-1, stdout=-1, text=True) as live:
        ingest = site.start(
            "jobtally-ingest", "--kafka-brokers", brokers, "--kafka-topic", "live", "--jobcomp-topic", "completions"
        )
        site.sql(BACKDATE.format(now=start + history))
        site.sql(REFRESH_ALL)
        site.sql("VACUUM ANALYZE")  # or what the history and these two leave to do would fall into the window
        wait_for(lambda: "pipe" in Path(f"/proc/{live.pid}/wchan").read_text(), "the fleet to reach its gate", 120)
        began = time.monotonic()
        live.stdin.close()
        time.sleep(warm_up)
        waiting = "SELECT count(*) FROM unsettled WHERE refresh_at < '1971-01-01'"
        counts = [p.number(waiting), p.number("SELECT count(*) FROM run WHERE ended_at IS NOT NULL")]
        before = cpu_seconds(ingest.process.pid), p.postgres_seconds()
        time.sleep(window)
        own, postgres = cpu_seconds(ingest.process.pid) - before[0], p.postgres_seconds() - before[1]
        refreshed = counts[0] - p.number(waiting)
        ended = p.number("SELECT count(*) FROM run WHERE ended_at IS NOT NULL") - counts[1]

        def sim_now():
            return start + history + time.monotonic() - began

        delays = report_delays(site, sim_now(), watching, sim_now)
        sent = json.loads(live.stdout.read())
    peak = peak_mb(ingest)
    ingest.stop()
    return (
        own / window,
        postgres / window,
        refreshed / window,
        ended / window,
        sent["values"] / (stop - history),
        delays,
        peak,
    )


def steady(build, size):
    with pipeline(build) as p:
        site, nodes, history, window = p.site, max(round(10000 * size), 10), 2 * HOUR - 120, 60
        start = recent_stretch(3)
        fleet = Fleet(site, nodes=nodes, span="26h", start=stamp(start), job_length="1m-9h")
        values, first_peak = fill_history(p, fleet, history)
        brokers = start_real_kafka(site)
        own, postgres, refreshes, ends, rate, delays, peak = stream(p, fleet, brokers, start, history, window)
        running = p.number(f"SELECT count(*) FROM ({RUNNING}) r")
        _, *cpu, compacting_peak = p.once("--compact")
        compacting = sum(cpu) / values[1] * rate
        # Jobs that end in the window are young. In the long run, every value is read once more when its job ends.
        site.sql("DELETE FROM unsettled")
        site.sql(f"INSERT INTO unsettled SELECT *, now() FROM ({RUNNING}) r WHERE raw_id LIKE '%0'")
        hours = p.number("SELECT sum(covered_ms) / 3.6e6 FROM run JOIN unsettled USING (cluster, raw_id, owner)")
        _, *cpu, settling_peak = p.once("--once", "--compact-interval", "24h")
        ending = sum(cpu) / hours * nodes / HOUR
    total, peak = own + postgres + compacting + ending, max(peak, first_peak, compacting_peak, settling_peak)
    print(f"{nodes} nodes in real time: {rate:,.0f} values a second, {ends * 86400:,.0f} jobs a day")
    show("  streaming and refreshing: ingest + PostgreSQL, % of a core", f"{own * 100:.1f} + {postgres * 100:.1f}")
    show("  compacting an hour, spread over the hour", f"{compacting * 100:.1f}")
    show("  settling long jobs at their end, likewise", f"{ending * 100:.1f}")
    show("  together", f"{total * 100:.1f}", "at most 10", total <= 0.1)
    show("  ingest's peak memory, MB", f"{peak:.0f}", "under 200", peak < 200)
    show(
        f"  minutes to refresh all {running:.0f} running jobs",
        f"{running / refreshes / 60:.0f}" if refreshes else "at once",
    )
    if delays:
        figure = f"{delays[len(delays) // 2]:.2f}, {delays[-1]:.2f}"
        show(
            f"  from the end of {len(delays)} jobs to the report: median, most, s",
            figure,
            "under 2",
            delays[-1] < 2,
        )


class Group:
    """Ingest processes that share the partitions of a topic of records, and of one of the scheduler's."""

    def __init__(self, p, ask, count):
        self.p, self.ask, self.topics = p, ask, ("live", "completions")
        p.site.env["KAFKA_PROPERTIES"] = f"num.partitions={4 * count}"
        self.brokers = start_real_kafka(p.site)
        self.broker = p.site.daemons[-1]
        wait_for(lambda: self.ends() is not None, "the topics")
        flags = ["--kafka-brokers", self.brokers, "--kafka-topic", "live", "--jobcomp-topic", "completions"]
        self.members = [p.site.start("jobtally-ingest", *flags) for _ in range(count)]

    def ends(self):
        tool = self.p.site.build / "tools/kafka_ends"
        done = subprocess.run([tool, self.brokers, *self.topics], capture_output=True, text=True)
        return None if done.returncode else self.offsets(line.split("|") for line in done.stdout.split())

    @staticmethod
    def offsets(rows):
        return {(topic, partition): int(offset) for topic, partition, offset in rows}

    def has_stored(self, ends):
        stored = self.offsets(self.ask("SELECT topic, partition, next_offset FROM jobtally.kafka_position"))
        return all(stored.get(partition, 0) >= end for partition, end in ends.items())

    def catch_up(self):
        """How many messages Kafka has now; the seconds until they are stored, and until their jobs are derived."""
        ends, began = wait_for(self.ends, "the ends of the topics"), time.monotonic()
        wait_for(lambda: self.has_stored(ends), "the messages to be stored", 600)
        stored = time.monotonic() - began
        due = f"SELECT 1 FROM jobtally.unsettled WHERE due_at <= '{stamp(time.time())}' ORDER BY due_at LIMIT 1"
        wait_for(lambda: not self.ask(due), "their jobs to be derived", 600)
        return sum(ends.values()), stored, time.monotonic() - began

    def cpu_seconds(self):
        """Of each member, of PostgreSQL, and of the broker."""
        members = [cpu_seconds(member.process.pid) for member in self.members]
        return [*members, self.p.postgres_seconds(), cpu_seconds(self.broker.process.pid)]


def play_until(live, second):
    print(second, file=live.stdin, flush=True)


def wait_at_gate(live):
    time.sleep(1)
    wait_for(lambda: "pipe" in Path(f"/proc/{live.pid}/wchan").read_text(), "the fleet to reach its gate", 600)


def watch_group(consumers, live, start, window):
    """Plays a window in real time, and shows what that costs."""
    p = consumers.p
    ended = "SELECT count(*) FROM run WHERE NOT provisional"
    messages, jobs = consumers.catch_up()[0], p.number(ended)
    before, began, lags = consumers.cpu_seconds(), time.monotonic(), []
    play_until(live, start + window)
    while time.monotonic() - began < window - 2:
        time.sleep(2)
        lags.append(consumers.catch_up()[1:])
    wait_at_gate(live)
    played = time.monotonic() - began
    messages, jobs = consumers.catch_up()[0] - messages, p.number(ended) - jobs
    shares = [(b - a) / window * 100 for a, b in zip(before, consumers.cpu_seconds(), strict=True)]
    *members, postgres, broker = shares
    assert min(members) > max(members) / 4, f"the group does not share the work: {members}"
    print(f"  then, in real time: {messages / window:,.0f} messages a second, ", end="")
    print(f"{jobs / window * 86400:,.0f} jobs a day")
    show(f"  seconds in which the simulator sent {window}", f"{played:.1f}", "real time", played < window * 1.05)
    show("  each ingest, % of a core", " + ".join(f"{share:.1f}" for share in members))
    show("  PostgreSQL", f"{postgres:.1f}")
    show("  together", f"{sum(members) + postgres:.1f}", "at most 100", sum(members) + postgres <= 100)
    show("  Kafka's broker", f"{broker:.1f}")
    for what, seconds in zip(("stored", "derived"), map(sorted, zip(*lags, strict=True)), strict=True):
        figure = f"{seconds[len(seconds) // 2]:.2f}, {seconds[-1]:.2f}"
        show(f"  lag from Kafka until {what}: median, most, s", figure, "under 5", seconds[-1] < 5)


def group(build, size):
    """Only whole jobs can be checked against the truth, so all nodes start one at first, and end one at last."""
    nodes, youth, window = max(round(100_000 * size), 100), 61, 60
    with pipeline(build) as p, session(p.site) as ask:
        site, consumers = p.site, Group(p, ask, 3)
        span = f"{youth + window + 1}s"
        fleet = Fleet(site, nodes=nodes, span=span, start=stamp(time.time()), job_length="1m-365d")
        kafka = {"kafka": consumers.brokers, "kafka_topic": "live", "jobcomp_to": "completions"}
        command = fleet.command(**kafka, truth=site.folder / "truth", speed=1, gated=True)
        with subprocess.Popen(command, env=site.env, stdin=-1, stdout=-1, text=True) as live:
            began = time.monotonic()
            play_until(live, youth)
            wait_at_gate(live)
            consumers.catch_up()
            print(f"{nodes} nodes, through Kafka and {len(consumers.members)} ingest processes")
            starting = time.monotonic() - began
            show(f"  seconds for the first {youth}, in which every node starts a job", f"{starting:.0f}")
            watch_group(consumers, live, youth, window)
            began = time.monotonic()
            sent = json.loads(live.communicate()[0])
        messages = consumers.catch_up()[0]
        show("  seconds until all are charged, when all jobs end at once", f"{time.monotonic() - began:.0f}")
        peak = max(map(peak_mb, consumers.members))
        show("  the largest ingest's peak memory, MB", f"{peak:.0f}", "under 200", peak < 200)
        for member in consumers.members:
            member.stop()
        truth = [json.loads(line) for line in (site.folder / "truth").read_text().splitlines()]
        assert messages == sent["messages"] + len(truth)
        assert p.number("SELECT count(*) FROM set_aside") == 0
        wrong = differences(site, truth)
        what = f"  differences from the truth of {len(truth):,} runs, {sent['values']:,} values"
        show(what, len(wrong), "none", not wrong)
        assert not wrong, wrong[:10]


if __name__ == "__main__":
    parts = {"backlog": backlog, "steady": steady, "group": group}
    parts[sys.argv[2]](Path(sys.argv[1]).resolve(), float(sys.argv[3]) if len(sys.argv) > 3 else 1)
