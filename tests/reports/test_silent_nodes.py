"""A running job is dated by its last sample, names its silent nodes, and gets no grade from stale figures."""

import csv
import io
import subprocess
import time
from datetime import UTC, datetime

import pytest

from support.records import CPU, Subject, drop
from support.site import GIB, free_port, wait_for
from support.stand_ins import account_for, row
from support.web import Server

MINUTE, HOUR = 60, 3600
SILENT_AFTER = 15 * MINUTE


def written(moment, form="%Y-%m-%dT%H:%M:%SZ"):
    return datetime.fromtimestamp(moment, UTC).strftime(form)


def shown(moment):
    return written(moment, "%Y-%m-%d %H:%M UTC")


def busy_job(site, job, start, last_samples, ended=(), **fields):
    """A running job that keeps 4 cores of each host busy until its last sample. None stands for no sample."""
    for host, last in last_samples.items():
        if last:
            drop(site.spool, Subject(job, host).steady(start, last - start, 4, GIB, ended=host in ended, cpus=4))
    nodes = {"NNodes": len(last_samples), "NodeList": ",".join(last_samples)}
    seconds = int(time.time()) - start
    return row(job, start, seconds, 4 * len(last_samples), "mem=16G", State="RUNNING", **nodes, **fields)


def silence_of(job):
    named = "silent_node" in [finding["id"] for finding in job["findings"]]
    assert named == bool(job["silent_nodes"])
    return job["verdict"]["grade"], job["stale"], job["silent_nodes"]


def turn_ingest_back(site, moment):
    site.sql(f"UPDATE intake SET read_until = to_timestamp({moment})")


@pytest.fixture(scope="module")
def scene(make_site):
    with make_site() as site:
        now = int(time.time())
        start, quiet = now - HOUR, now - 25 * MINUTE
        rows = [
            busy_job(site, 1, start, {"a1": now, "a2": now}),
            busy_job(site, 2, start, {"b1": quiet - MINUTE, "b2": quiet}),
            busy_job(site, 3, start, {"c1": now, "c2": quiet, "c3": now, "c4": now}, User="bob"),
            busy_job(site, 4, start, {"d1": now, "d2": None}),
            busy_job(site, 5, start, {"e1": now, "e2": now, "e3": quiet}, ended=["e3"]),
            busy_job(site, 6, now - 5 * MINUTE, {"f1": now, "f2": None}),
        ]
        drop(site.spool, Subject(7, "g1").steady(start, 600, 4, GIB, ended=False, cpus=4))
        account_for(site, *rows, row(7, start, 600, 4, "mem=1500M", TimelimitRaw=15, NodeList="g1"))
        yield site, now, quiet


def test_each_silent_node_is_named_and_the_job_has_no_grade(scene):
    site, now, quiet = scene
    listed = {job["job_id"]: job for job in site.json("jobs")["jobs"]}
    for job_id, last_sample, expected in (
        ("1", now, ("good", False, [])),
        ("2", quiet, ("unknown", True, ["b1", "b2"])),
        ("3", now, ("unknown", True, ["c2"])),
        ("4", now, ("unknown", True, ["d2"])),
        ("5", now, ("good", False, [])),  # the job has left e3, and its collector said so
        ("6", now, ("unknown", False, [])),  # too young to miss f2, and half of it is not measured
        ("7", None, ("good", False, [])),
    ):
        for job in (site.json("job", job_id), listed[job_id]):
            assert silence_of(job) == expected, job_id
            assert job["last_sample"] == (last_sample and written(last_sample))
    job = site.json("job", 3)
    assert [node["last_sample"] for node in job["nodes"]] == [written(at) for at in (now, quiet, now, now)]
    assert job["findings"][0]["message"] == f"No sample has come from c2 since {shown(quiet)}."
    assert [node["host"] for node in site.json("silent-nodes")["nodes"]] == ["b1", "b2", "c2", "d2"]


