"""A stored record keeps its steps, its reader's version and every import that brought it."""

import getpass
import itertools
import json

import pytest

from support.imports import imported, totals
from support.stand_ins import START, Sacct, row

pytestmark = pytest.mark.both_builds

HEADER = "JobID|User|Account|State|Start|End|NCPUS|NodeList|TotalCPU|JobName\n"
STEPS = f"0|alice.py|completed|{START}|{START + 60}|||||2||||60000000\n"


def job(number, seconds=3600, cpu="01:00:00"):
    return f"{number}|alice|lab|COMPLETED|{START}|{START + seconds}|4|n1|{cpu}|x\n"


def step(number):
    return f"{number}.0||lab|COMPLETED|{START}|{START + 60}|2|n1|00:01:00|alice.py\n"


def load(site, tmp_path, name, text, *flags):
    (tmp_path / name).write_text(text)
    counts = imported(site, *flags, tmp_path / name)
    return counts["new"], counts["updated"], counts["unchanged"]


def stored(site, columns):
    return site.sql(f"SELECT concat_ws(' ', {columns}) FROM statement ORDER BY 1").splitlines()


def bringers(site):
    """Each record's raw id and imports, after 0 if it has also come in another way."""
    imports = """ARRAY(SELECT 0 WHERE NOT only_imported
                       UNION SELECT import FROM import_batch b, unnest(raw_ids, digests) AS listed (id, hash)
                       WHERE (b.cluster, listed.id, hash) = (statement.cluster, raw_id, digest) ORDER BY 1)"""
    return stored(site, f"raw_id, {imports}")


def old_export(*records):
    """As the release without versions, steps and imports wrote it."""
    head = {"jobtally_export": 1, "whole": True, "timezone": "UTC"}
    lines = [head, *({"type": "statement", "data": record} for record in records)]
    return "".join(json.dumps(line) + "\n" for line in [*lines, {"type": "end", "data": {"lines": len(lines) + 1}}])


def old_record(number, **changes):
    times = {"started_at": "2026-03-10T08:00:00Z", "ended_at": "2026-03-10T09:00:00Z", "elapsed_ms": 3600_000}
    names = {"cluster": "slurm", "raw_id": str(number), "source": "sacct", "job_id": str(number), "name": "x"}
    held = {"user": "alice", "account": "lab", "state": "completed", "hosts": "n1", "cpus": 4}
    return names | times | held | {"stated_cpu_us": 3600 * 10**6} | changes


def test_a_record_lists_every_import_that_brought_it(site, tmp_path):
    load(site, tmp_path, "old", old_export(old_record(1), old_record(2)))
    assert load(site, tmp_path, "first", HEADER + job(2) + job(3) + job(4) + job(4)) == (2, 0, 2)
    assert load(site, tmp_path, "empty", HEADER) == (0, 0, 0)
    assert load(site, tmp_path, "second", HEADER + job(4) + job(5)) == (1, 0, 1)
    assert bringers(site) == ["1 {0}", "2 {0,1}", "3 {1}", "4 {1,2}", "5 {2}"]
    listed = [
        (row["id"], row["file"], row["author"], row["records"], row["undone"])
        for row in site.json("imports", "list")["imports"]
    ]
    me = getpass.getuser()
    assert listed == [(1, str(tmp_path / "first"), me, 4, False), (2, str(tmp_path / "second"), me, 2, False)]


def test_a_repeated_import_rewrites_no_record(site, tmp_path):
    text = HEADER + "".join(job(number) for number in range(1, 1202))
    load(site, tmp_path, "dump", text)
    before = stored(site, "raw_id, xmin")
    assert load(site, tmp_path, "dump", text) == (0, 0, 1201)
    assert stored(site, "raw_id, xmin") == before
    assert [found["records"] for found in site.json("imports", "list")["imports"]] == [1201, 1201]


