"""The way to a site's PostgreSQL: past its standbys, through a failover, and through PgBouncer."""

import ctypes
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from fleet.servers import Postgres
from support.doctor import assert_fails, assert_is, configure, examine
from support.posting import Posting, wait_until_shipped
from support.records import drop
from support.site import PSQL, free_port, wait_for
from support.topics import job_message
from support.web import Server

PIDFD_GETFD = 438


@pytest.fixture
def start_server(bare, root):
    def start(**options):
        server = Postgres(bare, bare.folder, free_port(), settings=["fsync=off"], **options)
        servers.callback(lambda: server.running and server.stop())
        server.bring_up()
        return server

    bare.folder.chmod(0o711)
    with ExitStack() as servers:
        yield start


@pytest.fixture
def primary(bare, start_server):
    server = start_server()
    bare.call("init", "--database", server.uri(server.port))
    return server


def use(site, *servers):
    site.env["JOBTALLY_DATABASE"] = Postgres.uri_of_several([server.port for server in servers], "ours")


def wait_for_job(server, job):
    wait_for(lambda: server.sql(f"SELECT count(*) FROM run WHERE raw_id = '{job}'") == "1", f"job {job}")


def test_ingest_and_the_server_follow_a_failover(bare, primary, start_server):
    """Between the two primaries they reach a standby, which then stays behind."""
    stale, heir = start_server(follows=primary.port), start_server(follows=primary.port)
    use(bare, stale, primary, heir)
    posting = Posting(bare)
    ingest, web = posting.start_ingest(), Server(bare)
    drop(bare.spool, [job_message(1)])
    collector = posting.start_collector("--ship-interval", "1s")
    for server in (primary, stale, heir):
        wait_for_job(server, 1)

    primary.stop()
    waiting = drop(bare.spool, [job_message(2)])
    collector.wait_for_log("cannot store records now")
    ingest.wait_for_log("read-only transaction")
    assert waiting.exists()
    wait_for(lambda: web.request("/api/v1/jobs/1", web.admin).status == 200, "an answer from the standby")

    assert heir.sql("SELECT pg_promote()") == "t"
    wait_until_shipped(bare)
    wait_for_job(heir, 2)
    wait_for(lambda: web.request("/api/v1/jobs/2", web.admin).status == 200, "an answer from the new primary")
    for daemon in (collector, ingest, web.daemon):
        daemon.stop()


def test_a_standby_alone_answers_questions_and_ingest_waits_for_its_promotion(bare, primary, start_server):
    standby = start_server(follows=primary.port)
    use(bare, standby)
    assert bare.json("jobs")["jobs"] == []
    drop(bare.spool, [job_message(1)])
    ingest = bare.start("jobtally-ingest", "--spool", bare.spool).wait_for_log("Name the primary")
    standby.sql("SELECT pg_promote()")
    wait_for_job(standby, 1)
    ingest.stop()


def test_a_followed_file_is_read_again_after_a_failover_that_lost_its_jobs(bare, primary, start_server):
    """Yesterday's log never changes again."""
    standby = start_server(follows=primary.port)
    standby.stop()
    use(bare, primary, standby)
    values = "user=alice start=1773136800 end=1773140400 exec_host=n1/0*2 Resource_List.ncpus=2 Exit_status=0"
    log = bare.write("20260310", f"03/10/2026 11:00:00;E;1.srv;{values} resources_used.walltime=01:00:00\n")
    ingest = bare.start("jobtally-ingest", "--follow", log, "--cluster", "hpc1")
    charged = "SELECT sum(charged_hours) = 2 FROM jobtally_views.runs"
    wait_for(lambda: primary.sql(charged) == "t", "the job")
    primary.stop()
    standby.start()
    standby.bring_up()
    standby.sql("SELECT pg_promote()")
    wait_for(lambda: standby.sql(charged) == "t", "the job to come again")
    ingest.stop()


def test_the_doctor_wants_a_synchronous_standby_where_nodes_keep_no_copy(bare, primary, start_server):
    standby = start_server(follows=primary.port)
    use(bare, standby, primary)
    assert_is(examine(bare)["database"], "ok")
    configure(bare, "ingest.conf", f"spool = {bare.spool}")
    assert_fails(examine(bare)["database"], "no synchronous standby", "synchronous_standby_names")
    use(bare, primary)
    assert_is(examine(bare)["database"], "ok")
    use(bare, standby, primary)
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = 'standby'")
    primary.sql("SELECT pg_reload_conf()")
    wait_for(lambda: examine(bare)["database"]["status"] == "ok", "the doctor to pass it")


