"""Stopping a program at a known point, by holding what it needs."""

import os
import subprocess
from contextlib import contextmanager

from support.site import wait_for


@contextmanager
def blocking(site, table):
    """Holds a table, and gives a function that waits until someone is stuck on it in mid-transaction."""
    with subprocess.Popen(
        ["psql", "-XAtq", site.env["JOBTALLY_DATABASE"]], stdin=-1, stdout=-1, text=True
    ) as holder:
        print(f"BEGIN; LOCK jobtally.{table} IN SHARE MODE; SELECT 'held';", file=holder.stdin, flush=True)
        assert holder.stdout.readline() == "held\n"
        stuck = f"SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = '{table}'::regclass"
        yield lambda: wait_for(lambda: site.sql(stuck) != "0", f"ingest to reach {table}")


def wait_until_blocked(site, count):
    query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    wait_for(lambda: int(site.sql(query)) >= count, f"{count} to wait for a lock")


@contextmanager
def holding(site, statement):
    """Another connection has run the statement, and commits when the block ends."""
    command = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", site.env["JOBTALLY_DATABASE"]]
    env = {"PATH": os.environ["PATH"], "PGOPTIONS": "-c search_path=jobtally"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env) as other:
        print(f"BEGIN; {statement}; SELECT 'held';", file=other.stdin, flush=True)
        assert other.stdout.readline() == "held\n"
        yield
        other.communicate("COMMIT;")
    assert other.returncode == 0


@contextmanager
def locked(site, table):
    """Makes every query of a table as heavy as we like. Gives a function that counts those that are held up."""
    hold = f"BEGIN; LOCK jobtally.{table}; SELECT pg_sleep(3600)"
    site.spawn("psql", site.env["JOBTALLY_DATABASE"], "-c", hold)
    here = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    locks = f"FROM pg_locks WHERE {here} AND relation = '{table}'::regclass"
    holder = wait_for(
        lambda: site.sql(f"SELECT pid {locks} AND granted AND mode = 'AccessExclusiveLock'"), "the lock"
    )
    try:
        yield lambda: int(site.sql(f"SELECT count(*) {locks} AND NOT granted"))
    finally:
        site.sql(f"SELECT pg_terminate_backend({holder})")
