"""The main job on the real thing: Slurm, collectors, Apache Kafka, ingest, PostgreSQL, the command and the API.
support/batch.py runs the jobs. With the plug-in, no figure depends on when the collector got its turn."""

import pytest

from support.batch import APU_PERCENT, batch, findings_of, like_the_kernels  # noqa: F401
from support.lab import ODD_NAME
from support.site import GIB, MIB

# ruff: noqa: F811
pytestmark = [pytest.mark.tier("Slurm"), pytest.mark.plain_build]  # once, though with the sanitized programs


def elapsed_of(batch, job):
    return sum(int(row[3]) for row in batch.sacct if row[0] == job["job_id"])


def test_a_job_is_sampled_streamed_stored_and_charged(batch):
    job = batch.jobs["main"]
    assert (job["user"], job["account"], job["name"], job["state"]) == ("alice", "physics", "main", "completed")
    assert (job["provisional"], job["elapsed_seconds"]) == (False, elapsed_of(batch, job))
    assert job["elapsed_seconds"] >= 30
    assert job["memory"]["peak_bytes"] == pytest.approx(300 * MIB, rel=0.05)
    assert job["allocated"]["memory_bytes"] == 2 * GIB
    assert job["io"]["write_bytes"] == pytest.approx(128 * MIB, rel=0.05)
    # Programs that are not in the page cache are read from storage too.
    assert job["io"]["read_bytes"] == pytest.approx(batch.lab.kernel_io("alice", "main")["read_bytes"], rel=0.1)
    assert job["io"]["read_bytes"] >= 128 * MIB
    assert not job["io"]["partial"]
    assert job["charge"]["charged_hours"] == pytest.approx(job["elapsed_seconds"] / 3600)
    began, ended = map(float, batch.lab.file("alice", "main.times").read_text().split())
    assert job["coverage"] * job["elapsed_seconds"] > 0.95 * (ended - began)  # Slurm may be slow to launch it
    assert "memory_overrequest" in findings_of(job)
    assert sorted(step["name"] for step in job["steps"]) == ["0", *batch.lab.own_steps]
    assert sum(step["cpu_seconds"] for step in job["steps"]) == like_the_kernels(batch.kernel_seconds["main"][0])
    assert job["programs"][0]["name"] == "workload"


@pytest.mark.parametrize("name", ["main", "requeued"])
def test_each_runs_cpu_time_is_the_kernels(batch, name):
    job = batch.jobs[name]
    used = [run["cpu"]["used_seconds"] for run in job["runs"] or [job]]
    print(f"{name}: jobtally {used}, kernel {batch.kernel_seconds[name]}")
    assert used == list(map(like_the_kernels, batch.kernel_seconds[name]))
    assert job["cpu"]["source"] == "collector"


def test_jobs_that_share_a_node_add_up_to_the_kernels_cpu_time(batch):
    used = sum(batch.jobs[name]["cpu"]["used_seconds"] for name in batch.on_apu)
    assert used == like_the_kernels(batch.apu_kernel_seconds)


def test_io_that_may_be_missing_is_called_a_lower_bound(batch):
    assert batch.jobs["missed"]["io"]["partial"]
    io = batch.jobs["raced"]["io"]
    print(io)
    # Either side may win this race. collector/test_job_discovery.py forces each outcome.
    assert io["partial"] or io["write_bytes"] == pytest.approx(128 * MIB, rel=0.05)
    assert io["write_bytes"] <= 1.05 * 128 * MIB


def test_the_prolog_script_tells_what_the_plug_in_would(batch):
    subject = f"{batch.ids['raced']}\x05cpu01".encode().hex()  # the raw id and the host, as a record has them
    events = f"SELECT encode(record, 'escape') FROM event WHERE position(decode('{subject}', 'hex') IN record) > 0"
    assert '"user":"alice"' in batch.site.sql(events)


def test_the_api_shows_the_same(batch):
    for job in batch.jobs.values():
        assert batch.server.json(f"/api/v1/jobs/lab/{job['job_id']}") == job


def test_a_two_node_job_shows_both_nodes(batch):
    job = batch.jobs["two_nodes"]
    used = {node["host"]: node["cpu"]["used_seconds"] for node in job["nodes"]}
    assert used["apu01"] == like_the_kernels(batch.two_nodes_apu_seconds)
    assert used["cpu01"] == like_the_kernels(batch.kernel_seconds["two_nodes"][0])
    text = batch.site.call("job", job["job_id"]).stdout
    assert "apu01: CPU" in text
    assert "cpu01: CPU" in text


