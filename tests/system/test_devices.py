"""GPUs, shared file systems, networks and energy. All hardware here is a stand-in (support/devices.py), but for the
public samples."""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.devices import (
    ETHERNET,
    GPFS,
    INFINIBAND,
    LUSTRE,
    NFS,
    AmdSocket,
    Driver,
    Mmpmon,
    Nvidia,
    gpu_metrics,
    overwrite,
)
from support.site import GIB, MIB, ROOT, wait_for
from support.stand_ins import CgroupTree

SAMPLES = ROOT.parent / "shared/data/node"
HOUR = 3600
US = 10**6


class Rig:
    def __init__(self, site):
        self.site = site
        self.sysfs, self.proc = site.folder / "sys", site.folder / "proc"
        self.nvidia = Nvidia(site.folder / "nvidia")
        self.library = site.build / "tools/nvml-stand-in.so"
        self.mmpmon = site.folder / "no-mmpmon"
        site.env["NVML_STAND_IN"] = str(self.nvidia.folder)
        self.drivers = []

    @property
    def settings(self):
        return {
            "sysfs_root": self.sysfs,
            "proc_root": self.proc,
            "nvml_library": self.library,
            "mmpmon": self.mmpmon,
        }

    def drive(self, simulated=True):
        self.drivers.append(Driver(self.site.build / "tools/drive_devices", self.site.env, **self.settings))
        if simulated:
            self.drivers[-1].at(0)
        return self.drivers[-1]

    def put(self, path, content):
        overwrite(self.site.folder / path, content)

    def add_adapter(self, name, received, sent, kind=1, real=True):
        for file, value in {"type": kind, "statistics/rx_bytes": received, "statistics/tx_bytes": sent}.items():
            self.put(f"sys/class/net/{name}/{file}", value)
        if real:
            self.put(f"sys/class/net/{name}/device/vendor", "0x15b3")

    def add_zone(self, zone, name, microjoules, wrap=65_000 * US):
        for file, value in {"name": name, "energy_uj": microjoules % wrap, "max_energy_range_uj": wrap}.items():
            self.put(f"sys/class/powercap/{zone}/{file}", value)

    def add_port(self, received, sent):
        files = {"state": "4: ACTIVE", "counters/port_rcv_data": received, "counters/port_xmit_data": sent}
        for file, value in files.items():
            self.put(f"sys/class/infiniband/mlx5_0/ports/1/{file}", value)


@pytest.fixture
def rig(bare):
    rig = Rig(bare)
    yield rig
    for driver in rig.drivers:
        driver.close()


@pytest.fixture
def samples():
    if not SAMPLES.exists():
        pytest.skip(f"the public samples are not in {SAMPLES}")
    return SAMPLES


def share(job, metric, gpu=0):
    return job[metric, gpu] / job["gpu_watched", gpu]


def note_when(driver, job, condition, *pids):
    return wait_for(lambda: condition(noted := driver.note(job, *pids)) and noted, "the GPU's thread")


def watched(*gpus):
    return lambda job: all(("gpu_watched", gpu) in job for gpu in gpus)


# AMD


@pytest.mark.parametrize("version", range(3, 10))
def test_two_jobs_on_two_apus_get_their_own_figures_over_a_day_of_wraps(rig, version):
    apus = [AmdSocket(rig.sysfs, domain, version) for domain in (0, 1)]
    rig.add_zone("intel-rapl:0", "package-0", 0)
    apus[0].allocate(11, 30 * GIB)
    apus[0].allocate(12, 2 * GIB)
    apus[1].allocate(21, 5 * GIB)
    apus[1].allocate(99, 7 * GIB)  # not of either job
    driver = rig.drive()
    driver.start(0, "0")
    driver.start(1, "1")
    for hour in range(24):
        apus[0].run(HOUR, busy=100 if hour < 18 else 20, memory=40, watts=550, throttled=25)
        apus[1].run(HOUR, busy=0, watts=120)
        driver.at((hour + 1) * HOUR)
        first, second = driver.note(0, 10, 11, 12), driver.note(1, 21)
    assert apus[0].busy_sum > 2 * 2**32  # it came round twice
    assert first["gpu_watched", 0] == second["gpu_watched", 0] == first["node_shared", 0] == 24 * HOUR * US
    assert [share(job, "gpu_busy") for job in (first, second)] == [0.8, 0]
    assert [share(job, "gpu_memory_busy") for job in (first, second)] == [0.4, 0]
    assert [job["gpu_memory", 0] for job in (first, second)] == [32 * GIB, 5 * GIB]
    assert [job["gpu_energy", 0] for job in (first, second)] == [watts * 24 * HOUR * 1000 for watts in (550, 120)]
    assert first.get(("gpu_throttled", 0)) == (6 * HOUR * US if version >= 6 else None)
    assert [job["gpu_addresses"] for job in (first, second)] == ["0000:01:00.0", "0001:01:00.0"]
    assert (first["gpus"], first["gpu_type"], first["gpu_shares_memory"]) == (1, "mi300a", True)
    assert ("node_energy", 0) not in first  # the sockets have it already
    assert driver("poll") is None
    assert rig.nvidia.calls == []


