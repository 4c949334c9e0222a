"""The public samples of device files. A counter's value is what it gains on a file of zeros."""

import re
import shutil

import pytest

from support.devices import (
    GPFS,
    INFINIBAND,
    LUSTRE,
    NFS,
    AmdSocket,
    Mmpmon,
    overwrite,
)
from support.rig import US
from support.site import ROOT, wait_for

HOUR = 3600


SAMPLES = ROOT.parent / "shared/data/node"


@pytest.fixture
def samples():
    if not SAMPLES.exists():
        pytest.skip(f"the public samples are not in {SAMPLES}")
    return SAMPLES


@pytest.mark.public_samples
def test_the_samples_of_file_systems_networks_and_energy(rig, samples):
    mmpmon = Mmpmon(rig.site.folder)
    rig.mmpmon = mmpmon.program
    scratch = (samples / "gpfs/mmpmon_fs_io_s.txt").read_text().splitlines()[0]
    lustre = (samples / "lustre/llite_stats_old.txt").read_text()
    mountstats = (samples / "nfs/mountstats.txt").read_text()
    shutil.copytree(samples / "infiniband", rig.sysfs / "class/infiniband", copy_function=shutil.copyfile)
    rig.add_port(0, 0)
    for zone, directory in (("intel-rapl:0", "package"), ("intel-rapl:0:0", "subzone")):
        name, wrap = ((samples / "rapl" / directory / file).read_text() for file in ("name", "max_energy_range_uj"))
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
    for zone, directory in (("intel-rapl:0", "package"), ("intel-rapl:0:0", "subzone")):
        rig.put(f"sys/class/powercap/{zone}/energy_uj", (samples / "rapl" / directory / "energy_uj").read_bytes())
    driver.at(HOUR)
    job = wait_for(lambda: ("node_fs_read", GPFS) in (noted := driver.note(0)) and noted, "mmpmon's answer")
    metrics = ("node_fs_read", "node_fs_write", "node_fs_metadata")
    assert [job[m, GPFS] for m in metrics] == [205607400434, 74839282351, 2377656 + 2201576 + 40971 + 544768]
    assert [job[m, LUSTRE] for m in metrics[:2]] == [4194304, 93813797294080]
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
    assert job["node_fs_read", LUSTRE] == 0
    assert ("node_fs_metadata", LUSTRE) not in job  # the sample has calls, but no metadata server's requests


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
