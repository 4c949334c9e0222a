"""A departed user's name leaves the whole database, stays out of it, and takes no hour with it."""

import base64
import hashlib
import json
import re
import subprocess
import time

import pytest

from support import centre
from support.centre import HOUR, as_role
from support.locks import blocking
from support.records import Subject, drop, envelope
from support.site import GIB, wait_for
from support.stand_ins import START, account_for, row

NAME, UID = "quillon", 7654321
COLUMNS = ("JobID", "Cluster", "User", "JobName", "Account", "Partition", "Submit", "Start", "End", "State")
COLUMNS += ("NCPUS", "NodeList")
THEIRS = [
    row(20, seconds=600, cpus=4, User=NAME, JobName="Quillon_sim"),
    row(21, cpus=2, User=NAME, JobName="/home/quillon/myquillonrun.sh"),
    row(22, cpus=8, User=UID, JobName="quillon"),  # as sacct has it once the account is gone
    row(23, seconds=600, cpus=2, User=NAME, NodeList="n3"),
    row(24, cpus=16),  # corrected to be theirs
]
BROKEN = row(25, User=NAME, NCPUS="many")
NEWER = envelope(b'\x02{"uid":%d}' % UID, version=200)


def sacct_text(*rows):
    return "".join("|".join(map(str, line)) + "\n" for line in [COLUMNS, *([r[c] for c in COLUMNS] for r in rows)])


def node_records():
    facts = {"cpus": 4, "cores": 4, "programs": "quillon_md,srun", "later_path": "/u/quillon", "later_count": 5}
    return [
        *Subject(20, "n1").steady(START, 600, 0.1, GIB, user=NAME, uid=UID, **facts),
        *Subject(23, "n3").steady(START, 600, 1, GIB, cpus=2, programs="quillon_md"),  # it names nobody
    ]


def self_run():
    """As an export, which is how a file of any owner can come in without root."""
    own = Subject("own", "n1", "local", own=True)
    records = own.steady(START, 900, 0.1, cpus=4, exit_code=0, name="quillon.py")
    lines = [{"jobtally_export": 1}]
    lines += [{"type": "record", "data": {"owner": NAME, "bytes": base64.b64encode(r).decode()}} for r in records]
    return "".join(json.dumps(line) + "\n" for line in [*lines, {"type": "end", "data": {"lines": len(lines) + 1}}])


def deliver(site):
    """Everything about the user, by every way in."""
    site.call("import", "-", input=sacct_text(*THEIRS, BROKEN), status=1)
    site.call("import", site.write("quillon.txt", sacct_text(row(26, NodeList="n[1-999999]"))), status=1)
    site.call("import", "-", input=self_run())
    drop(site.spool, [*node_records(), NEWER])
    account_for(site, *THEIRS, status=None)


def fill(site):
    centre.fill(site)
    deliver(site)
    for command in (
        ("allocation", "correct", 24, "--user", NAME, "--reason", "run for Quillon"),
        ("allocation", "refund", 21, "--hours", 1, "--reason", "quillon's node failed"),
        ("allocation", "grant", "optics", "--hours", 9, "--period", "2027", "--reason", "asked by quillon"),
        ("allocation", "revoke", 3, "--reason", "quillon left"),
        ("allocation", "account", "biology", "--members", f"bob,{NAME}", "--coordinators", NAME),
        ("token", "create", "--name", "quillon-laptop", "--user", NAME),
    ):
        site.call(*command)
    site.sql(f"INSERT INTO sign_in VALUES ('x', false, 'person', '{NAME}', NULL, 'infinity')")
    site.sql(f"INSERT INTO rate_version SELECT 3, '2100-01-01', text, now(), '{NAME}' FROM rate_version LIMIT 1")
    site.call("--compact", program="jobtally-ingest")


def traces(site):
    """The tables of a whole dump that have the name or the uid, as text or in bytes."""
    dump = subprocess.run(["pg_dump", site.env["JOBTALLY_DATABASE"]], capture_output=True, check=True).stdout
    dump = re.sub(rb"\\\\x([0-9a-f]+)", lambda found: b" " + bytes.fromhex(found[1].decode()), dump)
    pattern = re.compile(rb"(?i)%s|(?<![0-9a-f.])%d(?![0-9a-f])" % (NAME.encode(), UID))
    return {part.split()[0].decode() for part in dump.split(b"\nCOPY jobtally.") if pattern.search(part)}


