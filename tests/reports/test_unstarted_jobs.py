"""Jobs that ended while they were pending: asked for by id, in lists, and in the audit."""

from urllib.parse import quote

import pytest

from support.centre import as_role
from support.web import Server

HEAD = "JobID|JobIDRaw|JobName|User|Account|Partition|Submit|Start|End|NCPUS|NodeList|State"


def line(job_id, raw_id, user, submit, start, end, state):
    """Times are days and hours of March 2025."""
    times = [f"2025-03-{time}:00:00" if time else "None" for time in (submit, start, end)]
    hosts = "n1" if start else "None assigned"
    return "|".join([job_id, raw_id, "sim", user, f"{user}-lab", "cpu", *times, "2", hosts, state])


HISTORY = [
    line("58", "58", "ann", "03T09", None, "05T12", "CANCELLED by 1001"),
    line("59", "59", "ann", "03T10", None, "03T11", "DEADLINE"),
    line("60", "60", "ann", "03T10", "03T10", "03T11", "REQUEUED"),
    line("60", "60", "ann", "03T11", None, "03T13", "CANCELLED by 1001"),
    line("61", "61", "ann", "03T11", "03T11", "03T14", "CANCELLED by 1001"),
    line("70_1", "71", "bob", "03T12", "03T12", "03T13", "COMPLETED"),
    line("70_2", "72", "bob", "03T12", "03T12", "03T13", "COMPLETED"),
    line("70_[3-9,20-30:2%4]", "70", "bob", "03T12", None, "03T14", "CANCELLED by 1002"),
    line("80_[1-5]", "80", "bob", "03T13", None, "03T14", "CANCELLED by 1002"),
]
RANGE = "70_[3-9,20-30:2]"


def load(site, lines):
    path = site.write("history.txt", "\n".join([HEAD, *lines, ""]))
    site.call("import", path, "--cluster", "lab", env=as_role("ingest"))


@pytest.fixture(scope="module")
def filled(make_site):
    with make_site() as site:
        load(site, HISTORY)
        yield site


def listed(site, *flags):
    """Through pages of two."""
    ids, more = [], []
    while more is not None:
        page = site.json("jobs", *flags, "--limit", 2, *more)
        ids += [job["job_id"] for job in page["jobs"]]
        more = page["next_cursor"] and ["--cursor", page["next_cursor"]]
    return ids


def test_a_job_that_never_started_has_the_keys_of_any_job_but_no_run(filled):
    job = filled.json("job", 58)
    assert job.keys() == filled.json("job", 61).keys()
    assert (job["state"], job["user"], job["start"], job["runs"], job["nodes"]) == (
        "cancelled",
        "ann",
        None,
        [],
        [],
    )
    assert (job["submit"], job["end"]) == ("2025-03-03T09:00:00Z", "2025-03-05T12:00:00Z")
    assert (job["elapsed_seconds"], job["charge"]["charged_hours"], job["charge"]["weight"]) == (0, 0, None)
    assert (job["allocated"]["cpus"], job["cpu"]["efficiency"]) == (None, None)
    text = filled.call("job", 58).stdout
    assert "never started" in text
    assert "from 2025-03-03 09:00 UTC until 2025-03-05 12:00 UTC" in text
    assert "Held" not in text
    assert "58 is not ranked: it never started" in filled.call("compare", 58, 61).stdout
    total = filled.json("usage")["total"]
    assert (total["runs"], total["charged_hours"]) == (4, 2 * (1 + 3 + 1 + 1))


def test_an_unknown_job_may_still_be_queued(filled):
    assert "may still be queued" in filled.call("job", 57, status=1).stderr
    server = Server(filled, role="serve")
    reply = server.request("/api/v1/jobs/lab/57", server.admin)
    server.daemon.stop()
    assert (reply.status, "may still be queued" in reply.text) == (404, True)


def test_a_requeued_job_that_is_cancelled_while_it_waits_keeps_its_run(filled):
    job = filled.json("job", 60)
    assert (job["state"], job["start"], job["end"]) == ("cancelled", "2025-03-03T10:00:00Z", "2025-03-03T13:00:00Z")
    assert [(run["state"], run["end"], run["notes"]) for run in job["runs"]] == [
        ("requeued", "2025-03-03T11:00:00Z", [])
    ]
    assert job["charge"]["charged_hours"] == 2
    assert listed(filled, "--state", "requeued") == []


