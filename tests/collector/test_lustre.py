"""Lustre's statistics, as stand-ins in the form that lustre/obdclass/lprocfs_status.c prints."""

import ctypes
import itertools
import json
import os
import select
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import records
from support.devices import LUSTRE, Driver
from support.site import GIB, MIB, ROOT
from support.stand_ins import CgroupTree, put

DEBUGFS = "sys/kernel/debug/lustre"


def put_statistics(rig, path, **counters):
    """Each counter is (samples, unit, sum)."""
    lines = ["snapshot_time             1790277040.611962111 secs.nsecs"]
    lines += [f"{name:25} {n} samples [{unit}] 1 9 {total} 81" for name, (n, unit, total) in counters.items() if n]
    rig.put(f"{DEBUGFS}/{path}/stats", "\n".join(lines))
    (rig.sysfs / "fs/lustre" / path).mkdir(parents=True, exist_ok=True)


def set_mount(rig, written=0, stats=0):
    put_statistics(rig, "llite/work-ff", write_bytes=(written >> 22, "bytes", written), getattr=(stats, "usecs", 7))


def set_server(rig, number, **requests):
    counts = {"req_waittime": sum(requests.values()), "req_active": sum(requests.values())} | requests
    put_statistics(rig, f"mdc/work-MDT{number:04}-mdc-ff", **{name: (n, "usecs", 7) for name, n in counts.items()})


def test_only_requests_that_reached_a_metadata_server_count(rig):
    set_mount(rig)
    set_server(rig, 0, mds_connect=1)
    set_server(rig, 1, mds_connect=1)
    driver = rig.drive()
    driver.start(0, "")

    def requests_at(second):
        driver.at(second)
        return driver.note(0)["node_fs_metadata", LUSTRE]

    assert requests_at(10) == 0
    set_mount(rig, stats=20_000)  # all answered from the cache
    set_server(rig, 0, mds_connect=1, obd_ping=1)
    assert requests_at(20) == 0
    set_mount(rig, stats=20_500)
    set_server(rig, 0, mds_connect=1, obd_ping=2, ldlm_ibits_enqueue=300, mds_close=100, ost_read=40, ost_write=50)
    set_server(rig, 1, mds_connect=1, mds_readpage=7)
    assert requests_at(30) == requests_at(40) == 407


def describe_as_nobody(rig, capabilities):
    under = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    if capabilities:
        under += [f"--{kind}-caps=+{',+'.join(capabilities)}" for kind in ("inh", "ambient")]
    rig.drivers.append(Driver(rig.site.folder / "drive_devices", rig.site.env, under, **rig.settings))
    return rig.drivers[-1]("describe")


def test_the_units_capabilities_open_lustre_and_rapl(root, rig):
    unit = (ROOT / "deploy/systemd/jobtally-collector.service").read_text()
    capabilities = unit.split("AmbientCapabilities=")[1].splitlines()[0].lower().replace("cap_", "").split()
    os.chmod(rig.site.folder, 0o755)
    shutil.copy(rig.site.build / "tools/drive_devices", rig.site.folder)
    set_mount(rig)
    rig.add_zone("intel-rapl:0", "package-0", 0)
    os.chmod(rig.sysfs / "kernel/debug", 0o700)
    os.chmod(rig.sysfs / "class/powercap/intel-rapl:0/energy_uj", 0o400)
    text = describe_as_nobody(rig, capabilities)
    assert "Lustre: bytes read and written" in text
    assert "RAPL: energy of CPU packages" in text
    text = describe_as_nobody(rig, [])
    assert "work-ff/stats: that takes root, or CAP_DAC_READ_SEARCH" in text
    assert "RAPL: not measured" in text


def test_lockdown_is_named_as_the_reason(root, rig):
    """Under lockdown, opening a writable file of debugfs fails with EPERM. So does an open that fanotify denies."""
    content_class, add, open_permission, deny = 4, 1, 0x10000, 2
    set_mount(rig)
    libc, path = ctypes.CDLL(None), bytes(rig.site.folder / DEBUGFS / "llite/work-ff/stats")
    group = libc.fanotify_init(content_class, os.O_RDONLY)
    if group < 0:
        pytest.skip("needs fanotify")
    with ThreadPoolExecutor() as pool, open(group, "r+b", buffering=0) as events:
        assert libc.fanotify_mark(group, add, ctypes.c_uint64(open_permission), -1, path) == 0
        text = pool.submit(rig.drive(), "describe")
        assert select.select([events], [], [], 60)[0]
        (file,) = struct.unpack_from("i", events.read(4096), 16)
        events.write(struct.pack("iI", file, deny))
        os.close(file)
    assert "Lustre: not measured" in text.result()
    assert "work-ff/stats: the kernel's lockdown" in text.result()