def books(site):
    return [
        site.sql("SELECT id, posted_at, day, account, charged_us FROM ledger ORDER BY id"),
        site.json("usage", "--by", "account,cluster,class,day"),
        site.json("usage", "--period", "2026")["total"],
        site.json("allocation", "statement", "physics", "--period", "2026-03", "--as-of", "2200-01-01")["total"],
    ]


def hours_by_user(site):
    return {line["user"]: line["charged_hours"] for line in site.json("usage", "--by", "user")["rows"]}


def facts(site):
    queries = ["said::text FROM statement", "record FROM event", "content FROM set_aside", "owner FROM observation"]
    return [site.sql(f"SELECT {query} ORDER BY 1") for query in queries]


def pseudonymise(site, *flags, **options):
    return site.json("pseudonymise", NAME, "--yes", *flags, **options)["pseudonym"]


@pytest.fixture(scope="module")
def departed(make_site):
    with make_site() as site:
        fill(site)
        site.traces, site.books, site.hours = traces(site), books(site), hours_by_user(site)
        site.old_export = site.write("old.jsonl", site.call("export").stdout)
        site.pseudonym = pseudonymise(site, "--uid", UID)
        yield site


def test_the_name_and_the_uid_are_in_no_table(departed):
    assert departed.traces >= {
        *("statement", "event", "observation", "set_aside", "run", "run_nodes", "run_day", "ledger", "allocation"),
        *("revocation", "account_change", "rate_version", "token", "sign_in"),
    }
    assert traces(departed) == set()


def test_every_total_is_unchanged_and_the_audit_is_clean(departed):
    assert books(departed) == departed.books
    hours = hours_by_user(departed)
    assert hours.pop(departed.pseudonym) == pytest.approx(4 / 6 + 2 + 8 + 2 / 6 + 16 + 4 / 4)
    assert hours == {user: sum for user, sum in departed.hours.items() if user not in (NAME, str(UID))}
    departed.call("audit")
    found = departed.json("audit", "--against", "-", input=sacct_text(*THEIRS), status=None)["items"]
    assert {item["kind"] for item in found if item["discrepancy"]} <= {"missing_in_dump"}
    with pytest.raises(RuntimeError, match="append-only"):
        departed.sql("UPDATE ledger SET reason = reason")


def test_what_is_not_the_name_stays(departed):
    job = departed.json("job", 20)
    assert (job["name"], job["cpu"]["used_seconds"]) == (f"{departed.pseudonym}_sim", 60)
    assert departed.json("job", "own")["cpu"]["used_seconds"] == 90
    assert '"later_count":5' in departed.call("export").stdout
    assert departed.sql("SELECT name FROM valid_tokens()") == "portal"
    kinds = sorted(record["kind"] for record in departed.json("set-aside", "list")["records"])
    assert kinds == ["scheduler", "withheld", "withheld"]  # the first had the name only in its place


def test_the_same_records_again_change_nothing(departed):
    before = facts(departed)
    deliver(departed)
    departed.call("import", "--facts-only", departed.old_export, status=None)
    assert "history of its own" in departed.call("import", departed.old_export, status=1).stderr
    assert (traces(departed), facts(departed), books(departed)) == (set(), before, departed.books)


def test_an_export_carries_the_result_and_keeps_the_name_out(departed, site):
    site.call("import", "-", input=departed.call("export").stdout)
    deliver(site)
    assert (traces(site), facts(site), books(site)) == (set(), facts(departed), departed.books)
    site.call("audit")
    assert hashlib.sha256(NAME.encode()).hexdigest() not in departed.call("export", "--cluster", "lab").stdout


def test_an_old_job_that_comes_late_is_theirs_but_a_new_holder_of_the_name_is_not(site):
    site.call("import", "-", input=sacct_text(THEIRS[1]))
    first = pseudonymise(site)
    now = int(time.time()) + 1
    an_hour_in_a_second = row(31, now, 1, cpus=3600, User=NAME, NNodes=100, NodeList="n[1-100]")
    later = sacct_text(row(30, cpus=3, User=NAME, JobName=NAME), an_hour_in_a_second)
    site.call("import", "-", input=later, env=as_role("ingest"))
    assert hours_by_user(site) == {first: 2 + 3, NAME: 1}
    wait_for(lambda: time.time() > now + 1, "that job's end")
    second = pseudonymise(site)
    site.call("import", "-", input=later)
    assert (hours_by_user(site), traces(site)) == ({first: 2 + 3, second: 1}, set())


