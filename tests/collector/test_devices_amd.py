"""AMD APUs and cards, as stand-in sysfs trees over simulated time."""

import random
import shutil

import pytest

from support.devices import (
    INFINIBAND,
    AmdSocket,
    gpu_metrics,
    overwrite,
)
from support.rig import US, share
from support.site import GIB

HOUR = 3600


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
    AmdSocket(rig.sysfs, 0).allocate(5, GIB, queue=False)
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
    shutil.rmtree(rig.sysfs / "class/kfd/kfd/proc/5/queues/7016")  # or it would contradict the assignment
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


def mi250x_node(rig, device_id=0x7408):
    """STAND-IN for two modules, each a first die and a second, on the buses that a Cray EX235a has."""
    dies = [AmdSocket(rig.sysfs, 0, 3, device_id=device_id, bus=bus) for bus in (0xC1, 0xC6, 0xC9, 0xCE)]
    for second in dies[1::2]:
        second.reports_power = False
        second.run(0)
    return dies


@pytest.mark.parametrize("device_id", [0x7408, 0x740C])
def test_the_dies_of_an_mi250x_share_the_energy_that_only_the_first_reports(rig, device_id):
    dies = mi250x_node(rig, device_id)
    driver = rig.drive()
    for job, given in enumerate(("0", "1", "3")):
        driver.start(job, given)
    for die, busy, watts in zip(dies, (0, 100, 0, 30), (400, 0, 220, 0), strict=True):
        die.run(10, busy=busy, watts=watts)
    driver.at(10)
    jobs = [driver.note(job) for job in range(3)]
    assert [(share(job, "gpu_busy"), job["gpu_energy", 0], job["gpu_type"]) for job in jobs] == [
        (0, 2000 * 1000, "mi250x"),
        (1, 2000 * 1000, "mi250x"),
        (0.3, 1100 * 1000, "mi250x"),
    ]
    assert driver("poll") is None


def test_a_container_with_dies_of_two_modules_gets_half_of_each(rig):
    dies = mi250x_node(rig)
    for hidden in dies[1:3]:
        (hidden.nodes[0] / "properties").unlink()
    driver = rig.drive()
    driver.start(0, "all")
    for die, watts in zip(dies, (400, 0, 220, 0), strict=True):
        die.run(10, watts=watts)
    driver.at(10)
    job = driver.note(0)
    assert [job["gpu_energy", gpu] for gpu in (0, 1)] == [2000 * 1000, 1100 * 1000]


def test_a_second_die_without_its_first_has_no_energy_rather_than_none_used(rig):
    die = AmdSocket(rig.sysfs, 0, 3, device_id=0x740C)
    die.reports_power = False
    overwrite(die.folder / "hwmon/hwmon2/power1_average", 0)
    die.run(0)
    driver = rig.drive()
    driver.start(0, "0")
    die.run(1, busy=100)
    driver.at(1)
    job = driver.note(0)
    assert (share(job, "gpu_busy"), job.get(("gpu_energy", 0))) == (1, None)


@pytest.mark.parametrize(
    ("device_id", "name", "joules"),
    [
        (0x738C, "mi100", 1),  # from its power, since its counter has 32 bits
        (0x7410, "mi210", 300),
        (0x74B5, "mi300x", 300),
        (0x75A0, "mi350x", 300),
        (0x75A3, "mi355x", 300),
    ],
)
def test_instinct_cards_are_known_by_their_ids(rig, device_id, name, joules):
    card = AmdSocket(rig.sysfs, 0, 3 if name < "mi300" else 8, device_id=device_id)
    driver = rig.drive()
    driver.start(0, "0")
    card.run(1, watts=300)
    driver.at(1)
    job = driver.note(0)
    assert (job["gpu_type"], job["gpu_energy", 0], job.get("gpu_shares_memory", False)) == (
        name,
        joules * 1000,
        False,
    )
