"""The three services as systemd sees them: readiness, the watchdog, and reloads. The test plays systemd."""

import json
import signal
import socket
import subprocess
import sys
import urllib.error
import urllib.request
import uuid
from contextlib import closing

import pytest

from support.node import Node
from support.posting import Posting, write_secret
from support.site import MIB, free_port, wait_for
from support.stand_ins import CgroupTree, put


class Service:
    """A service whose settings are in a file that the test rewrites."""

    def __init__(self, site, command, settings, abstract=False, watchdog=None):
        self.site, self.name = site, uuid.uuid4().hex
        self.file = site.write(f"{self.name}.conf", settings)
        self.manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.manager.settimeout(120)
        address = f"@{self.name}" if abstract else str(site.folder / self.name)
        self.manager.bind(address.replace("@", "\0"))
        under = ["env", f"NOTIFY_SOCKET={address}", *(watchdog or [])]
        self.daemon = site.start(*command, "--config", self.file, under=under)

    def hears(self):
        return self.manager.recv(100).decode()

    def ready(self):
        assert self.hears() == "READY=1"
        return self

    def hang_up(self, settings):
        """What the service logs about the new settings, once it has decided."""
        seen = len(self.daemon.log)
        self.file.write_text(settings)
        self.daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "reloaded" in self.daemon.log[seen:] or self.daemon.process.poll(), "the reload")
        return self.daemon.log[seen:]

    def reload(self, settings):
        assert "reloaded the settings" in self.hang_up(settings)
        assert [self.hears(), self.hears()] == ["RELOADING=1", "READY=1"]

    def stop(self):
        self.daemon.stop()
        assert self.hears() == "STOPPING=1"
        self.manager.close()


def collector_settings(site, **more):
    places = {"cgroup_root": site.folder / "cgroup", "hook_dir": site.folder / "hooks", "spool": site.spool}
    settings = {"cluster": "lab", "host": "n1", "ship_interval": "1s", **places, **more}
    return "".join(f"{key} = {value}\n" for key, value in settings.items())


@pytest.fixture(params=["collector", "ingest", "serve"])
def kind(request, site):
    CgroupTree(site.folder / "cgroup", 2)
    return {
        "collector": (["jobtally-collector"], collector_settings(site, ship_interval="10m")),
        "ingest": (["jobtally-ingest"], f"spool = {site.spool}\n"),
        "serve": (["jobtally", "serve"], "listen = 127.0.0.1:0\n"),
    }[request.param]


def get(port, path, token=None):
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}")
    if token:
        request.add_header("Authorization", f"Bearer {token}")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as reply:
        return json.load(reply)


def test_a_service_is_ready_refuses_a_bad_file_takes_a_good_one_and_stops(site, kind):
    command, settings = kind
    service = Service(site, command, settings, abstract=True).ready()
    refusal = service.hang_up("intervall = 5s\n" + settings)
    assert f'not reloaded; the old settings stay: {service.file}:1: there is no setting "intervall"' in refusal
    for interval in ("5s", "6s", "7s"):
        service.reload(f"interval = {interval}\n" + settings)
    service.stop()


def test_an_idle_service_feeds_the_watchdog(site, kind):
    service = Service(site, *kind, watchdog=["WATCHDOG_USEC=40000"])
    while service.hears() != "READY=1":
        pass
    assert [service.hears() for _ in range(30)] == ["WATCHDOG=1"] * 30
    service.daemon.stop()
    service.manager.close()


def test_another_processs_watchdog_is_not_fed(site, kind):
    Service(site, *kind, watchdog=["WATCHDOG_USEC=1000", "WATCHDOG_PID=1"]).ready().stop()


@pytest.mark.parametrize("command", [["jobtally-ingest"], ["jobtally", "serve"]])
def test_a_service_on_an_empty_database_is_never_ready(bare, postgres, command):
    service = Service(bare, command, f"database = {postgres()}\nspool = {bare.spool}\nlisten = 127.0.0.1:0\n")
    assert service.daemon.process.wait(120) == 1
    with closing(service.manager), pytest.raises(BlockingIOError):
        service.manager.settimeout(0) or service.hears()


