"""Collectors post to ingest. Every server here is the test's own, on loopback."""

import http.client
import http.server
import json
import socket
import ssl
import threading
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from support.posting import (
    Posting,
    collector_flags,
    make_certificate,
    start_collector,
    wait_until_shipped,
    write_secret,
)
from support.records import Subject, drop
from support.site import wait_for
from support.stand_ins import START


def job(number, seconds=100):
    return Subject(number, "n1").steady(START, seconds, cpus=1)


def stored(site):
    return int(site.sql("SELECT (SELECT count(*) FROM chunk) + (SELECT count(*) FROM event)"))


def connect(posting):
    context = ssl.create_default_context(cafile=posting.certificate)
    return closing(http.client.HTTPSConnection("127.0.0.1", posting.port, context=context, timeout=60))


def ask(posting, body, key, method="POST", path="/v1/records", **headers):
    with connect(posting) as connection:
        connection.request(method, path, body, headers | ({"Authorization": f"Bearer {key}"} if key else {}))
        answer = connection.getresponse()
        return answer.status, json.loads(answer.read())


@contextmanager
def front(answer):
    """A stand-in for a proxy or a wrong server: answer(body) gives the status and the text. Yields the URL and a
    list of each request's client port."""
    ports = []

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            status, text = answer(self.rfile.read(int(self.headers["Content-Length"])))
            ports.append(self.client_address[1])
            self.send_response(status)
            self.send_header("Content-Length", len(text))
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", ports
        finally:
            server.shutdown()


def receipt(body):
    return 200, json.dumps({"stored_bytes": len(body)})


def test_records_arrive_and_the_key_shows_nowhere(site):
    posting = Posting(site)
    long_job = job(2, 400_000)  # more than one message holds
    assert len(b"".join(long_job)) > 512 * 1024
    drop(site.spool, job(1))
    drop(site.spool, long_job)
    ingest, collector = posting.start_ingest(), posting.start_collector()
    wait_until_shipped(site)
    assert stored(site) == len(job(1)) + len(long_job)
    assert wait_for(lambda: site.job_if(1), "the job")["cpu"]["used_seconds"] == 100
    assert "libcurl" in Path(f"/proc/{collector.process.pid}/maps").read_text()
    for daemon in (collector, ingest):
        shown = "".join(Path(f"/proc/{daemon.process.pid}/{name}").read_text() for name in ("cmdline", "environ"))
        daemon.stop()
        assert posting.key not in shown + daemon.log


def test_a_collector_that_uses_kafka_does_not_load_libcurl(bare, mock_kafka):
    drop(bare.spool, job(1))
    collector = start_collector(bare, "--kafka-brokers", mock_kafka.address)
    wait_until_shipped(bare)
    assert "libcurl" not in Path(f"/proc/{collector.process.pid}/maps").read_text()


def test_only_the_key_opens_it_and_bodies_have_a_limit(site):
    posting = Posting(site)
    older = "an-older-key-" * 3
    write_secret(site, "cluster.key", f"{posting.key}\n{older}\n")
    ingest = posting.start_ingest()
    for key in (None, posting.key[:-1], posting.key + "0", posting.key[:-1] + "x", posting.key * 5):
        assert ask(posting, None, key)[0] == 401
    assert ask(posting, None, posting.key, path="/v2/records")[0] == 404
    assert ask(posting, None, posting.key, method="GET")[0] == 405
    status, problem = ask(posting, None, posting.key, **{"Content-Length": str(512 * 1024 + 1)})
    assert (status, "limit of 524288 bytes" in problem["detail"]) == (413, True)
    assert stored(site) == 0
    assert ask(posting, bytes(512 * 1024), posting.key) == (200, {"stored_bytes": 512 * 1024, "set_aside": 1})
    body = b"".join(job(1))
    assert ask(posting, body, older) == (200, {"stored_bytes": len(body), "set_aside": 0})
    assert stored(site) == len(job(1))
    ingest.stop()
    assert ingest.log.count("from 127.0.0.1 came without the cluster key") == 1
    assert posting.key[:-1] not in ingest.log


def test_connections_have_a_limit(site):
    posting = Posting(site)
    posting.start_ingest(under=["prlimit", "--nofile=132:132"])
    assert posting.connections_max == 4

    def post(connection):
        connection.request("POST", "/v1/records", b"", {"Authorization": f"Bearer {posting.key}"})
        answer = connection.getresponse()
        answer.read()
        return answer.status

    def one_more():
        try:
            return ask(posting, b"", posting.key)[0] == 200
        except OSError:
            return False

    with ExitStack() as held:
        four = [held.enter_context(connect(posting)) for _ in range(4)]
        assert [post(connection) for connection in four] == [200] * 4
        assert not one_more()
        assert post(four[0]) == 200
    wait_for(one_more, "a free connection")


@pytest.mark.parametrize("fault", ["key", "authority", "name"])
def test_records_wait_while_either_end_is_not_who_it_should_be(site, fault):
    posting = Posting(site, "127.0.0.2" if fault == "name" else "127.0.0.1")
    flags, cause = {
        "key": (["--cluster-key-file", write_secret(site, "wrong.key", "w" * 32)], "does not accept the key"),
        "authority": (["--ca-file", make_certificate(site, "other")[0]], "certificate"),
        "name": ([], "subject name"),
    }[fault]
    waiting = drop(site.spool, job(1))
    posting.start_ingest()
    at = posting.flags.index(flags[0]) if flags else 0
    posting.flags[at : at + len(flags)] = flags
    collector = posting.start_collector().wait_for_log("Records wait in the spool")
    collector.stop()
    assert cause in collector.log
    assert (waiting.exists(), stored(site)) == (True, 0)


