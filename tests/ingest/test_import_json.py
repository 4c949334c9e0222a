"""Importing sacct --json, slurmrestd's replies, and the JSON of Slurm's job completion plugins."""

import csv
import json
import re
from datetime import UTC, datetime

import pytest

from support.imports import expected_rows, imported, read, read_as_expected, sample, totals
from support.site import GIB, MIB

START = 1738360800  # 2025-01-31T22:00:00Z
HOUR = 3600
UNSET = 4294967294
SCRIPT = '#!/bin/sh\nexport TOKEN=hunter2\nf() { echo "}" \\\n'


def wrapped(number):
    return {"set": number is not None, "infinite": False, "number": number or 0}


def tres(**counts):
    keys = {"gpu": ("gres", "gpu"), "a100": ("gres", "gpu:a100"), "gpumem": ("gres", "gpumem")}
    return [
        dict(zip(("type", "name"), keys.get(key, (key, "")), strict=True), count=count)
        for key, count in counts.items()
    ]


def job(job_id, start=START, elapsed=HOUR, state=("COMPLETED",), time=None, allocated=None, **members):
    """As v0.0.45 writes it: by default 4 CPUs for an hour."""
    return {
        "job_id": job_id,
        "sluid": "s8FXJCCS3F9Z00",
        "original_sluid": "s8FXJCCS3F9Z00",
        "exclusive": ["false"],
        "cluster": "hpc",
        "user": "ada",
        "account": "physics",
        "association": {"user": "", "account": ""},
        "partition": "batch",
        "name": "solve",
        "nodes": "n1",
        "script": SCRIPT,
        "array": {"job_id": 0, "task_id": wrapped(None), "task": ""},
        "het": {"job_id": 0, "job_offset": wrapped(None)},
        "state": {"current": list(state), "reason": "None"},
        "exit_code": {"status": ["SUCCESS"], "return_code": wrapped(0), "signal": {"id": wrapped(None)}},
        "time": {
            "submission": start - 60,
            "eligible": start - 60,
            "start": start,
            "end": start + elapsed,
            "elapsed": elapsed,
            "suspended": 0,
            "limit": wrapped(600),
            "total": {"seconds": 0, "microseconds": 0},
        }
        | (time or {}),
        "tres": {"allocated": tres(cpu=4, mem=1536, node=1, energy=-2) if allocated is None else allocated},
        "steps": [],
    } | members


def step(seconds=0, microseconds=0, tasks=1, most=None, total=None):
    usage = {"max": tres(mem=most) if most is not None else [], "total": tres(mem=total) if total else []}
    return {
        "time": {"total": {"seconds": seconds, "microseconds": microseconds}},
        "tasks": {"count": tasks},
        "tres": {"requested": usage},
    }


def reply(*jobs, errors=()):
    meta = {"plugin": {"data_parser": "data_parser/v0.0.45"}}
    return json.dumps({"jobs": jobs, "meta": meta, "errors": errors, "warnings": []}, indent=2) + "\n"


