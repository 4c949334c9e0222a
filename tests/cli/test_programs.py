"""What every program has: help, a version, a check of its settings, a man page and bash completion."""

import re
import socket
import subprocess

import pytest

from support.posting import Posting, make_certificate, write_secret
from support.site import ROOT

PROGRAMS = ["jobtally", "jobtally-collector", "jobtally-ingest", "jobtally-mail"]
# Each with the least that it needs.
CHECKED = {
    "jobtally": [],
    "jobtally serve": ["--listen", "127.0.0.1:0"],
    "jobtally job": [],
    "jobtally-collector": ["--cluster", "lab"],
    "jobtally-ingest": ["--spool", "spool"],
    "jobtally-mail": [],
}


def call(site, command, *arguments, **options):
    program, *words = command.split()
    return site.call(*words, *arguments, program=program, **options)


def commands_of(site, program):
    if program != "jobtally":
        return [program]
    table = site.call("--help").stdout.split("\n\n")[2]
    return [f"jobtally {re.split('  +', line.strip())[0]}" for line in table.splitlines()]


def flags_of(site, command):
    options = call(site, command, "--help").stdout.partition("\nOptions:\n")[2].partition("\n\n")[0]
    return re.findall(r"^  (?:-\w, )?(--[\w-]+)", options, re.MULTILINE)


def rendered(page):
    text = subprocess.run(["mandoc", "-Tascii", "-Owidth=1000", page], capture_output=True, text=True, check=True)
    return re.sub(".\b", "", text.stdout)


def completions(build, folder, line):
    """What bash offers at the end of the line."""
    script = """
        . /usr/share/bash-completion/bash_completion
        for file in "$0"/completion/*; do . "$file"; done
        COMP_LINE=$1 COMP_POINT=${#1} COMP_WORDS=("${@:2}") COMP_CWORD=$(($# - 2))
        read -r _ _ function _ < <(complete -p "$2")
        "$function" "$2" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        printf '%s\\n' "${COMPREPLY[@]}"
    """
    words = re.findall(r"=|[^= ]+", line) + [""] * line.endswith(" ")
    done = subprocess.run(["bash", "-c", script, build, line, *words], cwd=folder, capture_output=True, text=True)
    assert [line for line in done.stderr.splitlines() if "compopt" not in line] == []  # that needs a terminal
    return set(done.stdout.split())


@pytest.mark.parametrize("program", PROGRAMS)
def test_help_has_examples_and_the_version_is_the_packages(bare, program):
    version = re.match(r"jobtally \((.*?)\)", (ROOT / "debian/changelog").read_text())[1]
    assert call(bare, program, "--version").stdout == f"jobtally {version}\n"
    for command in {program, *commands_of(bare, program)}:
        assert command in call(bare, command, "--help").stdout.partition("\nExamples:\n")[2], command


@pytest.mark.parametrize("command", CHECKED)
def test_the_check_names_line_and_cause_and_the_nearest_key(bare, command):
    def check(text, status):
        path = bare.write("site.conf", text)
        return call(bare, command, *CHECKED[command], "--config", path, "--check-config", status=status)

    assert check("# fine\ninterval = 5s\n", 0).stdout == f"{command}: the settings are good\n"
    mistyped = check("interval = 5s\n\nkafka_broker = k1:9092\n", 1)
    assert 'site.conf:3: there is no setting "kafka_broker"' in mistyped.stderr
    assert 'Did you mean "kafka_brokers"?' in mistyped.stderr
    assert not mistyped.stdout
    assert 'site.conf:1: interval = "30x" is not a duration' in check("interval = 30x\n", 1).stderr
    assert not bare.home.exists()


@pytest.mark.parametrize(
    ("command", "text", "cause"),
    [
        ("jobtally", "database = postgresql://u:hunter2@[db1/x", "not a libpq URI"),
        ("jobtally-collector", "scheduler = lsf", "Use auto, slurm, pbs or container"),
        ("jobtally-collector", "ingest_url = https://127.0.0.1:1", "cluster_key_file"),
        ("jobtally-collector", "kafka_brokers = 127.0.0.1:1\n[kafka]\nlinger.msec = 1", "[kafka] linger.msec"),
        ("jobtally-ingest", "kafka_brokers = 127.0.0.1:1\n[kafka]\nfetch.most = 1", "[kafka] fetch.most"),
        ("jobtally-ingest", "sacct = sacct\nsacct_since = monday", "sacct_since"),
        ("jobtally-ingest", "metrics_listen = 8644", 'metrics_listen = "8644" is not HOST:PORT'),
        ("jobtally serve", "tls_key = key.pem", "must be set together"),
        ("jobtally serve", "proxy_user_header = X-User", "must be set together"),
    ],
)
def test_the_check_goes_beyond_single_lines(bare, command, text, cause):
    path = bare.write("site.conf", text + "\n")
    path.chmod(0o600)
    said = call(bare, command, *CHECKED[command], "--check-config", "--config", path, status=1).stderr
    assert cause in said
    assert "hunter2" not in said


