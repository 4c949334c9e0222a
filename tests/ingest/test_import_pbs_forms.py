"""How PBS jobs end and go on, and the forms in which people have their records."""

import json
import random

import pytest
from test_import_pbs import FOUR_CPUS, HOUR, T0, load, logged, qstat_job, record

from support.imports import read, totals

NODE_DOWN = "Job deleted, execution node n1 down"
DELETED = "requestor=ann@login1"


def hours(result):
    """For each run: when it started, how long it took, and its state."""
    runs = result.columns("started_at", "elapsed_ms", "state")
    return [((start - T0) / HOUR, ms / 1000 / HOUR, state) for start, ms, state in runs]


def test_node_failures_can_be_free(site):
    site.call("rates", "load", site.write("rates.ini", "[class default]\nfree_states = NODE_FAIL\n"))
    for job, status in (1, -20), (2, -14), (3, -11):
        load(site, record("R", job, status=status), record("E", job, start=T0 + 2 * HOUR))
    load(site, record("E", 4, status=-20), record("E", 5, status=-15), record("S", 6))
    load(site, logged(T0 + 2 * HOUR, "D", 6, NODE_DOWN))
    jobs = [site.json("job", job) for job in range(1, 7)]
    assert [([run["state"] for run in job["runs"]], job["charge"]["charged_hours"]) for job in jobs] == [
        (["node_fail", "completed"], 4),
        (["node_fail", "completed"], 4),
        (["requeued", "completed"], 8),
        (["node_fail"], 0),
        (["failed"], 4),
        (["node_fail"], 0),
    ]
    assert (jobs[5]["elapsed_seconds"], jobs[5]["provisional"]) == (2 * HOUR, False)
    site.call("audit")


def test_only_a_lost_node_ends_a_run_by_deletion(build):
    def log(message):
        return record("S", 1, zone="Asia/Tokyo") + logged(T0 + HOUR, "D", 1, message, "Asia/Tokyo")

    lost = read(build, log(NODE_DOWN))
    assert (hours(lost), lost.unstarted, lost.never_ran) == ([(0, 1, "node_fail")], [], 0)
    assert hours(read(build, log(DELETED))) == [(0, 0, "running")]


def test_who_sent_sigkill(build):
    def killed(job, used):
        return record(
            "E", job, status=265, held=f"{FOUR_CPUS} Resource_List.mem=4gb", used=f"resources_used.mem={used}"
        )

    log = killed(1, "4gb") + killed(2, "1gb") + killed(3, "4gb") + killed(4, "1gb")
    log += logged(T0 + HOUR - 10, "D", 3, DELETED) + logged(T0 + HOUR, "D", 4, DELETED)
    assert read(build, log).columns("state") == ["out_of_memory", "failed", "cancelled", "cancelled"]
    jobs = {"1": qstat_job(Exit_status=265, substate=91), "2": qstat_job(Exit_status=265, substate=93)}
    assert read(build, json.dumps({"Jobs": jobs})).columns("state") == ["cancelled", "failed"]


@pytest.mark.parametrize("zone", ["UTC", "America/Chicago"])
@pytest.mark.parametrize("logs_requeue", [False, True])
def test_a_checkpointed_job_pays_for_every_part(build, zone, logs_requeue):
    lines = [
        record("S", 1, zone=zone),
        *(logged(T0 + hour * HOUR, kind, 1, zone=zone) for hour, kind in ((2, "C"), (3, "T"), (6, "C"), (8, "T"))),
        record("E", 1, start=T0 + 8 * HOUR, ran=6 * HOUR, used="resources_used.cput=12:00:00", zone=zone),
    ]
    if logs_requeue:
        lines.append(record("R", 1, length=2 * HOUR, status=-12, used="resources_used.cput=04:00:00", zone=zone))
    random.Random(1).shuffle(lines)
    result = read(build, *lines, *lines)
    assert hours(result) == [(0, 2, "requeued"), (3, 3, "requeued"), (8, 1, "completed")]
    assert result.columns("cpus", "stated_cpu_us") == [(4, 2 * length * HOUR * 10**6) for length in (2, 3, 1)]


@pytest.mark.parametrize("elapsed", ["held", "walltime"])
def test_a_checkpoint_that_comes_line_by_line(site, elapsed):
    site.call("rates", "load", site.write("rates.ini", f"[class default]\nelapsed = {elapsed}\n"))
    for line in record("S", 1), logged(T0 + 2 * HOUR, "C", 1), logged(T0 + 3 * HOUR, "T", 1):
        load(site, line)
    assert [run["state"] for run in site.json("job", 1)["runs"]] == ["requeued", "running"]
    load(site, record("E", 1, start=T0 + 3 * HOUR, ran=3 * HOUR))
    assert totals(site) == (2, 12 * HOUR, 0)
    assert site.json("job", 1)["charge"]["charged_hours"] == 12
    site.call("audit")