def test_the_apu_node_costs_exactly_twice_as_much(batch):
    def per_core_second(name, cpus):
        job = batch.jobs[name]
        charged = batch.site.sql(f"SELECT sum(charged_us) FROM ledger WHERE raw_id = '{job['job_id']}'")
        return int(charged) / (cpus * elapsed_of(batch, job) * 10**6)

    assert (per_core_second("gpu_a", cpus=2), per_core_second("main", cpus=1)) == (2, 1)
    assert (batch.jobs["gpu_a"]["charge"]["class"], batch.jobs["main"]["charge"]["class"]) == ("apu", "default")


def test_usage_by_user_adds_up_to_what_sacct_says(batch):
    weights = {"apu01": 2, "cpu01": 1, "apu01,cpu01": 1.5}
    expected = {"alice": 0, "bob": 0}
    for _, user, cpus, elapsed, nodes in batch.sacct:
        expected[user] += int(cpus) * int(elapsed) * weights[nodes] / 3600
    usage = batch.site.json("usage", "--by", "user")
    assert {row["user"]: row["charged_hours"] for row in usage["rows"]} == pytest.approx(expected, rel=1e-12)
    assert usage["total"]["charged_hours"] == pytest.approx(sum(expected.values()), rel=1e-12)
    assert usage["running"]["runs"] == 0


def test_each_job_shows_its_own_apu(batch):
    assert sorted(batch.gpus.values()) == ["0", "1"]
    for name, index in batch.gpus.items():
        job = batch.jobs[name]
        assert job["gpu"]["utilization"] == APU_PERCENT[index] / 100
        assert ("idle_gpu" in findings_of(job)) == (APU_PERCENT[index] == 0)


def test_a_running_job_is_reported_and_a_requeued_one_keeps_both_runs(batch):
    assert (batch.running["state"], batch.running["provisional"]) == ("running", True)
    job = batch.jobs["requeued"]
    assert [run["state"] for run in job["runs"]] == ["requeued", "completed"]
    assert job["elapsed_seconds"] == elapsed_of(batch, job)


def test_an_array_with_an_odd_name(batch):
    job = batch.jobs["array"]
    assert job["name"] == ODD_NAME
    assert [run["cpu"]["used_seconds"] for run in job["runs"]] == pytest.approx([0.5, 0.5], abs=0.1)


def test_waste_is_named(batch):
    def evidence(name, finding, *keys):
        return [findings_of(batch.jobs[name])[finding]["evidence"][key] for key in keys]

    assert evidence("idle_gpus", "idle_gpu", "idle_gpus", "allocated_gpus") == [2, 2]
    assert evidence("one_of_two_nodes", "idle_node", "idle_nodes", "allocated_nodes") == [1, 2]
    assert "cpu01" in findings_of(batch.jobs["one_of_two_nodes"])["idle_node"]["message"]
    assert evidence("one_of_four_cores", "serial_job", "allocated_cores") == [4]
    killed = [name for name, job in batch.jobs.items() if "out_of_memory" in findings_of(job)]
    assert killed == ["oom", "oom_in_step"]


def test_ingest_has_the_schedulers_own_cpu_time_and_kills(batch):
    def microseconds(duration):
        minutes, seconds = duration.split(":")
        return round((60 * int(minutes) + float(seconds)) * 1e6)

    rows = batch.site.sql("SELECT raw_id, stated_cpu_us FROM run").splitlines()
    expected = [f"{job}|{microseconds(cpu)}" for job, _, cpu, _ in batch.steps if "." not in job]
    assert sorted(rows) == sorted(expected)
    assert max(microseconds(cpu) for job, _, cpu, _ in batch.steps if job == batch.ids["requeued"]) >= 10**6
    killed = {job.split(".")[0] for job, state, _, _ in batch.steps if "." in job and state == "OUT_OF_MEMORY"}
    assert set(batch.site.sql("SELECT raw_id FROM run WHERE stated_oom").split()) == killed
    assert batch.ids["oom_in_step"] in killed
    assert batch.jobs["oom_in_step"]["state"] == "completed"
