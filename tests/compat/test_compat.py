"""Both promises: what a release has stored opens whole, and what it answered is still answered.

Each directory here is a set that make_set.py made with one release. Every saved key must have its saved value, but
for what differences.py lists. Keys may be added.
"""

import copy
import functools
import json
import lzma
import re
import subprocess
from pathlib import Path

import pytest
from answers import Asker, complaints
from differences import (
    DIFFERENCES,
    UPGRADED,
    Difference,
    in_comparable_order,
    with_sites_findings_by_id,
    without_copied_runs,
    without_old_memory_advice,
    without_silent_node,
)
from fixed_site import fixed_postgres

from support import costly_files as costly
from support.records import drop
from support.segments import stored_points
from support.site import MIB

HOUR = 3600
HERE = Path(__file__).parent
SETS = sorted(path.parent.name for path in HERE.glob("*/answers.json.xz"))


def load(site, dump):
    command = ["psql", "-Xq1", "-v", "ON_ERROR_STOP=1", site.env["JOBTALLY_DATABASE"]]
    subprocess.run(command, input=dump, check=True, capture_output=True)


class SavedSet:
    def __init__(self, name):
        self.name = name
        self.inputs = HERE / name / "inputs.tar.xz"
        self.answers = json.loads(self.read("answers.json"))

    def read(self, file):
        return lzma.decompress((HERE / self.name / f"{file}.xz").read_bytes())

    def restore(self, site):
        load(site, self.read("database.sql"))
        for name, secret in self.answers["tokens"].items():
            site.write(name, secret).chmod(0o600)

    def assert_same(self, part, answers):
        groups = [group for name, group in self.answers.items() if name != "tokens"]
        saved = {question: group[question] for group in groups for question in group if question in answers}
        if part == "history":
            saved, answers = in_comparable_order(saved), in_comparable_order(answers)
        if part in UPGRADED:
            saved = with_sites_findings_by_id(without_old_memory_advice(saved))
            answers = with_sites_findings_by_id(answers)
        differences = [difference for difference in DIFFERENCES[self.name] if part in difference.parts]
        lines = complaints(saved, without_silent_node(without_copied_runs(answers)), differences)
        if lines:
            heading = f"{len(lines)} differences from {self.name}; tests/compat/differences.py lists intended ones"
            pytest.fail("\n".join([heading, *lines[:60]]), pytrace=False)


@pytest.fixture(scope="module", params=SETS)
def saved(request):
    return SavedSet(request.param)


@pytest.fixture(scope="module")
def fixed(request):
    with fixed_postgres(Path(request.config.getoption("build")).resolve()) as postgres:
        yield postgres


@pytest.fixture
def empty(build, fixed, saved):
    with fixed.site(build, saved.inputs) as site:
        yield site


def ask_about_the_site(site, fixed, saved):
    asker = Asker(site)
    with asker.serving():
        answers = asker.ask_all(saved.answers["site"])
    return answers | asker.replay(fixed, saved.answers["repeats"])


def derive_again(site):
    site.sql("""
        INSERT INTO unsettled SELECT DISTINCT cluster, raw_id, owner, now() FROM run ON CONFLICT DO NOTHING;
        DELETE FROM run_day; DELETE FROM run_nodes; DELETE FROM run""")
    site.call("init")


def test_a_database(empty, fixed, saved):
    saved.restore(empty)
    empty.call("init")
    saved.assert_same("database", ask_about_the_site(empty, fixed, saved))


def test_a_database_in_which_everything_is_derived_again(empty, fixed, saved):
    saved.restore(empty)
    empty.call("init")
    derive_again(empty)
    saved.assert_same("derived", ask_about_the_site(empty, fixed, saved))


def test_an_export(empty, fixed, saved):
    (empty.folder / "export.jsonl").write_bytes(saved.read("export.jsonl"))
    empty.call("init")
    empty.call("import", empty.folder / "export.jsonl")
    Asker(empty).replay(fixed, [line for line in saved.answers["history"] if " jobtally token " in line])
    saved.assert_same("export", ask_about_the_site(empty, fixed, saved))


