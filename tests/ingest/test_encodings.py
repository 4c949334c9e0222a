"""Text is UTF-8 or what --encoding names, wherever people's files are read, and a stray byte loses nothing."""

import gzip
import json
import subprocess
from pathlib import Path

import pytest

from support.imports import imported, read, totals
from support.site import wait_for
from support.stand_ins import START, Sacct, row

HOUR = 3600
WHO = {"name": "sim", "user": "ann", "account": "lab", "partition": "batch", "cluster": "hpc"}
TIMES = "2026-03-10T08:00:00", "2026-03-10T09:00:00"
HEADER = "JobID|JobName|User|Account|Partition|Cluster|Start|End|NCPUS|QOS|Reservation|Constraints|AllocTRES\n"


def sacct_row(job, name, user, account, partition, cluster, qos="", reservation="", constraints="", gpu="a100"):
    fields = job, name, user, account, partition, cluster, *TIMES, 2, qos, reservation, constraints
    return "|".join(map(str, fields)) + f"|gres/gpu:{gpu}=0{int(gpu != 'a100')}\n"


def sacct_json(job, **who):
    time, tres = {"start": START, "end": START + HOUR, "elapsed": HOUR}, [{"type": "cpu", "count": 2}]
    whole = who | {"job_id": job, "nodes": "n1", "time": time, "tres": {"allocated": tres}}
    return json.dumps({"jobs": [whole]}, ensure_ascii=False) + "\n"


def jobcomp(job, name, user, account, partition, cluster):
    return (
        f"JobId={job} UserId={user}(1) GroupId=g(1) Name={name} JobState=COMPLETED Partition={partition} "
        f"TimeLimit=60 StartTime={TIMES[0]} EndTime={TIMES[1]} NodeList=n1 NodeCnt=1 ProcCnt=2 WorkDir=/ "
        f"ReservationName= Tres= Account={account} QOS=q WcKey= Cluster={cluster} SubmitTime={TIMES[0]} "
        f"EligibleTime={TIMES[0]} DerivedExitCode=0:0 ExitCode=0:0 \n"
    )


def message(job, name, user, **who):
    whole = who | {"jobid": job, "job_name": name, "username": user, "nodes": "n1", "total_cpus": 2}
    return json.dumps(whole | {"@start": TIMES[0], "@end": TIMES[1], "script": "secret"}, ensure_ascii=False) + "\n"


def pbs_log(job, name, user, account, partition, cluster):
    return (
        f"03/10/2026 09:00:00;E;{job}.{cluster};user={user} account={account} jobname={name} queue={partition} "
        f"start={START} exec_vnode=(n1:ncpus=2) end={START + HOUR} Exit_status=0\n"
    )


def qstat(job, name, user, account, partition, cluster):
    whole = {"Job_Name": name, "euser": user, "Account_Name": account, "queue": partition, "job_state": "F"}
    whole |= {"stime": START, "obittime": START + HOUR, "exec_host": "n1/0*2"}
    return json.dumps({"Jobs": {f"{job}.{cluster}": whole}}, ensure_ascii=False) + "\n"


FORMS = sacct_row, sacct_json, jobcomp, message, pbs_log, qstat
each_form = pytest.mark.parametrize("form", FORMS, ids=lambda form: form.__name__)


def dump(form, *jobs):
    """One job for each set of changes."""
    return HEADER * (form is sacct_row) + "".join(form(job, **WHO | who) for job, who in enumerate(jobs, 1))


def saved(site, text, encoding, name="file"):
    path = site.folder / name
    path.write_bytes(text.encode(encoding))
    return path