@pytest.mark.parametrize("version", [6, 7, 8, 9])
def test_partitions_have_their_own_load_and_share_the_sockets_energy(rig, version):
    apu = AmdSocket(rig.sysfs, 0, version, partitions=3)
    driver = rig.drive()
    driver.start(0, "0,2")
    driver.start(1, "1")
    apu.run(10, busy=50, memory=9, watts=300, dies=(100, 80, 0, 0, 50, 70))
    driver.at(10)
    first, second = driver.note(0), driver.note(1)
    assert [share(first, "gpu_busy", 0), share(second, "gpu_busy"), share(first, "gpu_busy", 1)] == [0.9, 0, 0.6]
    assert first["gpu_energy", 0] == first["gpu_energy", 1] == second["gpu_energy", 0] == 1000 * 1000
    assert ("gpu_memory_busy", 0) not in first


def test_a_lone_visible_partition_is_not_taken_for_its_socket(rig):
    apu = AmdSocket(rig.sysfs, 0, version=5)
    overwrite(apu.folder / "current_compute_partition", "CPX")
    driver = rig.drive()
    driver.start(0, "all")
    apu.run(10, busy=50, watts=600)
    driver.at(10)
    job = driver.note(0)
    assert (job.get(("gpu_busy", 0)), job["gpu_energy", 0]) == (None, 1000 * 1000)


@pytest.mark.parametrize("version", [5, 8])
def test_a_reset_or_a_failed_read_is_not_watched_and_gives_no_spike(rig, version):
    apu = AmdSocket(rig.sysfs, 0, version)
    driver = rig.drive()
    driver.start(0, "0")
    for step in range(1, 7):
        if step == 3:
            apu.ticks = apu.busy_sum = apu.memory_sum = apu.energy = apu.limited = 0
        apu.run(10, busy=50, watts=100)
        if step == 5:
            overwrite(apu.folder / "gpu_metrics", b"")
        driver.at(10 * step)
        job = driver.note(0)
    assert (job["gpu_watched", 0], job["gpu_busy", 0], job["gpu_energy", 0]) == (50 * US, 25 * US, 5000 * 1000)


def test_a_gpus_energy_counts_once_and_idle_time_between_jobs_for_nobody(rig):
    apu, _ = AmdSocket(rig.sysfs, 0), AmdSocket(rig.sysfs, 1)
    driver = rig.drive()
    driver.start(3, "1")
    driver.start(0, "0")
    driver.start(1, "0")
    energy = {}
    for step, jobs in enumerate([(0, 1), (1,), (), (2,)], 1):
        if jobs == (2,):
            driver.start(2, "0")
        apu.run(10, watts=100 * step)
        driver.at(10 * step)
        energy |= {job: driver.note(job).get(("gpu_energy", 0)) for job in jobs}
        if jobs:
            driver("close", jobs[0])
    assert energy == {0: 1000 * 1000, 1: 2000 * 1000, 2: 4000 * 1000}


@pytest.mark.parametrize(
    ("given", "count", "domains"),
    [
        ("", 0, []),
        ("1", 1, [1]),
        ("1,0,1", 2, [0, 1]),
        ("all", 2, [0, 1]),
        ("/dev/kfd,/dev/dri/renderD136", 1, [1]),
        ("GPU-feedface00000001", 1, [1]),
        ("0,/dev/dri/renderD128", 1, [0]),
        ("1,7", 2, [1, None]),
        ("nonsense,-1", 2, []),
    ],
)
def test_each_form_of_assignment(rig, given, count, domains):
    AmdSocket(rig.sysfs, 0).allocate(5, GIB)
    AmdSocket(rig.sysfs, 1)
    driver = rig.drive()
    driver.start(0, given)
    job = driver.note(0, 5)
    addresses = ",".join("" if domain is None else f"000{domain}:01:00.0" for domain in domains)
    assert (job["gpus"], job.get("gpu_addresses") or "") == (count, addresses)


def test_without_an_assignment_a_queue_shows_use_but_not_of_anothers_gpu(rig):
    apus = [AmdSocket(rig.sysfs, domain) for domain in range(3)]
    driver = rig.drive()
    driver.start(0)
    driver.start(1, "2")
    assert driver.note(0, 5).get("gpus") is None
    for apu, queue in zip(apus, (False, True, True), strict=True):
        apu.allocate(5, GIB, queue)
    driver.at(10)
    assert driver.note(0, 5)["gpu_addresses"] == "0001:01:00.0"
    driver("assign", 0, "0,1")  # late: the GPU that was found keeps its place
    apus[1].run(10, busy=70)
    apus[0].run(10)
    driver.at(20)
    job = driver.note(0, 5)
    assert (job["gpu_addresses"], job["gpus"]) == ("0001:01:00.0,0000:01:00.0", 2)
    assert [share(job, "gpu_busy", gpu) for gpu in (0, 1)] == [0.7, 0]


