"""Mistakes get one clear message that says what to do, and lose nothing."""

import pytest

from support.records import Subject, drop
from support.site import free_port
from support.stand_ins import START, account_for, row


def assert_one_message(done, *words):
    problem, advice = done.stderr.splitlines()
    assert advice.startswith("  ")
    assert done.stdout == ""
    for word in words:
        assert word in problem + advice


@pytest.mark.parametrize(
    ("program", "arguments", "words"),
    [
        ("jobtally", ["jobs", "--usr", "bob"], "Did you mean --user?"),
        ("jobtally", ["jobs", "--us", "bob"], "there is no option --us"),
        ("jobtally", ["jobs", "--user"], "--user needs a value"),
        ("jobtally", ["job"], "jobtally job ID"),
        ("jobtally", ["job", "1", "2"], 'unexpected argument "2"'),
        ("jobtally", ["job", "1", "--format", "yaml"], "--format text or --format json"),
        ("jobtally", ["usgae"], 'Did you mean "usage"?'),
        ("jobtally", ["rates"], "load, show"),
        ("jobtally", ["usage", "--period", "2026-13"], "is not a period"),
        ("jobtally", ["jobs", "--state", "done"], "is not a job state"),
        ("jobtally", ["init", "--timezone", "Berlin"], "Europe/Berlin"),
        ("jobtally", ["token", "create", "--name", "x"], "--admin"),
        ("jobtally-collector", ["--interval", "30x"], "is not a duration"),
        ("jobtally-ingest", ["--kafka-broker", "x"], "Did you mean --kafka-brokers?"),
    ],
)
def test_wrong_usage(site, program, arguments, words):
    assert_one_message(site.call(*arguments, program=program, status=2), words)


def test_an_unknown_job(site):
    assert_one_message(site.call("job", 404, status=1), "there is no job 404", "jobtally jobs")


def test_an_unreachable_database_loses_nothing_and_shows_no_password(site):
    away = {"JOBTALLY_DATABASE": f"postgresql://me:secret@127.0.0.1:{free_port()}/jobs"}
    waiting = drop(site.spool, Subject(9, "n1").steady(START, 100, cpus=1))
    for done in (site.call("jobs", env=away, status=1), site.ingest(env=away, status=1)):
        assert_one_message(done, 'cannot reach database "jobs"', "Connection refused", "JOBTALLY_DATABASE")
        assert "secret" not in done.stderr
    assert waiting.exists()

    done = site.call("run", "--", "sh", "-c", "exit 3", env=away, status=3)
    assert done.stderr.count("cannot reach") == 1
    assert "Job 1 is kept" in done.stderr
    assert "Charge" in done.stderr
    assert site.json("job", 1, env=away)["exit_code"] == 3
    assert [job["exit_code"] for job in site.json("jobs")["jobs"]] == [3]


def test_a_malformed_uri_is_not_repeated(site):
    done = site.call("jobs", env={"JOBTALLY_DATABASE": "postgresql://me:secret@[oops/jobs"}, status=1)
    assert_one_message(done, "not a libpq URI")
    assert "secret" not in done.stderr


def test_an_unreachable_broker(site):
    address = f"127.0.0.1:{free_port()}"
    done = site.ingest("--kafka-brokers", address, status=1)
    assert_one_message(done, f"cannot use Kafka at {address}", "Connection refused", "kafka_brokers")


def test_a_missing_newer_or_unfit_schema(bare, postgres):
    bare.env["JOBTALLY_DATABASE"] = postgres()
    assert_one_message(bare.call("jobs", status=1), "no jobtally schema", "jobtally init")
    assert "is now" in bare.call("init").stdout
    assert "was already" in bare.call("init").stdout
    bare.sql("INSERT INTO migration (version) VALUES (999)")
    for command in ("jobs", "init"):
        assert_one_message(bare.call(command, status=1), "schema version 999", "Upgrade")
    latin = postgres("ENCODING 'LATIN1' TEMPLATE template0")
    assert_one_message(bare.call("init", "--database", latin, status=1), "UTF-8", "createdb")