@each_form
@pytest.mark.parametrize(
    ("codec", "encoding", "word"),
    [
        ("utf-8-sig", None, "zoë"),
        ("utf-16", "UTF-16", "Жора🧬"),
        ("utf-16-be", "UTF-16BE", "Жора"),
        ("cp1251", "CP1251", "Жора"),
        ("shift_jis", "SHIFT_JIS", "ソポ"),  # their second bytes are \ and |
    ],
)
def test_a_named_encoding_gives_the_same_runs(build, form, codec, encoding, word):
    text = dump(form, {"name": word, "user": word}, {"account": word})
    runs = read(build, text.encode(codec), flags=["--encoding", encoding] if encoding else []).runs
    assert runs == read(build, text).runs
    assert [(run["user"], run["account"]) for run in runs] == [(word, "lab"), ("ann", word)]


@each_form
@pytest.mark.parametrize("codec", ["utf-16", "utf-16-le", "utf-32"])
def test_wide_text_is_refused_without_the_flag(build, form, codec):
    result = read(build, dump(form, {}).encode(codec), status=1)
    assert "--encoding" in result.stderr
    assert (result.runs, result.set_aside) == ([], [])


@each_form
def test_a_stray_byte_costs_nothing_in_a_name_and_sets_aside_what_decides_a_charge(build, form):
    text = dump(form, {"name": "größe"}, {"user": "zoë"}, {"account": "é"}, {"partition": "é"}, {"cluster": "é"})
    result = read(build, text.encode("latin-1"), status=1)
    assert (result.columns("name"), result.totals) == (["gr\ufffd\ufffde"], (1, 2 * HOUR, 0))
    assert ["--encoding" in record["reason"] for record in result.set_aside] == [True] * 4


@pytest.mark.parametrize("field", ["qos", "reservation", "constraints", "gpu"])
def test_a_stray_byte_never_picks_a_rate(build, field):
    result = read(build, dump(sacct_row, {field: "é"}).encode("latin-1"), status=1)
    assert (result.runs, "--encoding" in result.stderr) == ([], True)


def test_characters_span_blocks_and_a_damaged_one_spares_the_rest(build):
    text = dump(sacct_row, *[{"name": "🧬" * 99}] * 2000).encode("utf-16")
    lone_surrogate = text.replace("🧬".encode("utf-16-le"), b"\x3e\xd8", 1)
    names = read(build, gzip.compress(lone_surrogate), flags=["--encoding", "UTF-16"]).columns("name")
    assert names == ["\ufffd" + "🧬" * 98] + ["🧬" * 99] * 1999


@pytest.mark.parametrize("form", [sacct_row, jobcomp, message, pbs_log], ids=lambda form: form.__name__)
def test_what_a_stray_byte_set_aside_is_replayed_in_the_right_encoding(site, form):
    path = saved(site, dump(form, {"user": "Жора", "name": "Пуск"}), "cp1251")
    assert "--encoding" in site.call("import", path, status=1).stderr
    assert "--encoding" in site.call("set-aside", "replay", status=1).stdout
    assert site.sql("SELECT count(*) FROM set_aside WHERE position('secret' IN content) > 0") == "0"
    site.call("set-aside", "replay", "--encoding", "CP1251")
    assert (site.sql('SELECT "user", name FROM run'), totals(site)) == ("Жора|Пуск", (1, 2 * HOUR, 0))
    assert imported(site, path, "--encoding", "CP1251")["unchanged"] == 1
    assert site.json("audit", "--against", path, "--encoding", "CP1251")["discrepancies"] == 0
    assert "--encoding" in site.call("audit", "--against", path, status=3).stderr


def test_what_is_utf8_already_is_not_converted_again(site, make_site):
    env = {"JOBTALLY_ENCODING": "CP1251"}
    text = dump(sacct_row, {"user": "Жора"}).replace(f"{TIMES[1]}|2|", f"{TIMES[1]}|2M|")
    site.call("import", saved(site, text, "cp1251"), env=env, status=1)
    site.sql("UPDATE set_aside SET content = convert_to(replace(convert_from(content, 'UTF8'), '2M', '2'), 'UTF8')")
    site.call("set-aside", "replay", env=env)
    export = site.call("export").stdout
    for codec, flags in ("utf-8", []), ("utf-16", ["--encoding", "UTF-16"]):
        with make_site() as other:
            other.call("import", saved(other, export, codec), *flags, env=env)
            assert other.json("job", 1)["user"] == "Жора"


