"""The portable binary, MPI ranks on several hosts, and what `run` notes besides time and memory."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support.devices import AmdSocket
from support.mpi import LOOPBACK_ONLY, NOBODY, prepare_mpi, ranks_said
from support.site import MIB
from support.stand_ins import ApuNode, put


@pytest.fixture
def portable(bare):
    """A copy, in a directory that anyone may enter."""
    bare.folder.chmod(0o755)
    return shutil.copy(bare.build / "portable/jobtally", bare.folder)


def output(site, *command, status=0):
    done = subprocess.run(list(map(str, command)), env=site.env, capture_output=True, text=True, timeout=180)
    assert done.returncode == status, done.stderr
    return done


@pytest.mark.plain_build
def test_the_portable_binary_works_in_an_empty_root(bare, portable, root):
    jail = bare.folder / "jail"
    (jail / "shared").mkdir(parents=True)
    os.chown(jail / "shared", NOBODY, NOBODY)
    shutil.copy(portable, jail)
    bare.env["JOBTALLY_HOME"] = "/shared"
    inside = ["chroot", f"--userspec={NOBODY}:{NOBODY}", jail, "/jobtally"]
    done = output(bare, *inside, "run", "--name", "née", "--", "/jobtally", "--version")
    assert "(portable)" in done.stdout
    assert done.stderr == output(bare, *inside, "job", 1).stdout
    job = json.loads(output(bare, *inside, "job", 1, "--format", "json").stdout)
    assert (job["name"], job["state"], job["user"]) == ("née", "completed", str(NOBODY))
    assert job["memory"]["peak_bytes"] is None  # there is no /proc to ask
    put(jail / "etc/passwd", f"root:x:0:0::/:/bin/sh\nada:x:{NOBODY}:1::/:/bin/sh")
    assert json.loads(output(bare, *inside, "job", 1, "--format", "json").stdout)["user"] == "ada"
    output(bare, *inside, "job", 1, "-o", "/shared/job.html")
    assert "née" in (jail / "shared/job.html").read_text()
    assert "loads no libraries" in output(bare, *inside, "job", 1, "-o", "/shared/job.pdf", status=1).stderr
    assert "there is no job 2" in output(bare, *inside, "job", 2, status=1).stderr
    assert "no other commands" in output(bare, *inside, "usage", status=2).stderr
    output(bare, *inside, "run", "--cpus", 0, "--", "/jobtally", status=125)
    output(bare, *inside, "run", "--", "/jobtally", "usage", status=2)


@pytest.mark.plain_build
def test_the_full_jobtally_stores_what_the_portable_one_measured(bare, portable):
    output(bare, portable, "run", "--job", "case", "--", bare.workload, "spin", 0.1)
    from_files = json.loads(output(bare, portable, "job", "case", "--format", "json").stdout)
    assert not (bare.home / "postgres").exists()
    bare.call("init")
    assert [job["job_id"] for job in bare.json("jobs")["jobs"]] == ["case"]
    assert bare.json("job", "case") == from_files


@pytest.mark.plain_build
@pytest.mark.tier("Open MPI")
def test_mpirun_on_three_hosts_gives_one_job_with_every_rank(bare, portable, namespaces):
    app = prepare_mpi(bare)
    hosts = bare.write("hosts", "main1 slots=3\nsub1 slots=2\nsub2 slots=1\n")
    mpirun = ["mpirun", "--hostfile", hosts, "--bind-to", "none", "--wdir", bare.folder]
    done = output(bare, *LOOPBACK_ONLY, *mpirun, portable, "run", "--job", "case7", "--", app)
    said = ranks_said(done.stdout)
    assert sorted(said) == list(range(6))
    assert "jobtally:" not in done.stderr

    as_nobody = ["setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"]
    job = json.loads(output(bare, *as_nobody, portable, "job", "case7", "--format", "json").stdout)
    assert (job["state"], job["user"], len(job["runs"])) == ("completed", "nobody", 1)
    assert [node["host"] for node in job["nodes"]] == ["main1", "sub1", "sub2"]
    measured = {
        rank["rank"]: (node["host"], rank["cpu_seconds"]) for node in job["nodes"] for rank in node["ranks"]
    }
    assert sorted(measured) == sorted(said)
    for rank, (host, uid, cpu) in said.items():
        assert (measured[rank][0], uid) == (host, NOBODY)
        assert cpu - 0.001 <= measured[rank][1] < cpu + 0.09  # leaving takes time too; the next rank has 0.1 s more
    assert job["allocated"]["cpus"] == 3 * bare.measure("true", env={"SLURM_JOB_ID": "1"})["allocated"]["cpus"]


@pytest.mark.parametrize(("name", "start"), [("run.html", b"<!doctype html"), ("run.pdf", b"%pdf-")])
def test_run_writes_its_report_as_a_page(site, name, start):
    site.call("run", "--report", site.folder / name, "--", "true")
    assert (site.folder / name).read_bytes().lower().startswith(start)


def run_ranks(site, *environments, command=("true",)):
    """Ranks on one host, which wait for each other as MPI's do."""
    meeting = site.folder / "meeting"
    meeting.mkdir()
    script = f'touch "$0/$$"; until [ "$(ls "$0" | wc -l)" = {len(environments)} ]; do sleep 0.05; done; exec "$@"'
    wrapped = [site.program(), "run", "--job", "mpi", "--", "sh", "-c", script, meeting, *command]
    ranks = [site.spawn("env", *environment, *wrapped) for environment in environments]
    assert [(rank.process.wait(120), rank.log) for rank in ranks] == [(0, "")] * len(ranks)
    return site.json("job", "mpi")