@pytest.mark.parametrize("header", [b"", b"\x20\x0f\x01\x0a", b"\x20\x0f\x02\x04", b"\x08\x00\x01\x08"])
def test_without_a_usable_table_the_text_files_are_read_each_second(rig, header):
    apu = AmdSocket(rig.sysfs, 0)
    overwrite(apu.folder / "gpu_metrics", header and header + gpu_metrics(8, busy=3, watts=3)[4:])
    overwrite(apu.folder / "gpu_busy_percent", 0)
    overwrite(apu.folder / "hwmon/hwmon2/power1_average", 200 * US)
    driver = rig.drive()
    driver.start(0, "0")
    for second in range(1, 11):
        assert driver("poll") == 1000 * second
        overwrite(apu.folder / "gpu_busy_percent", 100 if second <= 3 else 0)
        driver.at(second)
        driver("poll")
    job = driver.note(0)
    assert (share(job, "gpu_busy"), job["gpu_energy", 0]) == (0.3, 2000 * 1000)


def test_damaged_tables_never_give_more_than_is_possible(rig):
    apu = AmdSocket(rig.sysfs, 0, partitions=3)
    driver = rig.drive()
    driver.start(0, "all")
    chance = random.Random(4)
    for second in range(1, 400):
        apu.version = chance.randrange(3, 10)
        apu.run(1, busy=50, watts=100, dies=(50,) * 6)
        table = bytearray((apu.folder / "gpu_metrics").read_bytes())
        for _ in range(chance.randrange(20)):
            table[chance.randrange(min(len(table), 400))] = chance.randrange(256)
        overwrite(apu.folder / "gpu_metrics", bytes(table[: chance.choice([4096, chance.randrange(400)])]))
        driver.at(second)
        job = driver.note(0)
    assert 0 < job["gpu_busy", 0] <= job["gpu_watched", 0] <= 400 * US
    assert job["gpu_energy", 0] * 3 <= 2 * 5000 * 400 * 1000


def test_gpus_that_were_found_keep_their_places_after_a_restart(rig):
    apus = [AmdSocket(rig.sysfs, domain) for domain in (0, 1)]
    driver = rig.drive()
    for life in (0, 1):
        apus[1 - life].allocate(5, GIB)
        driver.at(100 * life)
        driver.start(0)
        driver.note(0, 5)
        apus[0].run(10, busy=10)
        apus[1].run(10, busy=90)
        driver.at(100 * life + 10)
        job = driver.note(0, 5)
        driver("restart")
    assert (job["gpu_addresses"], job["gpus"]) == ("0001:01:00.0,0000:01:00.0", 2)
    assert [job["gpu_busy", gpu] for gpu in (0, 1)] == [18 * US, US]


def test_totals_carry_on_after_a_restart(rig):
    apu = AmdSocket(rig.sysfs, 0)
    driver = rig.drive()
    for life, busy in enumerate((100, 0)):
        driver.at(100 * life)
        rig.add_port(10**6 * life, 0)
        driver.start(0, "0")
        driver.start(1, "")
        apu.run(10, busy=busy, watts=100)
        rig.add_port(10**6 * life + 25, 0)
        driver.at(100 * life + 10)
        job = driver.note(0)
        driver("restart")
    assert (share(job, "gpu_busy"), job["gpu_energy", 0]) == (0.5, 2000 * 1000)
    assert (job["node_received", INFINIBAND], job["node_shared", 0]) == (200, 20 * US)


# NVIDIA. Its threads keep the real clock, so these compare totals with the time that was watched.


def test_each_job_sees_only_its_own_nvidia_cards(rig):
    crowd = " ".join(f"{pid} {MIB}" for pid in range(1000, 1100))
    rig.nvidia.card(0, busy=90, memory_busy=30, millijoules=5000, reasons=4, processes=f"{crowd} 77 {GIB}")
    rig.nvidia.card(1, millijoules=0, reasons=1)
    rig.nvidia.card(2, "NVIDIA H100 80GB HBM3", busy=100, gpm=1, gpm_2=60, gpm_3=25)
    driver = rig.drive(simulated=False)
    driver.start(0, "0,1")
    driver.start(1, "GPU-2abc")
    note_when(driver, 0, lambda job: ("gpu_energy", 0) in job)
    rig.nvidia.set(0, millijoules=305_000)
    first = note_when(driver, 0, lambda job: job["gpu_energy", 0] and watched(0, 1)(job), *range(1000, 1100))
    second = note_when(driver, 1, watched(0), 5)
    assert (first["gpu_addresses"], first["gpu_type"]) == ("0000:1a:00.0,0000:1b:00.0", "v100")
    assert [share(first, metric) for metric in ("gpu_busy", "gpu_memory_busy", "gpu_throttled")] == [0.9, 0.3, 1]
    assert [first[metric, 1] for metric in ("gpu_busy", "gpu_throttled", "gpu_memory")] == [0, 0, 0]
    assert (first["gpu_energy", 0], first["gpu_memory", 0]) == (300_000, 100 * MIB)
    assert ("gpu_sm_active", 0) not in first
    assert (second["gpu_type"], second["gpus"], second.get(("gpu_energy", 0))) == ("h100", 1, None)
    assert [share(second, metric) for metric in ("gpu_busy", "gpu_sm_active", "gpu_occupancy")] == [1, 0.6, 0.25]


