"""Every route of `jobtally serve --routes` against every kind of identity."""

import json
import subprocess
from datetime import UTC, datetime

import pytest

from support.access import (
    ADMIN,
    COLLEAGUE,
    COLLEAGUES,
    COORDINATOR,
    JOBS,
    OWN,
    OWN_TOO,
    STRANGERS,
    USER,
    Caller,
    Job,
    bearer,
    open_door,
)
from support.stand_ins import account_for, row

MINE, THEIRS, QUARKS = {OWN, OWN_TOO}, {COLLEAGUES}, {OWN, OWN_TOO, COLLEAGUES}


def link(door, user):
    return door.command(user, "login").stdout


def ended(door, change):
    token = door.token("--admin")
    door.site.sql(f"UPDATE token SET {change} = now() WHERE hash = sha256('{token}')")
    return bearer(token)


# Each has how it is made, the jobs that it may see, and the routes on which it counts. On others it is a stranger.
API, PAGES, ALL, NOWHERE = {False}, {True}, {False, True}, set()
IDENTITIES = {
    "user by MUNGE": (lambda d: Caller(munge=USER), MINE, ALL),
    "colleague by MUNGE": (lambda d: Caller(munge=COLLEAGUE), THEIRS, ALL),
    "coordinator by MUNGE": (lambda d: Caller(munge=COORDINATOR), QUARKS, ALL),
    "admin by MUNGE": (lambda d: Caller(munge=ADMIN), JOBS, ALL),
    "root by MUNGE": (lambda d: Caller(munge="root"), set(), ALL),
    "user by socket": (lambda d: Caller(peer=USER), MINE, API),
    "colleague by socket": (lambda d: Caller(peer=COLLEAGUE), THEIRS, API),
    "admin by socket": (lambda d: Caller(peer=ADMIN), JOBS, API),
    "user by token": (lambda d: bearer(d.token("--user", USER)), MINE, ALL),
    "coordinator by token": (lambda d: bearer(d.token("--user", COORDINATOR)), QUARKS, ALL),
    "account by token": (lambda d: bearer(d.token("--account", "matter")), QUARKS, ALL),
    "admin by token": (lambda d: bearer(d.token("--admin")), JOBS, ALL),
    "admin's user token": (lambda d: bearer(d.token("--user", ADMIN)), set(), ALL),
    "admin for user": (lambda d: bearer(d.token("--admin"), USER), MINE, ALL),
    "portal for user": (lambda d: bearer(d.token("--portal"), USER), MINE, ALL),
    "portal for admin": (lambda d: bearer(d.token("--portal"), ADMIN), set(), ALL),
    "user by proxy": (lambda d: d.proxy(USER), MINE, ALL),
    "admin by proxy": (lambda d: d.proxy("carol"), JOBS, ALL),
    "user by session": (lambda d: d.session(link(d, USER)), MINE, PAGES),
    "admin by session": (lambda d: d.session(link(d, ADMIN)), JOBS, PAGES),
    "nobody": (lambda d: Caller(), set(), NOWHERE),
    "portal for nobody": (lambda d: bearer(d.token("--portal")), set(), NOWHERE),
    "user for admin": (lambda d: Caller({"Jobtally-User": ADMIN}, munge=USER), set(), NOWHERE),
    "revoked token": (lambda d: ended(d, "revoked_at"), set(), NOWHERE),
    "expired token": (lambda d: ended(d, "expires_at"), set(), NOWHERE),
    "proxy without secret": (lambda d: Caller({"X-Remote-User": "carol"}), set(), NOWHERE),
    "proxy with wrong secret": (
        lambda d: Caller(d.proxy("carol").headers | {"Jobtally-Proxy-Secret": "0" * 64}),
        set(),
        NOWHERE,
    ),
    "proxy on the socket": (lambda d: Caller({"X-Forwarded-For": "192.0.2.1"}, peer=ADMIN), set(), NOWHERE),
    "link as cookie": (
        lambda d: Caller({"Cookie": "jobtally_session=" + link(d, ADMIN).strip().split("=")[1]}),
        set(),
        NOWHERE,
    ),
}
# Past identifying, only the viewer counts; so one identity of each view also tries every format.
THOROUGH = {"user by token", "coordinator by token", "admin by token"}


@pytest.fixture(scope="module")
def door(root, make_site):
    with open_door(make_site) as door:
        door.routes = json.loads(door.site.call("serve", "--routes").stdout)
        yield door


