"""No caller can stop `jobtally serve`: large answers, slow readers and floods of tokens, under a cap on memory."""

import gzip
import itertools
import json
import os
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from support.load import FIRST_ID, import_array, memory, read_status, reply_files, send_request
from support.locks import locked
from support.site import MIB, wait_for
from support.stand_ins import account_for, row
from support.web import Server

pytestmark = pytest.mark.plain_build

TASKS = 10_000
ARRAY = f"/api/v1/jobs/big/{FIRST_ID}"
SMALL_ID = FIRST_ID + TASKS
SMALL_ARRAY = f"/api/v1/jobs/big/{SMALL_ID}"  # of a tenth of the tasks
JOB = "/api/v1/jobs/lab/1"
EXPORT = "/api/v1/export?format=jsonl"
ADDRESS_SPACE = 600 * MIB
PLACES = 4 if len(os.sched_getaffinity(0)) >= 4 else 2  # for ordinary questions, as the manual says
ACTING = "Jobtally-User"
token_numbers = itertools.count()


@pytest.fixture(scope="module")
def arrays(make_site):
    with make_site() as site:
        account_for(site, row(1))
        import_array(site, TASKS, "alice")
        import_array(site, TASKS // 10, "alice", SMALL_ID)
        site.sql("ANALYZE")
        site.env["MALLOC_ARENA_MAX"] = "2"  # each arena reserves 64 MiB of address space
        yield site


@contextmanager
def capped(site, *flags):
    server = Server(site, *flags, role="serve")
    resource.prlimit(server.daemon.process.pid, resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    yield server
    server.daemon.stop()


def new_token(server, *scope):
    return server.token(f"token{next(token_numbers)}", *scope)


def snapshots(site):
    mine = "datname = current_database() AND application_name = 'jobtally'"
    return int(site.sql(f"SELECT count(*) FROM pg_stat_activity WHERE {mine} AND xact_start IS NOT NULL"))


def test_replies_that_are_not_read_count_against_their_caller(arrays):
    with capped(arrays) as server:
        alice = new_token(server, "--user", "alice")
        with ExitStack() as stack:
            clients = [stack.enter_context(send_request(server, ARRAY, alice)) for _ in range(20)]
            assert sorted(map(read_status, clients)) == [200] * 4 + [429] * 16
            assert server.request(JOB, server.admin).status == 200
            assert snapshots(arrays) == 0
            assert memory(server, "VmHWM") < 100 * MIB
        wait_for(lambda: reply_files(server) == 0, "the replies to be dropped")
        assert server.request(JOB, alice).status == 200


def test_four_large_answers_at_once_take_little_memory_and_give_it_back(arrays):
    with capped(arrays) as server, ThreadPoolExecutor(4) as pool:
        alice = new_token(server, "--user", "alice")
        assert server.request(JOB, alice).status == 200
        before = memory(server, "VmRSS")
        (body,) = set(pool.map(lambda _: server.request(ARRAY, alice).bytes, range(4)))
        assert memory(server, "VmHWM") < 100 * MIB
        wait_for(lambda: memory(server, "VmRSS") < before + 10 * MIB, "the memory to go back")
    job = json.loads(body)
    assert [run["job_id"] for run in job["runs"]] == [f"{FIRST_ID}_{task}" for task in range(TASKS)]
    assert {node["host"] for node in job["nodes"]} == {run["nodes"][0]["host"] for run in job["runs"]}
    last = arrays.json("job", f"{FIRST_ID}_{TASKS - 1}")
    assert job["runs"][-1] == last["runs"][0]


@pytest.mark.parametrize(
    "path",
    [
        *(f"{ARRAY}?format={form}" for form in ("text", "html", "pdf")),
        f"{ARRAY}/series",
        f"/jobs/big/{FIRST_ID}?format=csv",
        f"/api/v1/compare?id={FIRST_ID},{SMALL_ID}",
        *(f"/api/v1/jobs?limit={TASKS}&format={form}" for form in ("json", "csv", "text", "html")),
    ],
)
def test_every_form_of_a_long_list_takes_little_memory(arrays, path):
    with capped(arrays) as server:
        assert server.request(path, server.admin).status == 200
        assert memory(server, "VmHWM") < 150 * MIB


def test_pages_count_the_rows_that_they_do_not_show(arrays):
    runs = arrays.json("job", SMALL_ID)["runs"]
    completed = sum(run["state"] == "completed" for run in runs)
    assert f" {completed} completed" in " ".join(arrays.call("job", SMALL_ID).stdout.split())
    page = arrays.json("jobs", "--limit", 300)
    rest = arrays.call("jobs", "--limit", 10, "--cursor", page["next_cursor"]).stdout.splitlines()[1:11]
    whole = arrays.call("jobs", "--limit", 310).stdout.splitlines()[301:311]
    assert [line.split() for line in whole] == [line.split() for line in rest]


def test_an_array_is_whole_on_either_side_of_the_first_reading(site):
    paths = {tasks: import_array(site, tasks, "alice", 1000 * tasks) for tasks in (127, 128, 129)}
    with capped(site) as server:
        for tasks, path in paths.items():
            ids = [run["job_id"] for run in server.json(path)["runs"]]
            assert ids == [f"{1000 * tasks}_{task}" for task in range(tasks)]


def test_the_command_writes_a_large_answer_in_less_memory_than_its_size(arrays):
    path, usage = arrays.folder / "array.json", arrays.folder / "usage"
    arrays.call("job", FIRST_ID, "-o", path, under=["/usr/bin/time", "-f", "%M", "-o", usage])
    assert int(usage.read_text()) << 10 < path.stat().st_size


def test_a_large_reply_has_a_tag_and_is_compressed_like_any_other(arrays):
    with capped(arrays) as server:
        plain = server.request(SMALL_ARRAY, server.admin)
        packed = server.request(SMALL_ARRAY, server.admin, headers={"Accept-Encoding": "gzip"})
        tag = plain.getheader("ETag")
        assert (gzip.decompress(packed.bytes), packed.getheader("ETag")) == (plain.bytes, tag)
        assert server.request(SMALL_ARRAY, server.admin, headers={"If-None-Match": tag}).status == 304
        head = server.request(SMALL_ARRAY, server.admin, "HEAD")
        assert head.getheader("Content-Length") == str(len(plain.bytes))
    assert plain.text == arrays.call("job", SMALL_ID, "--format", "json").stdout


def test_without_a_directory_for_large_replies_small_ones_go_on(arrays, monkeypatch):
    monkeypatch.setitem(arrays.env, "TMPDIR", str(arrays.folder / "missing"))
    with capped(arrays) as server:
        assert server.request(SMALL_ARRAY, server.admin).status == 503
        assert server.request(JOB, server.admin).status == 200
        assert f"cannot keep a large reply in {arrays.folder}/missing" in server.daemon.log


def test_an_answer_that_needs_too_much_memory_is_refused(site):
    hosts = 4000
    tasks = [row(f"1_{n}", JobIDRaw=1 + n, cpus=hosts, NNodes=hosts, NodeList=f"n[1-{hosts}]") for n in range(400)]
    account_for(site, *tasks)
    site.env["MALLOC_ARENA_MAX"] = "2"
    with capped(site) as server:
        reply = server.request(JOB, server.admin)
        assert reply.status == 400
        assert "more than the server's limit of 200" in reply.text
        assert len(server.json(JOB + "_7")["nodes"]) == hosts
        assert memory(server, "VmHWM") < 300e6


def test_slow_readers_leave_room_for_an_admin_and_are_cut_off(arrays):
    with capped(arrays) as server, ExitStack() as stack:
        alice, account = new_token(server, "--user", "alice"), new_token(server, "--account", "arrays")
        clients = [stack.enter_context(send_request(server, EXPORT, token)) for token in (alice, account) * 2]
        assert list(map(read_status, clients)) == [200] * 4
        assert server.request(EXPORT, new_token(server, "--user", "bob")).status == 429
        assert server.request(EXPORT + "&cluster=lab", server.admin).status == 200
        clients.append(stack.enter_context(send_request(server, SMALL_ARRAY, alice)))
        assert read_status(clients[-1]) == 200
        assert (snapshots(arrays), reply_files(server)) == (4, 1)

        def trickle():  # at most 20 KiB a second; the first client reads nothing at all
            for client in clients[1:]:
                with suppress(ConnectionError):
                    client.recv(1024)
            return (snapshots(arrays), reply_files(server)) == (0, 0)

        wait_for(trickle, "the readers to be cut off", 90)
        assert server.request(EXPORT + "&cluster=lab", alice).status == 200


def test_an_export_that_is_held_up_stops_no_other(arrays):
    with capped(arrays, "--query-timeout", "10m") as server, ThreadPoolExecutor(2) as pool:
        users = [new_token(server, "--user", "alice"), new_token(server, "--account", "arrays")]
        with locked(arrays, "node_record") as held_up:
            held = pool.submit(server.request, EXPORT + "&cluster=lab", users[0])
            wait_for(lambda: held_up() == 1, "the export to be held up")
            lines = server.request("/api/v1/export?format=xdmod", users[1]).text.splitlines()
            assert len(lines) == TASKS + TASKS // 10
            assert held_up() == 1
        assert held.result().status == 200


def test_exports_that_take_turns_are_whole(arrays):
    with capped(arrays) as server, ThreadPoolExecutor(4) as pool:
        users = [new_token(server, "--user", "alice"), new_token(server, "--account", "arrays")] * 2
        (body,) = set(
            pool.map(lambda user: server.request("/api/v1/export?format=xdmod&cluster=big", user).text, users)
        )
    assert body.count("\n") == TASKS + TASKS // 10


def test_waiting_questions_leave_room_for_quick_ones_and_for_an_admin(arrays):
    with capped(arrays, "--query-timeout", "10m") as server, ThreadPoolExecutor(20) as pool:
        users = [new_token(server, "--user", f"u{n}") for n in range(20)]
        with locked(arrays, "rate_version") as held_up:
            waiting = [pool.submit(server.request, "/api/v1/rates", user) for user in users]
            wait_for(lambda: held_up() == PLACES, "the places to be taken")
            assert server.request(JOB, new_token(server, "--user", "alice")).status == 200
            assert server.request("/api/v1/jobs", server.admin).status == 200
            assert server.request(SMALL_ARRAY, server.admin).status == 200
            assert held_up() == PLACES
        assert {request.result().status for request in waiting} == {200}


def test_an_admin_gets_a_connection_past_the_limit(arrays):
    with capped(arrays, "--connection-limit", 2, "--query-timeout", "10m") as server, ExitStack() as stack:
        users = [new_token(server, "--user", name) for name in ("alice", "bob")]
        with locked(arrays, "rate_version") as held_up:
            for user in users:
                stack.enter_context(send_request(server, "/api/v1/rates", user))
            wait_for(lambda: held_up() == 2, "both to be at work")
            assert server.request(JOB, users[0]).status == 503
            assert server.request(JOB, server.admin).status == 200


@pytest.fixture
def logged(bare):
    """A site whose PostgreSQL logs each statement. Gives it with a function that counts the lookups of tokens."""
    bare.call("init")
    bare.env["JOBTALLY_DATABASE"] = bare.json("local", "status")["uri"]
    account_for(bare, row(1))
    bare.sql("ALTER DATABASE postgres SET log_statement = 'all'")
    log = Path(f"/proc/{bare.sql('SELECT split_part(pg_read_file($$postmaster.pid$$), chr(10), 1)')}/fd/2")
    yield bare, lambda: log.read_text().count("FROM valid_tokens()")
    del bare.env["JOBTALLY_DATABASE"]  # so that the server is stopped


def allowed_since(began):
    """The requests that a rate of one a second allows, with its burst."""
    return 11 + time.monotonic() - began


def test_a_flood_of_invalid_tokens_neither_reaches_the_database_nor_shuts_out_its_address(logged):
    site, lookups = logged
    server = Server(site, "--request-rate", 1, role="serve")
    unused, typed = new_token(server, "--user", "alice"), new_token(server, "--user", "alice")
    began = time.monotonic()
    statuses = [server.request(JOB, f"jt_{n}").status for n in range(1000)]
    assert 10 <= lookups() <= 2 * allowed_since(began)  # the list of valid ones is read once a second too
    assert statuses[:10] == [401] * 10
    assert set(statuses) == {401, 429}
    assert server.request(JOB, unused).status == 200
    assert "Sign in" in server.request("/", headers={"Cookie": "jobtally_session=jt_old"}).text
    cookie = server.request("/sign-in", method="POST", body=f"token={typed}").getheader("Set-Cookie")
    assert "Sign out" in server.request("/", headers={"Cookie": cookie.split(";")[0]}).text


@pytest.mark.parametrize("forges", [False, True])
def test_a_valid_token_past_its_rate_is_not_looked_up(logged, forges):
    site, lookups = logged
    server = Server(site, "--request-rate", 1, role="serve")
    alice = new_token(server, "--user", "alice")
    began = time.monotonic()
    for n in range(1000):
        server.request(JOB, alice, headers={ACTING: f"u{n}"} if forges else {})
    assert 10 <= lookups() <= 2 * allowed_since(began)  # those that were answered, and as many that were refused


def test_one_visitor_s_flood_does_not_shut_out_a_portal(arrays):
    with capped(arrays, "--request-rate", 1) as server:
        portal = new_token(server, "--portal")
        assert 429 in {server.request(JOB, portal, headers={ACTING: "bob"}).status for _ in range(200)}
        assert server.request(JOB, portal, headers={ACTING: "alice"}).status == 200
