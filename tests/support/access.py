"""A site with secrets to keep, a real munged, and every way to tell its server who asks."""

import http.client
import os
import pwd
import re
import secrets
import shutil
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import quote, urlencode, urlsplit

from support.records import Subject, drop
from support.site import wait_for
from support.stand_ins import START, account_for, row

# Accounts that every Debian has. The first two are members of one account.
USER, COLLEAGUE, COORDINATOR, ADMIN = "uucp", "www-data", "games", "backup"


@dataclass(frozen=True)
class Job:
    id: int
    user: str
    account: str
    word: str

    @property
    def marks(self):
        """What only those who may see the job may read."""
        return {f"{kind}{self.word}" for kind in ("name", "host", "queue")}

    def store(self, site):
        drop(site.spool, Subject(self.id, f"host{self.word}").steady(START, 600, self.id / 7, self.id << 24))
        names = {"JobName": f"name{self.word}", "NodeList": f"host{self.word}", "Partition": f"queue{self.word}"}
        return row(self.id, seconds=600, cpus=self.id + 6, User=self.user, Account=self.account, **names)


OWN, OWN_TOO = Job(1, USER, "quarks", "mine"), Job(2, USER, "quarks", "alsomine")
COLLEAGUES, STRANGERS = Job(3, COLLEAGUE, "quarks", "nextdoor"), Job(4, "zebedee", "lichens", "faraway")
JOBS = {OWN, OWN_TOO, COLLEAGUES, STRANGERS}


def fill(site):
    """COORDINATOR has the account above quarks."""
    account_for(site, *(job.store(site) for job in JOBS))
    site.call("allocation", "account", "quarks", "--parent", "matter", "--members", f"{USER},{COLLEAGUE}")
    site.call("allocation", "account", "matter", "--coordinators", COORDINATOR)
    site.call("allocation", "account", "lichens", "--members", STRANGERS.user)
    for account in ("quarks", "lichens"):
        days = ["--from", "2020-01-01", "--to", "2200-01-01"]
        site.call("allocation", "grant", account, "--hours", 1000, *days, "--reason", f"grantof{account}")
    for job in (COLLEAGUES, STRANGERS):
        site.call("allocation", "refund", job.id, "--hours", "0.5", "--reason", f"name{job.word}")


def as_user(name):
    entry = pwd.getpwnam(name)
    return ["setpriv", f"--reuid={entry.pw_uid}", f"--regid={entry.pw_gid}", "--clear-groups"]


class Munge:
    """A munged with a key and a socket of its own."""

    def __init__(self, site, name="munge", key_of=None):
        folder = site.folder / name
        folder.mkdir()
        folder.chmod(0o755)
        self.socket, key = folder / "socket", folder / "key"
        self.key = key
        key.write_bytes(key_of.key.read_bytes() if key_of else os.urandom(128))
        key.chmod(0o600)
        files = [f"--{kind}-file={folder / kind}" for kind in ("key", "pid", "seed")]
        program = shutil.which("munged", path=f"{os.environ['PATH']}:/usr/sbin")
        self.daemon = site.spawn(program, "--foreground", "--force", f"--socket={self.socket}", *files)
        wait_for(lambda: self.run("root", "ready").returncode == 0, "munged")

    def run(self, user, payload):
        command = [*as_user(user), "munge", f"--socket={self.socket}"]
        return subprocess.run(command, input=payload, capture_output=True, text=True)

    def header(self, user, payload):
        done = self.run(user, payload)
        assert done.returncode == 0, done.stderr
        return {"Authorization": f"Munge {done.stdout.strip()}"}


@dataclass
class Caller:
    headers: dict = field(default_factory=dict)
    munge: str | None = None  # a user, who signs each request
    peer: str | None = None  # a user, who calls on the Unix socket


def bearer(token, acting_for=None):
    return Caller({"Authorization": f"Bearer {token}"} | ({"Jobtally-User": acting_for} if acting_for else {}))


