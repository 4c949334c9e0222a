"""What any earlier release has stored opens whole. make_set.py made each folder here."""

import functools
import gzip
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from support.records import drop

SETS = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))


@pytest.fixture(params=SETS, ids=lambda folder: folder.name)
def stored(request):
    return request.param


@pytest.fixture
def expected(stored):
    return json.loads((stored / "expected.json").read_text())


def assert_jobs(site, jobs):
    for job_id, figures in jobs.items():
        job = site.json("job", job_id)
        assert {path: functools.reduce(dict.get, path.split("."), job) for path in figures} == figures, job_id


def assert_later_fields_are_kept(site, expected):
    lines = [json.loads(line).get("data", {}) for line in site.call("export").stdout.splitlines()]
    columns = [column for line in lines for column in line.get("columns", []) if column["metric"] == 4000]
    assert [point[1] for column in columns for point in column["points"]] == expected["later_metric"]
    assert any("later_key" in line["event"] for line in lines if isinstance(line.get("event"), dict))


def assert_whole(site, expected):
    for part in ("stream", "spool", "charged"):
        assert_jobs(site, expected[part])
    days = site.json("usage", "--by", "day", "--period", "2026-03")["rows"]
    assert {row["day"]: row["charged_hours"] for row in days} == expected["days"]
    assert site.json("usage", "--period", "2026")["total"]["charged_hours"] == sum(expected["days"].values())
    statement = site.json("allocation", "statement", "physics", "--period", "2026-03")
    assert {key: statement["total"][key] for key in expected["statement"]} == expected["statement"]
    assert [grant["closing_hours"] for grant in statement["grants"]] == expected["closing_hours"]
    assert site.json("allocation", "accounts", "physics")["accounts"][0]["members"] == expected["members"]
    assert [row["bytes"] for row in site.json("set-aside", "list")["records"]] == expected["set_aside_bytes"]
    assert_later_fields_are_kept(site, expected)
    for user in expected.get("departed", []):
        late = f"JobID|User|Start|End|NCPUS|State\n9|{user}|1700000000|1700000000|1|FAILED\n"
        site.call("import", "-", input=late)
        assert site.json("job", 9)["user"].startswith("former-")
    # The collector's job has no record of a scheduler, which the audit points out once it is a day old.
    found = site.json("audit", status=None)["items"]
    assert {(item["kind"], item["job_id"]) for item in found if item["discrepancy"]} <= {
        ("samples_without_run", "50")
    }


def test_there_is_a_set_of_the_first_schema():
    assert SETS[0].name == "schema-005"


def test_a_database(bare, postgres, stored, expected):
    uri = bare.env["JOBTALLY_DATABASE"] = postgres()
    dump = gzip.decompress((stored / "database.sql.gz").read_bytes())
    subprocess.run(["psql", "-Xq1", "-v", "ON_ERROR_STOP=1", uri], input=dump, check=True, capture_output=True)
    entries = bare.sql("SELECT id, charged_us FROM ledger ORDER BY id")
    bare.call("init")
    assert_whole(bare, expected)
    assert [token["name"] for token in bare.json("token", "list")["tokens"]] == expected["tokens"]
    bare.sql("INSERT INTO unsettled SELECT DISTINCT cluster, raw_id, owner, now() FROM run ON CONFLICT DO NOTHING")
    bare.call("init")  # so that all is worked out anew from the facts
    assert_whole(bare, expected)
    assert bare.sql("SELECT id, charged_us FROM ledger ORDER BY id") == entries


def test_an_export(site, stored, expected):
    site.call("import", stored / "export.jsonl.gz")
    assert_whole(site, expected)


def test_a_spool_and_a_stream_of_records(site, stored, expected):
    for path in (stored / "spool").iterdir():
        shutil.copy(path, site.spool)
    drop(site.spool, [gzip.decompress((stored / "stream.jtr.gz").read_bytes())])
    site.ingest()
    assert_jobs(site, expected["spool"] | expected["stream"])
