"""NVIDIA cards, through a stand-in NVML. Its threads keep the real clock, so these compare totals with the time
that was watched."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.rig import US, note_when, share, watched
from support.site import GIB, MIB, ROOT, wait_for
from support.stand_ins import slurm_files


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


@pytest.mark.parametrize(
    ("card", "holders", "mib"),
    [
        ({"processes": f"5 {400 * MIB}"}, 1, 30720),
        ({}, 1, 30720),
        ({"processes": f"5 {400 * MIB}", "graphics": f"900 {20 * MIB}"}, 1, 30700),
        ({"processes": f"5 {400 * MIB} 6 {GIB}"}, 2, 400),
        ({"processes": f"6 {GIB}", "graphics": f"5 {400 * MIB}"}, 2, 400),
        ({"processes": f"5 {400 * MIB} 6 {GIB}", "graphics": f"5 {400 * MIB}"}, 2, 400),
    ],
    ids=["managed", "unlisted", "beside a display", "shared", "graphics", "in both lists"],
)
def test_memory_that_the_list_of_compute_processes_leaves_out(rig, card, holders, mib):
    """The card has 30 GiB in use, of which the driver gives processes only what is not managed memory."""
    rig.nvidia.card(0, used=30 * GIB, **card)
    driver = rig.drive(simulated=False)
    for job in range(holders):
        driver.start(job, "0")
        note_when(driver, job, watched(0))
    assert driver.note(0, 5).get(("gpu_memory", 0)) == mib * MIB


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
    small, large = (note_when(driver, job, lambda noted: noted["gpu_energy", 0], 5 + job) for job in (0, 1))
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
    driver.start(0)
    driver("slurm", 0, slurm_files(rig.site.folder / "etc", "AutoDetect=nvml", "NodeName=n1 Gres=gpu:2"))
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
    rig.nvidia.card(0, busy=80, milliwatts=200_000, processes=f"5 {GIB}", used=3 * GIB)
    answers = f"*apps*) echo GPU-0, 5, 1024;; *) echo GPU-0, {stated}, 0, 200.00, 3072;;"
    smi = rig.site.write("nvidia-smi", f"#!/bin/sh\ncase $1 in {answers} esac\n")
    smi.chmod(0o755)
    command = [sys.executable, "-m", "support.compare_nvidia_smi", rig.site.build / "tools/drive_devices"]
    command += ["--seconds", "1", "--library", rig.library, "--nvidia-smi", smi]
    done = subprocess.run(command, cwd=ROOT / "tests", env=rig.site.env, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("DIFFERS")) == (status, bool(status)), done.stdout + done.stderr
