"""A scheduler's figure is a value, a bound or unknown. No advice rests on the unsafe side of a bound."""

import json

import pytest

from support.imports import imported, read
from support.site import GIB, MIB
from support.stand_ins import START

HOUR = 3600
COLUMNS = [
    "JobID",
    "User",
    "State",
    "Start",
    "End",
    "NTasks",
    "AllocTRES",
    "TotalCPU",
    "MaxRSS",
    "AveRSS",
    "TRESUsageInTot",
]


def step(identity, start=0, end=2 * HOUR, tasks=1, cpu=0, state="COMPLETED", rss=None, mean=None, **total):
    """Times and CPU time are in seconds. `total` is its usage, summed over its tasks."""
    total = {name.replace("gpu", "gres/gpu"): amount for name, amount in total.items()}
    times = {"start": START + start, "end": START + end}
    return times | {
        "id": identity,
        "tasks": tasks,
        "cpu": cpu,
        "state": state,
        "rss": rss,
        "mean": mean,
        "total": total,
    }


def job(*steps, number=7, start=0, end=2 * HOUR, state="COMPLETED", **held):
    """By default it holds 8 CPUs and 64 GiB on one node."""
    held = {"cpu": 8, "mem": 64 * 1024, "node": 1} | {name.replace("gpu", "gres/gpu"): held[name] for name in held}
    return {"id": number, "start": START + start, "end": START + end, "state": state, "held": held, "steps": steps}


def clock(seconds):
    return f"{seconds // HOUR:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def as_text(*jobs, without=()):
    def spelled(amounts):
        return ",".join(f"{name}={amount}" for name, amount in amounts.items())

    rows = [COLUMNS]
    for j in jobs:
        cpu = clock(sum(s["cpu"] for s in j["steps"]))
        rows.append([j["id"], "ann", j["state"], j["start"], j["end"], "", spelled(j["held"]), cpu, "", "", ""])
        for s in j["steps"]:
            used = clock(s["cpu"]), s["rss"] or "", s["mean"] or "", spelled(s["total"])
            rows.append([f"{j['id']}.{s['id']}", "", s["state"], s["start"], s["end"], s["tasks"], "", *used])
    kept = [place for place, name in enumerate(COLUMNS) if name not in without]
    return "".join("|".join(str(row[place]) for place in kept) + "\n" for row in rows)


def as_json(*jobs):
    def tres(amounts):
        entries = ((*name.partition("/")[::2], count) for name, count in amounts.items() if count)
        return [{"type": kind, "name": name, "count": count} for kind, name, count in entries]

    def step_object(number, s):
        usage = {"max": tres({"mem": s["rss"]}), "average": tres({"mem": s["mean"]}), "total": tres(s["total"])}
        return {
            "step": {"id": f"{number}.{s['id']}"},
            "state": [s["state"]],
            "time": {"start": s["start"], "end": s["end"], "total": {"seconds": s["cpu"], "microseconds": 0}},
            "tasks": {"count": s["tasks"]},
            "tres": {"requested": usage},
        }

    def job_object(j):
        return {
            "job_id": j["id"],
            "user": "ann",
            "nodes": f"n[1-{j['held']['node']}]",
            "state": {"current": [j["state"]]},
            "steps": [step_object(j["id"], s) for s in j["steps"]],
            "time": {"start": j["start"], "end": j["end"], "elapsed": j["end"] - j["start"]},
            "tres": {"allocated": tres(j["held"])},
        }

    return json.dumps({"jobs": list(map(job_object, jobs))})


def load(site, text):
    imported(site, site.write("dump", text))


def memory_of(document):
    return tuple(document["memory"][f"{key}_bytes"] for key in ("lower_bound", "peak", "upper_bound"))


def findings_of(document):
    return [finding["id"] for finding in document["findings"]]


