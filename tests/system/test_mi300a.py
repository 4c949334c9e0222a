"""Two jobs, each on half of a node of four MI300A, from the collector's samples to every form of report. The node
and sacct are STAND-INS; see support/mi300a.py."""

import base64
import gzip
import html
import json
import re
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.devices import overwrite
from support.mi300a import Mi300aNode, threads_of
from support.records import Subject, drop
from support.scenes import GPU_ENERGY
from support.site import GIB, MIB
from support.stand_ins import START, account_for, row

pytestmark = pytest.mark.plain_build
HOUR = 3600
RATES = """
[class apu]
match_hosts = apu*
threads_per_core = 2
cores = 96
gpus = 4
weight = 2

[class default]
threads_per_core = 2
"""


@dataclass
class Half:
    """What a job does for an hour. The pairs are for its two APUs. No allocations means no use of the driver."""

    cores: int
    busy: tuple
    watts: tuple
    allocations: tuple = ()
    anonymous: int = 0
    shared: int = 0
    limit: int = 220 * GIB


def start_job(site, node, job, half):
    first = 2 * (job - 1)
    pid = site.spawn("sleep", 3600).process.pid
    memory = {"anonymous": half.anonymous, "shared": half.shared, "peak": half.anonymous + half.shared}
    node.prolog(job, f"{first},{first + 1}")
    node.cgroups.set(job, 0, **memory, limit=half.limit, cpus=threads_of(first, first + 1), pids=[pid])
    # The driver has a file for each GPU that a process can see, used or not.
    for number, apu in enumerate(node.apus if half.allocations else ()):
        own = number - first in (0, 1)
        apu.allocate(pid, half.allocations[number - first] if own else 0, queue=own)