def test_an_old_driver_gives_energy_from_power_and_memory_from_the_card(rig):
    rig.library = rig.site.build / "tools/nvml-stand-in-old.so"
    rig.nvidia.card(0, "Tesla M2090", processes=f"4 {MIB} 5 {2 * MIB}")
    memory = {"processes": f"5 {2**64 - 1}", "total": 6 * GIB, "used_with_reserve": GIB}
    rig.nvidia.card(1, "Tesla M2090", busy=40, milliwatts=150_000, **memory)
    driver = rig.drive(simulated=False)
    driver.start(0, "/dev/nvidiactl,/dev/nvidia6,/dev/nvidia7")
    job = note_when(driver, 0, watched(0, 1), 5)
    assert (job["gpu_type"], job["gpu_addresses"]) == ("m2090", "0000:1b:00.0,0000:1a:00.0")
    assert (share(job, "gpu_busy"), job["gpu_memory", 0], job["gpu_memory", 1]) == (0.4, GIB, 2 * MIB)
    assert job["gpu_energy", 0] == 150 * job["gpu_watched", 0] // 1000


@pytest.mark.parametrize("gpm", [0, 1], ids=["a100", "h100"])
def test_mig_instances_have_their_own_figures_and_share_the_cards_energy(rig, gpm):
    rig.nvidia.card(0, mig=1, mig_slots=7, gpm=gpm, millijoules=0)
    load = {"gpm_1": 80, "gpm_2": 50, "gpm_3": 20, "gpm_10": 10}
    rig.nvidia.instance(0, 0, total=10 * GIB, used_with_reserve=0, processes=f"5 {GIB}", **load)
    rig.nvidia.instance(0, 2, total=30 * GIB, used_with_reserve=0)
    rig.nvidia.card(1, busy=33)
    driver = rig.drive(simulated=False)
    for job, given in enumerate(["MIG-00", "1", "2"]):
        driver.start(job, given)
    for job in (0, 1):
        note_when(driver, job, lambda noted: ("gpu_energy", 0) in noted)
    rig.nvidia.set(0, millijoules=400_000)
    small, large = (note_when(driver, job, lambda noted: noted["gpu_energy", 0], 5) for job in (0, 1))
    assert [(job["gpu_energy", 0], job["gpu_memory", 0]) for job in (small, large)] == [
        (100_000, GIB),
        (300_000, 0),
    ]
    if gpm:
        metrics = ("gpu_busy", "gpu_sm_active", "gpu_occupancy", "gpu_memory_busy")
        assert [share(small, metric) for metric in metrics] == [0.8, 0.5, 0.2, 0.1]
    else:
        assert ("gpu_watched", 0) not in small
    assert share(note_when(driver, 2, watched(0)), "gpu_busy") == 0.33


@pytest.mark.parametrize("fault", [{"hang": 1}, {"error": 15}], ids=["hangs", "lost"])
def test_sick_cards_cost_neither_the_others_nor_the_shutdown(rig, fault):
    for card in range(3):
        rig.nvidia.card(card, busy=50)
    rig.nvidia.set(0, **fault)
    driver = rig.drive(simulated=False)
    driver.start(0, "0,1,2")
    note_when(driver, 0, watched(1, 2))
    rig.nvidia.set(1, **fault)
    before = driver.note(0)["gpu_watched", 2]
    job = note_when(driver, 0, lambda job: job["gpu_watched", 2] > before + 1.5 * US)
    assert (job["gpus"], job["gpu_addresses"]) == (3, ",0000:1b:00.0,0000:1c:00.0")
    assert (job.get(("gpu_watched", 0)), share(job, "gpu_busy", 1), share(job, "gpu_busy", 2)) == (None, 0.5, 0.5)
    rig.drivers.pop().close()