BUSY = 15 * HOUR
SCRIPT = step("batch", mem=20 * MIB)
SIDE_BY_SIDE = job(SCRIPT, *(step(n, cpu=7000, mem=7 * GIB) for n in range(8)))
# The job, and then the least, the peak and the most.
MEMORY = {
    "side by side": (SIDE_BY_SIDE, None, 56 * GIB + 20 * MIB, None),
    "one after another": (
        job(step(0, 0, 601, mem=7 * GIB), step(1, 600, 1200, mem=9 * GIB), step(2, 1200, 1800, mem=GIB)),
        *(None, 9 * GIB, None),
    ),
    "two at a time": (
        job(*(step(n, 600 * n, 600 * n + 1200, mem=n * GIB) for n in range(1, 5))),
        None,
        7 * GIB,
        None,
    ),
    "the mean of the tasks": (job(step(0, tasks=32, rss=9 * GIB, mean=1280 * MIB)), None, 40 * GIB, None),
    "the largest task alone": (job(step(0, tasks=4, rss=2 * GIB)), 2 * GIB, None, 8 * GIB),
    "a bound above the allocation": (job(step(0, tasks=32, rss=9 * GIB)), 9 * GIB, None, None),
    "peaks that cannot have coincided": (job(step(0, mem=40 * GIB), step(1, mem=50 * GIB)), 50 * GIB, None, None),
    "one task above the allocation": (job(step("batch", rss=70 * GIB)), None, 70 * GIB, None),
    "a long step without a figure": (job(SCRIPT, step(0)), 20 * MIB, None, None),
    "a step too short to be polled": (job(SCRIPT, step(0, 5, 6)), None, 20 * MIB, None),
    "nodes without a step": (job(SCRIPT, node=2), 20 * MIB, None, None),
    "nodes with only a brief step": (job(SCRIPT, step(0, 5, 6, mem=MIB), node=2), 21 * MIB, None, None),
    "nothing gathered": (job(step("batch")), None, None, None),
}


@pytest.mark.parametrize("name", MEMORY)
def test_text_and_json_give_the_same_memory(build, name):
    described, *expected = MEMORY[name]
    for write in as_text, as_json:
        keys = "stated_least_bytes", "stated_memory_bytes", "stated_most_bytes"
        assert read(build, write(described)).columns(*keys) == [tuple(expected)], write


def test_steps_side_by_side_get_no_advice_to_shrink(site):
    load(site, as_text(SIDE_BY_SIDE))
    document = site.json("job", 7)
    assert document["memory"]["efficiency"] == pytest.approx((56 * GIB + 20 * MIB) / (64 * GIB))
    assert findings_of(document) == []


def test_one_tasks_peak_without_the_number_of_tasks_is_a_lower_bound_everywhere(site):
    load(site, as_text(job(step("batch", rss=20 * MIB), step(0, cpu=BUSY, rss=1900 * MIB)), without=["NTasks"]))
    document, (listed,) = site.json("job", 7), site.json("jobs")["jobs"]
    assert memory_of(document) == memory_of(listed) == (1920 * MIB, None, None)
    assert (document["memory"]["efficiency"], document["memory"]["source"]) == (None, "scheduler")
    assert findings_of(document) == []
    for form in "text", "html":
        assert "at least 1.9 GiB" in site.call("job", 7, "--format", form).stdout
    assert str(1920 * MIB) in site.call("jobs", "--format", "csv").stdout
    columns = "memory_lower_bound_bytes, memory_peak_bytes, memory_efficiency, memory_source"
    assert site.sql(f"SELECT concat_ws(' ', {columns}) FROM jobtally_views.runs") == f"{1920 * MIB} scheduler"
    assert site.json("usage")["total"]["memory_efficiency"] is None


def test_advice_to_shrink_rests_on_the_upper_bound(site):
    load(site, as_text(job(step(0, tasks=4, cpu=BUSY, rss=2 * GIB))))
    (finding,) = site.json("job", 7)["findings"]
    assert "at most 8 GiB" in finding["message"]
    assert "--mem=20G" in finding["advice"]  # 8 GiB, doubled, plus 20 %


def test_the_higher_of_a_peak_and_a_bound_is_a_bound(site):
    first = job(step("batch", mem=5 * GIB), state="REQUEUED")
    second = job(step(0, 2 * HOUR, 3 * HOUR, tasks=4, rss=2 * GIB), start=2 * HOUR, end=3 * HOUR)
    load(site, as_text(first, second))
    assert memory_of(site.json("job", 7)) == (5 * GIB, None, 8 * GIB)
    assert "memory at least 2 GiB, at most 8 GiB" in " ".join(site.call("job", 7).stdout.split())


def test_an_arrays_largest_task_is_unknown_if_one_has_only_a_bound(site):
    text = "JobID|JobIDRaw|User|State|Start|End|NCPUS|NNodes|ReqMem|MaxRSS\n"
    for task, name in enumerate(["batch", "batch", "batch", "0"]):
        times = f"COMPLETED|{START}|{START + HOUR}|4|1"
        text += f"7_{task}|{7 + task}|ann|{times}|64G|\n7_{task}.{name}|{7 + task}.{name}||{times}||1G\n"
    load(site, text)
    document = site.json("job", 7)
    assert (document["array"]["memory_peak_bytes"]["max"], memory_of(document)) == (None, (GIB, None, None))
    assert findings_of(document) == []


