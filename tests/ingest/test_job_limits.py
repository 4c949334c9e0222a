"""No job can stop ingest: limits on one job, turns for owners, and jobs on which a process died."""

import itertools
import os
import re
import signal

import pytest

from support import costly_files as costly
from support.costly_files import MIB, START, own
from support.doctor import assert_fails, assert_is, examine
from support.locks import holding
from support.random_files import files_of
from support.records import CPU, THREAD_CPU, Subject, drop
from support.segments import points_of
from support.site import wait_for

NOBODY = 65534
DIED = "the process that derived it died three times"
SACCT = (
    "JobID|JobIDRaw|Cluster|User|Account|State|Submit|Start|End|Elapsed|AllocCPUS|NNodes|NodeList\n"
    "9|9|lab|alice|physics|COMPLETED|2026-03-10T08:00:00|2026-03-10T08:00:00|2026-03-10T09:00:00|01:00:00|2|1|n1\n"
)


def capped(site, mib=200):
    """Caps the memory that a program can write to. The sanitizers need terabytes of it."""
    return [] if site.build.name == "sanitized" else ["prlimit", f"--data={mib * MIB}", "--core=0"]


def drop_each(site, files, uid=None):
    paths = [drop(site.spool, [content]) for content in files]
    for path in paths if uid else []:
        os.chown(path, uid, -1)
    return paths


def drop_ordinary(site, jobs=range(1, 5)):
    for job in jobs:
        drop(site.spool, own(job).steady(START, 600, cpus=2, cores=2, exit_code=0))


def assert_ordinary_are_derived(site, jobs=range(1, 5)):
    for job in jobs:
        report = site.json("job", job)
        assert (report["cpu"]["used_seconds"], report["coverage"], report["set_aside"]) == (600, 1, None)


def assert_set_aside(site, job, reason):
    report = site.json("job", job, under=capped(site))
    assert reason in report["set_aside"]
    assert any(reason in note for note in report["notes"])
    page = site.call("job", job, "--format", "html", under=capped(site)).stdout
    assert "samples are set aside" in page
    (item,) = site.json("audit", status=3)["items"]
    assert (item["kind"], item["job_id"]) == ("set_aside", str(job))
    assert reason in item["message"]
    assert_fails(examine(site)["settling"], f"such as {job} of", reason)
    assert site.sql("SELECT count(*) FROM unsettled") == "0"
    return report


def test_constant_columns_are_set_aside_and_the_run_keeps_its_charge(site):
    (path,) = drop_each(site, costly.constant_columns())
    assert 5e6 < path.stat().st_size < 6e6
    drop_ordinary(site)
    assert "the samples of job big on local are set aside" in site.ingest(under=capped(site)).stderr
    assert_ordinary_are_derived(site)
    report = assert_set_aside(site, "big", "the limit for a run")
    assert report["charge"]["core_hours"] == pytest.approx(2 * 5000 * 181 / 3600)
    assert (report["coverage"], report["cpu"]["used_seconds"]) == (0, None)

    site.sql("UPDATE observation SET stored_at = now() - interval '8 days'")
    assert [item["kind"] for item in site.json("audit")["items"]] == ["set_aside_earlier"]
    assert_is(examine(site)["settling"], "ok")


def test_a_job_that_is_already_stored_is_set_aside_by_an_import(site):
    drop_each(site, costly.many_columns())
    site.ingest()
    site.sql("INSERT INTO unsettled SELECT cluster, raw_id, owner, now() FROM run")
    site.sql("UPDATE run SET set_aside = NULL")
    site.call("import", site.write("dump.txt", SACCT), under=capped(site))
    assert site.json("job", 9)["charge"]["charged_hours"] == 2
    assert_set_aside(site, "big", "more than 2048 columns in one observation")


def test_a_schedulers_job_past_its_limits_keeps_its_charge(site):
    node = Subject(9, "n1")
    drop(site.spool, [costly.chunk(node, START, 1, [(100 + i, d) for d in range(4096)]) for i in range(3)])
    site.ingest()
    site.call("import", site.write("dump.txt", SACCT))
    report = assert_set_aside(site, 9, "more than 8192 columns in one observation, the limit for a scheduler's job")
    assert (report["charge"]["charged_hours"], report["user"], report["provisional"]) == (2, "alice", False)
    site.ingest("--compact")
    site.call("set-aside", "replay")
    assert assert_set_aside(site, 9, "more than 8192 columns")["charge"] == report["charge"]
    assert site.sql("SELECT sum(charged_us) FROM ledger") == str(2 * 3600 * 10**6)