def test_the_check_reads_keys_and_certificates_beside_a_busy_port(bare):
    posting = Posting(bare)

    def check(status):
        return call(bare, "jobtally-ingest", *posting.ingest_flags, "--check-config", status=status).stderr

    with socket.create_server(("127.0.0.1", posting.port)):
        assert check(0) == ""
    posting.key_file.chmod(0o644)
    assert "open to others" in check(1)
    posting.key_file.chmod(0o600)
    write_secret(bare, posting.tls_key.name, make_certificate(bare, "other")[1].read_text())
    assert "belong together" in check(1)


@pytest.mark.parametrize("program", ["jobtally-collector", "jobtally-ingest"])
def test_the_check_calls_neither_broker_nor_database(bare, program):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        path = bare.write("site.conf", f"kafka_brokers = {address}\ndatabase = postgresql://{address}/x\n")
        assert call(bare, program, "--cluster", "lab", "--config", path, "--check-config").stderr == ""
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("name", ["jobtally.conf", "collector.conf", "ingest.conf", "serve.conf"])
def test_the_shipped_settings_name_only_real_keys(bare, name):
    text, count = re.subn(r"(?m)^#(?=\w)", "", (ROOT / "deploy/settings" / name).read_text())
    assert count
    bare.call("--check-config", "--config", bare.write(name, text))


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_man_page_is_clean_and_has_all_of_the_help(bare, program):
    page = bare.build / f"man/{program}.1"
    lint = subprocess.run(["mandoc", "-Tlint", "-Wwarning", page], capture_output=True, text=True)
    assert (lint.returncode, lint.stdout) == (0, "")
    text = " ".join(rendered(page).split())
    for command in commands_of(bare, program):
        for line in call(bare, command, "--help").stdout.replace("Usage:", "").splitlines():
            assert line.endswith(":") or " ".join(line.split()) in text


def test_the_settings_page_is_clean_and_has_every_key_of_the_manual(bare):
    page = bare.build / "man/jobtally.conf.5"
    lint = subprocess.run(["mandoc", "-Tlint", "-Wwarning", page], capture_output=True, text=True)
    assert (lint.returncode, lint.stdout) == (0, "")
    cells = re.findall(r"(?m)^\| (`.*?) \|", (ROOT / "docs/admins/configuration.md").read_text())
    documented = set(re.findall(r"`(\w+)`", " ".join(cells)))
    assert {"database", "interval"} <= documented <= set(re.findall(r"(?m)^ +(\w+) = [A-Z]", rendered(page)))


@pytest.mark.plain_build
@pytest.mark.parametrize("program", PROGRAMS)
def test_bash_offers_each_flag_of_the_help(bare, program):
    for command in commands_of(bare, program):
        assert completions(bare.build, bare.folder, f"{command} --") == set(flags_of(bare, command)), command


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("jobtally jo", {"job", "jobs"}),
        ("jobtally rates ", {"load", "show"}),
        ("jobtally token r", {"revoke"}),
        ("jobtally job ", set()),
        ("jobtally job 7 --clu", {"--cluster"}),
        ("jobtally job 7 --cluster ", set()),
        ("jobtally job 7 -o rep", {"report.html", "reports"}),
        ("jobtally rates load report.", {"report.html"}),
        ("jobtally-collector --spool rep", {"reports"}),
        ("jobtally-collector --config=report.", {"report.html"}),
        ("jobtally run --name ech", set()),
        ("jobtally run --name x -- jobtally rates l", {"load"}),
        ("jobtally run --name=x jobtally-ingest --onc", {"--once"}),
        ("jobtally nonsense --", {"--config", "--check-config", "--help", "--version"}),
    ],
)
def test_bash_offers_commands_files_and_folders(bare, line, offered):
    bare.write("report.html", "")
    (bare.folder / "reports").mkdir()
    assert completions(bare.build, bare.folder, line) == offered