def test_memory_that_may_be_page_cache_never_raises_a_request(site):
    load(site, as_text(job(step("batch", cpu=HOUR, mem=62 * GIB))))
    document = site.json("job", 7)
    assert findings_of(document) == ["low_cpu"]
    assert "--mem=64G" in document["findings"][0]["advice"]
    assert "page cache" in " ".join(document["notes"])


@pytest.mark.parametrize("write", [as_text, as_json])
def test_a_cpu_time_of_zero_counts_only_where_something_was_measured(site, write):
    load(site, write(job(step("batch")), job(step("batch", mem=60 * GIB), number=8)))
    unmeasured, idle = site.json("job", 7), site.json("job", 8)
    assert (unmeasured["cpu"]["used_seconds"], unmeasured["verdict"]["grade"]) == (None, "unknown")
    assert (findings_of(unmeasured), unmeasured["charge"]["wasted_hours"]) == ([], None)
    assert (idle["cpu"]["used_seconds"], findings_of(idle)) == (0, ["low_cpu"])
    assert site.json("usage")["total"]["wasted_hours"] == 16


def test_pbs_has_measured_nothing_before_its_first_poll(build):
    line = (
        "03/10/2026 09:00:00;E;{}.head;user=ann start=1773129600 end=1773133200 exec_host=n1/0*8 Exit_status=0 {}\n"
    )
    used = "resources_used.cput=00:00:00 resources_used.mem={}kb"
    text = line.format(1, used.format(0)) + line.format(2, used.format(900))
    assert read(build, text).columns("stated_cpu_us") == [None, 0]


def test_a_note_explains_cpu_time_that_is_only_a_bound(site):
    one_of_twenty = job(step("batch", cpu=72 * HOUR), cpu=720, node=20)
    killed = job(SCRIPT, step(0, cpu=60, state="CANCELLED", mem=50 * GIB), number=8)
    load(site, as_text(one_of_twenty, killed))
    for number, efficiency, cause in (7, 0.05, "ssh"), (8, 60 / (16 * HOUR), "killed"):
        document = site.json("job", number)
        assert (document["cpu"]["efficiency"], findings_of(document)) == (pytest.approx(efficiency), [])
        assert any(cause in note and "lower bound" in note for note in document["notes"])


@pytest.mark.parametrize("write", [as_text, as_json])
def test_no_waste_rests_on_a_lower_bound_of_the_cpu_time(site, write):
    def used(hours, **more):
        return step("batch", cpu=int(hours * HOUR), mem=50 * GIB, **more)

    jobs = [
        job(used(4), number=1),
        job(used(4), number=2, node=2),
        job(used(4), step(0, state="CANCELLED", mem=GIB), number=3),
        job(used(4, state="CANCELLED"), number=4, state="TIMEOUT"),
        job(used(15.5, state="CANCELLED"), number=5, state="TIMEOUT"),
    ]
    load(site, write(*jobs))
    assert [site.json("job", n)["charge"]["wasted_hours"] for n in range(1, 6)] == [12, None, None, None, 0.5]
    assert site.json("usage")["total"]["wasted_hours"] == 12.5
    assert "lower bound" in " ".join(site.json("job", 4)["notes"])


def with_columns(columns, of_job, **steps):
    """Job 1, of two hours. A step's name is its id after an underscore."""
    rows = {"1|ann": of_job} | {f"1.{name[1:]}|": values for name, values in steps.items()}
    lines = (f"{row}|COMPLETED|{START}|{START + 2 * HOUR}|{values}\n" for row, values in rows.items())
    return f"JobID|User|State|Start|End|{columns}\n" + "".join(lines)


def test_a_missing_count_of_nodes_is_not_taken_as_one(build):
    for columns, of_job, of_batch, memory in (
        ("NCPUS|NodeList", "8|n[1-4]", "2|n1", (GIB, None)),
        ("NCPUS|NodeList", "8|n1", "8|n1", (None, GIB)),
        ("NCPUS", "8", "2", (GIB, None)),
        ("NCPUS", "8", "8", (None, GIB)),
    ):
        text = with_columns(columns + "|MaxRSS", of_job + "|", _batch=of_batch + "|1G")
        assert read(build, text).columns("stated_least_bytes", "stated_memory_bytes") == [memory]


