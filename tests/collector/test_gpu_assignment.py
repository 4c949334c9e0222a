"""Which GPUs are a job's: Slurm's indices as its files define them, and the driver's lists of processes. The
expected orders are those of Slurm's gres.c (_merge_config) and gres_gpu.c (_merge_system_gres_conf)."""

import os

import pytest

from support.devices import AmdSocket
from support.rig import note_when, share, watched
from support.site import GIB
from support.stand_ins import slurm_files

MINORS = [2, 3, 0, 1]  # of the cards in PCI order
FOUR = "NodeName=n[1-4] Gres=gpu:4"


def address(card):
    return f"0000:{0x1A + card:02x}:00.0"


@pytest.fixture
def driver(rig):
    for card, minor in enumerate(MINORS):
        rig.nvidia.card(card, minor=minor)
    return rig.drive(simulated=False)


def start(driver, job, conf, gpus=""):
    driver.start(job)
    driver("slurm", job, conf, gpus)


def settled(driver, job, *pids):
    return note_when(driver, job, lambda noted: noted.get("gpu_addresses") or noted.get("gpu_doubt"), *pids)


@pytest.mark.parametrize(
    ("gres", "nodes", "cards"),
    [
        ("Name=gpu File=/dev/nvidia[0-3]", FOUR, [2, 3, 0, 1]),
        ("Name=gpu File=/dev/nvidia[3,0-1]", "NodeName=n1 Gres=gpu:3", [1, 2, 3]),
        ("Name=gpu File=/dev/nvidia[0-3]", "", [2, 3, 0, 1]),
        ("AutoDetect=nvml", FOUR, [0, 1, 2, 3]),
        ("AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-3]", FOUR, [0, 1, 2, 3]),
        ("AutoDetect=nvml\nName=gpu File=/dev/nvidia[1-3]", "NodeName=n1 Gres=gpu:3", [0, 1, 3]),
        ("AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-3]", "NodeName=n1 Gres=gpu:2", [2, 3]),
        ("AutoDetect=nvidia", FOUR, [2, 3, 0, 1]),
        ("AutoDetect=nvidia\nName=gpu File=/dev/nvidia[2,3,1]", "NodeName=n1 Gres=gpu:3", [3, 0, 1]),
        ("NodeName=n1 AutoDetect=off Name=gpu File=/dev/nvidia[0-3]\nAutoDetect=nvml", FOUR, [2, 3, 0, 1]),
        ("AutoDetect=nvml\nNodeName=n2 AutoDetect=nvidia", FOUR, [0, 1, 2, 3]),
        (
            "NodeName=n[2-4] Name=gpu File=/dev/nvidia[0-2]\nNodeName=n1,m1 Name=gpu File=/dev/nvidia[1-2]\n"
            "Name=shard Count=8 File=/dev/nvidia0\nName=gpu File=/dev/nvidia3",
            "NodeName=DEFAULT Gres=gpu:3,shard:8\nNodeName=n[1-4] CPUs=8",
            [1, 3, 0],
        ),
        (
            "Name=gpu Type=v100 File=/dev/nvidia[0-1]\nName=gpu Type=2080ti File=/dev/nvidia[2-3]",
            "NodeName=n1 Gres=gpu:2080TI:2,gpu:v100:2",
            [0, 1, 2, 3],
        ),
        ("Name=gpu MultipleFiles=/dev/dri/card1,/dev/nvidia1\nName=gpu File=/dev/nvidia2", "", [3, 0]),
    ],
)
def test_slurms_index_means_what_its_files_say(rig, driver, gres, nodes, cards):
    conf = slurm_files(rig.site.folder / "conf-cache", gres, nodes)
    for index in range(len(cards)):
        start(driver, index, conf, index)
    jobs = [settled(driver, index) for index in range(len(cards))]
    assert [(job.get("gpu_addresses"), job.get("gpu_doubt")) for job in jobs] == [(address(c), None) for c in cards]


