"""Measurements and findings in a job's document. The rules themselves are tested in tests/unit."""

import re
from pathlib import Path

import pytest

from support import records as r
from support.imports import imported, sample
from support.records import Subject, drop
from support.site import GIB
from support.stand_ins import START, account_for, row

NODE = {
    (r.FS_READ, 0): 1000,
    (r.FS_WRITE, 0): 10,
    (r.FS_METADATA, 0): 2,
    (r.RECEIVED, 0): 7,
    r.NODE_ENERGY: 200_000,
}


def ids(job):
    return [finding["id"] for finding in job["findings"]]


def test_a_nodes_counters_are_the_jobs_only_if_it_was_alone(site):
    for job, shared in ((1, 0), (2, 10**6)):
        rates = NODE | {r.NODE_SHARED: shared, r.GPU_ENERGY: 300_000}
        drop(site.spool, Subject(job, "n1").steady(START, 100, gpu_loads=[0.5], rates=rates, gpus=1))
    account_for(site, *(row(job, seconds=100, NodeList="n1", tres="gres/gpu=1") for job in (1, 2)))
    alone, shared = site.json("job", 1), site.json("job", 2)
    assert [alone["io"][key] for key in ("read_bytes", "metadata_operations", "scope")] == [100_000, 200, "node"]
    assert [shared["io"][key] for key in ("read_bytes", "metadata_operations", "scope")] == [None, None, "shared"]
    assert (alone["energy"]["joules"], shared["energy"]["joules"]) == (50_000, 30_000)
    assert (alone["network"]["scope"], shared["network"]["scope"]) == ("node", "shared")


def test_ranks_on_one_host_share_its_quota_gpus_and_counters(site):
    facts = {"cpus": 4, "cores": 4, "cpuset": "0-3", "cpu_quota_ppm": 1_500_000, "gpus": 1, "gpu_addresses": "a"}
    rates = NODE | {r.NODE_SHARED: 0, r.GPU_ENERGY: 300_000}
    for rank in (0, 1):
        subject = Subject(1, "n1", token=rank + 1)
        drop(site.spool, subject.steady(START, 100, 0.75, gpu_loads=[0.5], rates=rates, rank=rank, **facts))
    site.ingest()
    job = site.json("job", 1)
    assert (job["allocated"]["cpus"], job["allocated"]["gpus"], job["cpu"]["efficiency"]) == (1.5, 1, 1)
    assert (job["energy"]["joules"], job["network"]["received_bytes"]) == (50_000, 700)
    assert job["charge"]["charged_hours"] == pytest.approx(2 * 100 / 3600)
    assert "quota of 1.5 is rounded up to 2 for the charge" in " ".join(site.call("job", 1).stdout.split())
    (node,) = job["nodes"]
    assert [(rank["rank"], rank["cpu_seconds"]) for rank in node["ranks"]] == [(0, 75), (1, 75)]
    assert [(gpu["address"], gpu["utilization"]) for gpu in node["gpu"]["devices"]] == [("a", 0.5)]


def test_coverage_says_what_was_missed_of_a_short_job(site):
    for job in (1, 2):
        drop(site.spool, Subject(job, "n1").steady(START, 1, exact=job == 1))
    account_for(site, *(row(job, seconds=2, NodeList="n1") for job in (1, 2)))
    assert (site.json("job", 1)["coverage"], site.json("job", 2)["coverage"]) == (1, 0.5)


def test_an_apu_whose_gpu_nobody_measured_has_no_known_waste(site):
    drop(site.spool, Subject(1, "n1").steady(START, 600, 0.2, need=GIB))
    account_for(site, row(1, seconds=600, cpus=4, Partition="apu"))
    assert site.json("usage")["total"]["wasted_hours"] is None


def test_an_admin_sees_the_gpus_that_are_idle_now(site):
    for job, load in ((1, 0), (2, 0.8)):
        drop(site.spool, Subject(job, "n1").steady(START, 120, gpu_loads=[load], ended=False, cpus=1, gpus=1))
    site.ingest()
    listed = site.json("jobs", "--state", "running", "--finding", "idle_gpu")["jobs"]
    assert [job["job_id"] for job in listed] == ["1"]


