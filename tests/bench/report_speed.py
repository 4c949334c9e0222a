"""report_speed.py BUILD [NODES]: how long the report of a simulated job of 24 h takes, from database to file."""

import os
import sys
import time
from pathlib import Path

from support.fixtures import scratch_site
from support.records import Subject, drop
from support.scenes import sampled, solver
from support.stand_ins import START, account_for, row

DAY = 86400


class Bodies(Subject):
    """Keeps records without their subject, so that every node can send the same ones."""

    def record(self, kind, at, body):
        return kind, at, body


def main(build, nodes):
    parts = sampled(Bodies(1, "n"), START, DAY, solver(DAY, 16, (0.9, 0.85), 1), per_chunk=3, gpus=2)
    with scratch_site(build) as site:
        site.call("init")
        site.env["JOBTALLY_DATABASE"] = site.json("local", "status")["uri"]
        for n in range(1, nodes + 1):
            subject = Subject(1, f"n{n}")
            drop(site.spool, [subject.record(*part) for part in parts])
        account_for(site, row(1, seconds=DAY, cpus=16 * nodes, NodeList=f"n[1-{nodes}]", NNodes=nodes))
        print(f"{nodes} nodes of 2 GPUs for 24 h, sampled every 10 s and shipped every 30 s; the best of 3")
        for ending in ("txt", "html", "pdf"):
            path, timings = site.folder / f"report.{ending}", []
            for _ in range(3):
                began, before = time.monotonic(), os.times()
                site.call("job", 1, "-o", path)
                timings.append((time.monotonic() - began, sum(os.times()[2:4]) - sum(before[2:4])))
            seconds, cpu = min(timings)
            print(f"{ending:4} {seconds:6.2f} s, {cpu:.2f} s of CPU in jobtally, {path.stat().st_size >> 10} KiB")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if len(sys.argv) > 2 else 128)
