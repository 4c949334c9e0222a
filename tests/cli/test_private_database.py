"""The PostgreSQL that jobtally starts for itself."""

import json
import os
import pwd
import shutil
import signal
import socket
from pathlib import Path

import pytest

from support.site import psql, wait_for


def server_pid(site):
    return int((site.home / "postgres/server/data/postmaster.pid").read_text().split()[0])


def test_reading_creates_nothing(bare):
    for command in (["jobs"], ["usage"], ["job", "1"], ["serve", "--listen", "127.0.0.1:0"]):
        assert "there is no database yet" in bare.call(*command, status=1).stderr
    assert bare.json("local", "status")["state"] == "absent"
    assert bare.json("rates", "show")["version"] == 0
    assert not bare.home.exists()


def test_it_starts_on_demand_stops_and_keeps_its_data(bare):
    bare.call("run", "--", "true")
    assert psql(bare.json("local", "status")["uri"], "SHOW listen_addresses") == ""
    assert Path(f"/proc/{server_pid(bare)}").stat().st_uid != 0
    bare.call("local", "stop")
    assert bare.json("local", "status")["state"] == "stopped"
    assert "not running" in bare.call("local", "stop").stdout
    assert len(bare.json("jobs")["jobs"]) == 1
    assert bare.json("local", "status")["state"] == "running"


def test_commands_that_start_at_once_share_one_server(bare):
    runs = [bare.start("jobtally", "run", "--name", f"n{i}", "--", "true") for i in range(6)]
    assert [run.process.wait(120) for run in runs] == [0] * 6
    assert not any("jobtally:" in run.log for run in runs), [run.log for run in runs]
    stored = psql(
        bare.json("local", "status")["uri"], "SELECT count(DISTINCT name), count(DISTINCT raw_id) FROM run"
    )
    assert stored == "6|6"


def test_it_comes_back_after_a_crash(bare):
    bare.call("run", "--", "true")
    pid = server_pid(bare)
    os.kill(pid, signal.SIGQUIT)  # PostgreSQL's own way to stop as if crashed
    wait_for(lambda: not (bare.home / "postgres/server/data/postmaster.pid").exists(), "the server to end")
    assert len(bare.json("jobs")["jobs"]) == 1
    assert server_pid(bare) != pid


def test_a_long_odd_path_and_foreign_pg_variables_do_no_harm(bare):
    bare.env |= {"PGHOSTADDR": "127.0.0.1", "PGPORT": "1", "PGUSER": "x", "PGDATA": "/none", "PGSSLMODE": "require"}
    bare.env["JOBTALLY_HOME"] = str(bare.folder / ('it\'s a long, "odd" $path ' + "x" * 150))
    assert "jobtally:" not in bare.call("run", "--", "true").stderr
    assert bare.json("usage")["total"]["runs"] == 1


def test_one_that_another_host_holds_is_refused(bare, namespaces):
    bare.call("init")
    # What that host sees on a shared file system: the files, and a socket that nobody answers.
    (bare.home / "postgres/server/.s.PGSQL.5432").unlink()
    elsewhere = ["unshare", "--uts", "sh", "-c", 'echo elsewhere >/proc/sys/kernel/hostname && exec "$@"', "-"]
    for command in (["jobs"], ["local", "stop"]):
        assert "is in use on the host" in bare.call(*command, under=elsewhere, status=1).stderr


def test_stopping_frees_it_for_other_hosts_even_after_a_crash(bare):
    bare.call("init")
    pid_file = bare.home / "postgres/server/data/postmaster.pid"
    left_behind = pid_file.read_text()
    bare.call("local", "stop")
    pid_file.write_text(left_behind)
    (bare.home / "postgres/host").write_text(socket.gethostname().split(".")[0])
    assert "not running" in bare.call("local", "stop").stdout
    assert not (bare.home / "postgres/host").exists()


@pytest.mark.plain_build
def test_an_ordinary_user_has_one_too(bare):
    under, user = [], pwd.getpwuid(os.geteuid())
    if user.pw_uid == 0:
        user = pwd.getpwnam("nobody")
        under = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
        shutil.copytree(bare.build / "bin", bare.folder / "bin")
        bare.build = bare.folder
        os.chown(bare.folder, user.pw_uid, user.pw_gid)
    report = bare.call("run", "--format", "json", "--", "cp", "/bin/sh", bare.folder / "copy", under=under).stderr
    assert json.loads(report)["io"]["write_bytes"] >= Path("/bin/sh").stat().st_size
    assert [row["user"] for row in bare.json("usage", under=under)["rows"]] == [user.pw_name]
    assert Path(f"/proc/{server_pid(bare)}").stat().st_uid == user.pw_uid
