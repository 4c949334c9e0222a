"""Chunks become segments, segments are downsampled, and no figure notices."""

import json
import random
import re
import subprocess
import urllib.request
from contextlib import contextmanager

import pytest

from support.centre import as_role
from support.fleet import RATES, Fleet, differences
from support.locks import blocking
from support.records import CPU, GPU_BUSY, NEED, READ, Subject, drop
from support.scenes import GPU_ENERGY, RECEIVED, sampled, solver
from support.segments import stored_points
from support.site import psql, wait_for
from support.stand_ins import START, account_for, row

HOUR = 3600
FIGURES = """SELECT json_build_object(
    'runs', (SELECT json_agg(r ORDER BY cluster, raw_id, ordinal) FROM run r),
    'nodes', (SELECT json_agg(n ORDER BY cluster, raw_id, ordinal) FROM run_nodes n),
    'ledger', (SELECT json_agg(l ORDER BY l::text) FROM (
        SELECT raw_id, day, sum(charged_us) FROM ledger GROUP BY 1, 2) l))"""
SEGMENTS = """SELECT host, at, md5(record) FROM segment JOIN observation ON id = observation_id ORDER BY 1, 2, 3"""


def compact(site, *flags, **options):
    done = site.call("--compact", *flags, program="jobtally-ingest", **options)
    assert (count(site, "chunk"), partitions(site)) == (0, 1)
    return done


def downsample(site):
    compact(site, "--full-detail", "0s")
    assert count(site, "segment WHERE detailed_since IS NOT NULL") == 0


def count(site, rows):
    return int(site.sql(f"SELECT count(*) FROM {rows}"))


def partitions(site):
    return count(site, "pg_inherits WHERE inhparent = 'chunk'::regclass")


def figures(site):
    """What is stored of each run, after working all of them out again."""
    site.sql("UPDATE unsettled SET due_at = now()")
    site.sql("INSERT INTO unsettled SELECT DISTINCT cluster, raw_id, owner, now() FROM run ON CONFLICT DO NOTHING")
    site.ingest()
    assert count(site, "unsettled") == 0
    return json.loads(site.sql(FIGURES))


def charts(site, job=1):
    drawn = re.findall(r"<svg.*?</svg>", site.call("job", job, "--format", "html").stdout, re.DOTALL)
    assert len(drawn) >= 3
    return drawn


def stored_bytes(site, table="segment"):
    return int(site.sql(f"SELECT coalesce(sum(length(record)), 0) FROM {table}"))


def store(site, records):
    drop(site.spool, records)
    site.ingest()


@pytest.fixture(scope="module")
def job():
    """The records of two GPU nodes for five hours, which is two windows; and the job's row."""
    records, seconds = [], 5 * HOUR
    for n in (1, 2):
        levels = solver(seconds, 16, (0.9, 0), n)
        records += sampled(Subject(1, f"n{n}"), START, seconds, levels, every=30, per_chunk=6, gpus=2)
    return records, row(1, seconds=seconds, cpus=32, tres="mem=192G,gres/gpu=4", NodeList="n[1-2]", NNodes=2)


@pytest.fixture(scope="module")
def straight(make_site, job):
    """What comes of that job if every record arrives once, and in time."""
    with make_site() as site:
        drop(site.spool, job[0])
        account_for(site, job[1])
        seen = {"figures": figures(site), "charts": charts(site), "points": stored_points(site)}
        assert len(seen["points"]) == 2 * 19 * 601  # nodes, columns, samples
        compact(site)
        return seen | {"segments": site.sql(SEGMENTS)}


def assert_as_if_straight(site, straight):
    assert (figures(site), charts(site)) == (straight["figures"], straight["charts"])
    assert stored_points(site) == straight["points"]
    assert site.sql(SEGMENTS) == straight["segments"]


@pytest.mark.parametrize("seed", [1, 2])
def test_a_fleets_figures_are_true_as_chunks_as_segments_and_downsampled(site, seed):
    mix = {"job_nodes": "1-4", "job_length": "1m-4h", "half_percent": 40, "reboot_percent": 10, "job_ids": 20}
    fleet = Fleet(site, seed=seed, nodes=8, span="6h", start="2026-03-01T02:00:00Z", skew="3s", **mix)
    site.call("rates", "load", RATES, "--from", "2026-01-01")
    fleet.play(to_spool=site.spool, jobcomp=site.folder / "jobs.json")
    site.ingest()
    site.call("import", site.folder / "jobs.json")
    before, as_chunks = figures(site), stored_bytes(site, "chunk")
    assert differences(site, fleet.truth()) == []
    assert any(run["findings"] for run in before["runs"])
    longest = site.sql("SELECT job_id FROM run WHERE latest ORDER BY covered_ms DESC LIMIT 1")
    drawn = charts(site, longest)

    compact(site)
    as_segments = stored_bytes(site)
    assert (figures(site), charts(site, longest)) == (before, drawn)

    downsample(site)
    assert as_chunks > 3.5 * as_segments > 5 * stored_bytes(site), (as_chunks, as_segments)
    assert figures(site) == before
    assert len(charts(site, longest)) == len(drawn)
    site.call("audit")


