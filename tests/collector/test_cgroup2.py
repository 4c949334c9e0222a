"""The collector on a real cgroup v2 kernel, in an emulated machine. The test makes the cgroups as Slurm, PBS and a
container runtime would."""

import json

import pytest

from support.site import MIB

pytestmark = [pytest.mark.tier("cgroup v2"), pytest.mark.plain_build]

GUEST = r"""
set -e
bin=$1 workload=$2 top=/sys/fs/cgroup
echo vm >/proc/sys/kernel/hostname # which names the inbox
enable() { for directory; do echo '+cpu +cpuset +memory +io' >"$directory/cgroup.subtree_control"; done; }
within() { sh -c "echo \$\$ >$1/cgroup.procs; $2"; }
keep() { for file in cpu.stat memory.peak cpu.pressure; do cat "$1/$file" >"$2.$file"; done; }
# Stopping the collector makes it sample, so no figure depends on its winning a race.
start() {
    : >log
    "$bin"/jobtally-collector --cluster lab --host vm --spool spool --hook-dir hooks 2>log & collector=$!
    until grep -q watching log; do sleep 0.2; done
}
stop() { kill $collector; wait $collector; }
found() { until ls -l /proc/$collector/fd 2>/dev/null | grep -qF "$1"; do sleep 0.2; done; }
start

scope=$top/system.slice/slurmstepd.scope job=$scope/job_77 task=$job/step_batch/user/task_0
mkdir -p "$task"
enable "${scope%/*}" "$scope" "$job"
echo 0 >"$job/cpuset.cpus"
echo 512M >"$job/memory.max"
within "$task" "$workload write /scratch/data 64; exec $workload crunch 100 900" & busy=$!

sluid=$scope/sEKNKTV3WPV500
mkdir -p "$sluid"/step_0/{slurm,user/task_0}
bash -c "echo \$\$ >$sluid/step_0/slurm/cgroup.procs; exec -a 'slurmstepd: [78.0]' sleep 900" & stepd=$!
until grep -qa ^slurmstepd /proc/$stepd/cmdline; do sleep 0.2; done
echo 64M >"$sluid/memory.max"
within "$sluid/step_0/user/task_0" "$workload hold 200 0 0" || :

pbs=$top/pbs_jobs.service/jobs/79
mkdir -p "$pbs/1"
enable "$top/pbs_jobs.service" "${pbs%/*}"
echo '20000 100000' >"$pbs/cpu.max"
found "$pbs"
within "$pbs/1" "$workload spin 0.5"

until [ "$(awk '$1 == "anon" { print $2 }' "$job/memory.stat")" -ge $((100 << 20)) ]; do sleep 0.2; done
stop
kill $(cat "$task/cgroup.procs")
wait $busy || :
keep "$job" 77
keep "$sluid" 78
keep "$pbs" 79
start
stop
kill $stepd
wait $stepd || :

# No collector runs meanwhile, so all that is known of this job comes from the plug-in.
hooked=$scope/job_80 task=$scope/job_80/step_0/user/task_0
mkdir -p "$task" "$hooked/step_0/slurm"
enable "$hooked"
echo 96M >"$hooked/memory.max"
export work="echo \$\$ >$task/cgroup.procs; $workload write /scratch/more 16; $workload hold 200 0 0"
within "$hooked/step_0/slurm" "exec $bin/../tools/stepd_stand_in 80 hook_dir=hooks \"\$work\""
keep "$hooked" 80
cat "$task/cpu.stat" >80-task.cpu.stat
find "$hooked" -depth -type d -delete
start
find "$scope" "$top/pbs_jobs.service" -depth -type d -delete
stop

box=$top/docker/box
mkdir -p "$box"
enable "$top/docker"
echo '50000 100000' >"$box/cpu.max"
echo 256M >"$box/memory.max"
within "$box" "$workload spin 1"
echo $$ >"$box/cgroup.procs"
JOBTALLY_HOME=/scratch/home "$bin"/jobtally run --job q --report quota.json -- true
cat "$box/cpu.stat" >before.cpu.stat
: >log
unshare --cgroup --mount sh -c "umount -l $top; mount -t cgroup2 none $top
    exec $bin/jobtally-collector --scheduler container --job-id box --spool spool" 2>log & collector=$!
until grep -q watching log; do sleep 0.2; done
cat "$box/cpu.stat" >began.cpu.stat
"$workload" spin 2
cat "$box/cpu.stat" >ended.cpu.stat
stop
cat "$box/cpu.stat" >after.cpu.stat
"""