def test_every_format_has_the_date_and_the_nodes(scene):
    site, _, quiet = scene
    server = Server(site, role="serve")
    site.call("job", 2, "-o", site.folder / "job.pdf")
    pages = [site.call("job", 2, "--format", form).stdout for form in ("text", "html")]
    pages += [subprocess.check_output(["pdftotext", "-layout", site.folder / "job.pdf", "-"], text=True)]
    pages += [server.request("/jobs/lab/2", server.admin).text]
    for page in (" ".join(page.split()) for page in pages):
        assert "2 of its nodes are silent" in page
        assert f"from b1, b2 since {shown(quiet)}" in page
        assert f"{shown(quiet)}, its last sample" in page
        assert "A good use" not in page
    assert f"As of {shown(quiet)}" in pages[-1]
    lists = [site.call("jobs", "--format", form).stdout for form in ("text", "html")]
    for page in (*lists, server.request("/", server.admin).text):
        assert shown(quiet) in page
        assert "b1 +1" in page
    assert "AS OF" not in site.call("jobs", "--state", "completed").stdout
    for text in (
        site.call("jobs", "--format", "csv").stdout,
        server.request("/jobs/lab/2?format=csv", server.admin).text,
    ):
        line = next(line for line in csv.DictReader(io.StringIO(text)) if line["job_id"] == "2")
        assert (line["last_sample"], line["stale"]) == (written(quiet), "true")
        assert "b1" in line["silent_nodes"]
        assert "silent_node" in line["findings"]


def test_jobs_are_found_by_the_finding(scene):
    site, *_ = scene

    def found(*flags):
        return [job["job_id"] for job in site.json("jobs", "--finding", "silent_node", *flags)["jobs"]]

    assert found() == ["4", "3", "2"]
    assert found("--user", "alice", "--state", "running", "--order", "asc") == ["2", "4"]
    assert found("--limit", 2, "--cursor", site.json("jobs", "--limit", 4)["next_cursor"]) == ["3", "2"]
    server = Server(site, role="serve")
    jobs = server.json("/api/v1/jobs?finding=silent_node", server.token("bob", "--user", "bob"))["jobs"]
    assert [(job["job_id"], job["silent_nodes"]) for job in jobs] == [("3", ["c2"])]
    assert "jobtally jobs --finding silent_node" in site.call("usage", "--finding", "silent_node", status=2).stderr
    off = ["--config", site.write("off.conf", "[finding silent_node]\nenabled = no\n")]
    assert (found(*off), silence_of(site.json("job", 3, *off))) == ([], ("unknown", True, []))


def test_a_node_falls_silent_as_time_passes_and_speaks_again(site):
    now = int(time.time())
    start, last = now - HOUR, now - SILENT_AFTER + 20
    account_for(site, busy_job(site, 1, start, {"n1": now, "n2": last}))
    job = site.json("job", 1)
    assert not job["stale"] or time.time() > last + SILENT_AFTER
    site.start("jobtally-ingest", "--spool", site.spool)
    wait_for(lambda: site.json("job", 1)["silent_nodes"] == ["n2"], "n2 to be named", 120)
    drop(site.spool, Subject(1, "n2").steady(start, HOUR, 4, GIB, ended=False, cpus=4))
    wait_for(lambda: not site.json("job", 1)["stale"], "n2 to be heard")


def test_a_long_shipment_counts_by_its_last_sample(site):
    """With ship_interval = 10m, the newest chunk may have begun 20 minutes ago."""
    now = int(time.time())
    start, times = now - 19 * MINUTE, range(0, 10 * MINUTE, 10)
    node = Subject(1, "n1")
    samples = node.chunk([start + t for t in times], {CPU: [t * 10**6 for t in times]})
    drop(site.spool, [node.event(start, cpus=1), samples])
    site.ingest()
    assert (site.json("job", 1)["stale"], site.json("silent-nodes")["nodes"]) == (False, [])