def test_a_record_is_kept_until_the_synchronous_standby_has_it(bare, primary, start_server):
    """Even if the server's default is not to wait."""
    use(bare, primary)
    primary.sql("ALTER SYSTEM SET synchronous_commit = local")
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = 'standby'")
    primary.sql("SELECT pg_reload_conf()")
    wait_for(lambda: primary.sql("SHOW synchronous_standby_names"), "the new settings")
    waiting = drop(bare.spool, [job_message(1)])
    ingest = bare.start("jobtally-ingest", "--spool", bare.spool)
    held = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    wait_for(lambda: primary.sql(held) or not waiting.exists(), "ingest to commit")
    assert waiting.exists()
    wait_for_job(start_server(follows=primary.port), 1)
    ingest.stop()


def test_a_primary_whose_machine_dies_is_given_up_in_two_minutes(bare, primary):
    """Nobody resets the connection then. The kernel says how long it would wait."""
    use(bare, primary)
    drop(bare.spool, [job_message(1)])
    ingest = bare.start("jobtally-ingest", "--spool", bare.spool)
    wait_for_job(primary, 1)
    process, timeouts = os.pidfd_open(ingest.process.pid), set()
    for path in Path(f"/proc/{ingest.process.pid}/fd").iterdir():
        if path.is_socket():
            copy = ctypes.CDLL(None).syscall(PIDFD_GETFD, process, int(path.name), 0)
            with socket.socket(fileno=copy) as line:
                timeouts.add(line.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT))
    os.close(process)
    ingest.stop()
    assert timeouts == {120_000}


def use_pooler(site, server, **settings):
    program = shutil.which("pgbouncer", path="/usr/sbin:/usr/bin") or pytest.skip("needs PgBouncer")
    port, users = free_port(), site.write("users", '"jobtally" ""\n')
    settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
    settings |= {"auth_type": "trust", "auth_file": users, "user": "postgres"}
    lines = ["[databases]", f"* = host=127.0.0.1 port={server.port}", "[pgbouncer]"]
    lines += [f"{key} = {value}" for key, value in settings.items()]
    site.spawn(program, site.write("pgbouncer.ini", "\n".join(lines) + "\n")).wait_for_log("process up")
    uri = site.env["JOBTALLY_DATABASE"] = Postgres.uri(port)
    return uri


def test_a_pooler_in_session_mode_works(bare, primary):
    use_pooler(bare, primary, pool_mode="session")
    posting = Posting(bare)
    ingest, web = posting.start_ingest(), Server(bare)
    drop(bare.spool, [job_message(1), job_message(2)])
    collector = posting.start_collector()
    wait_for_job(primary, 2)
    assert web.json("/api/v1/jobs/2")["cpu"]["used_seconds"] == 2
    assert_is(examine(bare)["database"], "ok")
    for daemon in (collector, ingest, web.daemon):
        daemon.stop()
    use_pooler(bare, primary, pool_mode="session", default_pool_size=1)  # with no room for a second client
    assert bare.json("job", 2)["cpu"]["used_seconds"] == 2


def test_a_pooler_that_shares_sessions_is_refused_and_left_as_it_was(bare, primary):
    refusal = ("pooler in transaction or statement mode", "pool_mode = session")
    for mode, size, in_turn in ("transaction", 1, 0), ("transaction", 2, 1), ("statement", 3, 0):
        uri = use_pooler(bare, primary, pool_mode=mode, default_pool_size=size, server_round_robin=in_turn)
        ask = [PSQL, "-XAt", uri, "-c", "SELECT current_setting('search_path') FROM pg_sleep(0.3)"]
        for client in [subprocess.Popen(ask, stdout=subprocess.DEVNULL) for _ in range(size)]:  # fills the pool
            client.wait()
        for program, *arguments in (
            ("jobtally", "jobs"),
            ("jobtally", "serve", "--listen", "127.0.0.1:0"),
            ("jobtally-ingest", "--spool", bare.spool),
        ):
            said = bare.call(*arguments, program=program, status=1).stderr
            assert all(text in said for text in refusal), said
        assert_fails(examine(bare)["database"], *refusal)
        assert subprocess.check_output(ask, text=True) == '"$user", public\n'