def test_torques_checkpoints(build):
    start, periodic = record("S", 1, held="exec_host=n1/0"), logged(T0 + HOUR, "C", 1, "Checkpointed")
    away = logged(T0 + 2 * HOUR, "C", 1, "Checkpointed and held")
    away += logged(T0 + 5 * HOUR, "T", 1, "Restart from checkpoint")
    end = record("E", 1, held="exec_host=n1/0", length=6 * HOUR, ran=0)
    assert hours(read(build, start + periodic)) == [(0, 0, "running")]
    assert hours(read(build, start + periodic + end)) == [(0, 6, "completed")]
    assert hours(read(build, start + periodic + away + end)) == [(0, 3, "completed")]


def test_jobs_deleted_while_queued_are_counted(build):
    def deleted(job, kind="D"):
        return logged(T0 + 600, kind, job, DELETED)

    never = logged(T0, "Q", 1, "user=ann queue=work") + deleted(1) + deleted(1) + deleted(2) + deleted(3, "A")
    never += deleted(4) + logged(T0 + 600, "E", 4, f"user=ann ctime={T0} start=0 end={T0 + 600}")
    ran = record("S", 5) + deleted(5) + deleted(6) + record("E", 6, status=271)
    result = read(build, never + ran)
    assert result.never_ran == len(result.unstarted) == 4


@pytest.mark.parametrize(
    "prefix",
    ["20260131:", "/var/spool/pbs/accounting/20260131.gz:", "17:", "20260131:17:", "20260131-", "    17\t"],
)
def test_a_log_after_grep(build, prefix):
    lines = record("S", 1), logged(T0, "z", 1), logged(T0 + 1800, "r", 1), record("E", 1, ran=1800)
    result = read(build, "--\n".join(prefix + line for line in lines))
    assert hours(result) == [(0, 0.5, "completed")]


@pytest.mark.parametrize("indent", [4, "\t"])
@pytest.mark.parametrize("place", ["Variable_List", "Resource_List", None])
def test_json_that_qstat_gets_wrong(build, place, indent):
    values = [
        "005",
        ".5",
        "5.",
        "+1",
        "-nan",
        "0x1F",
        "1234e5678",
        r'"x\,y"',
        r'"\'a\'"',
        '"C:\\"',
        '"a"}b"',
        '"\t"',
    ]
    if place == "Variable_List":
        values.append('"() { echo "hi"\n}\n"')
    odd = {"odd": "@"}
    jobs = {
        f"{n}.srv": qstat_job(**({place: odd} if place else odd), project="lab") for n in range(len(values) + 1)
    }
    text = json.dumps({"pbs_version": "19.1", "Jobs": jobs}, indent=indent)
    for value in values:
        text = text.replace('"@"', value, 1)
    assert read(build, text).columns("cpus", "account") == [(4, "lab")] * len(jobs)


def test_a_name_that_looks_like_a_number_stays_as_it_is(build):
    text = json.dumps({"Jobs": {"1": qstat_job(), "2": qstat_job(Resource_List={"ncpus": 4.0})}}, indent=4)
    text = text.replace('"Job_Name": 2026', '"Job_Name": 007', 1).replace('"Job_Name": 2026', '"Job_Name": 1e5')
    assert read(build, text).columns("name") == ["007", "1e5"]


def test_a_job_that_cannot_be_mended_is_named_by_its_line(build):
    text = json.dumps({"Jobs": {"1": qstat_job(), "2": qstat_job(queue="@"), "3": qstat_job()}}, indent=4)
    lines = text.splitlines()
    job, fault = (next(n for n, line in enumerate(lines, 1) if mark in line) for mark in ('"2": {', '"@"'))
    result = read(build, text.replace('"@"', "[,]"), status=None)
    assert result.columns("raw_id") == ["1", "3"]
    assert f":{job}: the record is not valid JSON at line {fault}" in result.stderr


