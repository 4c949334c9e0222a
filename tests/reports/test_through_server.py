"""With a server set, commands print what they print from the database."""

import contextlib
import http.client
import json
import os
import pty
import re
import socket
import ssl
import subprocess
from urllib.parse import urlsplit

import pytest

from support.access import ADMIN, COLLEAGUE, COORDINATOR, USER, open_door
from support.posting import make_certificate
from support.scenes import simulate
from support.stand_ins import START, account_for, row

REPORT, LIST = ["text", "json", "html"], ["text", "json", "csv"]
COMMANDS = [
    *(
        (command, REPORT)
        for command in ("job 10", "job 11", f"job last --user {USER}", "job 12 --cluster lab --at 2026-03-10")
    ),
    *((command, LIST) for command in ("jobs", "jobs --limit 2 --period 2026", "usage --by account,day")),
    *(
        (command, [*LIST, "html"])
        for command in (
            f"user {USER}",
            "account quarks --period 2026-03",
            "cluster --period 2026-03",
            "compare 1 2 10",
        )
    ),
    *(
        (f"allocation {words}", ["text", "json"])
        for words in (
            "grants",
            "accounts matter",
            "balance",
            "check quarks --hours 5",
            "statement quarks --period 2026 --as-of 2199-01-01",
        )
    ),
]
MISTAKES = [
    ("job 99", 1), ("job 12", 2), ("job a/b?c", 2), ("job 1 --at soon", 2), ("jobs --limit 0", 2),
    ("jobs --user \udcff&=%", 0), ("jobs --state nope", 2), ("jobs --cursor x", 2),
    ("usage --by user,user", 2), ("usage --format xml", 2), ("user x --period never", 2), ("compare 1", 2),
    ("compare 1 99", 1), ("allocation check quarks --hours 5000", 3), ("allocation check quarks --hours x", 2),
    ("allocation statement quarks --as-of x", 2),
]  # fmt: skip


@pytest.fixture(scope="module")
def door(root, make_site):
    with open_door(make_site) as door:
        account_for(
            door.site,
            simulate(door.site.spool, 10, 3, 300, (0.9, 0), "größe <b>", start=START),
            *(row(f"11_{task}", JobIDRaw=20 + task, seconds=100 + task) for task in range(3)),
            row(12),
            row(12, Cluster="other"),
        )
        yield door


def outcome(done):
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(("command", "formats"), COMMANDS)
def test_the_same_output(door, command, formats):
    for name in formats:
        words = [*command.split(), "--format", name]
        assert outcome(door.command(ADMIN, *words)) == outcome(door.site.call(*words))


@pytest.mark.parametrize(("command", "status"), MISTAKES)
def test_the_same_errors(door, command, status):
    assert outcome(door.command(ADMIN, *command.split(), status=None)) == outcome(
        door.site.call(*command.split(), status=status)
    )


@pytest.mark.parametrize("name", ["", " ", "a/b", "a/", "..", "a?b=1#c", "a%2Fb", "a+b"])
def test_a_name_reaches_the_server_as_it_was_typed(door, name):
    for command, status in [("user", 0), ("account", 0), ("cluster", 0), ("allocation check", 3)]:
        words = [*command.split(), name, "--format", "json"]
        through, direct = door.command(ADMIN, *words, status=status), door.site.call(*words, status=status)
        assert outcome(through) == outcome(direct)
        assert name in json.loads(through.stdout).values()


def through_token(door):
    path = door.site.write("token", door.token("--admin") + "\n")
    path.chmod(0o600)
    return {"JOBTALLY_SERVER": door.url, "JOBTALLY_TOKEN_FILE": str(path), "JOBTALLY_DATABASE": ""}


@pytest.mark.plain_build
@pytest.mark.parametrize("command", ["job 10", "account quarks --period 2026-03"])
def test_the_same_pdf(door, command):
    """As pictures, since a PDF says when it was made."""

    def picture(env):
        path = door.site.folder / "report.pdf"
        door.site.call(*command.split(), "-o", path, env=env)
        return subprocess.run(["pdftoppm", "-r", "40", path], capture_output=True, check=True).stdout

    assert picture(through_token(door)) == picture({}) != b""


def test_the_same_sparklines_on_a_terminal(door):
    def shown(env):
        reader, terminal = pty.openpty()
        with subprocess.Popen(
            [door.program, "job", "10"], stdout=terminal, env=door.site.env | {"LANG": "C.UTF-8"} | env
        ):
            os.close(terminal)
            text = b""
            with contextlib.suppress(OSError), open(reader, "rb", buffering=0) as screen:
                while part := screen.read(4096):
                    text += part
        return text.decode()

    direct = shown({})
    assert set(direct) & set("▁▂▃▄▅▆▇█")
    assert shown(through_token(door)) == direct


