"""`jobtally serve`."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.records import Subject, drop
from support.stand_ins import START, account_for, row
from support.web import Server

ROUTES = ["/api/v1/jobs", "/api/v1/jobs/lab/1", "/api/v1/usage"]


@pytest.fixture(scope="module")
def server(make_site):
    with make_site() as site:
        drop(site.spool, Subject(1, "n1").steady(START, 600, busy_cores=0.25))
        account_for(
            site,
            row(1, seconds=600, JobName="<script>alert(1)</script>"),
            row(2, cpus=2, User="bob", Account="biology"),
            row("3+0", JobIDRaw=3, cpus=4, User="bob"),
        )
        server = Server(site)
        yield server
        server.daemon.stop()


@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("/api/v1/jobs/lab/1", ["job", "1"]),
        ("/api/v1/jobs/lab/3+0", ["job", "3+0"]),
        ("/api/v1/jobs?user=bob&limit=1", ["jobs", "--user", "bob", "--limit", "1"]),
        ("/api/v1/usage?by=account,month&period=2026", ["usage", "--by", "account,month", "--period", "2026"]),
    ],
)
def test_the_api_and_the_command_give_the_same_bytes(server, path, command):
    reply = server.request(path, server.admin)
    assert (reply.status, reply.getheader("Content-Type")) == (200, "application/json")
    assert reply.text == server.site.call(*command, "--format", "json").stdout


@pytest.mark.parametrize("path", ROUTES)
def test_nothing_is_given_without_a_valid_token(server, path):
    revoked = server.token("short-lived", "--admin")
    assert server.request(path, revoked).status == 200
    server.site.call("token", "revoke", "short-lived")
    for token in (None, "jt_" + "0" * 64, server.admin[:-1], revoked):
        reply = server.request(path, token)
        assert (reply.status, reply.getheader("WWW-Authenticate")) == (401, 'Bearer realm="jobtally"')
    assert server.request(path, headers={"Cookie": f"jobtally_token={server.admin}"}).status == 401


def test_tokens_are_stored_only_as_hashes(server):
    assert server.admin[3:] not in server.site.sql("SELECT token FROM token")
    assert server.site.sql(f"SELECT name FROM token WHERE hash = sha256('{server.admin}')") == "admin"
    assert "admin" in [token["name"] for token in server.site.json("token", "list")["tokens"]]


@pytest.mark.parametrize(
    ("scope", "jobs", "cpu_seconds"),
    [(["--user", "bob"], ["3+0", "2"], 6 * 3600), (["--account", "biology"], ["2"], 2 * 3600)],
)
def test_a_token_sees_only_its_own(server, scope, jobs, cpu_seconds):
    token = server.token(scope[1], *scope)
    assert [job["job_id"] for job in server.json("/api/v1/jobs", token)["jobs"]] == jobs
    assert server.json("/api/v1/usage", token)["total"]["allocated_cpu_seconds"] == cpu_seconds
    assert server.json("/api/v1/jobs?user=alice", token)["jobs"] == []
    hidden, absent = (server.request(f"/api/v1/jobs/lab/{job}", token) for job in (1, 8))
    assert (hidden.status, hidden.text) == (404, absent.text.replace("job 8", "job 1"))


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/api/v1/jobs?usr=bob", 400, 'Did you mean "user"?'),
        ("/api/v1/jobs?user=a&user=b", 400, "twice"),
        ("/api/v1/jobs?user=bob%00x", 400, "UTF-8"),
        ("/api/v1/jobs?user=%ff", 400, "UTF-8"),
        ("/api/v1/jobs?user=", 400, "no value"),
        ("/api/v1/jobs?limit=10001", 400, "from 1 to 10000"),
        ("/api/v1/jobs?cursor=abc", 400, "cursor"),
        ("/api/v1/usage?by=user;DROP", 400, "cannot group"),
        ("/api/v1/usage?from=2026-02-30", 400, "not a date"),
        ("/api/v1/jobs/lab/1?at=soon", 400, "not a time"),
        ("/api/v1/jobs/lab/1'--", 400, "not a job id"),
        ("/api/v1/job", 404, "nothing at this path"),
        ("/api/v1/jobs%00x", 400, "UTF-8"),
        ("/api/v1/jobs?format=xml", 400, "json, html, csv, pdf, text"),
        ("/api/v1/compare", 400, "needed"),
        ("/api/v1/export?period=soon", 400, "not a period"),
    ],
)
def test_a_bad_request_gets_a_problem_document(server, path, status, words):
    reply = server.request(path, server.admin)
    assert (reply.status, reply.getheader("Content-Type")) == (status, "application/problem+json")
    assert words in json.loads(reply.text)["detail"]


def test_methods_sizes_and_health(server):
    assert server.request("/api/v1/jobs", server.admin, "DELETE").status == 405
    assert server.request("/sign-in", method="POST", headers={"Content-Length": "99999999"}).status == 413
    assert server.request("/healthz").status == 200


def test_pages_need_a_sign_in_and_escape_names(server):
    assert "alice" not in server.request("/").text
    assert server.request("/sign-in", method="POST", body="token=wrong").status == 403
    cookie = server.request("/sign-in", method="POST", body=f"token={server.admin}").getheader("Set-Cookie")
    assert "HttpOnly" in cookie
    for path in ("/", "/jobs/lab/1"):
        page = server.request(path, headers={"Cookie": cookie.split(";")[0]}).text
        assert "&lt;script&gt;" in page
        assert "<script>" not in page


def test_many_clients_at_once(server):
    with ThreadPoolExecutor(24) as pool:
        replies = list(pool.map(lambda i: server.request(ROUTES[i % 3], server.admin), range(96)))
    assert {reply.status for reply in replies} == {200}
    assert len({reply.text for reply in replies}) == 3


def test_it_listens_on_loopback_unless_told_otherwise(site):
    site.start("jobtally", "serve").wait_for_log("127.0.0.1:8642")  # which it also names if the port is taken


def test_a_database_outage_gives_503_and_then_passes(bare):
    bare.call("init")
    bare.env["JOBTALLY_DATABASE"] = bare.json("local", "status")["uri"]
    server = Server(bare)
    bare.call("local", "stop")
    reply = server.request("/api/v1/jobs", server.admin)
    assert reply.status == 503
    assert str(bare.home) not in reply.text
    assert [server.request(path).status for path in ("/healthz", "/readyz")] == [200, 503]
    bare.call("jobs", env={"JOBTALLY_DATABASE": ""})
    assert server.json("/api/v1/jobs")["jobs"] == []
    assert server.request("/readyz").status == 200
    bare.call("local", "stop")  # and a restart that no request saw is not noticed at all
    bare.call("jobs", env={"JOBTALLY_DATABASE": ""})
    assert server.json("/api/v1/jobs")["jobs"] == []