@pytest.mark.parametrize(
    ("files", "why"),
    [
        (None, "gres.conf"),
        ({"gres": "AutoDetect=nvml", "nodes": "NodeName=n1 Gres=gpu:v100:3"}, "not have the same 4 GPUs"),
        ({"gres": "Name=gpu File=/dev/nvidia[4-7]"}, "names /dev/nvidia5"),
        ({"gres": "Name=gpu File=/dev/nvidia[0-"}, "brackets"),
        ({"gres": "NodeName=n2 Name=gpu File=/dev/nvidia[0-3]"}, "no File"),
        ({"gres": "Name=gpu File=/dev/nvidia[0-3]", "constrained": False}, "ConstrainDevices is off"),
    ],
)
def test_an_uncertain_index_is_left_to_the_driver(rig, driver, files, why):
    conf = slurm_files(rig.site.folder / "etc", **files) if files else rig.site.folder / "slurm.conf"
    start(driver, 0, conf, 1)
    job = settled(driver, 0, 5)
    assert (why in job["gpu_doubt"], job["gpus"], job.get("gpu_addresses")) == (True, 1, None)
    rig.nvidia.set(2, busy=99, processes=f"5 {GIB}")
    job = note_when(driver, 0, watched(0), 5)
    assert (job["gpu_addresses"], share(job, "gpu_busy")) == (address(2), 0.99)


@pytest.mark.parametrize(("gpus", "cards"), [("GPU-2abc-def", [2]), ("0,1,2,3", [0, 1, 2, 3])])
def test_uuids_and_whole_nodes_need_no_files(rig, driver, gpus, cards):
    start(driver, 0, rig.site.folder / "slurm.conf", gpus)
    job = settled(driver, 0)
    assert (job["gpu_addresses"], job.get("gpu_doubt")) == (",".join(map(address, cards)), None)


def test_an_index_is_trusted_for_a_whole_card_beside_mig_but_not_for_an_instance(rig):
    rig.nvidia.card(0, mig=1, mig_slots=7)
    rig.nvidia.instance(0, 0)
    rig.nvidia.instance(0, 1)
    rig.nvidia.card(1)
    conf = slurm_files(rig.site.folder / "etc", "AutoDetect=nvml", "NodeName=n1 Gres=gpu:3g.20gb:2,gpu:a100:1")
    driver = rig.drive(simulated=False)
    start(driver, 0, conf, "MIG-00,2")
    start(driver, 1, conf, 1)
    job = note_when(
        driver, 0, lambda noted: {address(0), address(1)} == set(noted.get("gpu_addresses", "").split(","))
    )
    assert (job["gpus"], job.get("gpu_doubt")) == (2, None)
    assert "MIG" in settled(driver, 1)["gpu_doubt"]


def test_slurms_files_on_a_dead_file_system_delay_no_sample(rig, driver):
    conf = slurm_files(rig.site.folder / "etc", "", FOUR)
    pipe = conf.with_name("gres.conf")
    pipe.unlink()
    os.mkfifo(pipe)  # opening it waits for a writer
    start(driver, 0, conf, 0)
    start(driver, 1, conf, "GPU-1abc-def")
    note_when(driver, 1, watched(0))
    assert (driver.note(0, 5)["gpus"], driver.note(0, 5).get("gpu_addresses")) == (1, None)
    pipe.write_text("Name=gpu File=/dev/nvidia[0-3]\n")
    assert settled(driver, 0)["gpu_addresses"] == address(2)


@pytest.mark.parametrize("kind", ["processes", "graphics"])
def test_the_card_that_lists_a_jobs_processes_wins_over_its_assignment(rig, driver, kind):
    driver.start(0, "0")
    driver.start(1, "1")
    driver.start(2, "2")
    rig.nvidia.set(2, busy=50, processes=f"7 {GIB}")
    for job in range(3):
        note_when(driver, job, watched(0), 5 + job)
    rig.nvidia.set(1, busy=99, **{kind: f"5 {GIB}"})
    job = note_when(driver, 0, watched(1), 5)
    assert (job["gpus"], job["gpu_addresses"], job["gpu_memory", 1]) == (1, f"-,{address(1)}", GIB)
    assert "processes used a GPU that it was not given" in job["gpu_doubt"]
    neighbour, bystander = driver.note(1, 6), driver.note(2, 7)
    assert (neighbour["gpu_addresses"], "used by another job" in neighbour["gpu_doubt"]) == ("-", True)
    assert (bystander["gpu_addresses"], bystander.get("gpu_doubt")) == (address(2), None)


def test_jobs_that_were_given_the_same_card_share_it_without_doubt(rig, driver):
    rig.nvidia.set(0, processes=f"5 {GIB} 6 {2 * GIB}")
    for job in (0, 1):
        driver.start(job, "0")
    for job in (0, 1, 0):
        noted = note_when(driver, job, lambda noted: ("gpu_memory", 0) in noted and watched(0)(noted), 5 + job)
        assert (noted["gpu_memory", 0], noted.get("gpu_doubt")) == ((job + 1) * GIB, None)