def test_a_stopped_ingest_is_not_blamed_on_the_nodes(site):
    now = int(time.time())
    start, stopped = now - 2 * HOUR, now - 40 * MINUTE
    rows = busy_job(site, 1, start, {"n1": stopped}), busy_job(site, 2, start, {"n2": stopped, "n3": start + 600})
    account_for(site, *rows)
    turn_ingest_back(site, stopped)
    assert silence_of(site.json("job", 1)) == ("unknown", True, [])
    assert "out of date" in site.json("job", 1)["verdict"]["text"]
    assert silence_of(site.json("job", 2)) == ("unknown", True, ["n3"])  # it fell silent while ingest ran
    listed = site.json("silent-nodes")
    assert (listed["ingest_behind"], [node["host"] for node in listed["nodes"]]) == (True, ["n3"])
    assert "Start jobtally-ingest" in site.call("doctor", status=3).stdout
    site.ingest()
    assert silence_of(site.json("job", 1)) == ("unknown", True, ["n1"])


def test_only_an_ingest_that_has_read_all_can_call_a_node_silent(site, mock_kafka):
    now = int(time.time())
    stopped = now - 40 * MINUTE
    account_for(site, busy_job(site, 1, now - 2 * HOUR, {"n1": stopped}))
    turn_ingest_back(site, stopped)

    def silent_after(*flags):
        site.call("--once", *flags, program="jobtally-ingest", status=None)
        return site.json("job", 1)["silent_nodes"]

    assert not silent_after("--follow", site.write("jobcomp", ""))  # it reads nothing of the nodes
    assert not silent_after("--spool", site.folder / "unmounted")
    assert not silent_after("--spool", site.spool, "--kafka-brokers", f"127.0.0.1:{free_port()}")
    site.sql("UPDATE intake SET behind_at = now()")  # as another process notes its backlog
    assert not silent_after("--spool", site.spool)
    site.sql("UPDATE intake SET behind_at = NULL")

    # Collectors that were refused have not tried again yet.
    key = site.write("key", "k" * 32)
    key.chmod(0o600)
    flags = "--spool", site.spool, "--ingest-listen", "127.0.0.1:0", "--cluster-key-file", key
    ingest = site.start("jobtally-ingest", *flags)
    drop(site.spool, Subject(2, "n2").steady(now, 10))
    wait_for(lambda: site.job_if(2), "ingest's first turns")
    assert not site.json("job", 1)["silent_nodes"]
    ingest.stop()
    assert silent_after("--kafka-brokers", mock_kafka.address) == ["n1"]


def test_a_backlog_is_not_blamed_on_the_nodes(site):
    """Job 2 has many samples waiting, and those of job 1 come after them."""
    now = int(time.time())
    start, stopped = now - 2 * HOUR, now - 40 * MINUTE
    account_for(site, busy_job(site, 1, start, {"n1": stopped}))
    turn_ingest_back(site, stopped)
    site.sql("""CREATE FUNCTION early() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                    ASSERT (SELECT max(at) FROM jobtally.chunk c JOIN jobtally.observation o
                            ON o.id = observation_id WHERE host = 'n1') > now() - interval '15 minutes';
                    RETURN NULL;
                END $$;
                CREATE TRIGGER early AFTER UPDATE ON intake FOR EACH ROW WHEN (NEW.read_until > OLD.read_until)
                EXECUTE FUNCTION early()""")
    for host in range(40):
        drop(site.spool, Subject(2, f"m{host}").steady(start, 2 * HOUR, ended=False))
    busy_job(site, 1, start, {"n1": now})
    site.ingest()
    assert site.sql("SELECT read_until > now() - interval '10 minutes' FROM intake") == "t"


def test_figures_that_are_not_refreshed_give_no_grade(site):
    now = int(time.time())
    start, refreshed = now - 4 * HOUR, now - 2 * HOUR
    drop(site.spool, Subject(1, "n1").steady(start, refreshed - start, 4, GIB, ended=False, cpus=4))
    site.ingest()
    fresh = Subject(1, "n1").chunk([now], {CPU: [1]}).hex()
    site.sql(f"""INSERT INTO chunk (observation_id, at, checksum, record)
                 SELECT id, to_timestamp({now}), 0, '\\x{fresh}' FROM observation""")
    job = site.json("job", 1)
    assert (silence_of(job), job["last_sample"]) == (("unknown", True, []), written(refreshed))