@pytest.mark.parametrize("encoding", ["CP1251", "UTF-16"])
def test_a_followed_file(site, encoding):
    jobs = [{"user": "Жора"}] * 3
    flags = "--follow", saved(site, dump(pbs_log, *jobs[:1]), encoding)
    assert "--encoding" in site.ingest(*flags, status=1).stderr
    site.call("set-aside", "replay", "--encoding", encoding)
    for count in 2, 3:
        saved(site, dump(pbs_log, *jobs[:count]), encoding)
        site.ingest(*flags, "--config", site.write("ingest.conf", f"encoding = {encoding}\n"))
    assert site.sql('SELECT "user" FROM run').split() == ["Жора"] * 3


def test_the_sacct_source(site):
    sacct = Sacct(site.folder)
    sacct.set(row(1, User="Жора"), row(2, JobName="Пуск"))
    legacy = site.write("legacy", f'#!/bin/sh\n{sacct.program} "$@" | iconv -f UTF-8 -t CP1251\n')
    legacy.chmod(0o755)
    assert "--encoding" in site.ingest("--sacct", legacy, status=1).stderr
    assert site.sql("SELECT raw_id, name FROM run") == "2|" + "\ufffd" * 4
    site.call("set-aside", "replay", "--encoding", "CP1251")
    sacct.set(row(3, User="Жора"))
    site.ingest("--sacct", legacy, "--encoding", "CP1251", "--sacct-since", "2026-12-31")
    assert site.sql("""SELECT raw_id FROM run WHERE "user" = 'Жора' ORDER BY 1""").split() == ["1", "3"]


def test_the_jobcomp_topic(site, mock_kafka):
    path = saved(site, dump(message, {"user": "Жора"}), "cp1251")
    subprocess.run([Path(site.workload).with_name("kafka_produce"), mock_kafka.address, "done", path], check=True)
    flags = "--kafka-brokers", mock_kafka.address, "--jobcomp-topic", "done"
    site.start("jobtally-ingest", *flags, "--encoding", "CP1251")
    wait_for(lambda: site.sql('SELECT "user" FROM run') == "Жора", "the job")


def test_rates(site):
    commented = saved(site, "; für\n[class a]\nmatch_qos = q  # größe\nweight = 3 ; é\n", "latin-1")
    site.call("rates", "load", commented)
    rates = "[class a]\nmatch_accounts = größe\nweight = 5\n"
    for codec, encoding, place in ("latin-1", "ISO-8859-1", "file:2:"), ("utf-16", "UTF-16", "file is not"):
        refusal = site.call("rates", "load", saved(site, rates, codec), status=1).stderr
        assert (place in refusal, "--encoding" in refusal) == (True, True)
        site.call("rates", "load", site.folder / "file", "--encoding", encoding, "--from", "2026-01-01")
    imported(site, site.write("dump", dump(sacct_row, {"account": "größe"})))
    assert site.json("job", 1)["charge"]["charged_hours"] == 10


def test_accounts(site):
    site.call("allocation", "import", saved(site, "für alle\nAccount|User|Descr\nlab|ann|größe\n", "latin-1"))
    path = saved(site, "Account|User\nlab|zoë\n", "latin-1")
    refusal = site.call("allocation", "import", path, status=1).stderr
    assert ("file:2:" in refusal, "--encoding" in refusal) == (True, True)
    site.call("allocation", "import", path, "--encoding", "ISO-8859-1")
    assert "zoë" in str([json.loads(line) for line in site.call("export").stdout.splitlines()])