def test_new_rules_reach_every_job_however_large_its_stored_runs(site):
    """Together they are several batches, and the last alone is too large to be read back."""
    drop_each(site, costly.many_long_jobs(6))
    for job, hosts in [*((f"m{i}", 100) for i in range(3)), ("wide", 3000)]:
        each = (own(job, f"n{i}").steady(START, 60, cpus=2, cores=2, joins=True, exit_code=0) for i in range(hosts))
        drop(site.spool, itertools.chain.from_iterable(each))
    drop(site.spool, [costly.between_events(own(f"year{i}"), [], 400 * 86400) for i in range(50)])
    drop_each(site, costly.many_columns())
    site.ingest(under=capped(site))
    figures = "SELECT raw_id, nodes, cpu_used_us, charged_us, set_aside FROM run ORDER BY 1"
    before, version = site.sql(figures), site.sql("SELECT DISTINCT findings_version FROM run")
    site.ingest("--findings-after", "7s", under=capped(site))
    assert site.sql(figures) == before
    assert site.sql(f"SELECT count(*) FROM run WHERE findings_version = {version}") == "0"


def test_a_run_with_too_many_hosts_has_no_figures_but_a_report(site):
    drop_each(site, costly.many_hosts(100_000))
    drop_ordinary(site)
    site.ingest(under=capped(site))
    assert_ordinary_are_derived(site)
    report = assert_set_aside(site, "big", "need more than 96 MiB of memory")
    assert (report["allocated"]["nodes"], report["charge"]["charged_hours"], report["nodes"]) == (None, None, [])
    assert site.sql("SELECT count(*) FROM event") == str(100_000 + 4 * 2)  # nothing is lost


def test_a_run_with_thousands_of_hosts_is_derived(site):
    hosts = [own(host=f"n{i}").steady(START, 60, cpus=2, cores=2, joins=True, exit_code=0) for i in range(3000)]
    drop(site.spool, [record for records in hosts for record in records])
    site.ingest(under=capped(site))
    assert site.sql("SELECT nodes, cpu_used_us, set_aside FROM run") == f"3000|{3000 * 60 * 10**6}|"


def test_false_heads_are_set_aside_whole_and_records_after_them_are_read(site):
    (heads,) = costly.false_heads()
    drop(site.spool, [heads, *own(1).steady(START, 600, cpus=2, cores=2, exit_code=0)])
    site.ingest(under=capped(site), status=1)
    assert_ordinary_are_derived(site, [1])
    rows = site.json("set-aside", "list")["records"]
    assert sum(row["bytes"] for row in rows) == len(heads)
    assert sorted(int(row["place"].split()[-1]) for row in rows) == [
        0,
        rows[0]["bytes"] if rows[0]["place"].endswith(" 0") else rows[1]["bytes"],
    ]


def test_slices_of_a_file_lose_no_record(site):
    """Records and rubbish straddle the ends of slices, and one file has more rows than a slice."""
    events = [own(1).event(START + i, name="x" * (i * 7919 % 200_000)) for i in range(40)]
    rubbish = [bytes([i + 1]) * (MIB + 512 * 1024 + 12 + i) for i in range(4)]
    for i, filler in enumerate(rubbish):
        drop(site.spool, [filler, own(2).event(START + i)])
    drop(site.spool, events)
    drop(site.spool, [own(3).event(START + i) for i in range(6000)])
    site.ingest(status=1)
    counts = site.sql(
        "SELECT count(*) FROM event JOIN observation ON id = observation_id GROUP BY raw_id ORDER BY raw_id"
    )
    assert counts.split() == ["40", "4", "6000"]
    assert site.sql("SELECT sum(length(content)) FROM set_aside") == str(sum(map(len, rubbish)))
    assert not list(site.spool.iterdir())