def utc(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def message(job_id, start=START, length=HOUR, without=(), **members):
    """As jobcomp/kafka writes the same job."""
    whole = {
        "script": SCRIPT,
        "jobid": job_id,
        "cluster": "hpc",
        "username": "ada",
        "user_id": 1000,
        "account": "physics",
        "partition": "batch",
        "@submit": utc(start - 60),
        "@start": utc(start),
        "@end": utc(start + length),
        "elapsed": length,
        "time_limit": 36000,
        "total_cpus": 4,
        "total_nodes": 1,
        "nodes": "n1",
        "tres_alloc": "cpu=4,mem=1.5G,node=1",
        "state": "COMPLETED",
        "exit_code": "0:0",
        "het_job_id": 0,
        "het_job_offset": 0,
    } | members
    return json.dumps({key: value for key, value in whole.items() if key not in without}) + "\n"


def load(site, text, *flags, status=0):
    return imported(site, site.write("records.json", text), *flags, status=status)


def runs(site, columns):
    return site.sql(f"SELECT concat_ws(' ', {columns}) FROM run ORDER BY raw_id::bigint, started_at").splitlines()


def kept(site):
    return site.sql("SELECT reason || convert_from(content, 'UTF8') FROM set_aside")


@pytest.mark.public_samples
@pytest.mark.parametrize("row", expected_rows("sacct-json"))
def test_public_samples(build, row):
    assert read_as_expected(build, row).open == int(row["unfinished"])


@pytest.mark.public_samples
def test_the_lab_agrees_with_sreport_seff_and_sacct_text(site):
    imported(site, sample("slurm-lab/sacct.json"))
    assert totals(site) == (28, 570, 86)

    used = [line.split() for line in runs(site, "raw_id, stated_cpu_us")]
    single = {raw_id: int(cpu_us) / 1e6 for raw_id, cpu_us in used if raw_id != "19"}
    compared = set()
    for report in sample("slurm-lab/seff.txt").read_text().split("### ")[1:]:
        found = re.search(r"^Job ID: (\d+)$.*^CPU Utilized: 00:(\d+):(\d+)$", report, re.S | re.M)
        if found and found[1] in single:
            assert single[found[1]] == pytest.approx(int(found[2]) * 60 + int(found[3]), abs=0.5), report
            compared.add(found[1])
    assert compared == set(single)

    text = sample("slurm-lab/sacct-P-wide-D.txt").read_text().splitlines()
    rows = [row for row in csv.DictReader(text, delimiter="|") if row["User"] and row["Comment"] is not None]
    plain = {
        f"{r['JobIDRaw']} {r['JobID']} {r['Cluster']} {r['Submit']} {r['Start']}" for r in rows if None not in r
    }
    times = (
        f"to_char({time} AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS')"
        for time in ("submitted_at", "started_at")
    )
    stored = set(runs(site, f"raw_id, job_id, cluster, {', '.join(times)}"))
    assert {run.split()[0] for run in stored - plain} == {"24", "26"}  # their names break the text's rows


def test_steps_give_cpu_time_and_peak_memory(build):
    task = round(1.86 * GIB)
    steps = [
        step(1, 1500000, total=MIB),
        step(100, tasks=8, most=task),
        step(20, tasks=2, most=5 * GIB, total=6 * GIB),
    ]
    result = read(
        build,
        reply(
            job(1, steps=steps),
            job(2),
            job(3, steps=[step()]),
            job(4, steps=[step(most=0)]),
            job(5, time={"total": {"seconds": 7, "microseconds": 0}}),
            job(6, steps=[step(2**64 - 2, most=2**64 - 2)]),
            job(7, steps=[step(most=MIB)]),
        ),
    )
    assert result.columns("stated_cpu_us", "stated_memory_bytes", "stated_least_bytes") == [
        (122500000, None, 5 * GIB),  # The steps add up to more than it held, so one task is all that is sure.
        (None, None, None),
        (None, None, None),
        (None, None, None),  # No process has no memory, so nothing was measured.
        (7000000, None, None),
        (None, None, None),
        (0, MIB, None),
    ]


def test_a_step_that_ran_out_of_memory_is_noted(build):
    states = [["OUT_OF_MEMORY"], "OUT_OF_MEMORY", ["FAILED"]]
    result = read(
        build, reply(*(job(n, steps=[step() | {"state": state}, step()]) for n, state in enumerate(states, 1)))
    )
    assert list(map(bool, result.columns("stated_oom"))) == [True, True, False]


def test_arrays_heterogeneous_jobs_requeues_and_reused_ids(site):
    load(
        site,
        reply(
            job(10, array={"job_id": 10, "task_id": wrapped(4)}),
            job(11, array={"job_id": 10, "task_id": wrapped(0)}),
            job(20, het={"job_id": 20, "job_offset": wrapped(0)}),
            job(21, het={"job_id": 20, "job_offset": wrapped(1)}),
            job(30, state=["PENDING", "REQUEUED"]),
            job(30, START + 2 * HOUR),
            job(40),
            job(40, START + 500 * 24 * HOUR),
        ),
    )
    assert runs(site, "job_id, parent_id, state") == [
        "10_4 10 completed",
        "10_0 10 completed",
        "20+0 20 completed",
        "20+1 20 completed",
        "30 requeued",
        "30 completed",
        "40 completed",
        "40 completed",
    ]
    assert totals(site) == (8, 8 * 4 * HOUR, 0)
    assert site.sql("SELECT count(DISTINCT job_since) FROM run WHERE raw_id = '40'") == "2"


def test_allocations_suspension_and_odd_values(build):
    result = read(
        build,
        reply(
            job(1, allocated=tres(cpu=1, mem=1536, gpu=4, a100=4, gpumem=80000)),
            job(2, allocated=tres(cpu=1, a100=2), time={"limit": {"set": False, "infinite": True, "number": 0}}),
            job(3, elapsed=6 * HOUR, time={"end": START + 10 * HOUR, "suspended": 4 * HOUR}),
            job(4, elapsed=0, time={"limit": UNSET}),
            job(5, elapsed=0, state=["CANCELLED"], time={"start": UNSET}),
            job(6, elapsed=0, state=["CANCELLED"], nodes="None assigned"),
            job(7, state=["PENDING"], time={"end": 0}),
        ),
    )
    assert result.never_ran == 3
    assert result.totals == (4, (1 + 1 + 24) * HOUR, (4 + 2) * HOUR)
    assert result.columns("gpu_types", "memory_bytes", "time_limit_ms") == [
        ("a100", 1536 * MIB, 10 * HOUR * 1000),
        ("a100", None, None),
        (None, 1536 * MIB, 10 * HOUR * 1000),
        (None, 1536 * MIB, None),
    ]


def test_the_defects_of_old_versions_are_undone(build):
    time = {"start": START - 60, "end": START + HOUR + 30, "suspended": 30, "limit": 600}
    success, killed = {"status": "SUCCESS", "return_code": 0}, {"status": "SIGNALED", "signal": {"signal_id": 9}}
    old = [job(1, time=time, exit_code=success), job(2, time=time, exit_code=killed)]
    for each in old:
        each |= {"state": {"current": "FAILED"}, "reservation": {"id": 0, "name": 0}}
    result = read(build, reply(*old))
    assert result.columns("started_at", "exit_code", "exit_signal") == [(START, None, None), (START, 0, 9)]


def test_bad_jobs_are_set_aside_without_their_script(site):
    bad = [job(2, name="BROKEN"), job(3, allocated=tres(cpu=1e30)), job(4, allocated=tres(cpu=1, gpu=-2)), {"a": 1}]
    bad.append(job(6, time={"start": str(START), "elapsed": str(HOUR)}))
    counts = load(site, reply(job(1), *bad, job(5)).replace('"BROKEN"', "oops"), status=1)
    assert counts["set_aside"] == 5
    assert runs(site, "raw_id") == ["1", "5"]
    assert "hunter2" not in kept(site)


def test_a_cut_file_keeps_its_whole_jobs_and_fails(site):
    text = reply(job(1), job(2))
    path = site.write("cut.json", text[: text.rindex('"tres"')])
    assert re.search(r"cut.json:\d+: the JSON is cut short", site.call("import", path, status=1).stderr)
    assert totals(site) == (1, 4 * HOUR, 0)


def test_a_stray_brace_does_not_lose_jobs_silently(build):
    assert read(build, reply(job(1), job(2)).replace('"steps": []', '"steps": []}', 1), status=1).set_aside


def test_errors_in_a_reply_are_reported(build):
    read(build, reply(errors=[{"error_number": 9003, "error": "Nothing found with query"}]))
    result = read(build, reply(job(1), errors=[{"error_number": 7000, "error": "Unable to connect"}]), status=1)
    assert "jobs may be missing: Unable to connect" in result.stderr
    assert result.totals == (1, 4 * HOUR, 0)


def test_prompts_and_overlapping_dumps(build):
    prompt = '$ sacct --json | tee "${HOME}/jobs"\n'
    result = read(build, prompt + reply(job(1), job(2)) + prompt + reply(job(2), job(3)))
    assert result.totals == (3, 12 * HOUR, 0)


@pytest.mark.parametrize("forged", [reply(job(666)), message(666)], ids=["sacct", "jobcomp"])
def test_json_in_a_comment_is_not_a_job(build, forged):
    assert read(build, f"JobID|Comment\n1|\n{forged}", status=None).runs == []


def test_messages_are_in_utc_and_agree_with_sacct(build):
    text = message(1, state="PENDING") + message(2, array_job_id=2, array_task_id=0).strip() + "\0"
    text += json.dumps({"_index": "slurm", "_source": json.loads(message(3, het_job_id=3))})
    tokyo = "--timezone", "Asia/Tokyo"
    assert read(build, text, flags=tokyo).columns("job_id", "state", "time_limit_ms") == [
        ("1", "requeued", 36000000),
        ("2_0", "completed", 36000000),
        ("3+0", "completed", 36000000),
    ]
    assert read(build, text, reply(job(1), job(2), job(3)), flags=tokyo).totals == (3, 12 * HOUR, 0)


def test_a_start_message_is_an_open_run(site):
    assert load(site, message(1, state=None, without=["@end", "elapsed"]))["open"] == 1
    assert runs(site, "state, ended_at") == ["running"]
    load(site, message(1, tres_alloc="cpu=4,gres/gpu=4,gres/gpu:a100=4"))
    assert runs(site, "state") == ["completed"]
    assert totals(site) == (1, 4 * HOUR, 4 * HOUR)


def test_bad_messages_are_set_aside_without_their_script(site):
    bad = message(2, **{"@end": "soon"}) + message(3)[:50] + "\n" + message(4, nodes="n[1-") + message(1e30)
    unrun = message(6, length=0, nodes=None, total_nodes=0, total_cpus=0, state="CANCELLED")
    counts = load(site, message(1) + bad + unrun + message(7), status=1)
    assert (counts["set_aside"], counts["never_ran"]) == (4, 1)
    assert runs(site, "raw_id") == ["1", "7"]
    assert "soon" in kept(site)
    assert "hunter2" not in kept(site)
