"""Input past a stated limit is refused within a cap on memory and on CPU time, and what lies around it goes on."""

import base64
import gzip
import json
import struct

import pytest

from support.imports import read, totals
from support.records import Subject, drop, varint
from support.site import MIB
from support.stand_ins import START

pytestmark = pytest.mark.both_builds

HEADER = b"JobID|User|Start|End|NCPUS|NodeList|State\n"
MESSAGE = {"jobid": 1, "@start": "2026-03-10T08:00:00", "@end": "2026-03-10T09:00:00", "total_cpus": 1}
GOOD = json.dumps(MESSAGE | {"nodes": "n1", "state": "COMPLETED"}).encode() + b"\n"


def capped(site):
    """The sanitizers reserve terabytes, so under them only the time is capped."""
    memory = [] if site.build.name == "sanitized" else [f"--data={200 * 10**6}"]
    return ["prlimit", "--cpu=30", *memory]


def sacct_row(job, hosts):
    return b"%d|alice|%d|%d|1|%s|COMPLETED\n" % (job, START, START + 3600, hosts)


def with_member(value):
    return GOOD + b'{"jobid": 2, "x": ' + value + b"}\n"


def with_hosts(hosts):
    return GOOD + json.dumps(MESSAGE | {"jobid": 2, "nodes": hosts, "state": "COMPLETED"}).encode()


def bomb(filling):
    """Unpacks to a good record and 20 GiB."""
    return gzip.compress(HEADER + sacct_row(1, b"n1") + b"\n" * 100) + gzip.compress(filling * 16 * MIB) * 1280


FILES = {
    "deep": (lambda: with_member(b"[" * MIB + b"]" * MIB), "deeper than the limit of 64"),
    "wide": (lambda: with_member(b"[" + b"{}," * 5 * MIB + b"1]"), "more values than the limit of 500000"),
    "long record": (lambda: with_member(b'"' + b"x" * 17 * MIB + b'"'), "larger than the limit of 16 MiB"),
    "line bomb": (lambda: bomb(b"x"), "longer than the limit of 16 MiB"),
    "empty bomb": (lambda: bomb(b"\0"), "more than the limit of 500 times its size"),
    "many hosts": (lambda: HEADER + sacct_row(2, b"n[1-99999999999]") + sacct_row(1, b"n1"), "more than 200000"),
    "product": (lambda: with_hosts("x" * 100 + "[0-9]" * 20), "more than 200000 hosts"),
    "slow hosts": (lambda: with_hosts("n[1-199999]x[" + " " * 8 * MIB + "1]"), "exceed 16 MiB"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_past_a_limit(site, name):
    make, reason = FILES[name]
    path = site.folder / "input"
    path.write_bytes(make())
    assert reason in site.call("import", path, status=1, under=capped(site)).stderr
    assert totals(site) == (1, 3600, 0)


PBS = "03/10/2026 09:00:00;E;%d.h;user=a start=1773129600 end=1773133200 exec_host=n1/0 Exit_status=0\n"
QSTAT = "Job Id: %d.h\n    job_state = F\n    exec_host = n1/0\n    stime = 1773129600\n    obittime = 1773133200\n"
XML = (
    "<Job><Job_Id>%d.h</Job_Id><job_state>C</job_state><exec_host>n1/0</exec_host>"
    "<start_time>1773129600</start_time><comp_time>1773133200</comp_time></Job>"
)
# What comes before the long text, and after it.
AROUND = {
    "sacct": ((HEADER + sacct_row(1, b"n1")).decode(), "\r\n" + sacct_row(2, b"n1").decode()),
    "pbs": (PBS % 1, "\n" + PBS % 2),
    "qstat": (QSTAT % 1 + "    Variable_List = ", "\n" + QSTAT % 2),
    "xml": ("<Data>" + XML % 1 + "<Job><Variable_List>", "</Variable_List></Job>" + XML % 2 + "</Data>"),
}


@pytest.mark.parametrize("name", AROUND)
def test_the_records_after_a_line_past_the_limit_are_read(build, name):
    result = read(build, ("x" * 17 * MIB).join(AROUND[name]), status=1)
    assert result.totals == (2, 7200, 0)
    assert ["the limit of 16 MiB" in record["reason"] for record in result.set_aside] == [True]


def zstd_of_zeros(blocks):
    """A frame by RFC 8878, in which each four bytes stand for 128 KiB."""
    heads = [(1 << 20 | 2 | (block == blocks - 1)).to_bytes(3, "little") for block in range(blocks)]
    return b"\x28\xb5\x2f\xfd\0\x38" + b"\0".join(heads) + b"\0"


def test_segments_past_a_limit_in_an_export(site):
    def segment(token, samples, blocks):
        """A sample every millisecond, of CPU time that stays 0."""
        times, column = varint(0) + varint(1) + varint(1 << 16) + b"\0\0", b"\1\0\0\0\0\0"
        body = b"\2" + varint(samples) + b"\1" + varint(samples - 1) + times + column + zstd_of_zeros(blocks)
        record = Subject(1, "n1", token=token).record(128, START, body)
        return {"type": "record", "data": {"bytes": base64.b64encode(record).decode()}}

    honest, bomb, boast = segment(1, 2**17 + 1, 1), segment(2, 2**17 + 1, 100_000), segment(3, 2**23 + 1, 64)
    lines = [{"jobtally_export": 1}, bomb, honest, boast, {"type": "end", "data": {"lines": 5}}]
    text = "".join(json.dumps(line) + "\n" for line in lines)
    refusals = site.call("import", "-", input=text, status=1, under=capped(site)).stderr
    assert refusals.count("malformed, or more than 524288") == 2
    assert site.sql("SELECT token FROM observation") == "1"


def test_records_past_a_limit(site):
    job = Subject(1, "n1")
    constant = b"".join(varint(1) + varint(device) + b"\0\1" for device in range(4000))
    bad = {
        "larger than the limit of 524288 bytes": b"\xf7JTR\1" + struct.pack("<I", 2**32 - 1) + bytes(MIB),
        "nested deeper than the limit of": job.record(2, START, b"[" * 500_000),
        "samples are malformed": job.record(1, START, varint(2**40)),
        # 30,000 samples of 4,000 constants: 60 kB that would unpack to a gigabyte
        "": job.record(1, START, varint(30_000) + b"\2" + bytes(29_998) + constant),
    }
    good = job.steady(START, 150, cpus=1)
    drop(site.spool, [part for pair in zip(good, bad.values(), strict=False) for part in pair] + good[len(bad) :])
    site.ingest(status=1, under=capped(site))
    kept = site.json("set-aside", "list")["records"]
    assert sorted(record["bytes"] for record in kept) == sorted(map(len, bad.values()))
    for reason, record in bad.items():
        assert any(reason in row["reason"] and row["bytes"] == len(record) for row in kept)
    assert site.json("job", 1)["cpu"]["used_seconds"] == 150
