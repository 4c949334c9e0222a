"""The stated limits of `jobtally serve`, and that one caller's load is not another's."""

import http.client
import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import pytest

from support.load import memory
from support.locks import locked
from support.site import MIB, wait_for
from support.stand_ins import account_for, row
from support.web import Server

JOB = "/api/v1/jobs/lab/1"
USAGE = "/api/v1/usage"
COPIES = 12000
HEAVY_PLACES = 1 if len(os.sched_getaffinity(0)) < 4 else 2
SHARE = 1 + HEAVY_PLACES  # of one caller, among the questions that are not quick


@pytest.fixture(scope="module")
def shared(make_site):
    with make_site() as site:
        account_for(site, row(1))
        yield site


@contextmanager
def serving(site, *flags):
    server = Server(site, *flags)
    yield server
    server.daemon.stop()


def refusal(reply):
    assert reply.getheader("Content-Type") == "application/problem+json"
    return reply.status, json.loads(reply.text)["detail"]


def test_sizes(shared):
    with serving(shared) as server:
        path = "/api/v1/jobs?search=".ljust(4096, "x")
        assert server.request(path, server.admin).status == 200
        assert refusal(server.request(path + "x")) == (414, "the URL is larger than the limit of 4096 bytes")
        assert server.request("/healthz", headers={"X-Filler": "x" * 16000}).status == 200
        too_much = server.request("/healthz", headers={"X-Filler": "x" * 16400})
        assert refusal(too_much) == (431, "the headers are larger than the limit of 16384 bytes")
        assert server.request("/healthz", body=b"x" * 4096).status == 200
        for big in ({"headers": {"Content-Length": "4097"}}, {"body": [b"x" * 4000, b"x" * 97]}):
            assert refusal(server.request("/healthz", **big)) == (
                413,
                "the body is larger than the limit of 4096 bytes",
            )


def test_the_rate_is_each_caller_s_own(shared):
    with serving(shared, "--request-rate", 1) as server:
        other = server.token("alice", "--user", "alice")
        replies = []
        wait_for(
            lambda: replies.append(server.request(JOB, server.admin)) or replies[-1].status != 200, "a refusal", 600
        )
        assert len(replies) > 10  # the burst
        assert refusal(replies[-1]) == (429, "you are past the limit of 1 requests a second")
        assert replies[-1].getheader("Retry-After") == "1"
        assert server.request(JOB, other).status == 200
        wait_for(lambda: server.request(JOB, server.admin).status == 200, "the caller's next turn")


def test_a_query_is_ended_at_its_limit(shared):
    with serving(shared, "--query-timeout", "2s") as server:
        with locked(shared, "run_day") as held_up:
            status, detail = refusal(server.request(USAGE, server.admin))
            assert (status, held_up()) == (503, 0)
            assert "longer than the limit of 2" in detail
        wait_for(lambda: server.request(USAGE, server.admin).status == 200, "an answer")


def test_one_caller_s_heavy_queries_stall_nobody_else(shared):
    with serving(shared, "--query-timeout", "10m") as server, ThreadPoolExecutor(24) as pool:
        other = server.token("alice2", "--user", "alice")
        with locked(shared, "run_day") as held_up:
            heavy = [pool.submit(server.request, USAGE, server.admin) for _ in range(24)]  # more than the pool
            wait_for(lambda: held_up() == SHARE, "the caller's share to be used up")
            assert {server.request(JOB, other).status for _ in range(20)} == {200}
            assert held_up() == SHARE
        statuses = [request.result().status for request in heavy]
        assert statuses.count(200) >= 4
        assert set(statuses) <= {200, 429}


def test_slow_clients_give_way(shared):
    with serving(shared, "--connection-limit", 4) as server, ExitStack() as stack:
        slow = [stack.enter_context(socket.create_connection(server.address, 20)) for _ in range(4)]
        for client in slow:
            client.sendall(b"GET /healthz HTTP/1.1\r\nX-Slow: ")

        def trickle_and_ask():  # so that being idle is not what ends them
            for client in slow:
                with suppress(ConnectionError):
                    client.sendall(b"x")
            return server.request("/healthz").status == 200

        wait_for(trickle_and_ask, "room for a prompt client")
        with suppress(ConnectionError):
            assert slow[0].recv(1) == b""


def test_past_the_limit_of_busy_connections_comes_a_refusal(shared):
    with (
        serving(shared, "--connection-limit", 2, "--query-timeout", "10m") as server,
        ThreadPoolExecutor(2) as pool,
    ):
        with locked(shared, "run_day") as held_up:
            busy = [pool.submit(server.request, USAGE, server.admin) for _ in range(2)]
            wait_for(lambda: held_up() == 2, "both to be at work")
            assert refusal(server.request("/healthz")) == (
                503,
                "the server is at its limit of connections. Try again shortly.",
            )
        assert [request.result().status for request in busy] == [200, 200]


@pytest.fixture(scope="module")
def large(make_site):
    """Statements and runs whose export is far more than sockets hold."""
    with make_site() as site:
        account_for(site, row(1))
        site.sql(
            f"""INSERT INTO run SELECT (jsonb_populate_record(r, jsonb_build_object(
                    'raw_id', n::text, 'job_id', n::text, 'name', repeat('x', 4000)))).*
                FROM run r, generate_series(2, {COPIES}) n; ANALYZE"""
        )
        yield site


def begin_export(server, query="format=xdmod"):
    connection = server.connect()
    connection.request("GET", f"/api/v1/export?{query}", headers={"Authorization": f"Bearer {server.admin}"})
    return connection, connection.getresponse()


@pytest.mark.plain_build
def test_an_export_streams_in_less_memory_than_its_size(large):
    with serving(large) as server:
        server.request(JOB, server.admin)
        before = memory(server, "VmHWM")
        body = server.request("/api/v1/export?format=xdmod", server.admin).bytes
        assert body.count(b"\n") == COPIES
        assert len(body) > 45 * MIB
        assert memory(server, "VmHWM") - before < len(body) / 2


@pytest.mark.plain_build
def test_a_csv_export_joins_its_pages(site):
    account_for(site, *(row(job) for job in range(1, 521)))
    with serving(site) as server:
        lines = server.request("/api/v1/export?format=csv", server.admin).text.splitlines()
    assert [line.split(",")[1] for line in lines] == ["job_id", *map(str, range(520, 0, -1))]


def test_downloads_that_are_not_read_stall_nobody_and_end_with_their_clients(large):
    with serving(large) as server:
        with ExitStack() as stack:
            for _ in range(2):
                connection, reply = begin_export(server)
                stack.enter_context(closing(connection))
                assert stack.enter_context(reply).status == 200
            assert refusal(server.request("/api/v1/export", server.admin))[0] == 429
            assert server.request(JOB, server.admin).status == 200
        wait_for(lambda: server.request("/api/v1/export?user=nobody", server.admin).status == 200, "a free place")


def test_a_download_that_fails_midway_does_not_look_whole(large):
    with serving(large) as server:
        connection, reply = begin_export(server)
        with closing(connection):
            large.sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE datname = current_database() AND application_name = 'jobtally'"
            )
            with pytest.raises((http.client.IncompleteRead, ConnectionError)):
                reply.read()
        assert "cut short" in server.daemon.log
