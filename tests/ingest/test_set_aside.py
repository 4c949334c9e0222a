"""Listing and replaying what was set aside.

A replay succeeds when a later release reads what an earlier one could not. With one release at hand, the tests mend
the kept bytes instead.
"""

import base64
import csv
import hashlib
import json
import os

import pytest

from support.imports import totals
from support.records import CPU, Subject, drop, envelope
from support.stand_ins import START, account_for, row

HOUR = 3600
AS_INGEST = {"PGOPTIONS": "-c role=jobtally_ingest"}


def listed(site):
    return site.json("set-aside", "list", env={"PGOPTIONS": "-c role=jobtally_admin"})["records"]


def replayed(site, *arguments, status=1):
    return site.json("set-aside", "replay", *arguments, status=status, env=AS_INGEST)["records"]


def outcomes(site, *arguments, **options):
    return [record["outcome"] for record in replayed(site, *arguments, **options)]


def content(site, record):
    (found,) = site.json("set-aside", "list", "--content", record["id"])["records"]
    return base64.b64decode(found["content_base64"])


def mend(site, wrong, right):
    (record,) = listed(site)
    kept = content(site, record)
    assert wrong in kept
    site.sql(f"UPDATE set_aside SET content = '\\x{kept.replace(wrong, right).hex()}'")


def test_a_list_is_safe_in_every_form(site):
    assert site.call("set-aside", "list").stdout == "Nothing is set aside.\n"
    hostile = b"\x1b]0;owned\x07\x9b\\ \xe2\x80\xae\n\0end"
    drop(site.spool, [hostile]).rename(site.spool / "=1+1\x1b[2J.jtr")
    drop(site.spool, [b"other"])
    site.ingest(status=1)
    record = next(record for record in listed(site) if "=1+1" in record["place"])
    assert (record["kind"], record["bytes"], record["reason"]) == ("records", len(hostile), "not a jobtally record")
    assert content(site, record) == hostile
    shown = site.call("set-aside", "list", "--content", record["id"][:8]).stdout
    assert shown == "\\x1b]0;owned\\x07\\x9b\\x5c \\xe2\\x80\\xae\n\\x00end\n"
    text = site.call("set-aside", "list").stdout + site.call("set-aside", "replay", status=1).stdout
    assert text.count(record["id"]) == 2
    assert "\x1b" not in text
    site.sql("UPDATE set_aside SET reason = '=1+1'")
    rows = list(csv.DictReader(site.call("set-aside", "list", "--format", "csv").stdout.splitlines()))
    assert [row["reason"] for row in rows] == ["'=1+1"] * 2
    assert "the oldest of 2" in site.call("set-aside", "list", "--limit", 1).stdout
    assert "has the id" in site.call("set-aside", "list", "--content", "%", status=1).stderr
    site.call("set-aside", "list", "--limit", "some", status=2)


def test_a_newer_collectors_record_is_kept_until_it_can_be_read(site):
    job = Subject(1, "n1")
    known = job.chunk([START, START + 100], {CPU: [0, 50 * 10**6], 4000: [7, 9]})
    newer, newest = envelope(known[9:-4], version=2), envelope(b"\x09 a new type")
    drop(site.spool, [job.event(START, cpus=1, new_key=[1]), newer + newest])
    account_for(site, row(1, seconds=100), status=1)
    site.sql("UPDATE set_aside SET reason = 'as it was'")
    (before,) = listed(site)
    assert content(site, before) == newer + newest
    assert outcomes(site) == ["refused"]
    assert listed(site) == [before | {"reason": "a record of version 2, type 1 needs a newer jobtally"}]
    assert site.json("job", 1)["cpu"]["used_seconds"] is None

    mend(site, newer, known)
    assert outcomes(site) == ["partly_stored"]
    assert site.json("job", 1)["cpu"]["used_seconds"] == 50
    assert [content(site, record) for record in listed(site)] == [newest]
    exported = [json.loads(line) for line in site.call("export").stdout.splitlines()]
    records = json.dumps([line for line in exported if line.get("type") == "record"])
    assert "new_key" in records
    assert "4000" in records


def test_a_replay_gives_a_users_file_no_more_say_unless_told_to(site, root):
    os.chown(drop(site.spool, Subject(1, "n1").steady(START, 100, cpus=1)), 65534, 65534)
    account_for(site, row(1, seconds=100), status=1)
    (again,) = replayed(site)
    assert (again["outcome"], again["owner"]) == ("refused", "nobody")
    assert "cannot come in a file of the user nobody" in again["reason"]
    assert outcomes(site, "--trust", "nobody", status=0) == ["stored"]
    assert (listed(site), site.json("job", 1)["cpu"]["used_seconds"]) == ([], 100)


