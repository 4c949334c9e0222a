"""A cluster whose scheduler has no MUNGE. Each real munged here stands for one host's, and users have real uids."""

import json
import re
import shutil
import subprocess

import pytest

from support.access import COLLEAGUE, USER, Munge, as_user, fill
from support.doctor import assert_fails, assert_is, configure, examine

SECTION = "Do without MUNGE"


class Hosts:
    def __init__(self, site):
        site.folder.chmod(0o755)
        fill(site)
        self.site, self.nowhere = site, site.folder / "no-munged"
        self.program = shutil.copy(site.program(), site.folder)  # the build may lie where others cannot go

    def serve(self, munge_socket, *flags):
        server = self.site.start(
            "jobtally", "serve", "--listen", "127.0.0.1:0", "--munge-socket", munge_socket, *flags
        )
        return re.search(r"http://\S+", server.wait_for_log("serving on").log)[0]

    def run(self, user, server, munge_socket, *words):
        env = {key: value for key, value in self.site.env.items() if key != "JOBTALLY_DATABASE"}
        env |= {"JOBTALLY_SERVER": str(server), "JOBTALLY_MUNGE_SOCKET": str(munge_socket)}
        command = [*as_user(user), self.program, *words, "--format", "json"]
        return subprocess.run(command, env=env, capture_output=True, text=True, cwd="/")

    def jobs(self, *who):
        done = self.run(*who, "jobs")
        assert done.returncode == 0, done.stderr
        return sorted(job["job_id"] for job in json.loads(done.stdout)["jobs"])

    def sign_in(self, *who):
        return next(
            check for check in json.loads(self.run(*who, "doctor").stdout)["checks"] if check["id"] == "sign_in"
        )


@pytest.fixture
def hosts(root, site):
    return Hosts(site)


def test_a_key_just_for_jobtally_tells_users_apart(hosts):
    head = Munge(hosts.site, "head")
    url = hosts.serve(head.socket)
    assert SECTION in hosts.run(USER, url, hosts.nowhere, "jobs").stderr
    assert_fails(hosts.sign_in(USER, url, hosts.nowhere), "MUNGE cannot vouch", SECTION)

    just_installed = Munge(hosts.site, "new").socket  # the package makes a key on each host
    assert "same key" in hosts.run(USER, url, just_installed, "jobs").stderr
    assert_fails(hosts.sign_in(USER, url, just_installed), "same key")

    login = Munge(hosts.site, "login", key_of=head).socket
    assert [hosts.jobs(user, url, login) for user in (USER, COLLEAGUE, "root")] == [["1", "2"], ["3"], []]
    assert_is(hosts.sign_in(USER, url, login), "ok")
    head.daemon.kill()
    assert_fails(hosts.sign_in(USER, url, login), "the server cannot check MUNGE", SECTION)


def test_a_server_on_the_login_node_needs_no_munged(hosts):
    socket = hosts.site.folder / "serve.socket"
    hosts.serve(hosts.nowhere, "--socket", socket)
    assert [hosts.jobs(user, socket, hosts.nowhere) for user in (USER, COLLEAGUE)] == [["1", "2"], ["3"]]
    assert_is(hosts.sign_in(USER, socket, hosts.nowhere), "ok")


def test_the_doctor_misses_munged_on_the_service_host(root, bare):
    def sign_in(munge_socket, *lines):
        configure(bare, "serve.conf", "\n".join([f"munge_socket = {munge_socket}", *lines]))
        return examine(bare)["sign_in"]

    nowhere, is_open = bare.folder / "no-munged", "listen = 0.0.0.0:8642"  # no server is started
    assert_is(sign_in(nowhere), "skipped")
    assert_fails(sign_in(nowhere, is_open), "only users who have a token", SECTION)
    assert_is(sign_in(nowhere, is_open, "socket = /run/jobtally-serve/socket"), "skipped")
    bare.folder.chmod(0o755)
    assert_is(sign_in(Munge(bare).socket, is_open), "ok")