# The bytes in the kernel's storage counter, in system calls, and in the node's Lustre; then what the job is told.
TRAFFIC = {
    "direct": ((0, 100 * GIB, 100 * GIB), "alone", (100 * GIB, "node", False)),
    "buffered": ((100 * GIB, 100 * GIB, 100 * GIB + MIB), "alone", (100 * GIB, "job", False)),
    "local disk and a pipe": ((50 * GIB, 100 * GIB, MIB), "alone", (50 * GIB, "job", False)),
    "local disk and direct": ((60 * GIB, 100 * GIB, 40 * GIB), "alone", (60 * GIB, "job", True)),
    "direct, on a shared node": ((0, 100 * GIB, 100 * GIB), "shared", (0, "job", True)),
    "a neighbour's": ((GIB, GIB, 100 * GIB), "shared", (GIB, "job", False)),
    "direct, and Lustre is unreadable": ((0, 100 * GIB, None), "alone", (0, "job", True)),
    "a pipe": ((0, 100 * GIB, None), "without Lustre", (0, "job", False)),
}


def test_direct_io_is_counted_or_said_to_be_missing(site):
    directions = {
        "read_bytes": (records.READ, records.SYSCALL_READ, (records.FS_READ, LUSTRE)),
        "write_bytes": (records.WRITE, records.SYSCALL_WRITE, (records.FS_WRITE, LUSTRE)),
    }
    cases = list(enumerate(itertools.product(directions, TRAFFIC), 1))
    for job, (key, name) in cases:
        totals, node, _ = TRAFFIC[name]
        columns = zip(directions[key], totals, strict=True)
        rates = {column: total / 100 for column, total in columns if total is not None}
        rates[records.NODE_SHARED] = 10**6 if node == "shared" else 0
        subject, start = records.Subject(job, "n1"), 1_750_000_000 + 1000 * job
        records.drop(site.spool, subject.steady(start, 100, rates=rates, has_lustre=node != "without Lustre"))
    site.ingest()
    for job, (key, name) in cases:
        io = site.json("job", job)["io"]
        assert (io[key], io["scope"], io["partial"]) == TRAFFIC[name][2], (key, name)


def look(site):
    """One sample of the stand-in node's only job."""
    places = ["--cgroup-root", site.folder / "cgroup", "--proc-root", site.folder / "proc"]
    (job,) = json.loads(site.call("--once", *places, program="jobtally-collector").stdout)["jobs"]
    return job


def test_a_job_knows_that_lustre_is_mounted(bare):
    CgroupTree(bare.folder / "cgroup", 2).set(1, 1)
    mounts = "20 1 8:0 / / rw - ext4 /dev/sda rw"
    put(bare.folder / "proc/self/mountinfo", mounts)
    assert not look(bare)["facts"].get("has_lustre")
    put(bare.folder / "proc/self/mountinfo", f"{mounts}\n21 20 0:50 / /work rw - lustre 10.0.0.1@o2ib:/work rw")
    assert look(bare)["facts"]["has_lustre"]


def test_a_thread_that_waits_for_lustre_is_blocked(bare):
    kernel_thread = 0x200000
    processes = {7: ("I", 0), 8: ("SIIR", 0), 9: ("I", kernel_thread)}
    for pid, (states, flags) in processes.items():
        for tid, state in enumerate(states, 100 * pid):
            stat = f"{tid} (a.out) {state} 1 7 7 0 -1 {flags} 0 0 0 0 1 0 0 0 20 0 {len(states)} 0 5{' 0' * 30}"
            put(bare.folder / f"proc/{pid}/task/{tid}/stat", stat)
        shutil.copy(bare.folder / f"proc/{pid}/task/{100 * pid}/stat", bare.folder / f"proc/{pid}")
    CgroupTree(bare.folder / "cgroup", 2).set(1, 1, pids=processes)
    sample = look(bare)["sample"]
    assert (sample["threads_blocked"], sample["threads_ready"]) == (3, 1)
