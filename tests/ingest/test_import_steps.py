"""A scheduler's record keeps its steps."""

import json

import pytest

from support.imports import read
from support.site import GIB, MIB
from support.stand_ins import START

pytestmark = pytest.mark.both_builds

HEADER = (
    "JobID|User|State|ExitCode|Start|End|NNodes|NCPUS|NTasks|NodeList|AllocTRES|TotalCPU|MaxRSS|AveRSS|"
    "TRESUsageInTot|JobName\n"
)
JOB = f"7|alice|FAILED|3:0|{START}|{START + 3600}|2|8||n[1-2]|cpu=8,mem=64G,node=2|02:00:00||||run\n"
USAGE = "cpu=01:00:00,energy=7200,fs/disk=1000,gres/gpumem=40G,gres/gpuutil=396,mem=6G,pages=0,vmem=9G"
STEP = {
    "raw_id": "7",
    "id": "0",
    "name": "a|b 100% é",
    "state": "failed",
    "started_at": START + 10,
    "ended_at": START + 1810,
    "exit_code": 3,
    "tasks": 4,
    "nodes": 2,
    "cpus": 8,
    "gpus": 4,
    "memory_bytes": 32 * GIB,
    "measured": 1,
    "cpu_us": 3600 * 10**6,
    "max_rss_bytes": 2 * GIB,
    "ave_rss_bytes": 1536 * MIB,
    "total_rss_bytes": 6 * GIB,
    "disk_read_bytes": 1000,
    "joules": 7200,
    "gpu_percent": 396,
    "gpu_memory_bytes": 40 * GIB,
}


def step_row(number=0, name=STEP["name"]):
    held = "2|8|4|n[1-2]|cpu=8,gres/gpu=4,mem=32G,node=2"
    return f"7.{number}||FAILED|3:0|{START + 10}|{START + 1810}|{held}|01:00:00|2G|1536M|{USAGE}|{name}\n"


def tres(amounts):
    entries = ((*key.partition("/")[::2], count) for key, count in amounts.items())
    return [{"type": kind, "name": name, "count": count} for kind, name, count in entries]


def step_object(identity="7.0", name=STEP["name"]):
    total = {"energy": 7200, "fs/disk": 1000, "gres/gpumem": 40 * GIB, "gres/gpuutil": 396, "mem": 6 * GIB}
    return {
        "step": {"id": identity, "name": name},
        "state": ["FAILED"],
        "time": {"start": START + 10, "end": START + 1810, "total": {"seconds": 3600, "microseconds": 0}},
        "exit_code": {"status": ["ERROR"], "return_code": 3},
        "nodes": {"count": 2},
        "tasks": {"count": 4},
        "tres": {
            "requested": {
                "max": tres({"mem": 2 * GIB}),
                "average": tres({"mem": 1536 * MIB}),
                "total": tres(total),
            },
            "allocated": tres({"cpu": 8, "gres/gpu": 4, "mem": 32 * 1024}),
        },
    }


def job_object(steps, number=7):
    return {
        "job_id": number,
        "name": "steps",
        "nodes": "n[1-2]",
        "state": {"current": ["FAILED"]},
        "steps": steps,
        "time": {"start": START, "end": START + 3600, "elapsed": 3600},
        "tres": {"allocated": tres({"cpu": 8})},
    }


def reply(*jobs, indent=None):
    return json.dumps({"jobs": jobs}, indent=indent)


def test_text_and_json_give_the_same_step(build):
    assert read(build, HEADER + JOB + step_row()).steps == [STEP]
    assert read(build, reply(job_object([step_object()]), job_object([], 8))).steps == [STEP]


def test_each_spelling_of_a_steps_id(build):
    spellings = ["7.batch", {"job_id": 7, "step_id": "extern"}, {"job_id": 7, "step_id": 2}, 3, "batch"]
    steps = read(build, reply(job_object(list(map(step_object, spellings))))).steps
    assert [step["id"] for step in steps] == ["batch", "extern", "2", "3", "batch"]


def test_usage_that_is_empty_differs_from_usage_that_was_not_asked_for(build):
    rows = f"7|{START}|{START + 60}|1{{0}}\n7.batch|{START}|Unknown|1{{0}}\n"
    known = {"raw_id": "7", "id": "batch", "started_at": START, "cpus": 1}
    assert read(build, "JobID|Start|End|NCPUS\n" + rows.format("")).steps == [known]
    assert read(build, "JobID|Start|End|NCPUS|MaxRSS\n" + rows.format("|")).steps == [known | {"measured": 0}]


def test_a_step_in_the_repeated_hour_lies_within_its_job(build):
    text = (
        "JobID|Start|End|Elapsed|NCPUS\n7|2026-10-25T02:40:00|2026-10-25T02:30:00|00:50:00|1\n"
        "7.0|2026-10-25T02:10:00|2026-10-25T02:20:00|00:10:00|1\n"
    )
    result = read(build, text, flags=["--timezone", "Europe/Berlin"])
    start = result.runs[0]["started_at"]
    assert (result.steps[0]["started_at"] - start, result.steps[0]["ended_at"] - start) == (1800, 2400)


def test_no_name_can_add_a_step_or_lose_a_job(build):
    name = "x\n1|forged|completed%0A"
    assert [step["name"] for step in read(build, reply(job_object([step_object(name=name)]))).steps] == [name]
    result = read(build, (HEADER + JOB + step_row(name="STRAY")).encode().replace(b"STRAY", b"a\xffb"))
    assert (result.totals, result.steps[0]["name"]) == ((1, 8 * 3600, 0), "a\ufffdb")


def test_a_broken_step_sets_only_its_own_job_aside(build):
    steps = [step_object(), step_object(name="BROKEN")]
    text = reply(job_object(steps), job_object([step_object("8.0")], 8), indent=1).replace('"BROKEN"', "oops")
    result = read(build, text, status=1)
    line = text[: text.index("oops")].count("\n") + 1
    assert [record["reason"] for record in result.set_aside] == [f"the record is not valid JSON at line {line}"]
    assert (result.columns("raw_id"), result.steps) == (["8"], [STEP | {"raw_id": "8"}])


def test_steps_past_the_limit_are_counted_and_still_give_their_figures(build):
    name = "x" * 1000
    text = HEADER + JOB.replace("02:00:00", "") + "".join(step_row(number, name) for number in range(6000))
    objects = [step_object(f"7.{number}", name) for number in range(6000)]
    for result in read(build, text), read(build, reply(job_object(objects))):
        assert [step["id"] for step in result.steps] == list(map(str, range(len(result.steps))))
        assert 5 * MIB // 1200 < len(result.steps) < 5 * MIB // 1000
        assert result.steps_omitted == 6000 - len(result.steps)
        assert result.columns("cpus", "stated_cpu_us") == [(8, 6000 * STEP["cpu_us"])]
