"""The collector on a real cgroup v2 kernel, in an emulated machine. The test makes the cgroups as Slurm would."""

import os
import shutil
import subprocess

import pytest

from support.site import MIB, TOOLS

pytestmark = pytest.mark.tier("cgroup v2")

GUEST = """
set -e
scope=/sys/fs/cgroup/system.slice/slurmstepd.scope job=$scope/job_77 task=$job/step_batch/user/task_0
enable() { for folder; do echo '+cpu +cpuset +memory +io' >"$folder/cgroup.subtree_control"; done; }
"$1"/jobtally-collector --cluster lab --host vm --spool spool --hook-dir hooks 2>collector.log & collector=$!
until grep -q watching collector.log; do sleep 0.2; done

mkdir -p "$task"
enable "${scope%/*}" "$scope" "$job"
echo 0 >"$job/cpuset.cpus"
echo 512M >"$job/memory.max"
sh -c "echo \\$$ >$task/cgroup.procs; $2 write /scratch/data 64; $2 crunch 100 6"
rmdir "$task"
cat "$job/cpu.stat" >cpu.stat
cat "$job/memory.peak" >memory.peak
rmdir "${task%/*}" "$job/step_batch" "$job"
sleep 1
kill $collector
wait $collector

mkdir /sys/fs/cgroup/limited
echo '50000 100000' >/sys/fs/cgroup/limited/cpu.max
echo $$ >/sys/fs/cgroup/limited/cgroup.procs
JOBTALLY_HOME=/scratch/home "$1"/jobtally run --job q --report quota.json -- true
"""


@pytest.mark.plain_build
def test_a_job_and_a_quota_on_cgroup_v2(site):
    kernel = subprocess.run([TOOLS / "fetch-kernel"], capture_output=True, text=True)
    if kernel.returncode or not shutil.which("qemu-system-x86_64"):
        pytest.skip(f"the cgroup v2 tier needs QEMU and Debian's kernel: {kernel.stderr}")
    subprocess.run(
        [TOOLS / "cgroup2-vm", "bash", site.write("guest", GUEST), site.build / "bin", site.workload],
        cwd=site.folder,
        env=os.environ | {"CGROUP2_VM_KERNEL_ROOT": kernel.stdout.strip()},
        check=True,
    )
    site.ingest()
    job = site.json("job", 77)
    kernel_seconds = int((site.folder / "cpu.stat").read_text().split()[1]) / 1e6
    assert job["cpu"]["used_seconds"] == pytest.approx(kernel_seconds, rel=0.02)
    assert job["memory"]["peak_bytes"] == pytest.approx(100 * MIB, rel=0.05)
    assert job["memory"]["cache_peak_bytes"] >= 64 * MIB
    assert job["memory"]["upper_bound_bytes"] == int((site.folder / "memory.peak").read_text())
    assert job["io"]["write_bytes"] == pytest.approx(64 * MIB, rel=0.05)
    assert (job["allocated"]["cpus"], job["allocated"]["memory_bytes"]) == (1, 512 * MIB)
    assert job["end"] is not None
    assert '"cpus": 1,' in (site.folder / "quota.json").read_text()  # of the machine's two