def test_nvml_runs_only_while_a_job_needs_it_and_finds_unassigned_jobs(rig):
    rig.nvidia.card(0, busy=10, processes=f"4 {GIB}")
    rig.nvidia.card(1, busy=70, processes=f"5 {MIB}")
    driver = rig.drive(simulated=False)
    driver.start(0, "")
    assert driver.note(0, 5)["gpus"] == 0
    assert "nvml-stand-in" not in Path(f"/proc/{driver.process.pid}/maps").read_text()
    driver.start(1)
    job = note_when(driver, 1, watched(0), 5)
    assert (job["gpu_addresses"], share(job, "gpu_busy"), job["gpu_memory", 0]) == ("0000:1b:00.0", 0.7, MIB)

    def let_go():  # it stays loaded for one more job if a call happens to be slow at that moment
        driver("close", 1)
        driver.start(1, "0")
        return "shutdown" in rig.nvidia.calls

    wait_for(let_go, "NVML's shutdown")


def test_a_cards_next_job_gets_nothing_of_the_last(rig):
    rig.nvidia.card(0, busy=100, processes=f"4 {GIB}")
    rig.nvidia.card(1)
    driver = rig.drive(simulated=False)
    driver.start(0, "0")
    driver.start(1, "1")
    note_when(driver, 0, watched(0), 4)
    driver("close", 0)
    rig.nvidia.set(0, busy=0, processes="")
    driver.start(2, "0")
    assert not driver.note(2, 5).get(("gpu_memory", 0))
    assert note_when(driver, 2, watched(0), 5)["gpu_busy", 0] == 0


def test_gpus_count_unmeasured_without_the_library(rig):
    rig.library = rig.site.folder / "missing.so"
    driver = rig.drive()
    driver.start(0, "0,1")
    assert "NVIDIA GPUs: not measured: " + str(rig.library) in driver("describe")
    job = driver.note(0, 5)
    assert (job["gpus"], [key for key in job if isinstance(key, tuple)]) == (2, [("node_shared", 0)])


@pytest.mark.plain_build
@pytest.mark.parametrize(("stated", "status"), [(80, 0), (20, 3)])
def test_the_comparison_with_nvidia_smi_tells_agreement_from_difference(rig, stated, status):
    rig.nvidia.card(0, busy=80, milliwatts=200_000, processes=f"5 {GIB}")
    answers = f"*apps*) echo GPU-0, 5, 1024;; *) echo GPU-0, {stated}, 0, 200.00;;"
    smi = rig.site.write("nvidia-smi", f"#!/bin/sh\ncase $1 in {answers} esac\n")
    smi.chmod(0o755)
    command = [sys.executable, "-m", "support.compare_nvidia_smi", rig.site.build / "tools/drive_devices"]
    command += ["--seconds", "1", "--library", rig.library, "--nvidia-smi", smi]
    done = subprocess.run(command, cwd=ROOT / "tests", env=rig.site.env, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("DIFFERS")) == (status, bool(status)), done.stdout + done.stderr


# The node's counters


def test_networks_count_once_and_resets_give_no_spike(rig):
    driver = rig.drive()
    for step, value in enumerate([10**15, 10**15 + 100, 0, 10**15 + 100, 10**15 + 300]):
        driver.at(10 * step)
        rig.add_port(value, 2 * value)
        rig.add_adapter("eno1", value, 3 * value)
        rig.add_adapter("bond0", value, value, real=False)
        rig.add_adapter("ib0", value, value, kind=32)
        if not step:
            driver.start(0, "")
        job = driver.note(0)
    assert [job[metric, INFINIBAND] for metric in ("node_received", "node_sent")] == [1200, 2400]
    assert [job[metric, ETHERNET] for metric in ("node_received", "node_sent")] == [300, 900]