def test_records_that_arrive_meanwhile_wait_and_are_renamed(site):
    site.call("import", "-", input=sacct_text(*THEIRS[:2], THEIRS[3]))
    ingest = site.start("jobtally-ingest", "--spool", site.spool)
    drop(site.spool, Subject(1, "n1").steady(START, 100, cpus=1))
    wait_for(lambda: site.job_if(1), "ingest to start")
    with blocking(site, "token") as wait_until_stuck:
        renaming = site.start("jobtally", "pseudonymise", NAME, "--yes")
        wait_until_stuck()
        drop(site.spool, node_records())
        stuck = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'pseudonym'::regclass"
        wait_for(lambda: site.sql(stuck) != "0", "ingest to wait")
    assert renaming.process.wait(120) == 0, renaming.log
    wait_for(lambda: site.job_if(20, lambda job: job["cpu"]["used_seconds"] == 60), "the samples")
    ingest.stop()
    assert traces(site) == set()


def test_names_that_charges_depend_on_or_that_are_others_stay_and_are_listed(site):
    rows = [row(1, User=NAME, Account="quillon_lab"), row(2, JobName="for quillon"), row(3, User="quillona")]
    site.call("import", "-", input=sacct_text(*rows))
    outcome = site.json("pseudonymise", NAME, "--yes")
    assert outcome["left"] == [
        {"kind": "account", "name": "quillon_lab"},
        {"kind": "job name", "name": "for quillon"},
    ]
    assert hours_by_user(site) == {outcome["pseudonym"]: 1, "alice": 1, "quillona": 1}


def test_users_whose_names_hold_the_name_keep_their_tokens_sign_ins_and_mentions(site):
    site.call("import", "-", input=sacct_text(THEIRS[1], row(1, User="a_quillon")))
    site.call("token", "create", "--name", "quillon.smith", "--user", "quillon.smith")
    site.sql("INSERT INTO sign_in VALUES ('x', false, 'person', 'quillon-x', NULL, 'infinity')")
    reason = "for quillon.smith, a_quillon and {}."
    site.call("allocation", "grant", "optics", "--hours", 9, "--period", "2027", "--reason", reason.format(NAME))
    pseudonym = pseudonymise(site)
    assert site.sql("SELECT reason FROM allocation") == reason.format(pseudonym)
    assert site.sql("SELECT name, sign_in.subject FROM valid_tokens(), sign_in") == "quillon.smith|quillon-x"


def test_refusals_change_nothing(site):
    # Two records of one run that tie in all but the job's name, which decides between them.
    tie = [row(1, User="zed", JobName="zed", cpus=1), row(1, User="zed", JobName="m", cpus=2)]
    site.call("import", "-", input=sacct_text(THEIRS[1], *tie), status=1)
    site.call("set-aside", "replay", "--force", site.json("set-aside", "list")["records"][0]["id"])
    account_for(site, row(2, int(time.time()) - HOUR, State="RUNNING", User="busy"))
    before = facts(site), books(site)
    preview = site.call("pseudonymise", NAME, status=1)
    assert re.search(r" 1  runs\n", preview.stdout)
    assert "add --yes" in preview.stderr
    for arguments, status, message, env in (
        ([NAME], 1, "only the owner of the schema", as_role("admin")),
        (["nobody-at-all"], 1, 'knows no user "nobody-at-all"', None),
        (["busy"], 1, "job 2 of this user is still running", None),
        (["zed"], 1, "the ledger would get new entries", None),
        ([NAME, "--uid", "1x"], 2, "is not a user's number", None),
        (["a b"], 2, "without spaces", None),
    ):
        assert message in site.call("pseudonymise", *arguments, "--yes", status=status, env=env).stderr
    assert ((facts(site), books(site)), site.sql("TABLE pseudonym")) == (before, "")