def test_the_same_spools_files_and_commands_make_the_same_site(empty, fixed, saved):
    answers = Asker(empty).replay(fixed, saved.answers["history"])
    saved.assert_same("history", answers | ask_about_the_site(empty, fixed, saved))


def schema_of(site):
    """Leaves out comments and white space in functions, and the number of the one partition of chunks."""

    def plain(body):
        return " ".join(re.sub(r"--.*", "", body[0]).split())

    command = ["pg_dump", "--schema-only", site.env["JOBTALLY_DATABASE"]]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    text = re.sub(r"(?m)^\\(un)?restrict .*\n", "", text)  # These hold a random key.
    text = re.sub(r"(?s)AS (\$_*\$).*?\1", plain, text)
    return re.sub(r"chunk_\d+|FOR VALUES IN \(\d+\)", "PARTITION", text).splitlines()


def test_an_upgraded_schema_is_the_same_as_a_new_one(empty, build, fixed, saved):
    saved.restore(empty)
    empty.call("init")
    with fixed.site(build, saved.inputs) as new:
        new.call("init")
        dump = subprocess.check_output(["pg_dump", new.env["JOBTALLY_DATABASE"]])
        new.sql("DROP SCHEMA jobtally, jobtally_views CASCADE")
        load(new, dump)  # The saved one has been through a dump too, which rewords a view.
        assert schema_of(new) == schema_of(empty)


@pytest.mark.parametrize("saved", ["047c2f2"], indirect=True)
def test_the_upgrade_applies_todays_rules_and_says_what_changed(empty, saved):
    saved.restore(empty)
    idle = "cluster = 'pbs' AND raw_id = '20'"
    empty.sql(f"""
        UPDATE statement SET said = (said::jsonb || '{{"stated_cpu_us": 0}}')::json WHERE {idle};
        UPDATE run SET stated_cpu_us = 0, cpu_used_us = 0, cpu_capped_us = 0 WHERE {idle};
        INSERT INTO ledger (kind, cluster, raw_id, owner, started_at, submitted_at, "user", account, partition,
                            class, day, rate_version, charged_us)
        SELECT kind, cluster, raw_id, owner, started_at, submitted_at, "user", account, partition, class,
               day, rate_version, 5 * 3.6e9
        FROM ledger WHERE cluster = 'lab' AND raw_id = '3' AND kind = 'usage' LIMIT 1""")
    assert "low_cpu" in empty.sql(f"SELECT findings FROM run WHERE {idle}")
    memory = empty.sql("SELECT count(*) FROM run WHERE memory_stated")
    zeros = empty.sql("SELECT count(*) FROM run WHERE cpu_stated AND cpu_used_us = 0")
    said = empty.call("init").stderr
    assert "the charges of 1 job(s) have changed, by -5.00 charged hours" in said
    assert f"{memory} run(s) have a scheduler's memory figure" in said
    assert f"{zeros} run(s) had a CPU time of zero" in said
    job = empty.json("job", "20.srv")
    assert (job["cpu"]["used_seconds"], job["findings"]) == (None, [])
    assert not [item for item in empty.json("audit", status=3)["items"] if item["kind"].startswith("wrong")]


def test_missed_deadlines_in_the_first_set_are_timeouts_after_the_upgrade(build, fixed):
    first = SavedSet("047c2f2")
    before = first.answers["site"]["GET /api/v1/usage?by=cluster&state=deadline"]["body"]["total"]
    with fixed.site(build, first.inputs) as site:
        first.restore(site)
        site.call("init")
        after = site.json("usage", "--state", "deadline")["total"]
        assert not [item for item in site.json("audit", status=3)["items"] if item["kind"].startswith("wrong")]
    assert [before[f"{key}_hours"] for key in ("charged", "failed", "timeout")] == [7, 0, 0]
    assert [after[f"{key}_hours"] for key in ("charged", "failed", "timeout")] == [7, 0, 7]


