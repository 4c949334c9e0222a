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


def network_traffic(rig, set_counters):
    """What a job is told was received and sent, while set_counters goes from step 0 to 1."""
    driver = rig.drive()
    set_counters(0)
    driver.start(0, "")
    set_counters(1)
    driver.at(10)
    job = driver.note(0)
    columns = [[job[key] for key in job if key[0] == metric] for metric in ("node_received", "node_sent")]
    return [sum(values) if values else None for values in columns]


def test_slingshot_counts_its_rdma_and_its_tcp_once(rig):
    def set_counters(step):
        for name, octets in (("rx", 10**11), ("tx", 10**10)):
            value = f"{10**15 + step * (octets + 4096)}@1790277040.{step:09}"
            rig.put(f"sys/devices/0000:41:00.0/telemetry/hni_sts_{name}_ok_octets", value)
        rig.add_adapter("hsn0", step * 4096, step * 4096, real=False)
        rig.add_adapter("nmn0", step * 70, step * 9)

    for name in ("cxi/cxi0", "net/hsn0"):
        (rig.sysfs / "class" / name).mkdir(parents=True)
        (rig.sysfs / "class" / name / "device").symlink_to(rig.sysfs / "devices/0000:41:00.0")
    assert network_traffic(rig, set_counters) == [10**11 + 4096 + 70, 10**10 + 4096 + 9]


@pytest.mark.parametrize(
    "counters",
    [
        {"rx_bytes": 7000, "tx_bytes": 900},
        {
            "rx_rdma_ucast_bytes": 6000,
            "rx_rdma_mcast_bytes": 1000,
            "tx_rdma_ucast_bytes": 899,
            "tx_rdma_mcast_bytes": 1,
        },
        {"ip4InOctets": 6000, "ip6InOctets": 1000, "ip4OutOctets": 899, "ip6OutOctets": 1},
    ],
    ids=["bnxt_re", "ionic", "irdma"],
)
def test_roce_is_counted_from_the_drivers_own_counters(rig, counters):
    def set_counters(step):
        for name, value in counters.items():
            rig.put(f"sys/class/infiniband/roce0/ports/1/hw_counters/{name}", step * value)
        rig.add_adapter("eno1", step * 20, step * 3)

    rig.put("sys/class/infiniband/roce0/ports/1/state", "4: ACTIVE")
    assert network_traffic(rig, set_counters) == [7020, 903]


@pytest.mark.parametrize(
    ("files", "measured"),
    [
        ({"cxi/cxi0/device/vendor": "0x17db"}, False),
        ({"infiniband/hns_0/device/vendor": "0x19e5", "infiniband/hns_0/ports/1/state": "4: ACTIVE"}, False),
        ({"infiniband/hns_0/device/vendor": "0x19e5", "infiniband/hns_0/ports/1/state": "1: DOWN"}, True),
        ({"infiniband/rxe0/ports/1/state": "4: ACTIVE"}, True),
    ],
)
def test_tcp_does_not_pass_for_the_network_beside_rdma_that_cannot_be_counted(rig, files, measured):
    for path, text in files.items():
        rig.put(f"sys/class/{path}", text)
    traffic = network_traffic(rig, lambda step: rig.add_adapter("eno1", step * 20, step * 3))
    assert traffic == ([20, 3] if measured else [None, None])
    assert ("would lack its RDMA" in rig.drive()("describe")) != measured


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