def test_pending_tasks_are_found_by_their_array_their_range_and_their_own_id(filled):
    array = filled.json("job", 70)
    assert [run["job_id"] for run in array["runs"]] == ["70_1", "70_2"]
    assert f"{RANGE} (cancelled)" in array["notes"][-1]
    for typed, shown in [("70_3", RANGE), ("70_22", RANGE), (RANGE, RANGE), ("80", "80_[1-5]")]:
        job = filled.json("job", typed)
        assert (job["job_id"], job["start"]) == (shown, None)
    assert filled.json("job", "70_2")["notes"] == []
    assert "there is no job 70_21" in filled.call("job", "70_21", status=1).stderr


def test_they_are_listed_only_with_their_state(filled):
    assert listed(filled) == ["70_2", "70_1", "61", "60"]
    assert listed(filled, "--state", "deadline") == ["59"]
    cancelled = ["--state", "cancelled"]
    assert listed(filled, *cancelled) == ["80_[1-5]", RANGE, "61", "60", "58"]
    assert listed(filled, *cancelled, "--sort", "elapsed", "--order", "asc") == [
        "60",
        "61",
        "58",
        RANGE,
        "80_[1-5]",
    ]
    assert listed(filled, *cancelled, "--from", "2025-03-05") == ["58"]
    assert listed(filled, *cancelled, "--from", "2025-03-06") == []
    assert listed(filled, *cancelled, "--search", "70", "--account", "bob-lab") == [RANGE]


def test_only_their_viewers_see_them_in_any_form(filled):
    server = Server(filled, role="serve")
    ann, bob = (server.token(user, "--user", user) for user in ("ann", "bob"))
    assert [job["job_id"] for job in server.json("/api/v1/jobs?state=cancelled", ann)["jobs"]] == ["61", "60", "58"]
    for path in ("/api/v1/jobs/lab/{}", "/api/v1/jobs/lab/{}/series", "/jobs/lab/{}", "/jobs/lab/{}?format=pdf"):
        assert [server.request(path.format(quote(RANGE)), token).status for token in (ann, bob)] == [404, 200]
    assert "80_[1-5]" in server.request("/?state=cancelled", bob).text
    server.daemon.stop()


def test_a_reused_id_means_the_later_job_whichever_started(site):
    load(site, [line("5", "5", "ann", "01T09", None, "01T10", "CANCELLED")])
    load(site, [line("5", "5", "bob", "10T09", "10T09", "10T10", "COMPLETED")])
    assert site.json("job", 5)["user"] == "bob"
    load(site, [line("5", "5", "cat", "20T09", None, "20T10", "CANCELLED")])
    users = [site.json("job", 5, "--at", f"2025-03-{day}")["user"] for day in ("05", "15", "25")]
    assert users == ["ann", "bob", "cat"]
    assert listed(site, "--state", "cancelled") == ["5", "5"]
    site.call("audit")


def test_pending_tasks_that_are_logged_as_a_plain_job_stay_with_their_array(site):
    task = line("16_1", "17", "ann", "01T09", "01T09", "01T10", "COMPLETED")
    load(site, [task, line("16", "16", "ann", "01T10", None, "01T11", "CANCELLED")])
    job = site.json("job", 16)
    assert [run["job_id"] for run in job["runs"]] == ["16_1"]
    assert "16 (cancelled)" in job["notes"][-1]


def test_a_pseudonym_replaces_the_name_in_them(site):
    load(site, HISTORY[:2])
    site.call("pseudonymise", "ann", "--yes")
    assert site.json("job", 58)["user"] != "ann"
    assert listed(site, "--state", "cancelled") == ["58"]
    assert listed(site, "--state", "cancelled", "--user", "ann") == []


@pytest.mark.parametrize(
    ("damage", "count"),
    [
        ("DELETE FROM job WHERE raw_id = '58'", 1),
        ("DELETE FROM unstarted", 5),
        ("UPDATE unstarted SET account = NULL WHERE raw_id = '70'", 1),
        ("UPDATE job SET state = 'requeued' WHERE raw_id = '60'", 1),
    ],
)
def test_the_audit_finds_their_wrong_rows(site, damage, count):
    load(site, HISTORY)
    site.call("audit")
    site.sql(damage)
    [item] = site.json("audit", status=3)["items"]
    assert f"{count} of the kept rows of jobs, from 2025-03-03 to 2025-03-03" in item["message"]
    site.call(*item["message"].split("run: jobtally ")[1].split())
    site.call("audit")