def test_a_dump_that_lost_a_step_gives_only_a_bound(build):
    """As after grep, or when the file is cut off among a job's steps."""
    text = as_text(
        job(step("batch", cpu=1, mem=GIB, gpuutil=1), step(0, cpu=BUSY, mem=50 * GIB, gpuutil=90), gpu=1)
    )
    keys = "stated_least_bytes", "stated_memory_bytes", "stated_gpu_busy_ms"
    assert read(build, text).columns(*keys) == [(None, 51 * GIB, 72_000 * 91)]
    assert read(build, text[: text.index("7.0|")]).columns(*keys) == [(GIB, None, None)]


@pytest.mark.parametrize("write", [as_text, as_json])
def test_the_first_nodes_gpus_do_not_stand_for_all(build, write):
    script = step("batch", cpu=HOUR, mem=GIB, gpuutil=400, gpumem=GIB)
    result = read(build, write(job(script, gpu=4), job(script, number=8, gpu=16, node=4)))
    assert result.columns("stated_gpu_busy_ms", "stated_gpu_memory_bytes") == [(4 * 7200_000, GIB), (None, None)]


def test_the_other_columns_of_usage(build):
    usage = "cpu=01:00:00,gres/gpumem=10G,gres/gpuutil=90,mem=2G"
    keys = "stated_gpu_busy_ms", "stated_gpu_memory_bytes", "stated_least_bytes", "stated_memory_bytes"
    for column, tasks, expected in (
        ("TRESUsageInAve", 4, (4 * 0.9 * 7200_000, 40 * GIB, None, 8 * GIB)),
        ("TRESUsageInAve", "", (None, None, 2 * GIB, None)),
        ("TRESUsageInMax", 1, (0.9 * 7200_000, 10 * GIB, None, 2 * GIB)),
        ("TRESUsageInMax", 4, (None, None, 2 * GIB, None)),
    ):
        text = with_columns(f"AllocTRES|NTasks|{column}", "cpu=8,gres/gpu=4,node=1||", _0=f"|{tasks}|{usage}")
        assert read(build, text).columns(*keys) == [expected]


def test_energy_in_either_column_and_row(build):
    """sacct's print.c divides ConsumedEnergy by 1000 for each unit."""
    for column, of_job, of_batch, joules in (
        ("ConsumedEnergy", "7.20M", "", 7_200_000),
        ("ConsumedEnergy", "54.16K", "", 54_160),
        ("ConsumedEnergy", "815", "", 815),
        ("ConsumedEnergy", "0", "0", None),
        ("ConsumedEnergy", "", "1.50G", 1_500_000_000),
        ("ConsumedEnergyRaw", "0", "7200000", 7_200_000),
    ):
        text = with_columns(f"NCPUS|NNodes|{column}", f"8|1|{of_job}", _batch=f"8|1|{of_batch}")
        assert read(build, text).columns("stated_joules") == [joules]


@pytest.mark.parametrize("write", [as_text, as_json])
def test_slurms_gpu_use_and_energy(site, write):
    busy = job(step("batch", cpu=HOUR, mem=40 * GIB, gpuutil=396, gpumem=40 * GIB), gpu=4, energy=7_200_000)
    halves = job(
        step(0, 0, HOUR, gpuutil=80, gpumem=GIB), step(1, HOUR, gpuutil=20, gpumem=2 * GIB), gpu=2, number=8
    )
    unreadable = job(step("batch", cpu=HOUR, mem=40 * GIB, gpuutil=0, gpumem=0, energy=0), gpu=4, number=9)
    load(site, write(busy, halves, unreadable))
    documents = [site.json("job", number) for number in (7, 8, 9)]
    assert [[d["gpu"][key] for key in ("utilization", "memory_peak_bytes", "source")] for d in documents] == [
        [0.99, 40 * GIB, "scheduler"],
        [0.25, 2 * GIB, "scheduler"],
        [None, None, None],
    ]
    assert [d["verdict"]["grade"] for d in documents] == ["good", "unknown", "unknown"]
    assert [d["energy"]["joules"] for d in documents] == [7_200_000, None, None]
    assert documents[0]["energy"]["source"] == "scheduler"
    report = site.call("job", 7).stdout
    assert "GPU figures are the scheduler's" in report
    assert "peak 40 GiB of device memory" in report
    assert site.json("usage")["total"]["gpu_utilization"] == pytest.approx((3.96 + 0.5) / 6)
    assert site.json("audit")["discrepancies"] == 0


