"""`jobtally doctor` where slurmdbd hides other users' jobs: sacct then prints no rows, and no error."""

import time

import pytest

from support.doctor import assert_fails, assert_is, configure, examine
from support.records import Subject, drop
from support.stand_ins import Sacct, put, row

HOUR = 3600


@pytest.fixture
def sacct(site):
    sacct = Sacct(site.folder)
    configure(site, "ingest.conf", f"sacct = {sacct.program}")
    return sacct


def test_jobs_that_collectors_saw_and_sacct_never_showed(site, sacct):
    now = int(time.time())
    drop(site.spool, Subject(4, "n1").steady(now - 90, 30, user="alice"))
    site.ingest()
    assert_is(examine(site)["sacct"], "ok")  # its record may yet come
    drop(site.spool, Subject(5, "n1").steady(now - 2 * HOUR, 30, user="alice"))
    sacct.set(row(6, now - HOUR, 60, User="bob"))  # of an account that the caller coordinates
    site.ingest()
    assert_fails(examine(site)["sacct"], "hide other users' jobs on lab", ": 1, such as 5", "PrivateData=jobs")
    sacct.set(row(5, now - 2 * HOUR, 30))
    site.ingest()
    assert_is(examine(site)["sacct"], "ok")


def test_private_jobs_in_slurms_files_until_sacct_shows_one(site, sacct):
    etc = site.folder / "etc"
    site.env["SLURM_CONF"] = str(etc / "slurm.conf")
    put(etc / "slurm.conf", "ClusterName=lab\nPrivateData=jobs")
    sacct.set(row(1, int(time.time()) - HOUR, 60, User="jobtally-ingest"))
    site.ingest()
    assert_is(examine(site)["sacct"], "unknown", "keeps jobs private")
    put(etc / "slurmdbd.conf", "PrivateData=usage")
    assert_is(examine(site)["sacct"], "ok")
    put(etc / "slurmdbd.conf", "PrivateData=accounts,Jobs")
    assert_fails(examine(site)["sacct"], "keeps jobs private", "adminlevel=operator")
    sacct.set(row(2, int(time.time()) - HOUR, 60))
    site.ingest()
    assert_is(examine(site)["sacct"], "ok")