@pytest.mark.parametrize(
    "files",
    [
        None,
        {"gres": ""},
        {"gres": "AutoDetect=nvml", "nodes": "NodeName=n1 Gres=gpu:v100:no_consume:4"},
    ],
    ids=["pbs", "no gres", "no_consume"],
)
def test_a_job_that_was_given_no_gpu_has_the_one_that_it_uses(rig, driver, files):
    rig.nvidia.set(3, busy=99, processes=f"5 {GIB}")
    if files:
        start(driver, 0, slurm_files(rig.site.folder / "etc", **files))
    else:
        driver.start(0, "")
    job = note_when(driver, 0, watched(0), 5)
    assert (job["gpus"], job["gpu_addresses"], job.get("gpu_doubt")) == (1, address(3), None)
    assert share(job, "gpu_busy") == 0.99


def test_a_job_that_slurm_kept_a_gpu_from_is_measured_on_it_but_not_judged(rig, driver):
    """A CPU job's MPI may open a GPU and never use it. That GPU is free for others, so nothing is wasted."""
    rig.nvidia.set(3, processes=f"5 {GIB}")
    start(driver, 0, slurm_files(rig.site.folder / "etc", "AutoDetect=nvml", FOUR, constrained=False))
    start(driver, 1, rig.site.folder / "etc/slurm.conf")
    job = note_when(driver, 0, watched(0), 5)
    assert (job["gpus"], job["gpu_addresses"], job["gpu_memory", 0]) == (1, address(3), GIB)
    assert "used a GPU that it was not given" in job.get("gpu_doubt", "")
    assert driver.note(1, 6).get("gpu_doubt") is None


@pytest.mark.parametrize("constrained", [True, False])
def test_rocm_reads_slurms_index_in_its_own_order_unless_devices_are_constrained(rig, constrained):
    apus = [AmdSocket(rig.sysfs, domain) for domain in (0, 1)]
    nodes = rig.sysfs / "class/kfd/kfd/topology/nodes"
    for number, node in enumerate(sorted(nodes.iterdir())):  # the driver counts from 0, here against PCI order
        node.rename(nodes / str(number))
    driver = rig.drive()
    start(driver, 0, slurm_files(rig.site.folder / "etc", constrained=constrained), 0)
    assert settled(driver, 0).get("gpu_addresses") == ("0000:01:00.0" if constrained else None)
    used = apus[0 if constrained else 1]
    used.allocate(7, 30 * GIB)
    driver.at(1)
    driver.note(0, 7)
    used.run(10, busy=100)
    driver.at(11)
    job = driver.note(0, 7)
    assert (job["gpu_addresses"], share(job, "gpu_busy"), job["gpu_memory", 0]) == (used.folder.name, 1, 30 * GIB)
    assert ("ROCm number the GPUs differently" in job.get("gpu_doubt", "")) == (not constrained)


def test_gres_conf_may_name_links_to_render_nodes(rig):
    for domain in (0, 1):
        AmdSocket(rig.sysfs, domain)
    rig.put("dev/dri/renderD136", "")
    link = rig.site.folder / "dev/dri/pci-0001:01:00.0-render"
    link.symlink_to("renderD136")
    driver = rig.drive()
    start(driver, 0, slurm_files(rig.site.folder / "etc", f"Name=gpu File={link}"), 0)
    assert settled(driver, 0)["gpu_addresses"] == "0001:01:00.0"


def test_a_second_gpu_is_noticed_later_and_the_doubt_outlives_a_restart(rig):
    apus = [AmdSocket(rig.sysfs, domain) for domain in range(3)]
    apus[0].allocate(5, GIB)
    driver = rig.drive()
    driver.start(0, "0")
    assert driver.note(0, 5).get("gpu_doubt") is None
    apus[2].allocate(5, 2 * GIB)
    driver.at(600)
    assert driver.note(0, 5)["gpu_addresses"] == "0000:01:00.0,0002:01:00.0"
    driver("restart")
    driver.start(0, "0")
    job = driver.note(0, 5)
    assert (job["gpu_addresses"], job["gpus"], bool(job["gpu_doubt"])) == ("0000:01:00.0,0002:01:00.0", 1, True)
    assert [job["gpu_memory", gpu] for gpu in (0, 1)] == [GIB, 2 * GIB]


def test_a_job_that_was_given_none_takes_no_gpu_of_anothers_but_spoils_its_figures(rig):
    AmdSocket(rig.sysfs, 0).allocate(5, GIB)
    driver = rig.drive()
    driver.start(0, "0")
    driver.start(1, "")
    assert driver.note(1, 5)["gpus"] == 0
    assert driver.note(0, 6)["gpu_addresses"] == "-"
