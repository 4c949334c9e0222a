"""Importing traces in the Standard Workload Format."""

import pytest

from support.imports import expected_rows, imported, read, read_as_expected, totals

ORIGIN = 1738360800
HEADER = f"; Version: 2.2\n; UnixStartTime: {ORIGIN}\n;\n"


def line(job, submit=0, wait=10, length=100, cpus=4, used=-1, memory=-1, asked=-1, status=1):
    return (
        f"  {job} {submit} {wait}\t{length} {cpus} {used} {memory} {cpus} 600 {asked} {status} 7 2 -1 1 3 -1 -1\n"
    )


@pytest.mark.public_samples
@pytest.mark.parametrize("row", expected_rows("swf"))
def test_public_samples(build, row):
    read_as_expected(build, row)


def test_a_trace_is_imported(site):
    counts = imported(site, site.write("trace.swf", HEADER + line(1) + line(2, cpus=-1) + line(3)[:20]), status=1)
    assert (counts["new"], counts["never_ran"], counts["set_aside"], totals(site)) == (1, 1, 1, (1, 400, 0))


def test_fields(build):
    text = line(1, submit=5, used=12.5, memory=1000, asked=2000) + line(2, wait=-1, length=0.5, status=5)
    result = read(build, "$ cat trace.swf\n" + HEADER + text + line(3, length=-1) + line(4, cpus=-1))
    assert (result.never_ran, result.totals) == (2, (2, 402, 0))
    assert result.columns("cluster", "user", "account", "partition", "qos") == 2 * [
        ("swf", "user7", "group2", "partition3", "queue1")
    ]
    assert result.columns("state", "submitted_at", "started_at") == [
        ("completed", ORIGIN + 5, ORIGIN + 15),
        ("cancelled", None, ORIGIN),
    ]
    assert result.columns("time_limit_ms", "stated_cpu_us", "stated_memory_bytes", "memory_bytes") == [
        (600000, 50000000, 4000 * 1024, 8000 * 1024),
        (600000, None, None, None),
    ]


@pytest.mark.parametrize(("preemption", "starts"), [("Double", [10]), ("Yes", [10, 100])])
def test_a_split_job_is_charged_once(build, preemption, starts):
    whole = line(1) if preemption == "Double" else ""
    parts = line(1, length=60, status=2) + line(1, submit=-1, wait=30, length=40, status=3)
    result = read(build, f"{HEADER}; Preemption: {preemption}\n{whole}{parts}")
    assert result.columns("started_at") == [ORIGIN + start for start in starts]
    assert result.totals[1] == 400


def test_a_dialect_without_a_header(build):
    result = read(build, line(0, submit=ORIGIN, used=1, asked=2**36).rstrip() + " {1,2} q_1d\n")
    assert result.columns("raw_id", "started_at", "stated_cpu_us", "memory_bytes") == [
        ("0", ORIGIN + 10, None, None)
    ]


def test_times_without_an_origin_are_pointed_out(build):
    assert "count from 1970" in read(build, line(1)).stderr


def test_bad_lines_are_set_aside(build):
    bad = line(2, length="1,5") + line(3, length="nan") + line(4, submit=9e14, wait=9e14) + line(5, submit=-1)
    result = read(build, HEADER + line(1) + bad + line(6) + line(7)[:20], status=1)
    assert (len(result.set_aside), result.totals) == (5, (2, 800, 0))