def test_a_row_of_the_sacct_call_is_replayed(site):
    account_for(site, row(1, cpus=2, JobName="a|b\nc", Start="soon"), status=1)
    assert outcomes(site) == ["refused"]
    mend(site, b"soon", b"%d" % START)
    assert outcomes(site, status=0) == ["stored"]
    assert (totals(site), site.json("job", 1)["name"]) == ((1, 2 * HOUR, 0), "a|b\nc")
    account_for(site, row(2, Constraints="apu|cpu", Start="soon"), status=1)
    assert "where the constraints end" in replayed(site)[0]["reason"]


COLUMNS = "JobID,User,Start,End,NCPUS,NodeList,State"
SACCT = "7|alice|2026-03-10T17:00:00|2026-03-10T18:00:00|2|n[9-1]|COMPLETED\n"
JOBCOMP = (
    "JobId=7 UserId=alice(1) GroupId=users(1) Name=x JobState=COMPLETED Partition=batch TimeLimit=60 "
    "StartTime=2026-03-10T17:00:00 EndTime=2026-03-10T18:00:00 NodeList=n[9-1] NodeCnt=1 ProcCnt=2 WorkDir=/ \n"
)
MESSAGE = {"jobid": 7, "@start": "2026-03-10T08:00:00", "@end": "2026-03-10T09:00:00", "total_cpus": 2}
PBS = f"03/10/2026 18:00:00;E;7.srv;user=alice start={START} exec_vnode=(n1:ncpus=2) end=1x Exit_status=0\n"
SWF = f"; UnixStartTime: {START - 60}\n7 60 0 {HOUR} 999999999 -1 -1 2 -1 -1 1 1 1 1 1 1 -1 -1\n"
HOSTS = (b"n[9-1]", b"n1")


@pytest.mark.parametrize(
    ("text", "flags", "mending"),
    [
        (COLUMNS.replace(",", "|") + "\n" + SACCT, [], HOSTS),
        (SACCT, ["--columns", COLUMNS], HOSTS),
        (JOBCOMP, [], HOSTS),
        (json.dumps(MESSAGE | {"nodes": "n[9-1]", "state": "COMPLETED"}), [], HOSTS),
        (PBS, [], (b"end=1x", b"end=%d" % (START + HOUR))),
        (SWF, [], (b"999999999", b"2")),
    ],
    ids=["sacct", "columns", "jobcomp", "message", "pbs", "swf"],
)
def test_a_schedulers_record_is_replayed_as_it_was_first_read(site, text, flags, mending):
    site.call("import", "--cluster", "east", "--timezone", "Asia/Tokyo", *flags, "-", input=text, status=1)
    (record,) = listed(site)
    assert (record["kind"], outcomes(site)) == ("scheduler", ["refused"])
    mend(site, *mending)
    assert outcomes(site, record["id"], record["id"], status=0) == ["stored"]
    (job,) = site.json("jobs")["jobs"]
    assert (job["cluster"], job["start"], job["charge"]["charged_hours"]) == ("east", "2026-03-10T08:00:00Z", 2)
    assert listed(site) == []
    site.call("audit")


def test_a_line_of_an_export_is_replayed_only_by_name(site, make_site):
    with make_site() as other:
        account_for(other, row(1, cpus=2))
        export = other.call("export").stdout
    site.call("import", "--facts-only", "-", input=export.replace('"n1"', '"n[9-1]"'), status=1)
    (record,) = listed(site)
    assert outcomes(site, record["id"]) == ["refused"]
    mend(site, *HOSTS)
    assert outcomes(site) == ["not_replayable"]
    assert outcomes(site, record["id"], status=0) == ["stored"]
    assert totals(site) == (1, 2 * HOUR, 0)


def test_what_cannot_be_trusted_alone_or_was_not_kept_is_not_replayed(site):
    good = SACCT.replace("n[9-1]", "n1")
    forged = good + good.replace("7|", "8|") + good.replace("7|alice", "7.0|")  # 8 could be part of 7's name
    site.call("import", "--columns", COLUMNS, "-", input=forged, status=1)
    scripts = [f'{{"jobid": {job}, "script": "secret", }}' for job in (1, 2)]
    for script in scripts:  # at the same place
        site.call("import", "-", input=script, status=1)
    before = listed(site)
    assert [record["kind"] for record in before] == ["fragment", "withheld", "withheld"]
    for record, script in zip(before[1:], scripts, strict=True):
        digest = hashlib.sha256(script.encode()).hexdigest()
        assert content(site, record).decode() == f"withheld: sha256 {digest} standard input:1"
    again = replayed(site)
    assert [record["outcome"] for record in again] == ["not_replayable"] * 3
    assert "only its place and at most a hash were kept" in again[1]["reason"]
    assert (listed(site), totals(site)) == (before, (1, 2 * HOUR, 0))

    site.call("set-aside", "replay", "--discard", status=2)
    site.call("set-aside", "replay", "--discard", before[0]["id"], "0" * 16, status=1)
    assert outcomes(site, "--discard", before[1]["id"], status=0) == ["discarded"]
    assert listed(site) == [before[0], before[2]]