def test_files_that_cannot_be_read_hold_up_no_other(site):
    os.mkfifo(site.spool / "0-fifo.jtr")
    (site.spool / "0-folder.jtr").mkdir()
    (site.spool / "0-link.jtr").symlink_to("0-fifo.jtr")
    with (site.spool / "0-huge.jtr").open("wb") as huge:
        huge.truncate(257 * MIB)
    drop_ordinary(site)
    assert "is not a plain file of at most 256 MiB" in site.ingest(under=capped(site), status=1).stderr
    assert_ordinary_are_derived(site)
    assert len(list(site.spool.iterdir())) == 4


@pytest.mark.parametrize("files", [lambda: costly.many_jobs(20_000), lambda: costly.many_files(10_000)])
def test_owners_take_turns(site, root, files):
    """Transactions are numbered in order, so they tell how much was done before the other owner's jobs."""
    drop_each(site, files(), uid=NOBODY)
    drop_ordinary(site, ["a"])
    site.ingest(under=capped(site))
    assert_ordinary_are_derived(site, ["a"])
    before = "SELECT count(*) FROM {} WHERE age(xmin) > (SELECT age(xmin) FROM run WHERE raw_id = 'a')"
    assert int(site.sql(before.format("observation"))) <= 8192 + 1
    assert int(site.sql(before.format("run"))) <= 500
    assert int(site.sql("SELECT count(*) FROM run")) > 10_000


def test_a_batch_that_is_cut_short_loses_no_job(site):
    drop_each(site, costly.many_long_jobs(20))
    site.ingest(under=capped(site))
    assert site.sql("SELECT count(*), count(set_aside), count(DISTINCT xmin::text) > 2 FROM run") == "20|0|t"


def large_job(job):
    """It is too large for a batch, and uses one core for 100,000 s."""
    subject, seconds = own(job), range(0, 100_001, 1)
    chunks = [
        subject.chunk(
            [START + t for t in seconds[i : i + 10_000]], {CPU: [t * 10**6 for t in seconds[i : i + 10_000]]}
        )
        for i in range(0, len(seconds), 10_000)
    ]
    return [costly.between_events(subject, chunks, 100_000)]


def stop_at_runs_of(site, job):
    """Whoever writes a measured run of that job waits for the advisory lock 1."""
    site.sql(f"""
        CREATE FUNCTION stop() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END $$;
        CREATE TRIGGER stop BEFORE INSERT ON run FOR EACH ROW
        WHEN (NEW.raw_id = '{job}' AND NEW.cpu_used_us IS NOT NULL) EXECUTE FUNCTION stop()""")
    return holding(site, "DO $$ BEGIN PERFORM pg_advisory_xact_lock(1); END $$")


WAITING = "FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"


def start_until_stopped(site):
    ingest = site.start("jobtally-ingest", "--spool", site.spool)
    wait_for(lambda: site.sql(f"SELECT count(*) {WAITING}") == "1", "the job")
    return ingest


def kill(site, ingest):
    """The server would notice that its client has gone only once the wait is over."""
    ingest.kill()
    site.sql(f"SELECT pg_terminate_backend(pid, 30000) {WAITING}")


def test_other_jobs_and_new_records_do_not_wait_for_a_large_job(site):
    drop_each(site, large_job("big"))
    with stop_at_runs_of(site, "big"):
        ingest = start_until_stopped(site)
        drop(site.spool, [own("big").event(START + 100_000, ended=True, name="renamed")])
        drop_ordinary(site)
        wait_for(lambda: site.sql("SELECT count(*) FROM run") == "4", "the other jobs")
    wait_for(lambda: site.job_if("big", lambda job: job["name"] == "renamed"), "the late record")
    assert site.json("job", "big")["cpu"]["used_seconds"] == 100_000
    ingest.stop()


@pytest.mark.parametrize("deaths", [1, 2])
def test_a_job_that_was_killed_keeps_its_figures(site, deaths):
    drop_ordinary(site)
    with stop_at_runs_of(site, 1):
        for _ in range(deaths):
            kill(site, start_until_stopped(site))
    assert site.sql("SELECT attempts FROM unsettled WHERE raw_id = '1'") == str(deaths)
    site.ingest()
    assert_ordinary_are_derived(site)