@pytest.mark.parametrize("saved", ["047c2f2"], indirect=True)
def test_chunks_in_a_restored_database_are_compacted_and_no_figure_changes(empty, saved):
    saved.restore(empty)
    empty.call("init")
    derive_again(empty)  # so that the rules are the same before and after
    assert int(empty.sql("SELECT count(*) FROM unmerged_chunk")) > 0
    points, jobs = stored_points(empty), empty.json("jobs", "--limit", 1000)
    empty.call("--compact", program="jobtally-ingest")
    assert empty.sql("SELECT count(*) FROM chunk") == "0"
    assert empty.sql("SELECT count(*) FROM pg_inherits WHERE inhparent = 'chunk'::regclass") == "1"
    derive_again(empty)
    assert empty.json("jobs", "--limit", 1000) == jobs
    points.remove(("2", "n1", 1, 0, 1773129600000, 0))  # This sample was sent twice.
    points.remove(("50", "n5", 13, 0, 1797768000059, 0))  # The collector read 0 and then 1 in this millisecond.
    assert stored_points(empty) == points


@pytest.mark.plain_build
@pytest.mark.parametrize("saved", ["047c2f2"], indirect=True)
def test_a_stored_job_that_made_ingest_crash_is_set_aside_and_ingest_goes_on(empty, saved):
    """The rows are those that the release left behind: the job's chunks, and its key at the head of the queue."""
    saved.restore(empty)
    (file,) = costly.constant_columns()
    number = empty.sql("""
        INSERT INTO unsettled VALUES ('local', 'big', 'root', now() - interval '1 day');
        INSERT INTO observation (cluster, raw_id, owner, host, token) VALUES ('local', 'big', 'root', 'n1', 1)
        RETURNING id""")
    script = ["SET search_path = jobtally;"]
    for checksum, record in enumerate(costly.records_in(file)):
        table = "chunk" if record[9] == 1 else "event"
        script.append(f"INSERT INTO {table} VALUES ({number}, now(), {checksum}, '\\x{record.hex()}');")
    load(empty, "\n".join(script).encode())
    capped = ["prlimit", f"--data={200 * MIB}", "--core=0"]
    empty.call("init", under=capped)
    folder = empty.folder / "new"
    folder.mkdir()
    drop(folder, costly.own("small").steady(costly.START, 600, cpus=1, cores=1, exit_code=0))
    empty.call("--once", "--spool", folder, program="jobtally-ingest", under=capped)
    assert empty.json("job", "small")["cpu"]["used_seconds"] == 600
    assert "the limit for a run" in empty.json("job", "big")["set_aside"]
    assert empty.sql("SELECT count(*) FROM unsettled") == "0"


def test_commands_flags_settings_routes_and_the_openapi_document(empty, saved):
    empty.call("init")
    asker = Asker(empty)
    with asker.serving():
        saved.assert_same("names", asker.ask_all(saved.answers["names"]))


def test_files_that_are_read_without_a_database(empty, saved):
    del empty.env["JOBTALLY_DATABASE"]
    saved.assert_same("files", Asker(empty).ask_all(saved.answers["files"]))