def plain(job_id, job):
    """As qstat -f wraps it."""
    text = f"Job Id: {job_id}\n"
    for name, value in job.items():
        members = {f"{name}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {name: value}
        for line in (f"    {key} = {member}" for key, member in members.items()):
            text += "\n\t".join(line[at : at + 70] for at in range(0, len(line), 70)) + "\n"
    return text + "\n"


def test_plain_qstat_reads_as_its_json_does(build):
    wide = {
        "exec_host": "+".join(f"node{n}/0*16" for n in range(12)),
        "exec_vnode": "+".join(f"(node{n}:ncpus=16:ngpus=1)" for n in range(12)),
        "Variable_List": "F=() { true\n}, PBS_O_QUEUE=work",
        "project": "moon",
    }
    jobs = {"1.srv": qstat_job(**wide), "2[1].srv": qstat_job(job_state="X"), "2[].srv": qstat_job()}
    jobs |= {"3.srv": qstat_job(job_state="R"), "4.srv": {"job_state": "Q"}}
    text = "$ qstat -fxt\n" + "".join(plain(*job) for job in jobs.items())
    expected = read(build, json.dumps({"Jobs": jobs}))
    assert expected.totals == (2, (12 * 16 + 4) * HOUR, 12 * HOUR)
    for form in text, text.expandtabs(), text.replace("\n", "\r\n"):
        assert read(build, form).runs == expected.runs


def test_torques_qstat(build):
    job = qstat_job(job_state="C", exec_host="g1/0-3", exec_gpus="g1-gpu/1+g1-gpu/0", exit_status=-11)
    job |= {"start_time": job.pop("stime"), "comp_time": job.pop("obittime")}
    del job["exec_vnode"], job["Exit_status"]
    result = read(build, plain("9.srv", job))
    assert (result.totals, result.columns("state")) == ((1, 4 * HOUR, 2 * HOUR), ["timeout"])


def test_plain_qstat_that_is_cut_or_ambiguous_is_set_aside(build):
    whole, imitated = plain("1", qstat_job()), plain("2", qstat_job(comment="x\n    queue = free"))
    result = read(build, whole + imitated + plain("3", qstat_job())[:-3], status=None)
    assert (result.columns("raw_id"), len(result.set_aside)) == (["1"], 2)
    assert "two values" in result.stderr
    assert "cut short" in result.stderr


def test_torques_xml(build):
    def job(number, name="a &amp; b"):
        return (
            f"<Job><Job_Id>{number}.srv</Job_Id><Job_Name>{name}</Job_Name><Job_Owner>ann@login1</Job_Owner>"
            f"<job_state>C</job_state><ctime>{T0 - 60}</ctime><exec_host>g1/0+g1/1</exec_host><Resource_List>"
            "<nodes>1:ppn=2:gpus=1</nodes></Resource_List><Variable_List>TOKEN=hunter2\n</Variable_List>"
            f"<start_time>{T0}</start_time><comp_time>{T0 + HOUR}</comp_time><exit_status>0</exit_status></Job>"
        )

    old = job(3).replace("<Job_Id>3.srv</Job_Id>", "3.srv")
    result = read(build, f'<?xml version="1.0"?>\n<Data>{job(1)}{job(2, "a & <b")}{old}</Data>\n', status=None)
    assert result.totals == (2, 4 * HOUR, 2 * HOUR)
    assert result.columns("job_id", "name", "state") == [(n, "a & b", "completed") for n in ("1.srv", "3.srv")]
    assert result.set_aside == [{"reason": "job 2.srv is not valid XML", "evidence": ""}]
    cut = read(build, f"<Data>{job(1)}{job(2)[:99]}", status=1)
    assert (cut.columns("raw_id"), "cut short" in cut.stderr) == (["1"], True)


def test_text_from_a_terminal_or_a_web_page(build):
    for text in record("E", 1), plain("1", qstat_job()):
        expected = read(build, text).runs
        for mark in ";E;", "Job Id", "ctime":
            assert read(build, text.replace(mark, f"\x1b[01;31m\x1b[K{mark}\x1b[m\x1b[K")).runs == expected
        assert read(build, text.replace(" ", "\xa0")).runs == expected
    result = read(build, record("E", 1, held=f"{FOUR_CPUS} group=g\xa0project=moon"), status=None)
    assert (result.runs, "no-break space" in result.stderr) == ([], True)
    assert read(build, record("E", 1, name="a\xa0b=c")).columns("name") == ["a\xa0b=c"]


def test_a_last_line_that_is_not_read_is_named(build):
    result = read(build, record("S", 1) + logged(T0 + HOUR, "D", 1, NODE_DOWN).rstrip())
    assert result.columns("state") == ["running"]
    assert ":2: the last line has no newline" in result.stderr
