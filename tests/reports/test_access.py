"""Identities, sign-ins and the rule of who sees what. test_access_matrix.py tries them on every route."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest

from support.access import ADMIN, COLLEAGUE, COORDINATOR, USER, Caller, Munge, bearer, open_door
from support.records import Subject, drop
from support.site import ROOT, wait_for
from support.stand_ins import START, account_for, row
from support.web import Server

JOBS = "/api/v1/jobs"


@pytest.fixture(scope="module")
def door(root, make_site):
    with open_door(make_site) as door:
        yield door


def asked_by(door, user, *command):
    return json.loads(door.command(user, *command, "--format", "json").stdout)


def ids(document):
    return sorted(job["job_id"] for job in document["jobs"])


def is_signed_in(door, caller):
    return "namemine" in door.request(caller, "/jobs/lab/1").text


def test_a_munge_credential_is_good_for_its_own_request_once(door):
    def status(payload, munge=door.munge, **headers):
        return door.request(Caller(munge.header(ADMIN, payload) | headers), JOBS, {"limit": "1"}).status

    right = f"jobtally GET {JOBS}?limit=1"
    for other in ("", "slurm", f"jobtally GET {JOBS}", f"jobtally POST {JOBS}?limit=1", f"{right}0", f"{right}\0"):
        assert status(other) == 401
    assert status(right, **{"Jobtally-User": USER}) == 401
    assert status(right, Munge(door.site, "another-realm")) == 401
    once = Caller(door.munge.header(USER, right))
    assert [door.request(once, JOBS, {"limit": "1"}).status for _ in range(2)] == [200, 401]
    assert door.request(Caller({"Authorization": "Munge nonsense"}), JOBS).status == 401


def test_a_bad_proof_does_not_fall_back_on_the_socket(door):
    assert door.request(Caller(peer=ADMIN), JOBS).status == 200
    for value in ("Bearer jt_0", "Munge x", "Basic eDp5"):
        assert door.request(Caller({"Authorization": value}, peer=ADMIN), JOBS).status == 401


def test_a_proxy_names_one_user_and_may_pass_on_its_own_token(door):
    for name in ("", f"{USER}, carol", "x" * 129, "\xff"):
        assert door.request(door.proxy(name), JOBS).status == 401
    passing = Caller(door.proxy(USER).headers | {"Authorization": "Bearer eyJhbGciOi"})
    assert ids(json.loads(door.request(passing, JOBS).text)) == ["1", "2"]


def test_a_name_that_was_added_to_the_visitors_own_is_refused(door):
    """The two spellings make two lines of one header."""
    assert door.request(Caller({"x-remote-user": "carol"} | door.proxy(USER).headers), JOBS).status == 401
    portal = bearer(door.token("--portal"), USER)
    assert door.request(Caller({"jobtally-user": COLLEAGUE} | portal.headers), JOBS).status == 400


def test_a_job_that_never_ended_shows_nothing_of_the_next_with_its_id(site):
    later = START + 40 * 86400
    drop(site.spool, Subject(1, "n1").steady(START, 600, 1, ended=False))
    drop(site.spool, Subject(1, "n1", token=2).steady(later - 1, 602, 3))  # just beyond the scheduler's times
    account_for(site, row(1, seconds=600, cpus=4, State="RUNNING"), row(1, later, 600, cpus=4, User="bob"))
    server = Server(site)
    for user, token, records in (("alice", 1, 22), ("bob", 2, 23)):
        key = server.token(user, "--user", user)
        assert [run["seconds"] for run in server.json(f"{JOBS}/lab/1/series", key)["runs"]] == [600]
        lines = [json.loads(line) for line in server.request("/api/v1/export", key).text.splitlines()[1:]]
        assert [int(line["data"]["token"], 16) for line in lines if line["type"] == "record"] == [token] * records
    server.daemon.stop()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"JOBTALLY_PROXY_USER_HEADER": "X-User"}, "must be set together"),
        (
            {"JOBTALLY_PROXY_USER_HEADER": "X-User", "JOBTALLY_PROXY_SECRET_FILE": ROOT / "LICENSE"},
            "holds a secret",
        ),
        ({"JOBTALLY_ADMINS": "@no-such-group"}, "no-such-group"),
    ],
)
def test_serve_refuses_unsafe_settings(door, settings, words):
    assert words in door.site.call("serve", "--listen", "127.0.0.1:0", env=settings, status=1).stderr


def test_tokens_expire(door):
    brief = bearer(door.token("--admin", "--expires", "1s", name="brief"))
    door.token("--portal", name="usual")
    door.token("--portal", "--expires", "never", name="lasting")
    wait_for(lambda: door.request(brief, JOBS).status == 401, "the token's end")
    tokens = {token["name"]: token for token in door.site.json("token", "list")["tokens"]}
    created, expires = (datetime.fromisoformat(tokens["usual"][key]) for key in ("created", "expires"))
    assert expires - created == timedelta(days=90)
    assert (tokens["brief"]["state"], tokens["lasting"]["state"], tokens["lasting"]["expires"]) == (
        "expired",
        "valid",
        None,
    )


@pytest.mark.parametrize(
    "flags", [[], ["--admin", "--portal"], ["--admin", "--expires", "soon"], ["--user", ""], ["--account", "a\nb"]]
)
def test_a_token_needs_clear_terms(door, flags):
    door.site.call("token", "create", "--name", "unclear", *flags, status=2)


def test_a_link_opens_one_session_until_it_is_ended(door):
    link = door.command(USER, "login").stdout
    assert re.fullmatch(rf"{door.url.rstrip('/')}/sign-in\?code=jt_[0-9a-f]{{64}}\n", link)
    assert door.follow(link, "HEAD").getheader("Set-Cookie") is None
    with ThreadPoolExecutor(6) as pool:
        code = {"code": link.strip().split("=")[1]}
        replies = list(pool.map(lambda _: door.request(Caller(), "/sign-in", code), range(6)))
    assert sorted(reply.status for reply in replies) == [303] + [403] * 5
    reply = min(replies, key=lambda reply: reply.status)
    cookie, *terms = reply.getheader("Set-Cookie").split("; ")
    assert (reply.getheader("Location"), terms) == ("/", ["Path=/", "Max-Age=43200", "HttpOnly", "SameSite=Lax"])
    secret, session = cookie.split("=")[1], Caller({"Cookie": cookie})
    assert door.site.sql(f"SELECT subject FROM sign_in WHERE hash = sha256('{secret}')") == USER
    assert secret[3:] not in door.site.sql("SELECT s FROM sign_in s")
    assert door.follow(cookie).status == 403
    assert (
        door.request(Caller(session.headers | {"Sec-Fetch-Site": "cross-site"}), "/sign-out", method="POST").status
        == 403
    )
    assert is_signed_in(door, session)
    assert "Max-Age=0" in door.request(session, "/sign-out", method="POST").getheader("Set-Cookie")
    assert not is_signed_in(door, session)


def test_links_and_sessions_expire_and_are_cleared_away(door):
    session, link = door.session(door.command(USER, "login").stdout), door.command(USER, "login").stdout
    left = door.site.sql("SELECT extract(epoch FROM max(expires_at) - now()) FROM sign_in WHERE is_link")
    assert 0 < float(left) <= 300
    door.site.sql("UPDATE sign_in SET expires_at = now()")
    assert (door.follow(link).status, is_signed_in(door, session)) == (403, False)
    door.command(USER, "login")
    assert door.site.sql("SELECT count(*) FROM sign_in") == "1"
    door.command(USER, "login", "--expires", "2h", status=2)


def test_a_session_ends_with_its_token(door):
    token = door.token("--portal", name="ondemand")
    link = json.loads(door.request(bearer(token, USER), "/api/v1/login", method="POST").text)["url"]
    session = door.session(link)
    assert is_signed_in(door, session)
    assert door.request(session, "/jobs/lab/3").status == 404
    assert door.request(Caller(), "/sign-in", method="POST", body=f"token={token}").status == 403
    door.site.call("token", "revoke", "ondemand")
    assert not is_signed_in(door, session)


def test_only_an_admin_gets_a_link_for_another(door):
    assert "only an admin or a portal" in door.command(COLLEAGUE, "login", "--user", USER, status=1).stderr
    for link in (door.command(ADMIN, "login", "--user", USER), door.site.call("login", "--user", USER)):
        session = door.session(link.stdout)
        assert (is_signed_in(door, session), door.request(session, "/jobs/lab/3").status) == (True, 404)
    assert door.request(door.session(door.site.call("login").stdout), "/jobs/lab/4").status == 200


def test_behind_https_the_cookie_is_secure_and_keeps_to_the_base_path(site):
    site.env["JOBTALLY_PUBLIC_URL"] = "https://hpc.example.org/tally/"
    server, link = Server(site), site.call("login").stdout.strip()
    assert link.startswith("https://hpc.example.org/tally/sign-in?code=")
    reply = server.request(link.removeprefix("https://hpc.example.org"))
    assert reply.getheader("Location") == "/tally/"
    assert {"Secure", "Path=/tally/"} <= set(reply.getheader("Set-Cookie").split("; "))


def test_a_member_sees_the_balance_but_only_their_own_use(door):
    hours = {USER: (7 + 8) / 6, COLLEAGUE: 9 / 6 - 0.5}
    [balance] = asked_by(door, USER, "allocation", "balance")["balances"]
    assert (balance["account"], balance["used_hours"]) == ("quarks", pytest.approx(sum(hours.values())))
    for viewer, users in ((USER, [USER]), (COORDINATOR, [USER, COLLEAGUE])):
        statement = asked_by(door, viewer, "allocation", "statement", "quarks")
        assert [line["user"] for line in statement["rows"]] == users
        assert statement["total"]["net_hours"] == pytest.approx(sum(hours[user] for user in users))
        assert len(statement["refunds"]) == len(users) - 1
        assert asked_by(door, viewer, "allocation", "accounts", "quarks")["accounts"][0]["members"] == users
    door.command(USER, "allocation", "check", "quarks", "--user", USER)
    door.command(COORDINATOR, "allocation", "check", "quarks", "--user", USER)
    assert (
        "coordinators" in door.command(USER, "allocation", "check", "quarks", "--user", COLLEAGUE, status=1).stderr
    )


@pytest.mark.parametrize(
    "command",
    ["account", *(f"allocation {word}" for word in ("grants", "accounts", "balance", "statement", "check"))],
)
def test_anothers_account_looks_like_no_account(door, command):
    hidden, absent = (
        door.command(USER, *command.split(), name, "--format", "json", status=None)
        for name in ("lichens", "mosses")
    )
    assert json.loads(hidden.stdout)
    assert (hidden.returncode, hidden.stdout) == (absent.returncode, absent.stdout.replace("mosses", "lichens"))


def test_rights_follow_the_account_tree_at_once(site):
    account_for(site, row(1, Account="c"), row(2, Account="x"), row(3, User="dana", Account="x"))
    server = Server(site)
    token = server.token("dana", "--user", "dana")
    for change, seen in [
        (["x\ny", "--parent", "a"], ["3"]),
        (["a", "--coordinators", "dana"], ["3"]),
        (["b", "--parent", "a"], ["3"]),
        (["c", "--parent", "b"], ["1", "3"]),
        (["b", "--parent", "elsewhere"], ["3"]),
        (["c", "--members", "dana"], ["3"]),
        (["c", "--coordinators", "dana"], ["1", "3"]),
        (["c", "--coordinators", "dana", "--remove"], ["3"]),
    ]:
        site.call("allocation", "account", *change)
        assert ids(server.json(JOBS, token)) == seen, change


@pytest.mark.plain_build
def test_a_plain_users_runs_come_from_their_index(door):
    door.site.sql("SELECT restore_index() FROM suspended_index")  # as on a site with many jobs
    query = "SELECT * FROM visible_runs($1, $2) WHERE latest ORDER BY started_at DESC LIMIT 100"
    plan = door.site.sql(f"SET enable_seqscan = off; PREPARE q AS {query}; EXPLAIN EXECUTE q('{USER}', NULL)")
    assert "run_by_user" in plan
    assert "account" not in plan


@pytest.mark.plain_build
def test_the_servers_role_writes_only_sign_ins(door):
    writable = door.site.sql(
        "SELECT relname FROM pg_class WHERE relnamespace::regnamespace::text LIKE 'jobtally%'"
        " AND relkind IN ('r', 'v')"
        " AND (has_table_privilege('jobtally_serve', oid, 'DELETE, TRUNCATE')"
        "      OR has_any_column_privilege('jobtally_serve', oid, 'INSERT, UPDATE'))"
    )
    assert writable == "sign_in"
    assert door.site.call("audit", env={"PGOPTIONS": "-c role=jobtally_serve"}, status=None).returncode in (0, 3)
    with pytest.raises(RuntimeError, match="permission denied"):
        door.site.sql("SET ROLE jobtally_read; SELECT FROM sign_in")