def test_late_and_repeated_chunks_give_the_same_segments(site, job, straight):
    dice, records = random.Random(1), list(job[0])
    dice.shuffle(records)
    account_for(site, job[1])
    for third in range(3):
        store(site, records[third::3] + dice.sample(records, 20))
        if third == 2:  # now some are in segments, some in chunks, and some in both
            assert (figures(site), charts(site)) == (straight["figures"], straight["charts"])
        compact(site)
    assert_as_if_straight(site, straight)
    written = site.sql("SELECT max(detailed_since) FROM segment")
    store(site, records)
    compact(site)
    assert_as_if_straight(site, straight)
    assert site.sql("SELECT max(detailed_since) FROM segment") == written


def test_downsampling_waits_its_time_and_keeps_true_values(site, job, straight):
    drop(site.spool, job[0])
    account_for(site, job[1])
    compact(site)
    site.sql("UPDATE segment SET detailed_since = now() - interval '89 days'")
    compact(site)
    assert site.sql(SEGMENTS) == straight["segments"]
    in_full = stored_bytes(site)
    site.sql(f"UPDATE segment SET detailed_since = now() - interval '91 days' WHERE at = to_timestamp({START})")
    compact(site)
    assert (count(site, "segment WHERE detailed_since IS NULL"), count(site, "segment")) == (2, 4)
    assert figures(site) == straight["figures"]

    downsample(site)
    assert in_full > 2 * stored_bytes(site)  # unlike the fleet's, these counters are not rounded
    kept = stored_points(site)
    assert figures(site) == straight["figures"]
    assert set(kept) < set(straight["points"])
    for metric in (CPU, NEED, READ, GPU_BUSY):
        assert [p for p in kept if p[2] == metric] == [p for p in straight["points"] if p[2] == metric]
    for metric in (RECEIVED, GPU_ENERGY):
        times = {p[4] // 1000 - START for p in kept if p[1:4] == ("n1", metric, 0)}
        assert times > set(range(270, 5 * HOUR, 300)), "the last sample of every five minutes"
        assert len(times) < 100


def test_a_job_of_days_is_downsampled_a_day_at_a_time_to_the_same_figures(site):
    seconds = 60 * HOUR
    levels = solver(seconds, 16, (0.9, 0), 1)
    drop(site.spool, sampled(Subject(1, "n1"), START, seconds, levels, every=60, per_chunk=60, gpus=2))
    account_for(site, row(1, seconds=seconds, cpus=16, tres="mem=96G,gres/gpu=2"))
    compact(site)
    before, detailed = figures(site), stored_points(site)
    downsample(site)
    assert site.sql("SELECT count(DISTINCT xmin::text), count(*) FROM segment") == "3|16"
    assert figures(site) == before
    assert set(stored_points(site)) < set(detailed)


def test_a_view_that_holds_on_to_a_partition_does_not_stop_compaction(site, job):
    store(site, job[0][:50])
    site.sql("CREATE VIEW public.ours AS TABLE chunk_1")
    watch = "--metrics-listen", "127.0.0.1:0"
    ingest = site.start("jobtally-ingest", "--spool", site.spool, "--compact-interval", "1s", *watch)
    metrics = re.search(r"http://\S+", ingest.wait_for_log("/metrics").log)[0]
    wait_for(lambda: count(site, "segment"), "the first merge")
    drop(site.spool, job[0][50:])
    wait_for(lambda: count(site, "segment") == 4, "the second merge")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(metrics) as reply:
        assert "\njobtally_ingest_uncompacted_partitions 2\n" in reply.read().decode()
    site.sql("DROP VIEW public.ours")
    wait_for(lambda: not count(site, "chunk"), "the partitions to go")
    ingest.stop()


def test_late_and_repeated_chunks_after_downsampling(site, job, straight):
    records = job[0]
    late = records[3:9] + records[40:41] + records[78:86] + records[-3:]  # the start, a window's edge, the end
    drop(site.spool, [record for record in records if record not in late])
    account_for(site, job[1])
    downsample(site)
    gapped, thinned = figures(site), site.sql(SEGMENTS)
    assert gapped != straight["figures"]

    store(site, [record for record in records if record not in late])
    assert figures(site) == gapped
    compact(site)
    assert site.sql(SEGMENTS) == thinned

    store(site, records)
    for step in (figures, compact, downsample):
        step(site)
        assert figures(site) == straight["figures"]
    assert count(site, "segment") == 4


def test_times_far_in_the_past_and_future_need_no_partition_and_are_kept_exactly(site):
    latest = (1 << 43) // 1000
    times = [0, 10, START, START + 10, latest - 10, latest]
    for job_id, chunks in enumerate([[times], [times[:2], times[2:4], times[4:]], [times[:2]], [times[4:]]], 1):
        subject = Subject(job_id, "n1")
        drop(site.spool, [subject.chunk(at, {CPU: at, (4000, 7): [1 << 60] * len(at)}) for at in chunks])
    drop(site.spool, Subject(9, "n1").steady(START, 60))
    account_for(site, row(1), row(2), row(9, seconds=60))
    before, points = figures(site), stored_points(site)
    assert [p[4:] for p in points if p[:3] == ("2", "n1", CPU)] == [(t * 1000, t) for t in times]
    assert partitions(site) == 1
    for step in (compact, downsample):
        step(site)
        assert (figures(site), stored_points(site)) == (before, points)
    assert site.json("job", 9)["cpu"]["used_seconds"] == 60


@pytest.mark.parametrize("table", ["segment", "compaction", "chunk"])
def test_a_kill_before_or_after_writing_segments_or_dropping_chunks_loses_nothing(site, job, straight, table):
    drop(site.spool, job[0])
    account_for(site, job[1])
    site.sql("SELECT close_part(1)")
    with blocking(site, table):
        killed = site.start("jobtally-ingest", "--compact")
        stuck = f"pg_locks WHERE NOT granted AND relation = '{table}'::regclass"
        # It never waits long for the chunks' lock.
        wait_for(lambda: count(site, "segment" if table == "chunk" else stuck), f"compaction to reach {table}")
        killed.kill()
    assert (count(site, "segment"), partitions(site)) == (4 if table == "chunk" else 0, 2)
    assert (figures(site), stored_points(site)) == (straight["figures"], straight["points"])
    compact(site)
    assert_as_if_straight(site, straight)


HOLD_LATER_OBSERVATIONS = """
    CREATE TABLE gate ();
    CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM gate; RETURN NEW; END';
    CREATE TRIGGER hold BEFORE INSERT ON segment FOR EACH ROW
        WHEN (NEW.observation_id > 1050) EXECUTE FUNCTION hold()"""


def test_a_second_process_waits_for_the_first_and_goes_on_where_that_was_killed(site):
    store(site, [Subject(1, f"n{n}").chunk([START, START + 10], {CPU: [0, n], READ: [0, 1]}) for n in range(1100)])
    before, points = figures(site), stored_points(site)
    site.sql(HOLD_LATER_OBSERVATIONS)
    with blocking(site, "gate") as wait_until_stuck:
        first = site.start("jobtally-ingest", "--compact")
        wait_until_stuck()
        assert 0 < count(site, "segment") < 1100
        assert (figures(site), stored_points(site)) == (before, points)
        second = site.start("jobtally-ingest", "--compact")
        waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"
        wait_for(lambda: count(site, waiting), "the second to wait for the first")
        first.kill()
    assert second.process.wait(120) == 0, second.log
    assert (count(site, "segment"), count(site, "chunk")) == (1100, 0)
    assert (figures(site), stored_points(site)) == (before, points)


def test_two_services_with_only_ingests_rights_compact_and_downsample_by_themselves(site, job, straight):
    account_for(site, job[1])
    site.env |= as_role("ingest")
    spools = [site.folder / name for name in "ab"]
    for spool in spools:
        spool.mkdir()
    services = [site.start("jobtally-ingest", "--spool", spool, "--compact-interval", "1s") for spool in spools]
    for first in range(0, len(job[0]), 70):
        for n, spool in enumerate(spools):  # the two overlap
            drop(spool, job[0][first + 20 * n : first + 20 * n + 50])
        wait_for(lambda: not any(site.folder.glob("[ab]/*.jtr")) and not count(site, "chunk"), "compaction")
    for service in services:
        service.stop()
        assert "cannot" not in service.log
    assert_as_if_straight(site, straight)
    service = site.start("jobtally-ingest", "--spool", site.spool, "--full-detail", "0s")
    wait_for(lambda: not count(site, "segment WHERE detailed_since IS NOT NULL"), "downsampling")
    service.stop()
    assert figures(site) == straight["figures"]


def test_commands_look_after_a_private_database(bare):
    bare.call("init")
    bare.call("run", "--", "true")
    assert len(bare.json("jobs")["jobs"]) == 1
    uri = bare.json("local", "status")["uri"]
    psql(uri, "UPDATE compaction SET opened_at = now() - interval '61 minutes'")
    bare.call("run", "--", "true")
    assert [job["cpu"]["used_seconds"] is None for job in bare.json("jobs")["jobs"]] == [False, False]
    assert psql(uri, "SELECT (SELECT count(*) FROM chunk), count(*) > 1 FROM segment") == "0|t"


@contextmanager
def old_snapshot(site):
    """Gives a function that counts chunks as of now, without having locked them."""
    with subprocess.Popen(
        ["psql", "-XAtq", site.env["JOBTALLY_DATABASE"]], stdin=-1, stdout=-1, text=True
    ) as reader:

        def ask(query):
            print(query, file=reader.stdin, flush=True)
            return int(reader.stdout.readline())

        ask("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1;")
        yield lambda: ask("SELECT count(*) FROM jobtally.unmerged_chunk;")


def test_chunks_stay_for_a_reader_that_began_before_they_were_merged(site, job):
    store(site, job[0])
    with old_snapshot(site) as count_chunks:
        compacting = site.start("jobtally-ingest", "--compact")
        wait_for(lambda: count(site, "segment"), "the merge")
        assert site.sql("SELECT drop_merged_parts()") == "f"
        assert count_chunks() == len(job[0]) - 4
    compacting.process.wait(120)
    compact(site)


def test_damage_in_the_database_holds_nothing_up_and_sending_again_mends_it(site, job, straight):
    flip = """UPDATE {0} SET record = set_byte(record, 60, get_byte(record, 60) # 1)
              WHERE ctid = (SELECT min(ctid) FROM {0})"""
    drop(site.spool, job[0])
    account_for(site, job[1])
    site.sql(flip.format("chunk"))
    compact(site)
    assert "checksum is wrong" in site.sql("SELECT reason FROM set_aside WHERE place = 'the table chunk'")
    store(site, job[0])
    compact(site)
    assert_as_if_straight(site, straight)

    site.sql(flip.format("segment"))
    assert "samples could not be read" in site.call("job", 1, "--format", "html").stdout
    assert "stays in full detail" in compact(site, "--full-detail", "0s").stderr
    assert count(site, "segment WHERE detailed_since IS NULL") == 2
    store(site, job[0])
    compact(site)
    assert figures(site) == straight["figures"]


def test_a_job_with_a_damaged_segment_is_still_charged(site, job, straight):
    store(site, job[0])
    compact(site)
    site.sql(f"""UPDATE segment SET record = set_byte(record, 60, get_byte(record, 60) # 1)
                 WHERE ctid = (SELECT min(ctid) FROM segment WHERE at > to_timestamp({START + HOUR}))""")
    assert "without some stored samples" in account_for(site, job[1]).stderr
    assert figures(site)["ledger"] == straight["figures"]["ledger"]
    assert site.json("job", 1)["coverage"] == pytest.approx(9 / 10, abs=0.002)  # one of ten node-hours


def test_segments_travel_in_an_export_and_nowhere_else(site, make_site, job, straight):
    drop(site.spool, job[0])
    account_for(site, job[1])
    exports = [site.call("export").stdout]
    for step in (compact, downsample):
        step(site)
        exports.append(site.call("export").stdout)
        with make_site() as copy:
            for _ in range(2):
                copy.call("import", "-", input=exports[-1])
            assert copy.call("export").stdout == exports[-1]
            assert (figures(copy), charts(copy)) == (straight["figures"], charts(site))
    with make_site() as standby:
        for text in exports:
            standby.call("import", "-", input=text)
            assert figures(standby) == straight["figures"]
        downsample(standby)
        assert (figures(standby), count(standby, "segment")) == (straight["figures"], 4)

    drop(site.spool, [bytes.fromhex(site.sql("SELECT encode(record, 'hex') FROM segment LIMIT 1"))])
    assert "a segment can only come in an export" in site.ingest(status=1).stderr
