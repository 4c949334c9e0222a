"""How fast `jobtally import` stores and charges sacct text, beside PostgreSQL's own COPY of the same file."""

import random
import sys
import time
from pathlib import Path

from support.fixtures import scratch_site
from support.site import psql

FIELDS = "JobID JobIDRaw Cluster User Account Partition State Submit Start End ElapsedRaw NCPUS NodeList AllocTRES"
USE_FIELDS = "TimelimitRaw TotalCPU MaxRSS NTasks"


def write_history(path, runs, with_steps):
    """With steps, each run has a time limit and a batch step, and most of them earn a finding or two."""
    chance = random.Random(1)
    with path.open("w") as out:
        print(*FIELDS.split(), *USE_FIELDS.split() * with_steps, sep="|", file=out)
        for job in range(1, runs + 1):
            start, seconds = 1735689600 + job * 30, int(chance.expovariate(1 / 7200))
            user, cpus = chance.randrange(500), 2 ** chance.randrange(7)
            who = ["bench", f"u{user}", f"a{user // 10}", chance.choice(["cpu", "apu"])]
            held = ["COMPLETED", start - 9, start, start + seconds, seconds, cpus, f"n{chance.randrange(300):03}"]
            held.append(f"cpu={cpus},mem={cpus * 2}G,node=1")
            if not with_steps:
                print(job, job, *who, *held, sep="|", file=out)
                continue
            busy = int(cpus * seconds * chance.random() ** 0.3)
            used = f"{busy // 86400}-{busy // 3600 % 24:02}:{busy // 60 % 60:02}:{busy % 60:02}"
            print(job, job, *who, *held, seconds // 60 * chance.randint(1, 9) + 9, used, "", "", sep="|", file=out)
            step = [f"{job}.batch", f"{job}.batch", "bench", "", who[2], ""]
            print(*step, *held, "", used, f"{chance.randint(1, cpus * 2000)}M", 1, sep="|", file=out)


def seconds_for(action, *arguments):
    began = time.monotonic()
    action(*arguments)
    return time.monotonic() - began


def measure(build, runs, with_steps):
    with scratch_site(build) as site:
        history = site.folder / "history.txt"
        write_history(history, runs, with_steps)
        site.call("init")
        uri = site.json("local", "status")["uri"]
        columns = ", ".join(f"{name}_ text" for name in FIELDS.split() + USE_FIELDS.split() * with_steps)
        psql(uri, f"CREATE TABLE peer ({columns}, PRIMARY KEY (JobIDRaw_))")
        times = [
            seconds_for(site.call, "import", "--dry-run", history),
            seconds_for(site.call, "import", history),
            seconds_for(site.call, "import", history),
            seconds_for(psql, uri, f"\\copy peer FROM '{history}' (FORMAT csv, DELIMITER '|', HEADER)"),
        ]
        assert site.json("usage")["total"]["runs"] == runs
    print(f"{runs:>8} {'yes' if with_steps else 'no':>6}", *(f"{runs / seconds:>10.0f}" for seconds in times))


if __name__ == "__main__":
    print("Runs a second, with fsync on.\n    runs  steps    reading  importing      again  bare COPY")
    for size, steps in ((25_000, False), (250_000, False), (25_000, True), (250_000, True)):
        measure(Path(sys.argv[1]).resolve(), size, steps)
