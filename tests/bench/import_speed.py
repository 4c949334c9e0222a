"""How fast `jobtally import` stores and charges sacct text, beside PostgreSQL's own COPY of the same file."""

import random
import sys
import time
from pathlib import Path

from support.fixtures import scratch_site
from support.site import psql

FIELDS = "JobID JobIDRaw Cluster User Account Partition State Submit Start End ElapsedRaw NCPUS NodeList AllocTRES"


def write_history(path, runs):
    chance = random.Random(1)
    with path.open("w") as out:
        print(*FIELDS.split(), sep="|", file=out)
        for job in range(1, runs + 1):
            start, seconds, cpus = (
                1735689600 + job * 30,
                int(chance.expovariate(1 / 7200)),
                2 ** chance.randrange(7),
            )
            user = chance.randrange(500)
            who = [job, job, "bench", f"u{user}", f"a{user // 10}", chance.choice(["cpu", "apu"]), "COMPLETED"]
            held = [cpus, f"n{chance.randrange(300):03}", f"cpu={cpus},mem={cpus * 2}G,node=1"]
            print(*who, start - 9, start, start + seconds, seconds, *held, sep="|", file=out)


def seconds_for(action, *arguments):
    began = time.monotonic()
    action(*arguments)
    return time.monotonic() - began


def measure(build, runs):
    with scratch_site(build) as site:
        history = site.folder / "history.txt"
        write_history(history, runs)
        site.call("init")
        uri = site.json("local", "status")["uri"]
        columns = ", ".join(f"c{i} text" for i in range(len(FIELDS.split())))
        psql(uri, f"CREATE TABLE peer ({columns}, PRIMARY KEY (c1))")
        times = [
            seconds_for(site.call, "import", "--dry-run", history),
            seconds_for(site.call, "import", history),
            seconds_for(site.call, "import", history),
            seconds_for(psql, uri, f"\\copy peer FROM '{history}' (FORMAT csv, DELIMITER '|', HEADER)"),
        ]
        assert site.json("usage")["total"]["runs"] == runs
    print(f"{runs:>8}", *(f"{runs / seconds:>10.0f}" for seconds in times))


print("Runs a second, with fsync on.\n    runs    reading  importing      again  bare COPY")
for size in (20_000, 200_000):
    measure(Path(sys.argv[1]).resolve(), size)