def test_shared_time_and_traffic_are_those_of_each_jobs_own_stay(rig):
    driver = rig.drive()
    seen = {}
    for second, verb, job in [(0, 1, 0), (10, 1, 1), (30, 0, 1), (70, 0, 0), (100, 1, 2), (105, 0, 2)]:
        rig.add_adapter("eth0", second, 0, real=False)
        driver.at(second)
        if verb:
            driver.start(job, "")
        else:
            noted = driver.note(job)
            seen[job] = (noted["node_received", ETHERNET], noted["node_shared", 0] // US)
            driver("close", job)
    assert seen == {0: (70, 20), 1: (20, 20), 2: (5, 0)}


def test_rapl_adds_packages_and_dram_and_asks_to_be_read_before_a_wrap(rig):
    def burn(seconds):
        for zone, name, watts in [("intel-rapl:0", "package-0", 400), ("intel-rapl:0:1", "dram", 50)]:
            rig.add_zone(zone, name, round(watts * seconds * US))
        for zone, name in [
            ("intel-rapl:0:0", "core"),
            ("intel-rapl:1", "psys"),
            ("intel-rapl-mmio:0", "package-0"),
        ]:
            rig.add_zone(zone, name, round(300 * seconds * US))
        driver.at(seconds)

    driver = rig.drive()
    burn(0)
    driver.start(0, "")
    while (due := driver("poll") / 1000) < 1000:
        burn(due)
    burn(1000)
    assert driver.note(0)["node_energy", 0] == 450 * 1000 * 1000


def nfs_block(path, age, read, opens, export="server:/home"):
    counters = f"\tage:\t{age}\n\tbytes:\t{read} 7 {read} 0 1 1 1 1\n\t        OPEN: {opens} 1 0 1 1 1 1 1\n"
    return f"device {export} mounted on {path} with fstype nfs4 statvers=1.1\n{counters}\n"


def test_nfs_counts_a_superblock_once_and_an_automount_from_its_start(rig):
    def mount(*mounts):
        rig.put("proc/self/mountstats", "".join(nfs_block(*m[1:], export=f"s:{m[1]}") for m in mounts))
        rig.put("proc/self/mountinfo", "".join(f"9 1 0:{m[0]} / {m[1]} rw - nfs4 s:/ rw\n" for m in mounts))

    driver = rig.drive()
    mount((50, "/home", 500, 1000, 10), (50, "/bind", 500, 1000, 10))
    driver.start(0, "")
    mount((50, "/home", 510, 1100, 15), (50, "/bind", 510, 1100, 15), (51, "/a", 3, 40, 2), (52, "/b", 99, 7000, 9))
    driver.at(10)
    job = driver.note(0)
    assert [job[metric, NFS] for metric in ("node_fs_read", "node_fs_write", "node_fs_metadata")] == [280, 7, 7]


def gpfs_reading(driver, second):
    driver.at(second)
    driver.note(0)
    wait_for(lambda: driver("poll") is None, "mmpmon's answer")
    return driver.note(0)


def test_gpfs_tells_a_wrap_from_a_reset(rig):
    mmpmon = Mmpmon(rig.site.folder)
    rig.mmpmon = mmpmon.program
    driver = rig.drive()
    readings = [(500, 50, 2**32 - 30), (600, 70, 2**32 - 20), (5, 5, 5), (5, 5, 2**32 - 1), (25, 6, 3)]
    for step, counters in enumerate(readings):
        mmpmon.set(*counters)
        if not step:
            driver.start(0, "")
        job = gpfs_reading(driver, 10 * step)
    assert [job[metric, GPFS] for metric in ("node_fs_read", "node_fs_write", "node_fs_metadata")] == [120, 21, 14]
    assert len(mmpmon.calls) == len(readings)


def test_a_hanging_mmpmon_holds_nothing_up_is_killed_and_is_tried_ever_less_often(rig):
    mmpmon = Mmpmon(rig.site.folder)
    rig.mmpmon = mmpmon.program
    mmpmon.say("hang")
    rig.add_port(0, 0)
    driver = rig.drive()
    driver.start(0, "")
    wait_for(lambda: mmpmon.calls, "the call")
    mmpmon.say("daemon is down")
    rig.add_port(1, 0)
    driver.at(10)
    job = driver.note(0)
    assert (job["node_received", INFINIBAND], job.get(("node_fs_read", GPFS))) == (4, None)
    wait_for(lambda: not Path(f"/proc/{mmpmon.calls[0]}").exists(), "its end")
    for second in range(20, HOUR, 10):
        driver.at(second)
        driver.note(0)
        wait_for(lambda soon=1000 * second + 500: driver("poll") != soon, "mmpmon's answer")
    assert 5 <= len(mmpmon.calls) <= 12  # pauses that double from 2 s


def reads_of(driver):
    return int(Path(f"/proc/{driver.process.pid}/io").read_text().split("syscr: ")[1].split()[0])


@pytest.mark.plain_build
def test_eight_jobs_share_one_reading_an_interval(rig):
    rig.add_port(0, 0)
    driver = rig.drive()
    for job in range(8):
        driver.start(job, "")
    before = reads_of(driver)
    for second in range(100, 200):
        driver.at(second)
        driver.note(second % 8)
    assert reads_of(driver) - before - 200 == pytest.approx(
        10 * 2, abs=2
    )  # less the commands: two files, ten times


def test_describe_says_what_is_measured_and_why_not(rig):
    AmdSocket(rig.sysfs, 0)
    rig.nvidia.card(0)
    rig.nvidia.card(1, error=4)
    rig.add_zone("intel-rapl:0", "package-0", 0)
    rig.add_port(0, 0)
    text = rig.drive()("describe")
    assert "0000:01:00.0 mi300a; gpu_metrics 1.8; utilization accumulated; energy counted" in text
    assert "InfiniBand: bytes received and sent" in text
    assert "RAPL: not measured: the APUs' own energy" in text
    assert f"GPFS: not measured: cannot run {rig.mmpmon}" in text
    assert "NVIDIA GPUs: 2" in text


# From the collector, through ingest, to the job's document


class Cluster(Rig):
    def __init__(self, site):
        super().__init__(site)
        self.cgroups = CgroupTree(site.folder / "cgroup", 2)
        self.hooks = site.folder / "hooks"
        self.hooks.mkdir()
        self.proc.mkdir(exist_ok=True)
        site.start("jobtally-ingest", "--spool", site.spool)

    def submit(self, job, gpus, **usage):
        hook = {"SLURM_JOB_ID": str(job), "SLURMD_NODENAME": "n1", "JOBTALLY_HOOK_DIR": self.hooks}
        subprocess.run([ROOT / "collector/hooks/slurm-prolog"], env=hook | {"SLURM_JOB_GPUS": gpus}, check=True)
        self.cgroups.set(job, 1, **usage)

    def collect(self):
        settings = self.settings | {"cgroup_root": self.cgroups.root, "hook_dir": self.hooks, "cluster": "lab"}
        settings |= {"host": "n1", "spool": self.site.spool, "ship_interval": "1s", "interval": "1s"}
        self.site.env |= {f"JOBTALLY_{key.upper()}": str(value) for key, value in settings.items()}
        self.collector = self.site.start("jobtally-collector").wait_for_log("watching")
        del self.site.env["JOBTALLY_CLUSTER"]

    @contextmanager
    def paused(self):
        """So that the collector never reads a file that is half written."""
        pid = self.collector.process.pid
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED)
        yield
        os.kill(pid, signal.SIGCONT)

    def report(self, job, condition):
        return wait_for(lambda: self.site.job_if(job, condition), f"job {job}")


