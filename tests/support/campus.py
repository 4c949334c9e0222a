"""A SIMULATED site that gives every web page something to show. Its dates count back from `now`."""

import random
import time
from datetime import UTC, datetime

from support.records import Subject, drop
from support.scenes import simulate
from support.site import GIB
from support.stand_ins import account_for, row

HOUR = 3600
DAY = 24 * HOUR
PEOPLE = {"alice": "physics", "bob": "physics", "carol": "biology", "dmitri": "climate"}
NAMES = ["relax", "md-equilibrate", "train-resnet", "blast", "postprocess", "cfd-channel-re5200"]
FILLERS = 70


def day_of(moment):
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def filler(spool, job, start, noise):
    user = noise.choice(["alice", *PEOPLE])
    seconds, cpus, load = noise.randrange(600, 2400, 10), noise.choice([8, 16, 32]), noise.choice([0.97, 0.9, 0.3])
    drop(spool, Subject(job, f"n{job}").steady(start, seconds, cpus * load, round(GIB * noise.uniform(8, 15))))
    ending = noise.choice([{}] * 8 + [{"State": "FAILED", "ExitCode": "1:0"}, {"State": "CANCELLED"}])
    who = {"User": user, "Account": PEOPLE[user], "JobName": noise.choice(NAMES), "NodeList": f"n{job}"}
    return row(job, start, seconds, cpus, "mem=16G", TimelimitRaw=60, **who, **ending)


def fill(site):
    """Job 1 has every kind of plot. Job 2 is running, and its second node is silent."""
    now, noise = int(time.time()), random.Random(1)
    rows = [filler(site.spool, 100 + n, now - (FILLERS - n) * 9 * HOUR, noise) for n in range(FILLERS)]
    drop(site.spool, Subject(2, "n1").steady(now - HOUR, HOUR, 3, 2 * GIB, ended=False))
    account_for(
        site,
        simulate(site.spool, 1, 6, 1800, (0.95, 0), "lattice-qcd", odd={2: 0.5}, start=now - 3 * HOUR),
        row(2, now - HOUR, HOUR, 8, "mem=8G", State="RUNNING", JobName="live", NNodes=2, NodeList="n[1-2]"),
        row(3, now - 5 * DAY, DAY, 4, User="dmitri", Account="climate", State="TIMEOUT"),
        *rows,
    )
    site.call("allocation", "account", "physics", "--members", "alice,bob")
    days = ["--from", day_of(now - 30 * DAY), "--to", day_of(now + 60 * DAY)]
    for account, hours in (("physics", 1200), ("biology", 2000), ("climate", 100)):
        site.call("allocation", "grant", account, "--hours", hours, *days)


HOSTILE = "\"'></a></svg><img src=x onerror=alert(1)>&amp;?#/%s 测"


def fill_with_hostile_names(site):
    """Job 1 and 2 have HOSTILE as their user, account and partition, and in their names. Job 3 is bob's secret."""
    start = int(time.time()) - 2 * DAY
    names = {"User": HOSTILE, "Account": HOSTILE, "Partition": HOSTILE}
    drop(site.spool, Subject(1, "n1").steady(start, 600, 0.2, GIB))
    account_for(
        site,
        row(1, start, 600, 4, JobName=HOSTILE + "W" * 300, **names),
        row(2, start, 600, 4, JobName=HOSTILE, State="RUNNING", **names),
        row(3, start, User="bob", Account="secret-account", JobName="secret-name"),
    )
    site.call("allocation", "account", HOSTILE, "--members", HOSTILE)
    for account in (HOSTILE, "secret-account"):
        site.call("allocation", "grant", account, "--hours", 0.1, "--from", day_of(start), "--to", "2200-01-01")