def test_ranks_in_one_container_share_its_quota(bare):
    """The cgroup files are a stand-in, for both versions."""
    root = bare.folder / "cgroup"
    put(root / "cpu.max", "50000 100000")
    put(root / "cpu/cpu.max", "50000 100000")
    bare.env["JOBTALLY_CGROUP_ROOT"] = str(root)
    job = run_ranks(bare, ["PMI_RANK=0"], ["PMIX_RANK=1"], ["SLURM_PROCID=2"], ["PMI_RANK=none"])
    assert job["allocated"]["cpus"] == 0.5
    assert [rank["rank"] for rank in job["nodes"][0]["ranks"]] == [0, 1, 2]


@pytest.fixture
def apus(bare):
    """A stand-in. ROCm's device 0 is the second on the bus."""
    node = ApuNode(bare.folder / "sys")
    node.set(0, 20)
    node.set(1, 80)
    bare.env |= {"JOBTALLY_SYSFS_ROOT": str(node.root), "SLURM_JOB_ID": "1"}
    return node


@pytest.mark.parametrize(
    ("visible", "count", "load"),
    [
        ({"ROCR": "0"}, 1, 0.8),
        ({"ROCR": "1,-1,0"}, 1, 0.2),
        ({"ROCR": "0,1"}, 2, 0.5),
        ({"HIP": "1"}, 1, 0.2),
        ({"ROCR": "1,0", "HIP": "1", "CUDA": "0"}, 1, 0.8),
        ({"ROCR": "1,0", "HIP": "", "CUDA": "0"}, 1, 0.2),
    ],
)
def test_a_gpu_that_the_environment_names_counts_as_given(bare, apus, visible, count, load):
    job = bare.measure(*until_sampled(bare, 1), env={f"{key}_VISIBLE_DEVICES": visible[key] for key in visible})
    assert job["allocated"]["gpus"] == count
    assert job["gpu"]["utilization"] == pytest.approx(load, abs=0.001)


@pytest.mark.parametrize(("visible", "load"), [({"CUDA": "0"}, 0.9), ({"CUDA": "1", "ROCR": "1"}, 0.4)])
def test_cudas_indices_mean_nvidias_cards_beside_a_cpus_own_graphics(bare, rig, visible, load):
    AmdSocket(rig.sysfs, 0, device_id=0x164E)  # a Ryzen 7000's
    for node in (rig.sysfs / "class/kfd/kfd/topology/nodes").iterdir():
        node.rename(node.with_name("0"))
    rig.put("proc/driver/nvidia/gpus/0000:1a:00.0/information", "")
    rig.nvidia.card(0, busy=90)
    rig.nvidia.card(1, busy=40)
    bare.env |= {f"JOBTALLY_{key.upper()}": str(value) for key, value in rig.settings.items()}
    bare.env |= {"SLURM_JOB_ID": "1"} | {f"{key}_VISIBLE_DEVICES": visible[key] for key in visible}
    job = bare.measure(*until_sampled(bare, 1))
    assert (job["allocated"]["gpus"], job["gpu"]["utilization"]) == (1, load)


