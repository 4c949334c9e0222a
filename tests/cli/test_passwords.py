"""A password is refused where others can see it: in a settings file that is open to them, or on a command line."""

import ctypes

import pytest

from support.doctor import assert_fails, configure, examine

PROGRAMS = ["jobtally jobs", "jobtally serve", "jobtally-ingest", "jobtally-collector"]
DATABASES = [
    "postgresql://me:hunter2@127.0.0.1:1/jobs",
    "postgres://:hunter2@127.0.0.1:1",
    "postgresql://127.0.0.1:1/jobs?user=me&password=hunter2",
    "postgresql://127.0.0.1:1/jobs?sslpassword=hunter2&user=me",
    "host=127.0.0.1 port=1 password=hunter2",
    "password = 'hunter2 too' host=127.0.0.1 port=1",
    "host=127.0.0.1 port=1 password=&hunter2",
    "postgresql://me@127.0.0.1:1/jobs",
    "postgresql://me:@127.0.0.1:1/jobs",
    "postgresql://127.0.0.1:1/jobs?user=me@example.org",
    "postgresql://127.0.0.1:1/passwords?passfile=/etc/secret/password&password=",
    "postgresql://127.0.0.1:1/jobs?password=&user=me",
    "host=127.0.0.1 port=1 password='' dbname=password",
]


def libpq_finds_a_password(setting):
    class Option(ctypes.Structure):
        _fields_ = [
            (name, ctypes.c_char_p) for name in ("keyword", "variable", "default", "value", "label", "show")
        ]
        _fields_ += [("size", ctypes.c_int)]

    parse = ctypes.CDLL("libpq.so.5").PQconninfoParse
    parse.restype = ctypes.POINTER(Option)
    for option in parse(setting.encode(), None):
        if not option.keyword or (option.show == b"*" and option.value):  # * marks what a form must hide
            return bool(option.keyword)


def check(site, command, *flags):
    program, *words = command.split()
    done = site.call(*words, *flags, "--check-config", program=program, status=None)
    assert "hunter2" not in done.stdout + done.stderr
    return done


def is_refused(site, text, mode=0o644, command="jobtally jobs"):
    path = site.write("site.conf", f"cluster = lab\nspool = {site.spool}\n{text}\n")
    path.chmod(mode)
    done = check(site, command, "--config", path)
    if "open to others" in done.stderr:
        assert done.returncode == 1
        assert f"{path} holds" in done.stderr
        assert f"chmod 600 {path}" in done.stderr
    return done.returncode != 0


@pytest.mark.parametrize("setting", DATABASES)
def test_a_password_is_what_libpq_takes_for_one(bare, setting):
    has_one = libpq_finds_a_password(setting)
    assert is_refused(bare, f"database = {setting}") == has_one
    assert not is_refused(bare, f"database = {setting}", 0o600)
    done = check(bare, "jobtally jobs", "--database", setting)
    assert (done.returncode, ".pgpass" in done.stderr) == ((2, True) if has_one else (0, False))


@pytest.mark.parametrize("password", ["hunter2/hunter2", "x@hunter2"])
def test_a_password_that_libpq_would_take_for_a_port_or_host_is_not_shown(bare, password):
    """libpq names a bad port or host, and the database, in its messages. hostaddr spares it looking up the host."""
    setting = f"postgresql://me:{password}@127.0.0.1:1/jobs?hostaddr=127.0.0.1"
    done = bare.call("jobs", env={"JOBTALLY_DATABASE": setting}, status=1)
    assert "hunter2" not in done.stderr
    assert "%2F" in done.stderr


@pytest.mark.parametrize("hosts", ["host=@abstract", "host=/run/a@b", "host=::1,127.0.0.1 port=1,", "port=' 1'"])
def test_unusual_hosts_and_ports_are_not_taken_for_such_a_password(bare, hosts):
    assert check(bare, "jobtally jobs", "--database", hosts).returncode == 0


def test_kafkas_secrets_count(bare):
    secrets = "sasl.password ssl.key.password ssl.keystore.password ssl.key.pem sasl.oauthbearer.client.secret"
    for key in [*secrets.split(), "sasl.oauthbearer.config", "SASL.Password"]:
        assert is_refused(bare, f"[kafka]\n{key} = hunter2"), key
    for line in (
        "sasl.username = u",
        "ssl.key.location = /k",
        "ssl.ca.pem = c",
        "sasl.password =",
        "#sasl.password = p",
    ):
        assert not is_refused(bare, f"[kafka]\n{line}"), line


@pytest.mark.parametrize("command", PROGRAMS)
def test_every_program_refuses_the_file_by_its_mode(bare, command):
    text = "[kafka]\nsasl.password = hunter2"
    refused = [is_refused(bare, text, mode, command) for mode in (0o604, 0o640, 0o600, 0o400)]
    assert refused == [True, True, False, False]


def test_a_password_that_is_overridden_is_still_open_to_others(bare):
    assert is_refused(bare, f"database = {DATABASES[0]}\ndatabase = postgresql:///jobs")


def test_the_doctor_names_the_file_and_the_cure(bare):
    configure(bare, "serve.conf", f"database = {DATABASES[0]}")
    path = bare.folder / ".config/jobtally/serve.conf"
    path.chmod(0o644)
    assert_fails(examine(bare)["configuration"], f"{path} holds the database's password", f"chmod 600 {path}")