class Door:
    """serve, under its own database role, with all of its ways in."""

    def __init__(self, site):
        self.site = site
        site.folder.chmod(0o755)
        self.munge = Munge(site)
        self.socket = site.folder / "serve.socket"
        self.proxy_secret = secrets.token_hex(32)
        site.write("proxy", self.proxy_secret).chmod(0o600)
        owner = dict(site.env)
        site.env |= {
            "PGOPTIONS": "-c role=jobtally_serve",
            "JOBTALLY_MUNGE_SOCKET": str(self.munge.socket),
            "JOBTALLY_SOCKET": str(self.socket),
            "JOBTALLY_PROXY_USER_HEADER": "X-Remote-User",
            "JOBTALLY_PROXY_SECRET_FILE": str(site.folder / "proxy"),
            "JOBTALLY_ADMINS": f"carol, @{ADMIN}",
            "JOBTALLY_REQUEST_RATE": "1000000",
        }
        self.daemon = site.start("jobtally", "serve", "--listen", "127.0.0.1:0").wait_for_log("serving on")
        site.env = owner
        self.url = re.search(r"http://\S+", self.daemon.log)[0]
        self.program = shutil.copy(site.program(), site.folder)  # the build may lie where others cannot go
        self.secrets = [self.proxy_secret]

    def token(self, *scope, name=None):
        done = self.site.call("token", "create", "--name", name or f"t{len(self.secrets)}", *scope)
        self.secrets.append(done.stdout.strip())
        return self.secrets[-1]

    def proxy(self, user):
        return Caller({"X-Remote-User": user, "Jobtally-Proxy-Secret": self.proxy_secret})

    def connect_as(self, user):
        line = socket.socket(socket.AF_UNIX)
        os.seteuid(pwd.getpwnam(user).pw_uid)
        try:
            line.connect(str(self.socket))
        finally:
            os.seteuid(0)
        return line

    def request(self, caller, path, query=None, method="GET", body=None):
        target = path + ("?" + urlencode(sorted(query.items()), quote_via=quote) if query else "")
        headers = dict(caller.headers)
        if caller.munge:
            acting = f" for {headers['Jobtally-User']}" if "Jobtally-User" in headers else ""
            headers |= self.munge.header(caller.munge, f"jobtally {method} {target}{acting}")
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=120)
        connection.sock = self.connect_as(caller.peer) if caller.peer else None
        connection.request(method, target, body, headers)
        reply = connection.getresponse()
        reply.bytes = reply.read()
        reply.text = reply.bytes.decode(errors="replace")
        connection.close()
        return reply

    def command(self, user, *arguments, status=0, env=None):
        """jobtally, run by a real user who has no database, no token and no files."""
        known = {"JOBTALLY_SERVER": self.url, "JOBTALLY_MUNGE_SOCKET": str(self.munge.socket)}
        done = subprocess.run(
            [*as_user(user), self.program, *map(str, arguments)],
            capture_output=True,
            text=True,
            errors="surrogateescape",
            cwd="/",
            env={"PATH": os.environ["PATH"], "TZ": "UTC", "HOME": "/nonexistent"} | known | (env or {}),
            timeout=180,
        )
        assert status is None or done.returncode == status, done.stderr
        return done

    def follow(self, link, method="GET"):
        self.secrets.append(link.strip().split("=")[1])
        return self.request(Caller(), "/sign-in", {"code": self.secrets[-1]}, method)

    def session(self, link):
        cookie = self.follow(link).getheader("Set-Cookie").split(";")[0]
        self.secrets.append(cookie.split("=")[1])
        return Caller({"Cookie": cookie})

    def close(self):
        self.daemon.stop()
        assert not [secret for secret in [*self.secrets, "MUNGE:"] if secret in self.daemon.log]


@contextmanager
def open_door(make_site):
    with make_site() as site:
        fill(site)
        door = Door(site)
        yield door
        door.close()