def until_sampled(site, job, group="gpu", key="utilization"):
    """A command that ends once its own report has that figure."""
    ask = f"{site.program()} job {job} --format json 2>/dev/null"
    check = f"""{sys.executable} -c 'import json,sys; sys.exit(json.load(sys.stdin)["{group}"]["{key}"] is None)'"""
    site.env["JOBTALLY_SHIP_INTERVAL"] = "1s"
    return ["sh", "-c", f"for _ in $(seq 100); do {ask} | {check} 2>/dev/null && exit; sleep 0.5; done; exit 1"]


def test_ranks_that_share_a_gpu_count_it_once(bare, apus):
    job = run_ranks(bare, *[["ROCR_VISIBLE_DEVICES=0"]] * 3, command=until_sampled(bare, "mpi"))
    assert job["allocated"]["gpus"] == 1
    assert job["gpu"]["utilization"] == pytest.approx(0.8, abs=0.001)


def test_a_gpu_that_is_neither_named_nor_used_is_not_the_commands(bare, apus):
    apus.allocate(0, os.getpid(), 100 * MIB)
    command = until_sampled(bare, 1, "memory", "peak_bytes")  # which comes with the search for GPUs
    assert bare.measure(*command)["gpu"]["utilization"] is None


def test_a_gpu_that_the_command_uses_is_found(bare, apus):
    directory = apus.root / "class/kfd/kfd/proc"
    script = f"""cd {directory} && mkdir -p new/queues/0 && echo 7001 >new/queues/0/gpuid &&
        echo {100 * MIB} >new/vram_7001 && mv new $$ && exec "$@" """
    gpu = bare.measure("sh", "-c", script, "-", *until_sampled(bare, 1))["gpu"]
    assert (gpu["utilization"], gpu["memory_peak_bytes"]) == (pytest.approx(0.8, abs=0.001), 100 * MIB)


def test_the_nodes_counters_are_not_passed_off_as_a_commands(bare, apus):
    job = bare.measure("sleep", 1.5)
    assert (job["network"]["received_bytes"], job["energy"]["joules"], job["io"]["shared"]) == (None, None, None)


def test_short_processes_add_up_under_their_executables_whole_name(site):
    program = shutil.copy(site.workload, site.folder / "a-name-of-more-than-fifteen-bytes")
    # Each child uses 0.06 s, and then stays for longer than the time between two samples.
    job = site.measure("sh", "-c", f"for _ in 1 2 3; do {program} unreaped 0.06 & done; wait")
    used = {program["name"]: program["cpu_seconds"] for program in job["programs"]}
    assert 0.18 <= used["a-name-of-more-than-fifteen-bytes"] <= job["cpu"]["used_seconds"]


def test_system_time_and_programs_agree_with_the_kernel(site):
    program = shutil.copy(shutil.which("dd"), site.folder / "co,py")
    counted = site.folder / "counted"
    copy = "if=/dev/zero of=/dev/null bs=1M count=8000 status=none"
    job = site.measure(program, *copy.split())
    assert job["programs"] == [
        {"name": "co_py", "cpu_seconds": pytest.approx(job["cpu"]["used_seconds"], abs=0.01)}
    ]
    job = site.measure("sh", "-c", f"dd {copy}; read -r line </proc/$$/stat; echo $line >{counted}")
    fields = counted.read_text().split()
    system = (int(fields[14]) + int(fields[16])) / os.sysconf("SC_CLK_TCK")
    assert system > 0
    assert job["cpu"]["system_seconds"] == pytest.approx(system, abs=0.03)
