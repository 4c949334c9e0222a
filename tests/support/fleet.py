"""The fleet simulator of tests/fleet, and a comparison of a database with its truth."""

import json
import subprocess
from datetime import datetime

from support.site import ROOT

RATES = ROOT / "tests/fleet/rates.ini"
# The database's column, and the truth's key.
TOTALS = {
    "cpu_used_us": "cpu_us",
    "io_read_bytes": "read_bytes",
    "io_write_bytes": "write_bytes",
    "energy_mj": "energy_mj",
    "memory_node_peak_bytes": "node_peak_bytes",
}
RUNS = """
    SELECT coalesce(json_agg(found), '[]') FROM (
        SELECT v.*, round(v.cpu_used_seconds * 1e6) AS cpu_used_us, round(v.energy_joules * 1e3) AS energy_mj,
               round(v.charged_hours * 3600) AS charged_core_seconds
        FROM jobtally_views.runs v WHERE cluster = 'fleet') found"""
BOOKED = """
    SELECT coalesce(json_agg(booked), '[]') FROM (
        SELECT raw_id, started_at, sum(charged_us) AS charged_us FROM ledger WHERE cluster = 'fleet' GROUP BY 1, 2
        HAVING sum(charged_us) <> 0) booked"""


class Fleet:
    """One plan. Options are the simulator's flags, with _ for -."""

    def __init__(self, site, **options):
        self.site = site
        self.options = options

    def command(self, **more):
        flags = [
            f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}")
            for key, value in (self.options | more).items()
        ]
        return [self.site.build / "tools/fleet", *flags]

    def play(self, **more):
        """Returns the simulator's counts."""
        done = subprocess.run(self.command(**more), env=self.site.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def truth(self, **more):
        self.play(truth=self.site.folder / "truth.jsonl", **more)
        return [json.loads(line) for line in (self.site.folder / "truth.jsonl").read_text().splitlines()]


def key_of(raw_id, start):
    return raw_id, datetime.fromisoformat(start).timestamp()


def by_run(site, query):
    return {key_of(row["raw_id"], row["started_at"]): row for row in json.loads(site.sql(query))}


def allowed_ranges(true, thinned):
    """The least and the most that each measured column may be."""
    hosts, sent = true["hosts"].split(","), true["sent"]
    ranges = {column: (sent[key], sent[key]) for column, key in TOTALS.items()}
    ranges["memory_peak_bytes"] = (sent["node_peak_bytes"], sent["summed_peak_bytes"])
    if "destroyed_ms" in true:  # the peak may have been in the gap
        ranges["memory_node_peak_bytes"] = (1, sent["node_peak_bytes"])
        ranges["memory_peak_bytes"] = (1, sent["summed_peak_bytes"])
    load = sent["gpu_utilization"] or 0
    ranges["gpu_utilization"] = (load - 1e-6, load + 1e-6)  # it is stored in millionths
    held_ms = true["elapsed_seconds"] * 1000 * len(hosts)
    covered = 1 - (true["unsent_ms"] + true.get("destroyed_ms", 0)) / held_ms
    # A wrong clock moves samples past the run's edge, together with the second in which a cgroup comes or goes.
    doubt = (true["clock_errors_ms"] and true["clock_errors_ms"] + 1000 * len(hosts)) / held_ms + 1e-9
    ranges["coverage"] = (0 if thinned.intersection(hosts) else covered - doubt, covered + doubt)
    return ranges


def differences(site, truth, thinned=frozenset()):
    """Sentences on all that is not as the truth has it. Hosts in `thinned` may have lost detail, but no totals."""
    runs, booked, found = by_run(site, RUNS), by_run(site, BOOKED), []
    for true in truth:
        key, name = key_of(true["raw_id"], true["start"]), f"run {true['raw_id']} of {true['start']}"
        run, entry = runs.pop(key, None), booked.pop(key, {"charged_us": 0})
        if not run:
            found.append(f"{name} is missing")
            continue
        run["ledger_us"] = entry["charged_us"]
        exact = {column: true[column] for column in ("account", "state", "elapsed_seconds", "charged_core_seconds")}
        exact |= {"user_name": true["user"], "allocated_cpus": true["cpus"], "provisional": False}
        exact["ledger_us"] = true["charged_core_seconds"] * 10**6
        found += [
            f"{name}: {column} is {run[column]}, not {value}"
            for column, value in exact.items()
            if run[column] != value
        ]
        for column, (least, most) in allowed_ranges(true, thinned).items():
            if not least <= (run[column] or 0) <= most:
                found.append(f"{name}: {column} is {run[column]}, not {least} to {most}")
    found += [f"run {raw_id} at {start} never was" for raw_id, start in runs]
    return found + [f"run {raw_id} at {start} never was, but is charged" for raw_id, start in booked]
