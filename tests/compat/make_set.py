"""make_set.py BUILD NAME: makes tests/compat/NAME with the programs in BUILD. Run it with PYTHONPATH=tests.

A set is what a release has stored, in each of its formats. Add one whenever a format or the schema changes, and
never change one. Its expected.json comes from the arithmetic here, not from the programs.
"""

import gzip
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support.fixtures import scratch_site
from support.records import CPU, SYSCALL_READ, Subject, drop, envelope
from support.site import MIB, wait_for
from support.stand_ins import START, CgroupTree, account_for, row

HOUR = 3600
RATES = "[class apu]\nmatch_hosts = apu[1-2]\nthreads_per_core = 2\nweight = 2\n"
NEWER = envelope(b"\x01 of a later release", version=200)


def stream():
    """Job 1 lasts over midnight in Berlin on two APU nodes; job 2 has a metric and a key of a later release."""
    late = START + 14 * HOUR
    records = []
    for host, cores, need in (("apu1", 3, 700), ("apu2", 1, 300)):
        job = Subject(1, host)
        records += job.steady(late, 2 * HOUR, cores, need * MIB, gpu_loads=[0.5], cpus=8, cores=4, gpus=1)
    job = Subject(2, "n1")
    records += job.steady(START, HOUR // 2, 1.5, 100 * MIB, cpus=2, later_key=1)
    records.append(job.chunk([START], {CPU: [0], 4000: [77]}))
    rounded = [1024 * minute**2 for minute in range(29)]  # as a collector ships it, with two exact last values
    counter = job.chunk(range(START, START + HOUR // 2 + 1, 60), {SYSCALL_READ: [*rounded, 900_003, 1_000_077]})
    records.insert(len(records) // 2, counter)
    own = Subject("mine", "n1", "local", own=True)
    return records, own.steady(START, HOUR // 4, 2, cpus=4, exit_code=0, name="own run")


def rows():
    apu = {"NodeList": "apu[1-2]", "NNodes": 2, "JobName": "Ångström | 1"}
    return [
        row(1, START + 14 * HOUR, 2 * HOUR, 16, "gres/gpu=2,mem=4096M", **apu),
        row(2, seconds=HOUR // 2, cpus=2, User="bob"),
        row(3, cpus=4, State="REQUEUED", NodeList="n2"),
        row(3, START + 2 * HOUR, cpus=4, NodeList="n2"),
        row(5, seconds=0, User="carol"),  # pseudonymised
        row(4, cpus=1, User="bob", NodeList="n3"),  # corrected to 3 CPUs and another account
    ]


MEASURED = {
    "1": {
        "cpu.used_seconds": (3 + 1) * 2 * HOUR,
        "memory.peak_bytes": 1000 * MIB,
        "memory.node_peak_bytes": 700 * MIB,
        "gpu.utilization": 0.5,
    },
    "2": {"cpu.used_seconds": 1.5 * HOUR / 2, "memory.peak_bytes": 100 * MIB, "io.syscall_read_bytes": 1_000_077},
}
EXPECTED = {
    "stream": MEASURED,
    "spool": {"50": {"cpu.used_seconds": 7.5, "memory.peak_bytes": 64 * MIB, "allocated.cpus": 4}},
    "charged": {
        "1": {"charge.charged_hours": 16 / 2 * 2 * 2, "name": "Ångström | 1", "cpu.efficiency": 4 / 8},
        "2": {"charge.charged_hours": 2 / 2, "user": "bob"},
        "3": {"charge.charged_hours": 4 + 4},
        "4": {"charge.charged_hours": 3, "account": "biology"},
        "mine": {"charge.charged_hours": 4 / 4, "cpu.used_seconds": 2 * HOUR / 4, "name": "own run"},
    },
    "days": {"2026-03-10": 32 / 2 + 1 + 8 + 3 + 1, "2026-03-11": 32 / 2},
    "statement": {"charged_hours": 32 + 1 + 8, "refunded_hours": 5, "net_hours": 32 + 1 + 8 - 5},
    "closing_hours": [1000 - (32 + 1 + 8 - 5)],
    "members": ["alice", "bob"],
    "tokens": ["portal"],
    "set_aside_bytes": [len(NEWER)],
    "later_metric": [77],
    "departed": ["carol"],
}


def collect(site):
    """Has the release's own collector write the spool."""
    tree = CgroupTree(site.folder / "cgroup", 2)
    tree.set(50, 7.5, anonymous=64 * MIB, peak=64 * MIB)
    places = ["--cgroup-root", tree.root, "--hook-dir", site.folder / "hooks", "--spool", site.spool]
    places += ["--sysfs-root", site.folder / "none"]
    collector = site.start(
        "jobtally-collector", "--cluster", "lab", "--host", "n5", "--ship-interval", "1s", *places
    )

    def spooled():
        files = sorted(site.spool.glob("*.jtr"))
        return site.call("export", *files).stdout if files else ""

    wait_for(lambda: "7500000" in spooled(), "a sample")
    tree.remove(50)
    wait_for(lambda: re.search(r'"ended": ?true', spooled()), "the job's end")
    collector.stop()


def fill(site, folder):
    site.call("init", "--timezone", "Europe/Berlin")
    site.call("rates", "load", site.write("rates.ini", RATES))
    site.env["JOBTALLY_DATABASE"] = site.json("local", "status")["uri"]
    collect(site)
    (folder / "spool").mkdir()
    for path in site.spool.glob("*.jtr"):
        shutil.copy(path, folder / "spool")
    records, own = stream()
    (folder / "stream.jtr.gz").write_bytes(gzip.compress(b"".join(records), mtime=0))
    third = len(records) // 3  # for each stage of storage
    for part, flags in ((records[:third], ["--full-detail", "0s"]), (records[third : 2 * third], [])):
        drop(site.spool, part)
        site.ingest("--compact", *flags)
    drop(site.spool, [*records[2 * third :], *own, NEWER])
    account_for(site, *rows(), status=1)
    assert site.sql("SELECT count(DISTINCT detailed_since IS NULL) FROM segment") == "2"
    assert site.sql("SELECT count(*) FROM unmerged_chunk") != "0"
    for command in (
        "allocation grant physics --hours 1000 --period 2026",
        "allocation grant physics --hours 5 --period 2026-03",
        "allocation revoke 2 --reason mistaken",
        "allocation account physics --members alice,bob --coordinators alice",
        "allocation refund 1 --hours 5 --reason outage",
        "allocation correct 4 --cpus 3 --account biology --reason misread",
        "token create --name portal --portal --expires never",
        "pseudonymise carol --yes",
    ):
        site.call(*command.split())


def main(build, name):
    folder = Path(__file__).parent / name
    if folder.exists():
        sys.exit(f"{folder} exists, and a set never changes")
    folder.mkdir()
    with scratch_site(Path(build).resolve()) as site:
        fill(site, folder)
        dump = ["pg_dump", "--no-owner", "--no-privileges", site.env["JOBTALLY_DATABASE"]]
        text = subprocess.run(dump, check=True, capture_output=True, text=True).stdout
        text = re.sub(r"(?m)^\\(un)?restrict .*\n", "", text)  # which older releases of psql do not know
        export = site.call("export").stdout
        for file, content in (("database.sql.gz", text), ("export.jsonl.gz", export)):
            content = content.replace(str(site.folder), "/var/lib/jobtally")
            (folder / file).write_bytes(gzip.compress(content.encode(), mtime=0))
    (folder / "expected.json").write_text(json.dumps(EXPECTED, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