def test_the_reports_of_two_jobs_on_one_apu_node(site):
    node = Cluster(site)
    apus = [AmdSocket(node.sysfs, domain) for domain in (0, 1)]
    apus[0].allocate(os.getpid(), 3 * GIB)
    node.add_port(0, 0)
    node.submit(1, "0", anonymous=GIB, pids=[os.getpid()])
    node.submit(2, "1")
    node.collect()
    for job in (1, 2):
        node.report(job, lambda job: job["network"]["received_bytes"] == 0)
    with node.paused():
        apus[0].run(1, busy=100, memory=30, watts=500, throttled=20)
        apus[1].run(1, busy=0, watts=120)
        node.add_port(1000, 50)
    first, second = (
        node.report(job, lambda job: job["energy"]["joules"] and job["network"]["sent_bytes"]) for job in (1, 2)
    )
    node.collector.stop()
    assert [first["gpu"][key] for key in ("utilization", "memory_activity", "throttled")] == [1, 0.3, 0.2]
    assert (first["gpu"]["memory_peak_bytes"], first["memory"]["peak_bytes"]) == (3 * GIB, 4 * GIB)
    assert [(job["energy"]["joules"], job["energy"]["node_joules"]) for job in (first, second)] == [
        (500, None),
        (120, None),
    ]
    [device] = second["nodes"][0]["gpu"]["devices"]
    keys = ("address", "type", "utilization", "joules")
    assert [device[key] for key in keys] == ["0001:01:00.0", "mi300a", 0, 120]
    assert second["network"] == {"received_bytes": 4000, "sent_bytes": 200, "scope": "shared"}


def test_the_report_of_a_job_alone_on_an_h100_node(site):
    node = Cluster(site)
    load = {"busy": 80, "gpm": 1, "gpm_2": 50, "gpm_3": 25}
    node.nvidia.card(0, "NVIDIA H100 PCIe", millijoules=0, processes=f"{os.getpid()} {GIB}", **load)
    node.add_zone("intel-rapl:0", "package-0", 0)
    node.add_adapter("eno1", 0, 0)
    stats = "snapshot_time 1.0 secs.nsecs\n"
    node.put("proc/fs/lustre/llite/work-ff/stats", stats)
    node.submit(1, "0", pids=[os.getpid()])
    node.collect()
    node.report(1, lambda job: job["energy"]["gpu_joules"] == 0)
    with node.paused():
        node.nvidia.set(0, millijoules=300_000)
        node.add_zone("intel-rapl:0", "package-0", 200 * US)
        node.add_adapter("eno1", 7000, 900)
        node.put("proc/fs/lustre/llite/work-ff/stats", stats + "open 12 samples [regs]")
    job = node.report(
        1,
        lambda job: (
            job["energy"]["joules"] == 500 and job["io"]["metadata_operations"] and job["network"]["sent_bytes"]
        ),
    )
    node.collector.stop()
    assert [job["energy"][key] for key in ("gpu_joules", "node_joules", "scope")] == [300, 200, "node"]
    keys = ("utilization", "sm_activity", "occupancy", "memory_peak_bytes")
    assert [job["gpu"][key] for key in keys] == [0.8, 0.5, 0.25, GIB]
    assert job["network"] == {"received_bytes": 7000, "sent_bytes": 900, "scope": "node"}
    assert job["io"]["metadata_operations"] == 12


# The public samples. A counter's value is what it gains on a file of zeros.


