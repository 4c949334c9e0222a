"""The commands of docs/admins/slurm.md, to the letter, on a real Slurm with real MUNGE and Debian's own PostgreSQL
set-up. Each host of the lab has its own /etc and /usr. apt-get, systemctl and scp are the STAND-INS of
tools/lab-system."""

import json
import re
import shlex
import subprocess
import textwrap

import pytest

from support.lab import Lab, build_plug_in
from support.site import ROOT, TOOLS, wait_for

pytestmark = [pytest.mark.tier("Slurm"), pytest.mark.plain_build]

HOSTS = {
    "the service host": ["head"],
    "each compute node": ["apu01", "cpu01"],
    "each login node": ["login"],
    "a login node": ["login"],
    "every host": ["head", "login", "apu01", "cpu01"],
}
USERS = {"root": "", "any user": "alice"}
CAUGHT_UP = "SELECT watermark > now() - interval '1h' FROM jobtally.source"


def steps_of(page):
    """Each block of commands in a numbered section: the section's title, the hosts, the user and the script."""
    for title, text in re.findall(r"^## \d+\. ([^\n]+)\n(.*?)(?=^## |\Z)", page.read_text(), re.M | re.S):
        for lead, block in re.findall(r"^(\S.*)\n\n((?:    .*\n\n?)+)", text, re.M):
            where, who = re.fullmatch("On (.+), as (.+):", lead).groups()
            yield title, HOSTS[where], USERS[who], textwrap.dedent(block)


@pytest.fixture
def lab(slurm_tier, bare):
    with Lab(bare).up(own_system=1) as lab:
        yield lab


def test_the_recipe_ends_in_a_report_that_a_user_reads_on_the_login_node(bare, lab):
    plug_in = build_plug_in(bare, lab.prefix)

    def shell(host, user, script, status=0):
        path = "/usr/bin" if user else f"{TOOLS}/lab-system:/usr/sbin:/usr/bin"
        variables = ["env", "-i", f"PATH={path}", "LANG=C.UTF-8", f"BUILD={bare.build}"]
        variables += [f"HOME=/var/lib/slurm/home/{user}", f"SPANK={plug_in}"]
        command = [*lab.inside(host, user), *variables, "timeout", "600", "bash", "-euc", script]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, cwd=bare.folder)
        logs = {log.name: log.read_text() for log in lab.folder.glob("log/jobtally-*")}
        assert done.returncode == status, f"{host}: {script}\n{done.stdout}{done.stderr}{logs}"
        return done.stdout + done.stderr

    def holds(query):
        return shell("head", "", f"psql -XAt jobtally -c {shlex.quote(query)}") == "t\n"

    for title, hosts, user, script in steps_of(ROOT / "docs/admins/slurm.md"):
        if title == "The doctor":  # a person would not be here before ingest's first call of sacct has ended
            wait_for(lambda: holds(CAUGHT_UP), "sacct's first answer", 300)
        for host in hosts:
            said = shell(host, user, script)
            print(f"--- {title}, on {host}\n{said}")
            assert "error" not in said

    job, node, cpus, seconds = lab.run("sacct", "-aXPn", "-o", "JobID,NodeList,NCPUS,ElapsedRaw").split("|")
    assert (hosts, user) == (["login"], "alice")
    assert re.search(f"^Job +{job} .*alice.*: completed$", said, re.M), said

    def exact_report():
        report = json.loads(shell("login", "alice", f"jobtally job {job} --format json"))
        used, counted = report["cpu"]["used_seconds"] or 0, lab.kernel_cpu_seconds(node)
        return report["coverage"] and used == pytest.approx(counted, abs=0.02 + counted / 100) and report

    report = wait_for(exact_report, "the CPU time that the kernel counted")
    weight = {"apu01": 2, "cpu01": 1}[node]
    assert report["charge"]["charged_hours"] == pytest.approx(int(cpus) / 2 * int(seconds) / 3600 * weight)
    assert report["io"]["syscall_read_bytes"] > 0  # which the collector's own account may read
    exact = """SELECT count(*) > 0 FROM jobtally.event WHERE position('"exact":true' IN record) > 0"""
    wait_for(lambda: holds(exact), "the plug-in's word")

    assert "there is no job" in shell("login", "bob", f"jobtally job {job}", status=1)
    assert 'role "alice" does not exist' in shell("head", "alice", "psql jobtally", status=2)
    assert "MUNGE" in shell("login", "alice", "JOBTALLY_MUNGE_SOCKET=/run/none jobtally jobs", status=1)
    assert "0 failed, 0 could not be made" in shell("head", "", "jobtally doctor")
    assert [log.name for log in lab.folder.glob("log/jobtally-*") if "cannot" in log.read_text()] == []