def requests_about(route, job, thorough=True):
    """Paths and queries that ask the route about a job, its user or its account."""
    pair = f"{job.id},{OWN.id if job != OWN else OWN_TOO.id}"
    values = {"cluster": "lab", "id": job.id, "user": job.user, "account": job.account}
    path = route["path"].format(**values)  # a KeyError means that a new route needs a value here
    lists = {name: pair for name in ("id", "ids", "jobs") if name in route["parameters"]}
    named = [{name: values[name]} for name in ("user", "account") if name in route["parameters"]]
    if not thorough:
        named = [{key: value for one in named for key, value in one.items()}] if named else []
    queries = [lists | one for one in named]
    if job == OWN or lists or path != route["path"] or not named:
        queries.append(lists)
    period = {"period": "2026-03"} if route["browser"] and "period" in route["parameters"] else {}
    for query in (query | period for query in queries):  # or pages would sum up the last 30 days, which are empty
        yield path, query
        for name in route["formats"][1:] if thorough else ():
            if name != "pdf" or job == STRANGERS:
                yield path, query | {"format": name}


def words_of(reply):
    if reply.bytes.startswith(b"%PDF"):
        return subprocess.run(
            ["pdftotext", "-", "-"], input=reply.bytes, capture_output=True, check=True
        ).stdout.decode()
    return f"{reply.headers}{reply.text}"


def secrets_from(seen):
    def of(jobs):
        return {word for job in jobs for word in (*job.marks, job.user, job.account, f"grantof{job.account}")}

    return of(JOBS) - of(seen)


def is_refused(route, reply):
    return reply.status in (401, 403) or (route["browser"] and 'name="token"' in reply.text)


@pytest.mark.parametrize("identity", IDENTITIES)
def test_every_route_shows_an_identity_its_own_and_no_more(door, identity):
    make, seen, counts_on = IDENTITIES[identity]
    caller, hidden, found = make(door), secrets_from(seen), set()
    thorough = identity in THOROUGH
    # Signing out comes last, since it ends a session.
    for route in sorted(door.routes, key=lambda route: route["method"] != "GET"):
        known = route["browser"] in counts_on
        allowed = {"anyone": True, "any identity": known, "admins": known and seen == JOBS}[route["access"]]
        about = [OWN, COLLEAGUES, STRANGERS] if thorough else [OWN, STRANGERS] if allowed else [OWN]
        replies = []
        for path, query in {str(r): r for job in about for r in requests_about(route, job, thorough)}.values():
            replies.append(reply := door.request(caller, path, query, route["method"]))
            words, where = words_of(reply), f"{route['method']} {path} {query}: {reply.status}"
            assert reply.status < 500, where
            assert not {word for word in hidden if word in words and word not in f"{path}{query}"}, where
            assert allowed or is_refused(route, reply), where
            found |= {job for job in JOBS if f"name{job.word}" in words}
        if allowed and route["access"] != "anyone" and OWN in seen:
            shown = [reply.text for reply in replies if reply.status == 200 and not is_refused(route, reply)]
            assert any(not text.startswith("%PDF") and "No runs in this" not in text for text in shown), route
    assert found == seen


def test_the_secrets_are_there_to_be_found(door):
    admin = bearer(door.token("--admin"))
    asked = [
        request
        for route in door.routes
        if route["path"].startswith("/api/") and route["method"] == "GET" and route["access"] == "any identity"
        for job in JOBS
        for request in requests_about(route, job)
        if "format" not in request[1]
    ]
    words = "".join(door.request(admin, *request).text for request in asked)
    assert {word for word in secrets_from(set()) if word not in words} == set()


def test_only_these_routes_are_open_to_anyone(door):
    assert {route["path"] for route in door.routes if route["access"] == "anyone"} <= {
        "/healthz", "/readyz", "/metrics", "/api/v1/openapi.json", "/sign-in", "/sign-out", "/web.js",
    }  # fmt: skip


@pytest.mark.plain_build
def test_others_jobs_change_no_byte_of_any_reply(root, make_site):
    """This finds what no word gives away: a total, a count, or an error that differs from that for no job."""
    with open_door(make_site) as door:
        routes = [
            route
            for route in json.loads(door.site.call("serve", "--routes").stdout)
            if route["method"] == "GET" and route["access"] != "anyone"
        ]
        coming = [Job(5, STRANGERS.user, "lichens", "new"), Job(6, COLLEAGUE, "unfunded", "newer")]
        account_for(door.site, Job(7, USER, "unfunded", "old").store(door.site))
        asked = [
            request
            for route in routes
            for job in (OWN, *coming)
            for request in requests_about(route, job)
            if request[1].get("format") != "pdf"
        ]

        def replies(caller):
            return {
                str(request): (reply := door.request(caller, *request)).status and (reply.status, reply.text)
                for request in asked
            }

        # Balances depend on the day, so the site moves to a zone in which it is about noon.
        door.site.sql(f"UPDATE site SET timezone = 'Etc/GMT{datetime.now(UTC).hour - 12:+d}'")
        user = bearer(door.token("--user", USER))
        before = replies(user)
        twin = row(OWN.id, Cluster="elsewhere", User=STRANGERS.user, Account="lichens")
        account_for(door.site, twin, *(job.store(door.site) for job in coming))
        assert len(door.site.json("jobs")["jobs"]) == len(JOBS) + 4
        assert replies(user) == before