@pytest.mark.public_samples
def test_the_samples_of_file_systems_networks_and_energy(rig, samples):
    mmpmon = Mmpmon(rig.site.folder)
    rig.mmpmon = mmpmon.program
    scratch = (samples / "gpfs/mmpmon_fs_io_s.txt").read_text().splitlines()[0]
    lustre = (samples / "lustre/llite_stats_old.txt").read_text()
    mountstats = (samples / "nfs/mountstats.txt").read_text()
    shutil.copytree(samples / "infiniband", rig.sysfs / "class/infiniband", copy_function=shutil.copyfile)
    rig.add_port(0, 0)
    for zone, folder in (("intel-rapl:0", "package"), ("intel-rapl:0:0", "subzone")):
        name, wrap = ((samples / "rapl" / folder / file).read_text() for file in ("name", "max_energy_range_uj"))
        rig.add_zone(zone, name, 0, int(wrap))
    mmpmon.say(re.sub(r"_ \d+", "_ 0", scratch))
    rig.put("proc/fs/lustre/llite/fs-ff/stats", lustre.splitlines()[0])
    rig.put("proc/self/mountstats", re.sub(r"(?<=[\t ])\d+(?=\s)", "0", mountstats))
    driver = rig.drive()
    driver.start(0, "")
    wait_for(lambda: driver("poll") > 1000, "mmpmon's answer")
    mmpmon.say(scratch)
    rig.put("proc/fs/lustre/llite/fs-ff/stats", lustre)
    rig.put("proc/self/mountstats", mountstats)
    for file in (samples / "infiniband").rglob("port_*"):
        overwrite(rig.sysfs / "class" / file.relative_to(samples), file.read_bytes())
    for zone, folder in (("intel-rapl:0", "package"), ("intel-rapl:0:0", "subzone")):
        rig.put(f"sys/class/powercap/{zone}/energy_uj", (samples / "rapl" / folder / "energy_uj").read_bytes())
    driver.at(HOUR)
    job = wait_for(lambda: ("node_fs_read", GPFS) in (noted := driver.note(0)) and noted, "mmpmon's answer")
    metrics = ("node_fs_read", "node_fs_write", "node_fs_metadata")
    assert [job[m, GPFS] for m in metrics] == [205607400434, 74839282351, 2377656 + 2201576 + 40971 + 544768]
    assert [job[m, LUSTRE] for m in metrics] == [4194304, 93813797294080, 136 + 96 + 12 + 41]
    assert [job[m, NFS] for m in metrics[:2]] == [1207640230, 0]
    assert (job["node_received", INFINIBAND], job["node_sent", INFINIBAND]) == (72505381512, 11523046035392)
    assert job["node_energy", 0] == 240422366


@pytest.mark.public_samples
def test_the_sample_of_a_newer_lustre(rig, samples):
    stats = (samples / "lustre/lctl_client_2.14.txt").read_text().rpartition("stats=\n")[2]
    rig.put("sys/kernel/debug/lustre/llite/fs-ff/stats", stats.splitlines()[0])
    driver = rig.drive()
    driver.start(0, "")
    rig.put("sys/kernel/debug/lustre/llite/fs-ff/stats", stats)
    driver.at(HOUR)
    job = driver.note(0)
    operations = 2 * 35955554 + 60 + 35955647 + 2 * 17977752 + 17987059 + 17987079 + 17864
    assert (job["node_fs_read", LUSTRE], job["node_fs_metadata", LUSTRE]) == (0, operations)


@pytest.mark.public_samples
@pytest.mark.parametrize(
    ("table", "busy", "watts"),
    [
        ("rx7800xt/gpu_metrics", 24, 32),
        ("rx6900xt_gpu_metrics_v1_3.bin", 3, 36),
        ("phoenix_gpu_metrics_v2_1.bin", 2, 32),
    ],
)
def test_the_samples_of_amd_cards(rig, samples, table, busy, watts):
    card = AmdSocket(rig.sysfs, 0, device_id=0x747E)
    for file in ("gpu_busy_percent", "hwmon/hwmon4/power1_average"):  # which stand in for a table that is refused
        overwrite(card.folder / file, (samples / "amdgpu/rx7800xt" / file).read_bytes())
    overwrite(card.folder / "gpu_metrics", (samples / "amdgpu" / table).read_bytes())
    driver = rig.drive()
    driver.start(0, "0")
    driver.at(1)
    job = driver.note(0)
    assert (job["gpu_busy", 0], job["gpu_energy", 0]) == (busy * US // 100, watts * 1000)
    assert not job.get("gpu_shares_memory")


@pytest.mark.public_samples
def test_the_sample_of_a_partitioned_topology(rig, samples):
    (rig.sysfs / "class/kfd/kfd").mkdir(parents=True)
    (rig.sysfs / "class/kfd/kfd/topology").symlink_to(samples / "kfd-mi308x-cpx")
    driver = rig.drive()
    driver.start(0, "4,/dev/dri/renderD136")
    job = driver.note(0)
    assert (job["gpus"], job["gpu_addresses"], job["gpu_type"]) == (1, "0000:80:00.0", "mi308x")