def test_a_database_outage_loses_nothing(site):
    posting = Posting(site)
    posting.start_ingest()
    site.sql("ALTER TABLE chunk RENAME TO away")
    waiting = drop(site.spool, job(1))
    collector = posting.start_collector().wait_for_log("it cannot store records now")
    assert waiting.exists()
    site.sql("ALTER TABLE away RENAME TO chunk")
    collector.wait_for_log("ingest takes records again")
    wait_until_shipped(site)
    assert stored(site) == len(job(1))


def test_ingest_answers_503_while_the_database_is_stopped(bare):
    bare.call("init")
    posting = Posting(bare)
    posting.start_ingest("--database", bare.json("local", "status")["uri"])
    assert ask(posting, b"".join(job(1)), posting.key)[0] == 200
    wait_for(lambda: bare.job_if(1), "the first job")
    bare.call("local", "stop")
    assert ask(posting, b"".join(job(2)), posting.key)[0] == 503
    bare.call("init")
    wait_for(lambda: ask(posting, b"".join(job(2)), posting.key)[0] == 200, "the database")
    assert wait_for(lambda: bare.job_if(2), "the second job")["cpu"]["used_seconds"] == 100


@pytest.mark.parametrize(("status", "text"), [(200, "It works!"), (200, '{"stored_bytes": 1}'), (307, "")])
def test_nothing_but_a_receipt_lets_a_record_go(bare, status, text):
    waiting = drop(bare.spool, job(1))
    with front(lambda body: (status, text)) as (url, _):
        collector = start_collector(bare, "--ingest-url", url, "--cluster-key-file", Posting(bare).key_file)
        collector.wait_for_log(f"status {status}, is no receipt").stop()
    assert waiting.exists()


def test_a_refused_record_is_kept_and_the_rest_go_on_over_one_connection(bare):
    records, arrived = job(1, 3000), []
    poison = records[40]

    def answer(body):
        if len(body) > 2000 or poison in body:
            return (413 if len(body) > 2000 else 422), ""
        arrived.append(body)
        return receipt(body)

    drop(bare.spool, records)
    with front(answer) as (url, ports), socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        bare.env["http_proxy"] = f"http://127.0.0.1:{deaf.getsockname()[1]}"  # which must not be used
        collector = start_collector(bare, "--ingest-url", url, "--cluster-key-file", Posting(bare).key_file)
        wait_until_shipped(bare)
        collector.stop()
    assert b"".join(arrived) == b"".join(record for record in records if record != poison)
    assert [path.read_bytes() for path in (bare.spool / "refused").iterdir()] == [poison]
    assert f"was refused, and is kept in {bare.spool}/refused" in collector.log
    assert len(set(ports)) == 1 < len(ports)


def test_a_server_that_refuses_everything_cannot_fill_the_disk(bare):
    waiting = drop(bare.spool, job(1, 3000))
    with front(lambda body: (413, "")) as (url, _):
        flags = ["--ingest-url", url, "--cluster-key-file", Posting(bare).key_file, "--spool-limit", "80K"]
        start_collector(bare, *flags).wait_for_log("it holds a tenth of spool_limit").stop()
    assert (waiting.exists(), len(list((bare.spool / "refused").iterdir()))) == (True, 2)


@pytest.mark.parametrize("program", ["jobtally-collector", "jobtally-ingest"])
def test_a_key_file_must_be_private_and_hold_a_key(site, program):
    posting = Posting(site)
    flags = posting.ingest_flags if program == "jobtally-ingest" else [*collector_flags(site), *posting.flags]
    for mode in (0o604, 0o640, 0o620):
        posting.key_file.chmod(mode)
        assert f"is open to others (mode {mode:o})" in site.call(*flags, program=program, status=1).stderr
    for text in ("", "too-short", "with a space " * 4, "k" * 256, ("k" * 32 + "\n") * 5):
        write_secret(site, "cluster.key", text)
        said = site.call(*flags, program=program, status=1).stderr
        assert "must hold 1 to 4 keys" in said
        assert not text or text[:9] not in said


def test_the_key_never_travels_in_the_clear(site, namespaces):
    """In a network namespace with nothing in it, so that a guard that failed would reach nothing."""
    posting, alone = Posting(site), {"under": ["unshare", "--net"], "status": 1}
    key = ["--cluster-key-file", posting.key_file]
    for url, cause in (
        ("http://0.0.0.0:1", "in the clear"),
        ("http://user:secret@127.0.0.1:1", "not of the form"),
        ("ftp://127.0.0.1:1", "not of the form"),
        ("127.0.0.1:1", "not of the form"),
    ):
        said = site.call(*collector_flags(site), *key, "--ingest-url", url, program="jobtally-collector", **alone)
        assert cause in said.stderr
        assert "secret" not in said.stderr
    said = site.call("--ingest-listen", "0.0.0.0:0", *key, program="jobtally-ingest", **alone)
    assert "would take secrets in the clear" in said.stderr


def test_a_wrong_tls_setting_shows_at_the_start(site):
    posting = Posting(site)

    def refusal(*flags):
        return site.call(*posting.plain_ingest_flags, *flags, program="jobtally-ingest", status=1).stderr

    certificate = ["--tls-certificate", posting.certificate]
    assert "must be set together" in refusal(*certificate)
    assert "belong together" in refusal(*certificate, "--tls-key", make_certificate(site, "other")[1])
    posting.tls_key.chmod(0o644)
    assert "open to others" in refusal(*certificate, "--tls-key", posting.tls_key)
