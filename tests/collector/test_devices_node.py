"""The node's shared file systems, networks and energy, as stand-ins."""

from pathlib import Path

import pytest

from support.devices import (
    ETHERNET,
    GPFS,
    INFINIBAND,
    NFS,
    AmdSocket,
    Mmpmon,
)
from support.rig import US
from support.site import wait_for

HOUR = 3600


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