@contextmanager
def an_hour_of(make_site, *halves):
    with tempfile.TemporaryDirectory(prefix="jobtally-test-", dir="/dev/shm") as folder, make_site() as site:
        site.call("rates", "load", site.write("rates.ini", RATES))
        node = Mi300aNode(site, Path(folder) / "apu042")
        node.env["JOBTALLY_CLUSTER"] = "lab"
        for job, half in enumerate(halves, 1):
            start_job(site, node, job, half)
        shown = 0

        def show(seconds):
            nonlocal shown
            step, shown = int(seconds) - shown, int(seconds)
            for job, half in enumerate(halves, 1):
                overwrite(node.cgroups.folder(job, "cpu") / "cpu.stat", f"usage_usec {shown * half.cores * 10**6}")
                for apu, busy, watts in zip(node.apus[2 * job - 2 : 2 * job], half.busy, half.watts, strict=True):
                    apu.run(step, busy=busy, memory=busy // 2, watts=watts)

        start = node.live_through(HOUR, show, [1, 2])
        site.daemons[-1].stop()
        site.spool = node.folder / "spool"
        common = {"NodeList": "apu042", "Partition": "apu", "TimelimitRaw": 90}
        tres = [f"gres/gpu:mi300a=2,gres/gpu=2,mem={half.limit // GIB}G" for half in halves]
        account_for(site, *(row(job, start, HOUR, 96, tres[job - 1], **common) for job in (1, 2)))
        site.node = node
        yield site


@pytest.fixture(scope="module")
def site(make_site):
    busy = Half(12, busy=(90, 70), watts=(540, 460), allocations=(100 * GIB, 60 * GIB), anonymous=20 * GIB)
    idle = Half(48, busy=(0, 0), watts=(210, 190), anonymous=120 * GIB)
    with an_hour_of(make_site, busy, idle) as site:
        yield site


@pytest.fixture(scope="module")
def lopsided(make_site):
    """The first job's GPUs work on its ordinary memory. The second has nearly all its memory from the driver."""
    load = {"cores": 12, "busy": (90, 90), "watts": (500, 500)}
    unified = Half(**load, allocations=(2 * MIB, 2 * MIB), shared=200 * GIB)
    allocated = Half(**load, allocations=(50 * GIB, 50 * GIB), anonymous=4 * GIB, limit=16 * GIB)
    with an_hour_of(make_site, unified, allocated) as site:
        yield site


def words_of(site, job, form):
    site.call("job", job, "--format", form, "-o", path := site.folder / f"{job}.{form}")
    if form == "pdf":
        text = subprocess.check_output(["pdftotext", "-raw", path, "-"], text=True)
    else:
        text = html.unescape(re.sub("<[^>]*>", " ", path.read_text())) if form == "html" else path.read_text()
    return " ".join(text.split())


def jobstats_node(site, job):
    [line] = [line for line in site.call("export", "--format", "js1").stdout.split() if f"|{job}|" in line]
    return json.loads(gzip.decompress(base64.b64decode(line.partition("JS1:")[2])))["nodes"]["apu042"]


def test_the_collector_finds_four_apus_among_32_render_nodes(site):
    places = ["--sysfs-root", site.node.sysfs, "--cgroup-root", site.node.cgroups.root]
    text = site.call("--check", *places, program="jobtally-collector", status=None).stdout
    assert len(list(site.node.sysfs.glob("class/drm/renderD*"))) == 32
    assert re.findall(r"GPU \d+: (\S+) mi300a", text) == [f"000{domain}:02:00.0" for domain in range(4)]


def test_each_half_costs_48_cores_at_weight_2(site):
    for job in (site.json("job", 1), site.json("job", 2)):
        assert [job["allocated"][key] for key in ("cpus", "cores", "gpus")] == [96, 48, 2]
        assert [job["charge"][key] for key in ("class", "weight", "charged_hours")] == ["apu", 2, 48 * 2]
        assert job["coverage"] == job["coverage_by_group"]["gpu"] == 1
    assert site.json("usage")["total"]["charged_hours"] == 96 * 2
    site.call("audit")


def test_the_busy_job(site):
    job = site.json("job", 1)
    assert [job["gpu"][key] for key in ("utilization", "memory_activity", "apu")] == [0.8, 0.4, True]
    assert [listed["gpu"]["apu"] for listed in site.json("jobs")["jobs"]] == [True, True]
    assert job["cpu"]["efficiency"] == 12 / 48
    assert (job["energy"]["joules"], job["energy"]["node_joules"]) == ((540 + 460) * HOUR, None)
    assert (job["memory"]["peak_bytes"], job["gpu"]["memory_peak_bytes"]) == ((20 + 160) * GIB, 160 * GIB)
    keys = ("address", "utilization", "joules", "memory_peak_bytes")
    assert [[device[key] for key in keys] for device in job["nodes"][0]["gpu"]["devices"]] == [
        ["0000:02:00.0", 0.9, 540 * HOUR, 100 * GIB],
        ["0001:02:00.0", 0.7, 460 * HOUR, 60 * GIB],
    ]
    assert (job["findings"], job["verdict"]["grade"]) == ([], "good")
    assert job["charge"]["wasted_hours"] == pytest.approx(96 * 0.2)


def test_the_job_that_leaves_its_apus_idle(site):
    job = site.json("job", 2)
    assert (job["gpu"]["utilization"], job["cpu"]["efficiency"]) == (0, 1)
    assert (job["energy"]["joules"], job["memory"]["peak_bytes"]) == ((210 + 190) * HOUR, 120 * GIB)
    assert [device["address"] for device in job["nodes"][0]["gpu"]["devices"]] == ["0002:02:00.0", "0003:02:00.0"]
    [finding] = job["findings"]
    assert (finding["id"], finding["at_stake_hours"], job["verdict"]["grade"]) == (
        "cpu_job_on_apu",
        96 - 48,
        "poor",
    )


@pytest.mark.parametrize("form", ["text", "html", "pdf"])
def test_each_form_says_what_an_apus_figures_cover(site, form):
    busy, idle = words_of(site, 1, form), words_of(site, 2, form)
    for words, energy in ((busy, "1 kWh"), (idle, "400 Wh")):
        assert f"{energy} for the APUs, with their CPU cores and memory" in words
        assert "48 cores x 1 h x weight 2 (apu) = 96 charged hours" in words
        assert not re.search("GPUs only|GPU power|GPU memory|device memory", words)
    assert "peak 180 GiB for CPUs and GPUs" in busy
    assert "The job left the APUs' GPUs unused, and cost 96 charged hours" in idle


@pytest.mark.parametrize("form", ["text", "html", "pdf"])
def test_a_job_that_fills_unified_memory_is_not_said_to_use_megabytes(lopsided, form):
    words = words_of(lopsided, 1, form)
    assert "peak 200 GiB for CPUs and GPUs" in words
    assert not re.search("GPU memory|device memory|Memory peak", words)


def test_jobstats_gets_allocations_once_and_no_more_host_memory_than_the_limit(lopsided):
    node = jobstats_node(lopsided, 2)
    assert (node["used_memory"], node["total_memory"]) == (4 * GIB, 16 * GIB)
    assert node["gpu_used_memory"] == {"0": 50 * GIB, "1": 50 * GIB}


def test_an_apus_energy_is_not_compared_with_that_of_a_gpu_alone(make_site):
    with make_site() as site:
        for job, apu in ((1, True), (2, True), (3, False)):
            use = {"gpu_loads": [0.9], "rates": {GPU_ENERGY: 400e3}, "gpus": 1, "gpu_shares_memory": apu}
            drop(site.spool, Subject(job, f"n{job}").steady(START, 600, **use))
        account_for(
            site, *(row(job, seconds=600, tres="mem=1G,gres/gpu=1", NodeList=f"n{job}") for job in (1, 2, 3))
        )
        assert [site.json("compare", 1, other)["energies_alike"] for other in (2, 3)] == [True, False]
