"""jobtally-mail, called as slurmctld calls it. sendmail is a stand-in that keeps what it is given."""

import email
import email.policy
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from support.site import wait_for
from support.stand_ins import account_for, row

SENDMAIL = """
import json, os, sys
from pathlib import Path

draft = Path(sys.argv[0]).with_name(f"draft-{os.getpid()}")
draft.write_text(json.dumps([sys.argv[1:], sys.stdin.buffer.read().decode("ascii"), os.getppid()]))
draft.rename(draft.with_name(f"mail-{os.getpid()}"))
"""
SUBJECT = "Slurm Job_id=7 Name=test Ended, Run time 01:00:00, COMPLETED, ExitCode 0"
ENDED = {
    "SLURM_CLUSTER_NAME": "lab",
    "SLURM_JOB_ID": "7",
    "SLURM_JOB_USER": "alice",
    "SLURM_JOB_MAIL_TYPE": "Ended",
    "SLURM_JOB_STATE": "COMPLETED",
}


def has_exited(pid):
    with suppress(FileNotFoundError, ProcessLookupError), open(f"/proc/{pid}/stat") as stat:
        return stat.read().rpartition(")")[2].split()[0] == "Z"
    return True


class Post:
    def __init__(self, site):
        self.site = site
        self.sendmail = site.write("sendmail", f"#!{sys.executable} -SI{SENDMAIL}")
        self.sendmail.chmod(0o755)
        self.command = [site.program("jobtally-mail"), "--sendmail", self.sendmail, "--log", site.folder / "log"]

    def call(self, subject=SUBJECT, to="alice@example.org", flags=("--wait", "0s"), status=0, **env):
        """Like Slurm, this reads the output to its end and then kills the process group."""
        words = [*self.command, *flags, "-s", subject, to]
        env = self.site.env | ENDED | env
        with subprocess.Popen(words, env=env, stdout=-1, stderr=subprocess.STDOUT, start_new_session=True) as call:
            output = call.stdout.read().decode()
            os.waitid(os.P_PID, call.pid, os.WEXITED | os.WNOWAIT)
            with suppress(ProcessLookupError):
                os.killpg(call.pid, signal.SIGKILL)
        assert call.returncode == status, output
        return output

    def waiting(self):
        return list(self.site.folder.glob("mail-*"))

    def take(self):
        (path,) = wait_for(self.waiting, "a mail")
        self.arguments, source, sender = json.loads(path.read_text())
        path.unlink()
        wait_for(lambda: has_exited(sender), "the sender's end")
        assert max(map(len, source.splitlines())) < 998
        message = email.message_from_string(source, policy=email.policy.strict)
        self.text = message.get_body(("plain",)).get_content().replace("\r\n", "\n")
        self.attachments = list(message.iter_attachments())
        return message

    def send(self, *arguments, **options):
        self.call(*arguments, **options)
        return self.take()


@pytest.fixture
def post(site):
    return Post(site)


def recent(job, **fields):
    return row(job, int(time.time()) - 3660, **fields)


def test_it_returns_at_once_and_the_mail_waits_for_the_final_record(site, post):
    running = recent(7, cpus=4, State="RUNNING")
    account_for(site, running)
    post.call(flags=("--wait", "2m", "--from", "hpc@example.org"))
    assert not post.waiting()
    account_for(site, row(7, running["Start"], cpus=4))
    message = post.take()
    assert post.arguments == ["-i", "-f", "hpc@example.org", "--", "alice@example.org"]
    assert (message["Subject"], message["To"], message["From"]) == (SUBJECT, "alice@example.org", "hpc@example.org")
    assert post.text == site.call("job", 7).stdout
    (page,) = post.attachments
    assert (page.get_filename(), page.get_content_type()) == ("job-7.html", "text/html")
    assert page.get_content().replace("\r\n", "\n") == site.call("job", 7, "--format", "html").stdout


def test_an_arrays_summary_has_the_array_and_a_tasks_mail_the_task(site, post):
    account_for(site, recent("7_1", JobIDRaw=8, cpus=2), recent("7_2", JobIDRaw=7, cpus=3))
    post.send("Slurm Array Summary Job_id=7_* (7) Name=test Ended", flags=(), SLURM_ARRAY_JOB_ID="7")
    assert post.text == site.call("job", 7).stdout
    post.send("Slurm Array Task Job_id=7_2 (7) Name=Slurm Array Summary  Ended", flags=(), SLURM_ARRAY_JOB_ID="7")
    assert post.text == site.call("job", "7_2").stdout != site.call("job", 7).stdout


@pytest.mark.parametrize(
    "env",
    [
        {"SLURM_JOB_USER": "bob"},
        {"SLURM_JOB_USER": ""},
        {"SLURM_JOB_ID": "9"},  # whatever the subject says
        {"SLURM_JOB_ID": "6"},  # an old job of this id
        {"SLURM_CLUSTER_NAME": "other"},
        {"SLURM_JOB_MAIL_TYPE": "Began"},
        {"JOBTALLY_DATABASE": "postgresql:///none?host=/nonexistent"},
    ],
    ids=str,
)
def test_without_the_owners_fresh_record_the_plain_mail_goes(site, post, env):
    account_for(site, row(6), recent(7, JobName="secret"))
    assert post.send(**env)["Subject"] == SUBJECT
    assert "secret" not in post.text
    assert not post.attachments


def test_the_wait_is_bounded_and_a_fault_in_the_set_up_costs_only_the_report(site, post):
    post.send(flags=("--wait", "1s"))
    assert "jobtally job 7" in post.text
    assert "there is no job 7" in (site.folder / "log").read_text()
    assert "nonsense" in post.call(flags=("--config", site.write("bad.conf", "nonsense = 1\n")), status=1)
    assert post.take()["Subject"] == SUBJECT
    post.sendmail.unlink()
    assert "cannot run" in post.call(status=1)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("a\nBcc: eve@example.org\r\n\nbody", r"a\x0aBcc: eve@example.org\x0d\x0a\x0abody"),
        ("=?utf-8?q?a=0Ab?=", "=?utf-8?q?a=0Ab?="),
        ("größe 测试 " * 9 + "\udcff", "größe 测试 " * 9 + r"\xff"),
        ("x" * 2000, "x" * 392 + "..."),
    ],
    ids=["newline", "encoded word", "not ASCII", "long"],
)
def test_a_name_stays_text_in_the_subject(post, name, shown):
    message = post.send(f"Name={name}", SLURM_JOB_MAIL_TYPE="Began")
    assert message["Subject"] == f"Name={shown}"
    assert "Bcc" not in message


def test_only_plain_addresses_reach_sendmail(post):
    output = post.call(to="-oQ/x,|cat,/etc/x,alice,a\nBcc:b,bob+hpc@example.org", status=1)
    assert "not a list of plain addresses" in output
    assert post.take()["To"] == "alice, bob+hpc@example.org"
    assert post.arguments == ["-i", "--", "alice", "bob+hpc@example.org"]
    assert "plain addresses" in post.call(to="--help", status=1)
