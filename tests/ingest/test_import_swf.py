"""Importing traces in the Standard Workload Format."""

import pytest

from support.imports import assert_as_expected, expected_rows, imported, totals

ORIGIN = 1738360800
HEADER = f"; Version: 2.2\n; UnixStartTime: {ORIGIN}\n;\n"
START = f"extract(epoch FROM started_at)::bigint - {ORIGIN}"


def line(job, submit=0, wait=10, length=100, cpus=4, used=-1, memory=-1, asked=-1, status=1):
    return (
        f"  {job} {submit} {wait}\t{length} {cpus} {used} {memory} {cpus} 600 {asked} {status} 7 2 -1 1 3 -1 -1\n"
    )


def load(site, text, status=0):
    return imported(site, site.write("trace.swf", text), status=status)


def runs(site, columns):
    return site.sql(f"SELECT concat_ws(' ', {columns}) FROM run ORDER BY raw_id, started_at").splitlines()


@pytest.mark.public_samples
@pytest.mark.parametrize("row", expected_rows("swf"))
def test_public_samples(site, row):
    assert assert_as_expected(site, row)["never_ran"] == int(row["never_started"])


def test_fields(site):
    text = line(1, submit=5, used=12.5, memory=1000, asked=2000) + line(2, wait=-1, length=0.5, status=5)
    counts = load(site, "$ cat trace.swf\n" + HEADER + text + line(3, length=-1) + line(4, cpus=-1))
    assert counts["never_ran"] == 2
    assert totals(site) == (2, 402, 0)
    assert runs(site, f'cluster, "user", account, partition, qos, state, {START}, started_at - submitted_at') == [
        "swf user7 group2 partition3 queue1 completed 15 00:00:10",
        "swf user7 group2 partition3 queue1 cancelled 0",
    ]
    assert runs(site, "time_limit_ms, stated_cpu_us, stated_memory_bytes, memory_bytes") == [
        f"600000 50000000 {4000 * 1024} {8000 * 1024}",
        "600000",
    ]


@pytest.mark.parametrize(("preemption", "starts"), [("Double", ["10"]), ("Yes", ["10", "100"])])
def test_a_split_job_is_charged_once(site, preemption, starts):
    whole = line(1) if preemption == "Double" else ""
    parts = line(1, length=60, status=2) + line(1, submit=-1, wait=30, length=40, status=3)
    load(site, f"{HEADER}; Preemption: {preemption}\n{whole}{parts}")
    assert runs(site, START) == starts
    assert totals(site)[1] == 400


def test_a_dialect_without_a_header(site):
    load(site, line(0, submit=ORIGIN, used=1, asked=2**36).rstrip() + " {1,2} q_1d\n")
    assert runs(site, f"raw_id, {START}, stated_cpu_us, memory_bytes") == ["0 10"]


def test_times_without_an_origin_are_pointed_out(site):
    assert "count from 1970" in site.call("import", site.write("trace.swf", line(1))).stderr


def test_bad_lines_are_set_aside(site):
    bad = line(2, length="1,5") + line(3, length="nan") + line(4, submit=9e14, wait=9e14) + line(5, submit=-1)
    assert load(site, HEADER + line(1) + bad + line(6) + line(7)[:20], status=1)["set_aside"] == 5
    assert totals(site) == (2, 800, 0)