@pytest.mark.parametrize("program", ["jobtally-collector", "jobtally-ingest"])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# fine\n\ninterval = 30x\n", ['bad.conf:3: interval = "30x" is not a duration', "such as"]),
        ("intervall = 30s\n", ["bad.conf:1", 'Did you mean "interval"?']),
        ("cluster = lab\njust words\n", ["bad.conf:2", "key = value"]),
        ("[kafak]\n", ["bad.conf:1", "no section [kafak]"]),
        ("[kafka]\nlinger.sm = 5\n", ["bad.conf: [kafka] linger.sm", "CONFIGURATION.md"]),
    ],
)
def test_a_bad_configuration_line(site, program, text, words):
    flags = ["--cluster", "lab", "--spool", site.spool, "--kafka-brokers", f"127.0.0.1:{free_port()}"]
    assert_one_message(
        site.call("--config", site.write("bad.conf", text), *flags, program=program, status=1), *words
    )


def test_settings_that_would_lose_records_are_refused(site):
    flags = ["--config", site.write("bad.conf", "[kafka]\nenable.auto.commit = true\n")]
    assert_one_message(site.ingest(*flags, "--kafka-brokers", "127.0.0.1:1", status=1), 'must be "false"')


def test_a_flag_beats_a_variable_beats_a_named_file_beats_the_users(bare):
    del bare.env["JOBTALLY_HOME"]

    def home(*flags, **variables):
        return bare.json("local", "status", *flags, env=variables)["home"]

    assert home() == f"{bare.folder}/.local/share/jobtally"
    (bare.folder / ".config/jobtally").mkdir(parents=True)
    bare.write(".config/jobtally/jobtally.conf", "home = /none/user\n")
    named = ["--config", bare.write("named.conf", "home = /none/named\n")]
    assert home() == "/none/user"
    assert home(*named) == "/none/named"
    assert home(*named, JOBTALLY_HOME="/none/variable") == "/none/variable"
    assert home(*named, "--home", "/none/flag", JOBTALLY_HOME="/none/variable") == "/none/flag"


def test_a_bad_rates_file_changes_nothing(site):
    done = site.call("rates", "load", site.write("r.ini", "[class apu]\nweight = 2,5\n"), status=1)
    assert_one_message(done, 'r.ini:2: weight = "2,5"', "such as 1.5")
    assert site.json("rates", "show")["version"] == 0


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("latin1", "\r")])
def test_a_rates_file_reads_the_same_however_it_was_saved(site, encoding, newline):
    hosts = ",".join(f"node{i}" for i in range(500))
    text = f'; für APUs\n  [class big]\n\tMatch_Hosts =\xa0"{hosts}"  # many\n  weight=2.5 ; dear'
    (site.folder / "r.ini").write_text(text, encoding=encoding, newline=newline)
    site.call("rates", "load", site.folder / "r.ini", "--encoding", encoding.removesuffix("-sig"))
    account_for(site, row(1, NodeList="node499"))
    assert site.json("job", 1)["charge"]["charged_hours"] == 2.5


def test_each_role_can_do_its_job_and_no_more(site):
    def acting(role):
        return {"PGOPTIONS": f"-c role=jobtally_{role}"}

    rates = site.write("r.ini", "[class default]\nweight = 4\n")
    account_for(site, row(1))
    drop(site.spool, Subject(1, "n1").steady(START, 100))
    assert (
        "will post"
        in site.call("rates", "load", rates, "--from", "2026-01-01", "--yes", env=acting("admin")).stdout
    )
    site.call("token", "create", "--name", "t", "--admin", env=acting("admin"))
    site.ingest("--sacct", site.folder / "sacct/sacct", env=acting("ingest"))
    for role in ("read", "serve"):
        assert site.json("job", 1, env=acting(role))["charge"]["charged_hours"] == 4
        assert site.json("usage", env=acting(role))["total"]["charged_hours"] == 4
    for role in ("read", "serve", "ingest"):
        assert_one_message(
            site.call("rates", "load", rates, env=acting(role), status=1), "permission denied", "role"
        )
    for role in ("read", "serve", "admin"):
        with pytest.raises(RuntimeError, match="permission denied"):
            site.sql(f"SET ROLE jobtally_{role}; DELETE FROM run")