def test_a_job_on_which_processes_keep_dying_comes_last_and_is_set_aside(site):
    drop_ordinary(site)
    with stop_at_runs_of(site, 1):
        kill(site, start_until_stopped(site))  # with the others in its batch
        kill(site, start_until_stopped(site))
        site.sql("UPDATE unsettled SET retry_at = now() + interval '1 hour' WHERE retry_at > '-infinity'")
        ingest = site.start("jobtally-ingest", "--spool", site.spool)
        wait_for(lambda: site.sql("SELECT raw_id, attempts FROM unsettled") == "1|2", "the other jobs")
        assert_ordinary_are_derived(site, [2, 3, 4])
        ingest.stop()  # it has left the job to rest, or it would wait for the lock
        site.sql("UPDATE unsettled SET retry_at = now()")
        kill(site, start_until_stopped(site))
        site.ingest()
        report = assert_set_aside(site, 1, DIED)
        assert report["charge"]["core_hours"] == pytest.approx(2 * 600 / 3600)
        drop(site.spool, [own(1).event(START + 600, ended=True, name="renamed")])
        site.ingest()  # it would wait for ever if it read the samples again
        assert assert_set_aside(site, 1, DIED)["name"] == "renamed"
    site.call("set-aside", "replay")
    assert_ordinary_are_derived(site)
    assert site.json("audit")["items"] == []


@pytest.mark.plain_build
def test_a_job_that_does_not_fit_in_this_machine_ends_no_more_than_two_runs(site):
    drop_each(site, costly.within_the_limits())
    drop_ordinary(site)
    statuses = [site.ingest(under=capped(site, 64), status=None).returncode for _ in range(3)]
    assert statuses == [-signal.SIGABRT, -signal.SIGABRT, 0]
    assert_ordinary_are_derived(site)
    assert_set_aside(site, "big", DIED)
    site.call("set-aside", "replay", under=capped(site))
    assert site.sql("SELECT nodes, covered_ms > 0, set_aside FROM run WHERE raw_id = 'big'") == "96|t|"


@pytest.mark.parametrize(
    ("files", "reason"),
    [(costly.constant_columns, "the limit for a run"), (costly.many_hosts, "need more than 96 MiB of memory")],
)
def test_the_limits_hold_without_a_database(bare, files, reason):
    folder = bare.home / "runs/big"
    folder.mkdir(parents=True)
    drop(folder, files())
    assert reason in bare.json("job", "big", under=capped(bare))["set_aside"]
    assert re.search(
        "samples are set aside", bare.call("job", "big", "--format", "html", under=capped(bare)).stdout
    )


@pytest.mark.parametrize("seeds", [range(6), range(6, 12)])
def test_random_files_stop_nothing(site, seeds):
    for seed in seeds:
        drop_each(site, files_of(seed, 20_000))
        drop_ordinary(site, [seed])
        assert site.ingest("--compact", under=capped(site), status=None).returncode in (0, 1), seed
        assert site.sql("SELECT count(*) FROM unsettled") == site.sql("SELECT count(*) FROM chunk") == "0", seed
        assert not list(site.spool.iterdir())
    assert_ordinary_are_derived(site, seeds)
    kinds = {item["kind"] for item in site.json("audit", status=None)["items"]}
    assert not any(kind.startswith("wrong_") for kind in kinds)


def test_an_observation_that_is_merged_in_several_steps_keeps_every_sample(site):
    """Its 1.7 million values lie in one window. That is more than a step takes, and more than it reads back."""
    columns = [(CPU, 0), *((THREAD_CPU, device) for device in range(31))]
    chunks = [costly.chunk(own(), START + i * 100, 1000, columns, 100, rising=True) for i in range(54)]
    for _ in range(2):  # a repeat changes nothing
        drop(site.spool, [costly.between_events(own(), chunks, 5400)])
        site.ingest("--compact", under=capped(site))
        assert site.sql("SELECT count(*) FROM chunk") == "0"
    records = map(bytes.fromhex, site.sql("SELECT encode(record, 'hex') FROM segment").split())
    seen = {column: bytearray(54_000) for column in columns}
    for metric, device, at, value in itertools.chain.from_iterable(map(points_of, records)):
        sample = (at - START * 1000) // 100
        seen[metric, device][sample] = value == 1 + sample % 1000
    assert all(map(all, seen.values()))
