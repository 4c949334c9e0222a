"""Collectors that only ship, and an ingest that takes posts, all on loopback."""

import re
import secrets
import subprocess

from support.site import free_port, wait_for
from support.stand_ins import CgroupTree


def write_secret(site, name, text):
    path = site.write(name, text)
    path.chmod(0o600)
    return path


def make_certificate(site, name="server", address="127.0.0.1"):
    """A self-signed certificate, which is its own authority, and its key."""
    certificate, key = site.folder / f"{name}.crt", site.folder / f"{name}.key"
    request = ["openssl", "req", "-x509", "-nodes", "-days", "2"]
    request += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{address}"]
    subprocess.run([*request, *names, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return certificate, key


def collector_flags(site):
    tree = CgroupTree(site.folder / "cgroup", 2)
    places = ["--cgroup-root", tree.root, "--hook-dir", site.folder / "hooks", "--spool", site.spool]
    return ["--cluster", "lab", *places]


def start_collector(site, *flags):
    return site.start("jobtally-collector", *collector_flags(site), *flags)


def wait_until_shipped(site):
    wait_for(lambda: not list(site.spool.glob("*.jtr")), "the spool to empty", 120)


class Posting:
    """The two ends' flags. The port stays the same when ingest is started again."""

    def __init__(self, site, certified_address="127.0.0.1"):
        self.site = site
        self.key = secrets.token_hex(32)
        self.key_file = write_secret(site, "cluster.key", self.key + "\n")
        self.certificate, self.tls_key = make_certificate(site, address=certified_address)
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.plain_ingest_flags = ["--ingest-listen", f"127.0.0.1:{self.port}", "--cluster-key-file", self.key_file]
        self.ingest_flags = [
            *self.plain_ingest_flags,
            "--tls-certificate",
            self.certificate,
            "--tls-key",
            self.tls_key,
        ]
        self.flags = ["--ingest-url", self.url, "--cluster-key-file", self.key_file, "--ca-file", self.certificate]

    def start_ingest(self, *flags, under=()):
        ingest = self.site.start("jobtally-ingest", *self.ingest_flags, *flags, under=under)
        ingest.wait_for_log("taking records")
        self.connections_max = int(re.search(r"up to (\d+) collectors", ingest.log)[1])
        return ingest

    def start_collector(self, *flags):
        return start_collector(self.site, *self.flags, *flags)