def test_a_real_workload_is_judged_by_the_sites_settings(site):
    def run(settings, memory):
        flags = ["--config", site.write("c.conf", "findings_after = 0s\n" + settings), "--cpus", 1, "--mem", memory]
        return site.measure("sleep", 1, flags=flags)

    assert ids(run("", "8G")) == ["low_cpu", "memory_overrequest"]
    job = run("[finding low_cpu]\nenabled = no\n[finding memory_overrequest]\nlink = https://example.org/m", "8G")
    assert [(finding["id"], finding["link"]) for finding in job["findings"]] == [
        ("memory_overrequest", "https://example.org/m")
    ]
    assert ids(run("[finding low_cpu]\nbelow = 0%", "1G")) == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[finding low_cpus]", 'Did you mean "low_cpu"'),
        ("[finding low_cpu]\nbelow = 65", "is not a share"),
        ("[finding low_cpu]\nabove = 1%", "critical_below"),
        ("[finding low_cpu]\nenabled = maybe", "neither yes nor no"),
        ("[finding low_cpu]\nlink = javascript:x", "not a web address"),
    ],
)
def test_a_bad_section_is_refused(bare, text, said):
    error = bare.call("jobs", "--config", bare.write("c.conf", text + "\n"), status=1).stderr
    assert said in error
    assert f"c.conf:{len(text.splitlines())}" in error


def test_stored_findings_follow_the_settings(site):
    account_for(site, row(1))
    assert ids(site.json("job", 1)) == ["time_overrequest"]
    site.ingest("--config", site.write("c.conf", "[finding time_overrequest]\nenabled = no\n"))
    assert ids(site.json("job", 1)) == []
    site.ingest()
    assert ids(site.json("job", 1)) == ["time_overrequest"]


def links_shown(site, link=None):
    """Of the finding in a job's report, in the list of jobs, and in a summary."""
    flags = ["--config", site.write("link.conf", f"[finding time_overrequest]\nlink = {link or ''}\n")]
    findings = [
        site.json("job", 1, *flags)["findings"][0],
        site.json("jobs", *flags)["jobs"][0]["findings"][0],
        site.json("user", "alice", "--period", "2026", *flags)["findings"][0]["worst"]["finding"],
    ]
    return {finding.get("link") for finding in findings}


def test_a_link_is_added_when_shown_and_derives_nothing_again(site):
    account_for(site, row(1))
    stored = "SELECT xmin, findings_version, findings FROM run"
    before = site.sql(stored)
    link = "https://example.org/time"
    site.ingest("--config", site.write("c.conf", f"[finding time_overrequest]\nlink = {link}\n"))
    assert site.sql(stored) == before
    assert links_shown(site, link) == {link}
    assert links_shown(site) == {None}


def test_a_stored_link_does_not_outlive_its_setting(site):
    account_for(site, row(1))
    site.sql("""UPDATE run SET findings = jsonb_set(findings::jsonb, '{0,link}', '"https://example.org/old"')""")
    assert links_shown(site) == {None}
    assert links_shown(site, "https://example.org/new") == {"https://example.org/new"}


def test_only_the_programs_that_use_findings_check_their_sections(bare):
    flags = ["--check-config", "--config", bare.write("c.conf", "[finding low_cpu]\nbelow = much\n")]
    for program in ("jobtally", "jobtally-ingest", "jobtally-mail"):
        assert "c.conf:2: below" in bare.call(*flags, program=program, status=1).stderr
    bare.call(*flags, "--cluster", "lab", program="jobtally-collector")


def test_the_settings_man_page_lists_every_finding(bare, build):
    page = (build / "man/jobtally.conf.5").read_text()
    listed = re.findall(r"\w+", page.split("The ids are:")[1].split(".SH")[0])
    bare.call("--check-config", "--config", bare.write("c.conf", "".join(f"[finding {id_}]\n" for id_ in listed)))
    rules = (Path(__file__).parents[2] / "model/findings/rules").glob("*.c")
    assert set(listed) == {id_ for rule in rules for id_ in re.findall(r'\.id = "(\w+)"', rule.read_text())}


@pytest.mark.public_samples
def test_real_slurms_timeout_and_kills_are_named_from_its_records_alone(site):
    imported(site, sample("slurm-lab/sacct-P-wide-D.txt"))
    for finding, expected in (("timeout", {"1"}), ("out_of_memory", {"20", "21"})):
        assert {job["job_id"] for job in site.json("jobs", "--finding", finding)["jobs"]} == expected