@pytest.fixture(scope="module")
def guest(make_site, cgroup2_vm):
    with make_site() as site:
        cgroup2_vm(site.folder, "bash", site.write("guest", GUEST), site.build / "bin", site.workload)
        site.ingest()
        yield site


def kernel_seconds(guest, name, key="usage_usec"):
    return int(dict(map(str.split, (guest.folder / f"{name}.cpu.stat").read_text().splitlines()))[key]) / 1e6


def test_a_slurm_job(guest):
    job = guest.json("job", 77)
    assert job["cpu"]["used_seconds"] == pytest.approx(kernel_seconds(guest, 77), rel=0.02)
    assert job["cpu"]["system_seconds"] == pytest.approx(kernel_seconds(guest, 77, "system_usec"), rel=0.02)
    assert job["cpu"]["pressure"] is not None
    assert job["memory"]["peak_bytes"] == pytest.approx(100 * MIB, rel=0.05)
    assert job["memory"]["cache_peak_bytes"] >= 64 * MIB
    assert job["memory"]["upper_bound_bytes"] == int((guest.folder / "77.memory.peak").read_text())
    assert job["io"]["write_bytes"] == pytest.approx(64 * MIB, rel=0.05)
    assert (job["allocated"]["cpus"], job["allocated"]["memory_bytes"]) == (1, 512 * MIB)
    assert [step["name"] for step in job["steps"]] == ["batch"]
    assert job["end"] is not None


def test_a_slurm_job_named_by_sluid(guest):
    job = guest.json("job", 78)
    assert job["cpu"]["used_seconds"] == pytest.approx(kernel_seconds(guest, 78), rel=0.01, abs=0.05)
    assert (job["memory"]["oom_kills"], job["allocated"]["memory_bytes"]) == (1, 64 * MIB)


def test_the_plug_in_speaks_for_a_job_that_no_collector_saw(guest):
    job = guest.json("job", 80)
    assert kernel_seconds(guest, "80-task") <= job["cpu"]["used_seconds"] <= kernel_seconds(guest, 80)
    assert (job["io"]["write_bytes"], job["io"]["partial"]) == (pytest.approx(16 * MIB, rel=0.05), False)
    assert job["memory"]["upper_bound_bytes"] == int((guest.folder / "80.memory.peak").read_text())
    assert [(step["name"], step["oom_kills"]) for step in job["steps"]] == [("0", 1)]


def test_a_pbs_job(guest):
    job = guest.json("job", 79)
    assert job["cpu"]["used_seconds"] == pytest.approx(kernel_seconds(guest, 79), abs=0.001)
    assert job["cpu"]["throttled_seconds"] == pytest.approx(kernel_seconds(guest, 79, "throttled_usec"), rel=0.02)
    assert job["end"] is not None


def test_a_container_is_a_final_run_that_counts_from_the_collectors_start(guest):
    job = guest.json("job", "box")
    assert (job["cluster"], job["origin"], job["provisional"], job["user"]) == ("local", "self", False, "root")
    least = kernel_seconds(guest, "ended") - kernel_seconds(guest, "began")
    most = kernel_seconds(guest, "after") - kernel_seconds(guest, "before")
    assert least <= job["cpu"]["used_seconds"] <= most
    assert job["allocated"]["memory_bytes"] == 256 * MIB
    assert '"cpu_quota_ppm":500000' in guest.sql("SELECT encode(record, 'escape') FROM event")


def test_a_wrapped_command_has_its_quota_as_its_allocation(guest):
    assert json.loads((guest.folder / "quota.json").read_text())["allocated"]["cpus"] == 0.5
