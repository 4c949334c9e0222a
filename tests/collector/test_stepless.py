"""A node that a job holds without a step, as Slurm 25.05 and later lay it out on cgroup v1. The cgroups are
stand-ins; the Slurm tier meets the real ones when it is given such a Slurm."""

import os
import shutil

import pytest

from support.node import Node, paused
from support.site import GIB, MIB, wait_for
from support.stand_ins import put


def track(node, job, **steps):
    for step, pids in steps.items():
        put(node.cgroups.folder(job, "freezer") / f"step_{step}/cgroup.procs", "\n".join(map(str, pids)))


def test_a_job_without_a_step_is_seen_to_use_nothing_until_it_starts_one(site):
    node = Node(site, 1)
    track(node, 1, extern=[11])
    track(node, 2, extern=[21, 22])  # these two have processes, which nothing counts
    track(node, 3, extern=[31], batch=[32])
    node.start()
    job = wait_for(lambda: site.job_if(1, lambda job: job["elapsed_seconds"] >= 2), "samples")
    assert (job["cpu"]["used_seconds"], job["memory"]["peak_bytes"], job["end"]) == (0, 0, None)
    assert [site.job_if(job) for job in (2, 3)] == [None, None]
    node.cgroups.set(1, 7)
    node.wait_for_cpu(1, 7)
    shutil.rmtree(node.cgroups.folder(1, "freezer"))
    assert node.end(1)["cpu"]["used_seconds"] == 7


def test_it_ends_with_its_job(site):
    node = Node(site, 1)
    track(node, 1, extern=[11])
    node.start()
    node.wait_for_cpu(1, 0)
    shutil.rmtree(node.cgroups.folder(1, "freezer"))
    wait_for(lambda: site.job_if(1, lambda job: job["end"]), "its end")


@pytest.mark.parametrize(("first_peak", "spiked"), [(100 * GIB, False), (MIB, True)])
def test_the_peak_of_earlier_steps_is_not_taken_for_a_spike(site, first_peak, spiked):
    """The memory cgroup stays between steps, with the peak that their page cache caused."""
    node = Node(site, 1)
    with paused(collector := node.start()):
        node.cgroups.set(1, 0.001, anonymous=MIB, peak=first_peak, limit=200 * GIB, pids=[os.getpid()])
    node.wait_for_cpu(1, 0.001)
    with paused(collector):
        node.cgroups.set(1, 5, anonymous=MIB, peak=100 * GIB, limit=200 * GIB, pids=[os.getpid()])
    assert (node.wait_for_cpu(1, 5)["memory"]["peak_bytes"] > MIB) == spiked