def test_energy_has_a_column_of_its_own_and_steps_do_not_add_up(build):
    text = f"JobID|Start|End|NCPUS|ConsumedEnergyRaw\n7|{START}|{START + 60}|1|900\n8|{START}|{START + 60}|1|0\n"
    assert read(build, text).columns("stated_joules") == [900, None]
    steps = job(step("batch", energy=900), step("extern", energy=901), step(0, energy=800))
    assert read(build, as_text(steps)).columns("stated_joules") == [901]


@pytest.mark.parametrize("write", [as_text, as_json])
def test_the_phases_of_a_resized_job_share_its_use(site, write):
    script = step("batch", end=4 * HOUR, cpu=4 * HOUR, mem=3 * GIB, state="OUT_OF_MEMORY")
    load(site, write(job(script, end=HOUR, state="RESIZING", cpu=4), job(start=HOUR, end=4 * HOUR, cpu=4)))
    document = site.json("job", 7)
    assert document["cpu"]["efficiency"] == 0.25
    assert [run["cpu"]["used_seconds"] for run in document["runs"]] == [HOUR, 3 * HOUR]
    assert ["out_of_memory" in findings_of(run) for run in document["runs"]] == [False, True]
    assert [memory_of(run) for run in document["runs"]] == [(None, None, 3 * GIB)] * 2


@pytest.mark.plain_build
@pytest.mark.parametrize("write", [as_text, as_json])
def test_a_farm_of_40000_steps_is_read_in_little_memory(site, write):
    farm = job(*(step(n, n // 8 * 10, n // 8 * 10 + 10, cpu=9, mem=GIB) for n in range(40_000)), end=50_000)
    dump = site.write("dump", write(farm, job(number=8)))
    site.call("init")
    site.call("import", dump, under=["prlimit", f"--data={200 * MIB}"])
    document = site.json("job", 7)
    assert (document["cpu"]["used_seconds"], document["memory"]["peak_bytes"]) == (9 * 40_000, 8 * GIB)
    assert site.json("usage")["total"]["runs"] == 2


def test_a_job_over_the_size_limit_does_not_end_the_import(build):
    text = as_json(job(), job(SCRIPT, number=8), job(number=9))
    text = text.replace('"job_id": 8', '"script": "' + 'x}\\"' * (17 * MIB // 4) + '", "job_id": 8')
    result = read(build, text, status=1)
    assert result.columns("raw_id") == ["7", "9"]
    assert [record["reason"] for record in result.set_aside] == ["the record is larger than the limit of 16 MiB"]


def test_an_old_records_figures_support_no_advice_until_it_is_imported_again(site):
    def old(number, **used):
        times = {"started_at": "2026-03-10T08:00:00Z", "ended_at": "2026-03-10T10:00:00Z", "elapsed_ms": 7200_000}
        names = {"cluster": "slurm", "raw_id": str(number), "source": "sacct", "job_id": str(number), "user": "ann"}
        held = {"state": "completed", "nodes": 1, "cpus": 8, "gpus": 0, "memory_bytes": 64 * GIB}
        return {"type": "statement", "data": names | times | held | used}

    records = old(7, stated_cpu_us=BUSY * 10**6, stated_memory_bytes=7 * GIB), old(8, stated_cpu_us=0)
    lines = (
        {"jobtally_export": 1, "whole": True, "timezone": "UTC"},
        *records,
        {"type": "end", "data": {"lines": 4}},
    )
    load(site, "".join(json.dumps(line) + "\n" for line in lines))
    farm, idle = site.json("job", 7), site.json("job", 8)
    assert (findings_of(farm), findings_of(idle), idle["cpu"]["used_seconds"]) == ([], [], None)
    assert "imported again" in " ".join(farm["notes"])

    load(site, as_text(SIDE_BY_SIDE, job(step("batch", mem=GIB), number=8)))
    farm, idle = site.json("job", 7), site.json("job", 8)
    assert farm["memory"]["peak_bytes"] == 56 * GIB + 20 * MIB
    assert "imported again" not in " ".join(farm["notes"])
    assert (idle["cpu"]["used_seconds"], sorted(findings_of(idle))) == (0, ["low_cpu", "memory_overrequest"])
    assert site.json("usage")["total"]["charged_hours"] == 32