def test_the_first_set_agrees_with_arithmetic():
    """So the other tests hold today's programs to these figures too. See the cluster "lab" in sample_site.py."""
    answers = SavedSet("047c2f2").answers
    site = {question: answer["body"] for question, answer in answers["site"].items() if "body" in answer}
    jobs = {
        "lab/1": {
            "cpu.used_seconds": (3 + 1) * 2 * HOUR,
            "cpu.efficiency": 4 / 8,
            "memory.peak_bytes": 1000 * MIB,
            "memory.node_peak_bytes": 700 * MIB,
            "gpu.utilization": 0.5,
            "charge.charged_hours": 16 / 2 * 2 * 2,
            "name": "Ångström | 1",
        },
        "lab/2": {
            "cpu.used_seconds": 1.5 * HOUR / 2,
            "memory.peak_bytes": 100 * MIB,
            "io.syscall_read_bytes": 1_000_077,
            "charge.charged_hours": 2 / 2,
            "user": "bob",
        },
        "lab/3": {"charge.charged_hours": 4 + 4},
        "lab/4": {"charge.charged_hours": 3, "account": "biology"},
        "lab/50": {"cpu.used_seconds": 7.5, "memory.peak_bytes": 64 * MIB, "allocated.cpus": 4},
        "local/mine": {"charge.charged_hours": 4 / 4, "cpu.used_seconds": 2 * HOUR / 4, "name": "own run"},
    }
    for name, figures in jobs.items():
        job = site[f"GET /api/v1/jobs/{name}"]
        assert {path: functools.reduce(dict.get, path.split("."), job) for path in figures} == figures, name
    days = {row["day"]: row["charged_hours"] for row in site["GET /api/v1/usage?by=day&period=2026-03"]["rows"]}
    assert days == {"2026-03-10": 32 / 2 + 1 + 8 + 3 + 1, "2026-03-11": 32 / 2}
    assert site["GET /api/v1/usage?period=2026-Q1"]["total"]["charged_hours"] == sum(days.values())
    statement = site["jobtally allocation statement physics --period 2026-03 --format json"]
    assert [statement["total"][f"{key}_hours"] for key in ("charged", "refunded", "net")] == [32 + 1 + 8, 5, 41 - 5]
    assert [grant["closing_hours"] for grant in statement["grants"]] == [1000 - (41 - 5)]
    assert site["jobtally allocation accounts physics --format json"]["accounts"][0]["members"] == ["alice", "bob"]
    assert [record["bytes"] for record in site["jobtally set-aside list --format json"]["records"]] == [13 + 20]
    found = site["GET /api/v1/audit"]["items"]
    assert {item["kind"] for item in found if item["discrepancy"]} == {"samples_without_run", "overspent"}
    records = site["jobtally export"]["record"]
    columns = [column for record in records for column in record.get("columns", []) if column["metric"] == 4000]
    assert [point[1] for column in columns for point in column["points"]] == [77]
    assert any("later_key" in record.get("event", {}) for record in records)
    *_, late_job = answers["repeats"].values()
    assert late_job["body"]["user"].startswith("former-")


def test_a_changed_figure_is_caught_and_named(empty, saved):
    saved.restore(empty)
    empty.call("init")
    question = "jobtally job 1 --cluster lab --format json"
    before = {question: saved.answers["site"][question]}
    empty.sql("UPDATE run SET cpu_used_us = cpu_used_us + 1e6")
    lines = complaints(before, Asker(empty).ask_all(before), [])
    assert f"{question}\n    .body.cpu.used_seconds: was 28800, is 28801" in lines


def test_what_counts_as_a_difference():
    before = {"q": {"rows": [{"hours": 1.5, "unknown": None, "flag": True}]}}

    def compared(change, *differences):
        after = copy.deepcopy(before)
        change(after["q"]["rows"])
        return [line.removeprefix("q\n    ") for line in complaints(before, after, differences)]

    assert compared(lambda rows: rows[0].update(added=1)) == []
    assert compared(lambda rows: rows[0].pop("unknown")) == [".rows[0].unknown: was None, is '(missing)'"]
    assert compared(lambda rows: rows[0].update(unknown=0)) == [".rows[0].unknown: was None, is 0"]
    assert compared(lambda rows: rows[0].update(flag=1)) == [".rows[0].flag: was True, is 1"]
    assert compared(lambda rows: rows.append({})) == [".rows.length: was 1, is 2"]
    doubled = Difference("hours are doubled", "q", r"\.hours$", lambda saved, now: now == 2 * saved)
    unused = "this listed difference matches nothing: hours are doubled"
    assert compared(lambda rows: rows[0].update(hours=3), doubled) == []
    assert compared(lambda rows: rows[0].update(hours=4), doubled) == [".rows[0].hours: was 1.5, is 4", unused]
    assert compared(lambda rows: None, doubled) == [unused]