def test_the_last_job_is_the_callers(door):
    latest = door.site.json("jobs", "--user", USER)["jobs"][0]
    job = json.loads(door.command(USER, "job", "last", "--format", "json").stdout)
    assert (job["cluster"], job["job_id"]) == (latest["cluster"], latest["job_id"])
    assert f"{USER} has no job" in door.command(COLLEAGUE, "job", "last", "--user", USER, status=1).stderr
    assert "Say whose" in door.site.call("job", "last", env=through_token(door), status=2).stderr


@pytest.mark.parametrize("way", ["url", "socket"])
def test_real_users_need_no_set_up_and_see_their_own(door, way):
    env = {"JOBTALLY_SERVER": str(getattr(door, way))}
    for user, seen in ((USER, ["1", "2"]), (COLLEAGUE, ["3"]), (COORDINATOR, ["1", "2", "3"])):
        jobs = json.loads(door.command(user, "jobs", "--format", "json", env=env).stdout)["jobs"]
        assert sorted(job["job_id"] for job in jobs) == seen
    hidden, absent = (door.command(USER, "job", job, env=env, status=1).stderr for job in (3, 8))
    assert hidden == absent.replace("job 8", "job 3")


def test_what_stands_in_the_way_is_named(door):
    env = through_token(door)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for change, words in [
            ({"JOBTALLY_SERVER": f"http://127.0.0.1:{deaf.getsockname()[1]}"}, "cannot reach the server"),
            ({"JOBTALLY_SERVER": door.url.rstrip("/") + "/elsewhere"}, "nothing at this path"),
            ({"JOBTALLY_SERVER": door.url.replace("//", "//me:hunter2@")}, "not of the form"),
            (
                {"JOBTALLY_TOKEN_FILE": "", "JOBTALLY_MUNGE_SOCKET": str(door.site.folder / "none")},
                "MUNGE cannot vouch",
            ),
        ]:
            complaint = door.site.call("jobs", env=env | change, status=1).stderr
            assert words in complaint
            assert "hunter2" not in complaint
    token = door.site.write("token", "jt_wrong")
    assert "unknown, expired or revoked" in door.site.call("jobs", env=env, status=1).stderr
    token.write_text("one\r\nX-Two: 2")
    assert "does not hold one token" in door.site.call("jobs", env=env, status=1).stderr
    token.chmod(0o644)
    assert "open to others" in door.site.call("jobs", env=env, status=1).stderr
    assert door.site.json("jobs", "--database", door.site.env["JOBTALLY_DATABASE"], env=env)["jobs"]


def test_runs_that_are_only_in_files_are_still_found(door, bare):
    first, second = (bare.measure("true")["job_id"] for _ in range(2))
    env = through_token(door)
    assert bare.json("job", first, "--cluster", "local", env=env)["origin"] == "self"
    assert len(bare.json("compare", first, second, "--cluster", "local", env=env)["jobs"]) == 2


def test_over_tls_the_server_must_be_the_right_one_and_the_cookie_is_secure(door):
    site, env = door.site, through_token(door)
    certificate, key = make_certificate(site)
    daemon = site.start(
        "jobtally", "serve", "--listen", "127.0.0.1:0", "--tls-certificate", certificate, "--tls-key", key
    )
    env["JOBTALLY_SERVER"] = re.search(r"https://\S+", daemon.wait_for_log("serving on").log)[0]
    other = {"JOBTALLY_CA_FILE": str(make_certificate(site, "other")[0])}
    assert "certificate" in site.call("jobs", env=env | other, status=1).stderr
    link = urlsplit(site.call("login", env=env | {"JOBTALLY_CA_FILE": str(certificate)}).stdout.strip())
    assert link.scheme == "https"
    with contextlib.closing(
        http.client.HTTPSConnection(link.netloc, context=ssl.create_default_context(cafile=certificate))
    ) as connection:
        connection.request("GET", f"{link.path}?{link.query}")
        assert connection.getresponse().getheader("Set-Cookie").endswith("; Secure")
    daemon.stop()


def test_a_token_never_travels_in_the_clear(door, namespaces):
    """In a network namespace with nothing in it, so that a guard that failed would reach nothing."""
    flags = ["--server", "http://0.0.0.0:1"]
    assert (
        "in the clear"
        in door.site.call("jobs", *flags, env=through_token(door), under=["unshare", "--net"], status=1).stderr
    )
