"""Stopping a program at a known point, by holding what it needs."""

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
