"""The commands of docs/admins/backup.md, as they are printed there, between two servers."""

import json
import re
import subprocess
import textwrap
from urllib.parse import unquote

import pytest

from support import centre
from support.centre import JOBS
from support.fixtures import scratch_site
from support.records import Subject, drop
from support.site import GIB, ROOT, psql
from support.stand_ins import START, account_for, row

PAGE = (ROOT / "docs/admins/backup.md").read_text()
BACKUP, RESTORE, PRIVATE_BACKUP, PRIVATE_RESTORE = map(textwrap.dedent, re.findall(r"(?m)(?:^    .*\n)+", PAGE))


@pytest.fixture
def other(build):
    with scratch_site(build) as site:
        yield site


def follow(commands, site, folder):
    env = site.env | {"PATH": f"{site.build}/bin:{site.env['PATH']}"}
    env.pop("JOBTALLY_DATABASE", None)
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", commands], cwd=folder, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr


def private_uri(site):
    return site.json("local", "status")["uri"]


def start_server(site):
    """Borrows the private database's server. Returns the URI of its database `postgres`."""
    site.call("init")
    uri = private_uri(site)
    site.env |= {"PGHOST": unquote(uri.partition("host=")[2]), "PGUSER": "jobtally"}
    site.env["JOBTALLY_DATABASE"] = uri.replace("jobtally@/postgres", "keeper@/jobtally")
    return uri


def compact(site, *flags, **options):
    site.call("--compact", *flags, program="jobtally-ingest", **options)


def add_job(site, job):
    drop(site.spool, Subject(job, "n1").steady(START, 600, 1.5, GIB, cpus=2))
    account_for(site, row(job, seconds=600, cpus=2))


def fill(site):
    """With samples at each stage."""
    centre.fill(site)
    compact(site, "--full-detail", "0s")
    add_job(site, 8)
    compact(site)
    add_job(site, 9)
    assert site.sql("SELECT count(DISTINCT detailed_since IS NULL) FROM segment") == "2"
    assert site.sql("SELECT count(*) FROM unmerged_chunk") != "0"


def contents(site):
    lines = site.call("export").stdout.splitlines()
    reports = [site.json("job", job) for job in (*JOBS, 8, 9)]
    return list(map(json.loads, lines)), reports, site.json("usage", "--by", "user,day"), site.json("token", "list")


def assert_work_goes_on(site):
    hours = site.json("usage")["total"]["charged_hours"]
    add_job(site, 10)
    compact(site)
    assert site.sql("SELECT count(*) FROM chunk") == "0"
    assert [site.json("job", job)["cpu"]["used_seconds"] for job in (8, 9, 10)] == [900] * 3
    assert site.json("usage")["total"]["charged_hours"] == pytest.approx(hours + 2 / 6)
    site.call("audit")


def test_a_server_with_its_roles(bare, other):
    server = start_server(bare)
    psql(server, "CREATE ROLE keeper LOGIN; CREATE ROLE feeder LOGIN IN ROLE jobtally_ingest, jobtally_admin")
    psql(server, "CREATE DATABASE jobtally OWNER keeper")
    fill(bare)
    follow(BACKUP, bare, bare.folder)
    start_server(other)
    follow(RESTORE, other, bare.folder)
    assert contents(other) == contents(bare)
    other.env["JOBTALLY_DATABASE"] = other.env["JOBTALLY_DATABASE"].replace("keeper@", "feeder@")
    assert_work_goes_on(other)
    with pytest.raises(RuntimeError, match="permission denied"):
        other.sql("DELETE FROM token")


def test_the_private_database(bare, other):
    bare.call("init")
    bare.env["JOBTALLY_DATABASE"] = private_uri(bare)
    fill(bare)
    bare.call("local", "stop")
    follow(PRIVATE_BACKUP, bare, bare.folder)
    follow(PRIVATE_RESTORE, other, bare.folder)
    other.env["JOBTALLY_DATABASE"] = private_uri(other)
    assert contents(other) == contents(bare)
    assert_work_goes_on(other)


def test_init_closes_the_owners_functions_after_a_restore_without_rights(site):
    may = "SELECT bool_or(has_function_privilege('jobtally_read', oid, 'EXECUTE')) FROM pg_proc "
    may += "WHERE prosecdef AND pronamespace = 'jobtally'::regnamespace"
    site.sql("GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA jobtally TO PUBLIC")
    assert site.sql(may) == "t"
    site.call("init")
    assert site.sql(may) == "f"