def test_a_reload_keeps_a_jobs_totals_and_counts_nothing_twice(site):
    node = Node(site, 2)
    script = "import os, sys\nos.write(2, bytes(64 << 20)); print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as writer:
        writer.stdout.readline()
        node.cgroups.set(1, 10, pids=[writer.pid])
        service = Service(site, ["jobtally-collector"], collector_settings(site)).ready()
        wait_for(lambda: site.job_if(1, lambda job: job["io"]["syscall_write_bytes"]), "the I/O")
        service.reload(collector_settings(site, interval="2s"))
    node.cgroups.set(1, 25)
    service.reload(collector_settings(site, interval="1s"))
    node.wait_for_cpu(1, 25)
    job = node.end(1)
    assert (len(job["runs"]), job["cpu"]["used_seconds"], job["io"]["syscall_write_bytes"] // MIB) == (1, 25, 64)
    service.stop()


def test_a_reload_does_not_move_the_collectors_checkpoint(site):
    CgroupTree(site.folder / "cgroup", 2)
    service = Service(site, ["jobtally-collector"], collector_settings(site)).ready()
    for key in ("spool", "host", "cluster"):
        assert f"a change of {key} needs a restart" in service.hang_up(collector_settings(site, **{key: "other"}))
    service.stop()


def test_a_reload_does_not_end_a_containers_run(site):
    root = site.folder / "cgroup"
    for name, text in {"cgroup.controllers": "", "cpu.stat": "usage_usec 0", "cgroup.procs": ""}.items():
        put(root / name, text)
    settings = f"scheduler = container\njob_id = case7\ncgroup_root = {root}\n"
    service = Service(site, ["jobtally-collector"], settings).ready()
    put(root / "cpu.stat", "usage_usec 3000000")
    service.reload(settings)
    assert site.json("job", "case7")["end"] is None
    put(root / "cpu.stat", "usage_usec 5000000")
    service.stop()
    job = site.json("job", "case7")
    assert (len(job["runs"]), job["cpu"]["used_seconds"], job["end"] is None) == (1, 5, False)


def test_both_ends_take_a_new_key_and_no_record_is_lost(site):
    tree, posting = CgroupTree(site.folder / "cgroup", 2), Posting(site)
    tree.set(1, 10)
    ingest = Service(site, ["jobtally-ingest", *posting.ingest_flags], "").ready()
    collector = Service(site, ["jobtally-collector", *posting.flags], collector_settings(site)).ready()
    wait_for(lambda: site.job_if(1), "the job")
    write_secret(site, "cluster.key", "k" * 40 + "\n")
    ingest.reload("")
    tree.set(2, 7)
    collector.daemon.wait_for_log("key")
    tree.remove(2)
    collector.reload(collector_settings(site))
    assert wait_for(lambda: site.job_if(2, lambda job: job["end"]), "the job that came between")
    collector.stop()
    ingest.stop()


def test_serve_moves_to_a_new_port_and_returns_from_one_that_is_taken(site):
    token = site.call("token", "create", "--name", "t", "--admin").stdout.strip()
    first = free_port()
    service = Service(site, ["jobtally", "serve"], f"listen = 127.0.0.1:{first}\n").ready()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refusal = service.hang_up(f"listen = 127.0.0.1:{taken.getsockname()[1]}\n")
        assert "the old settings stay: cannot listen" in refusal
        assert [service.hears(), service.hears()] == ["RELOADING=1", "READY=1"]
    assert get(first, "/api/v1/jobs", token)["jobs"] == []
    second = free_port()
    service.reload(f"listen = 127.0.0.1:{second}\n")
    assert get(second, "/api/v1/jobs", token)["jobs"] == []
    with pytest.raises(urllib.error.URLError):
        get(first, "/healthz")
    service.stop()


def test_ingest_stays_with_its_database_if_the_new_one_is_out_of_reach(site):
    database = site.env.pop("JOBTALLY_DATABASE")
    service = Service(site, ["jobtally-ingest", "--spool", site.spool], f"database = {database}\n").ready()
    assert "stay: cannot reach" in service.hang_up(f"database = postgresql:///x?host={site.folder}\n")
    site.env["JOBTALLY_DATABASE"] = database
    CgroupTree(site.folder / "cgroup", 2).set(1, 10)
    site.start("jobtally-collector", "--config", site.write("collector.conf", collector_settings(site)))
    wait_for(lambda: site.job_if(1), "the job")
    service.stop()