def test_a_live_source_is_no_import_and_makes_a_record_its_own(site, tmp_path):
    sacct = Sacct(site.folder)
    sacct.set(row(1, START), row(2, START))
    site.ingest("--sacct", sacct.program)
    exported = map(json.loads, site.call("export").stdout.splitlines())
    first = next(line["data"] for line in exported if line.get("type") == "statement")
    later = {"raw_id": "3", "job_id": "3"}
    load(site, tmp_path, "file", old_export(first, first | later), "--facts-only")
    assert bringers(site) == ["1 {0,1}", "2 {0}", "3 {1}"]
    sacct.set(row(3, START))
    site.sql("DELETE FROM source")
    site.ingest("--sacct", sacct.program)
    assert bringers(site) == ["1 {0,1}", "2 {0}", "3 {0,1}"]


def test_steps_do_not_make_another_record_and_are_never_lost(site, tmp_path):
    load(site, tmp_path, "old", old_export(old_record(1)))
    for text in job(1) + step(1), job(1):
        assert load(site, tmp_path, "dump", HEADER + text) == (0, 0, 1)
        assert site.sql("SELECT json_agg(said->'steps') FROM statement") == json.dumps([STEPS])
    assert (stored(site, "said->'reader_version'"), totals(site)) == (["1"], (1, 4 * 3600, 0))


@pytest.mark.parametrize("order", list(itertools.permutations(range(2))))
def test_a_newer_readers_record_replaces_an_older_ones(site, tmp_path, order):
    wrong = {"cpus": 8, "elapsed_ms": 3700_000, "stated_memory_bytes": 2**30}
    old = old_export(
        old_record(1, **wrong), old_record(2), old_record(3, qos="low"), old_record(4, reader_version=99)
    )
    # The second is cut by --truncate, the third lacks columns and steps, and the fourth's reader is the older one.
    new = job(1, cpu="00:30:00") + job(2, seconds=1800) + job(3, cpu="") + job(4, cpu="02:00:00")
    for which in order:
        load(site, tmp_path, "file", [old, HEADER + new][which], "--facts-only")
    columns = "raw_id, cpus, elapsed_ms / 1000, stated_cpu_us / 1000000, stated_memory_bytes, qos"
    runs = site.sql(f"SELECT concat_ws(' ', {columns}) FROM run ORDER BY 1").splitlines()
    assert runs == ["1 4 3600 1800", "2 4 3600 3600", "3 4 3600 3600 low", "4 4 3600 3600"]
    assert site.json("audit")["discrepancies"] == 0


def test_only_a_whole_restore_keeps_the_exports_imports(site, make_site, tmp_path):
    for name in "a", "b":
        load(site, tmp_path, name, HEADER + job(1) + step(1))
    export = site.call("export").stdout
    assert json.loads(export.splitlines()[0])["jobtally_export"] == 2
    with make_site() as whole, make_site() as facts:
        load(whole, tmp_path, "export", export)
        assert whole.json("imports", "list") == site.json("imports", "list")
        assert stored(whole, "said, only_imported") == stored(site, "said, only_imported")
        load(whole, tmp_path, "c", HEADER + job(1))
        load(facts, tmp_path, "export", export, "--facts-only")
        assert (bringers(whole), bringers(facts)) == (["1 {1,2,3}"], ["1 {1}"])
    assert "import" not in site.call("export", "--user", "alice").stdout


def test_a_departed_user_leaves_the_steps_and_the_list_of_imports(site, tmp_path):
    text = HEADER + job(1) + step(1)
    load(site, tmp_path, "alice.txt", text)
    pseudonym = site.json("pseudonymise", "alice", "--yes")["pseudonym"]
    assert load(site, tmp_path, "alice.again", text) == (0, 0, 1)
    assert "alice" not in site.call("export").stdout
    assert site.sql("SELECT json_agg(said->'steps') FROM statement") == json.dumps(
        [STEPS.replace("alice", pseudonym)]
    )
    assert bringers(site) == ["1 {1,2}"]
