"""What must hold after the faults. Each check returns sentences on what does not."""

import collections
import json
from datetime import UTC, datetime

from fleet.servers import Postgres
from support.fleet import RATES, by_run, differences, key_of
from support.site import psql

DAY = 86400
SUMMARIES = "SELECT coalesce(json_agg(runs), '[]') FROM jobtally_views.runs"
DAYS = """
    SELECT raw_id, started_at, day, "user", account, class, sum(charged_us) FROM ledger
    GROUP BY 1, 2, 3, 4, 5, 6 HAVING sum(charged_us) <> 0"""


def note_gaps(cluster):
    """Adds to the truth the time that destroyed records took with them."""
    for raw_id, begins, ends in cluster.road.gaps:
        earlier = (
            run
            for run in cluster.truth
            if run["raw_id"] == raw_id and key_of(raw_id, run["start"])[1] * 1000 < begins
        )
        run = max(earlier, key=lambda run: run["start"])
        run["destroyed_ms"] = run.get("destroyed_ms", 0) + ends - begins


def against_a_calm_run(cluster):
    """The same fleet, delivered once and in order, must give the same figures wherever no detail was lost."""
    site, uri = cluster.site, Postgres.uri(database="calm")
    calm = {"JOBTALLY_DATABASE": uri}
    site.sql("CREATE DATABASE calm")
    site.call("init", env=calm)
    site.call("rates", "load", RATES, env=calm)
    cluster.fleet.play(to_spool=site.spool, jobcomp=site.folder / "calm.json")
    site.ingest("--follow", site.folder / "calm.json", env=calm)
    found = [
        f"net charges differ from a calm run's: {line}"
        for line in sorted(set(site.sql(DAYS).splitlines()) ^ set(psql(uri, DAYS).splitlines()))
    ]
    ours, cramped = by_run(site, SUMMARIES), cluster.cramped_hosts
    theirs = {key_of(row["raw_id"], row["started_at"]): row for row in json.loads(psql(uri, SUMMARIES))}
    for run in cluster.truth:
        key = key_of(run["raw_id"], run["start"])
        if key in ours and "destroyed_ms" not in run and not cramped.intersection(run["hosts"].split(",")):
            found += [
                f"run {run['raw_id']} of {run['start']}: {column} is {ours[key][column]}, but {value} in a calm run"
                for column, value in theirs[key].items()
                if ours[key][column] != value
            ]
    return found


def of_damaged_records(cluster):
    """Every damaged byte is set aside, and no other."""
    kept = [bytes.fromhex(row) for row in cluster.site.sql("SELECT encode(content, 'hex') FROM set_aside").split()]
    damaged = sorted(cluster.road.damaged, key=len, reverse=True)
    found = [
        f"a damaged record was not set aside: {piece[:40].hex()}"
        for piece in damaged
        if not any(piece in row for row in kept)
    ]
    for row in kept:
        rest = row
        for piece in damaged:
            rest = rest.replace(piece, b"")
        if rest:
            found.append(f"sound bytes were set aside: {rest[:40].hex()}")
    return found


def of_usage(cluster):
    """What `jobtally usage` says comes from sums that are kept ready, and those must have survived too."""
    owed, found = collections.Counter(), []
    for run in cluster.truth:
        begins, elapsed = int(key_of(run["raw_id"], run["start"])[1]), run["elapsed_seconds"]
        for midnight in range(begins - begins % DAY, begins + elapsed, DAY):
            seconds = min(begins + elapsed, midnight + DAY) - max(begins, midnight)
            day = datetime.fromtimestamp(midnight, UTC).date().isoformat()
            for span in (day, day[:7]):
                owed[run["user"], span] += run["charged_core_seconds"] * seconds // elapsed
    told = collections.Counter()
    for span in ("day", "month"):
        usage = cluster.site.json("usage", "--by", f"user,{span}")
        told.update({(row["user"], row[span]): round(row["charged_hours"] * 3600) for row in usage["rows"]})
        if usage["total"]["runs"] != len(cluster.truth):
            found.append(f"usage by {span} has {usage['total']['runs']} runs, not {len(cluster.truth)}")
    return found + [
        f"usage of {' in '.join(key)} is {told[key]} charged core-seconds, not {owed[key]}"
        for key in sorted({*owed, *told})
        if told[key] != owed[key]
    ]


def of_the_sanitizers(site):
    found = [path.read_text() for path in site.folder.glob("sanitizer.*")]
    logs = "".join(path.read_text(errors="replace") for path in site.folder.glob("*.log"))
    return found + [line for line in logs.splitlines() if "runtime error: " in line]


def of_the_audit(site):
    done = site.call("audit", "--format", "json", status=None)
    if done.returncode not in (0, 3):
        return [f"the audit failed: {done.stderr}"]
    audit = json.loads(done.stdout)
    found = [f"audit: {item['kind']}: {item['message']}" for item in audit["items"] if item["discrepancy"]]
    return found + [f"audit: {audit['pending_jobs']} jobs are pending"] * bool(audit["pending_jobs"])


def after_settling_again(cluster):
    """A run that was worked out before compaction says nothing of what compaction has kept."""
    site = cluster.site
    found = ["chunks are left uncompacted"] * (site.sql("SELECT count(*) FROM chunk") != "0")
    site.sql("INSERT INTO unsettled SELECT DISTINCT cluster, raw_id, owner, now() FROM run ON CONFLICT DO NOTHING")
    cluster.settle()
    return found + [f"from segments, {line}" for line in differences(site, cluster.truth, cluster.cramped_hosts)]


def problems_of(cluster):
    site = cluster.site
    note_gaps(cluster)
    missed = [f"offsets were missed: {row}" for row in site.sql("TABLE missed_offsets").splitlines()]
    found = differences(site, cluster.truth, cluster.cramped_hosts) + of_damaged_records(cluster)
    found += missed + of_usage(cluster) + of_the_audit(site)
    return found + after_settling_again(cluster) + against_a_calm_run(cluster) + of_the_sanitizers(site)