def test_settings_files_are_always_utf8(bare):
    def check(text, codec, status):
        flags = "--check-config", "--config", saved(bare, text, codec), "--encoding", "UTF-16"
        return bare.call("import", *flags, status=status).stderr

    check("; für\nhome = /none # größe\n", "latin-1", 0)
    assert "file:2:" in check("\nhome = /größe\n", "latin-1", 1)
    assert "Save it as UTF-8" in check("home = /none\n", "utf-16", 1)


@pytest.mark.parametrize(
    "command", ["import f", "audit", "rates load f", "allocation import f", "set-aside replay"]
)
def test_an_unknown_encoding_is_wrong_usage(bare, command):
    assert 'no encoding "EBCDIX"' in bare.call(*command.split(), "--encoding", "EBCDIX", status=2).stderr
    bare.call(*command.split(), env={"JOBTALLY_ENCODING": "EBCDIX"}, status=2)


def test_shift_jis_keeps_the_backslashes_of_json(build):
    text = dump(message, {"name": 'a "ソ"', "tres_alloc": "cpu=2,gres/gpu=1"}).replace("/", "\\/")
    result = read(build, text.encode("shift_jis"), flags=["--encoding", "Shift_JIS"])
    assert result.columns("name", "gpus") == [('a "ソ"', 1)]


@each_form
@pytest.mark.parametrize(
    ("codec", "word"), [("shift_jis", "ポ"), ("shift_jis", "ソ"), ("gbk", "億"), ("gbk", "乗")]
)
@pytest.mark.parametrize("field", ["user", "account"])
def test_a_character_that_ends_in_a_bar_or_backslash_charges_nobody_else(build, form, codec, word, field):
    assert word.encode(codec)[1] in b"|\\"
    text = dump(form, {field: word}).encode(codec)
    result = read(build, text, status=1)
    assert (result.runs, "--encoding" in result.stderr) == ([], True)
    assert read(build, text, flags=["--encoding", codec]).columns(field) == [word]


@pytest.mark.parametrize("name", ["ポ", "ポ亜", "ポa"])
def test_such_a_character_in_a_name_costs_no_charge(build, name):
    result = read(build, dump(sacct_row, {"name": name}).encode("shift_jis"))
    assert (result.columns("user"), result.totals) == (["ann"], (1, 2 * HOUR, 0))


def test_a_stray_byte_after_a_bar_in_a_comment_is_ignored(build):
    text = f"JobID|User|Comment|Start|End|NCPUS\n1|ann|a|é|{TIMES[0]}|{TIMES[1]}|2\n"
    assert read(build, text.encode("latin-1")).totals == (1, 2 * HOUR, 0)


def test_a_live_name_that_ends_in_half_a_character_costs_no_charge(site):
    sacct = Sacct(site.folder)
    sacct.set(row(1, JobName="aHALF"))
    cutting = site.write("cutting", f'#!/bin/sh\n{sacct.program} "$@" | LC_ALL=C sed "s/HALF/\\x83/"\n')
    cutting.chmod(0o755)
    site.ingest("--sacct", cutting, "--encoding", "GBK")
    assert site.sql("SELECT name FROM run") == "a\ufffd"


def test_accounts_with_a_bar_in_a_character(site):
    path = saved(site, "Account|User\nlab|ポ\n", "shift_jis")
    assert "--encoding" in site.call("allocation", "import", path, status=1).stderr
    assert "1 change" in site.call("allocation", "import", path, "--encoding", "SJIS").stdout


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("codec", "encoding"), [("utf-8-sig", "UTF-8"), ("utf-16", "UTF-16"), ("gbk", "GBK")])
def test_standard_input(site, pack, codec, encoding):
    command = [site.build / "bin/jobtally", "import", "--encoding", encoding, "-"]
    subprocess.run(command, input=pack(dump(pbs_log, {"user": "王"}).encode(codec)), env=site.env, check=True)
    assert site.sql('SELECT "user" FROM run') == "王"
