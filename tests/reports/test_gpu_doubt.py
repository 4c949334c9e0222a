"""Jobs whose GPUs a collector could not be sure of, from its records to findings, grades and the doctor."""

import time

from support.doctor import examine, failures
from support.records import Subject, drop
from support.stand_ins import account_for, row

WHY = "a job's processes used a GPU that it was not given"


def run(site, job, gpu_loads, addresses, **facts):
    start = int(time.time()) - 3600
    facts |= {"cpus": 4, "cores": 4, "gpus": 1, "gpu_addresses": addresses}
    drop(site.spool, Subject(job, "n1").steady(start, 1800, 1, 2**29, gpu_loads, **facts))
    account_for(site, row(job, start, 1800, 4, "mem=1G,gres/gpu=1"))
    report = site.json("job", job)
    findings = [finding["id"] for finding in report["findings"] if "gpu" in finding["id"]]
    return report["gpu"]["utilization"], findings, report["charge"]["wasted_hours"], report["verdict"]["grade"]


def test_doubt_withholds_findings_waste_and_grade_but_not_what_was_measured(site):
    assert run(site, 1, [0.05], "a") == (0.05, ["low_gpu"], 1.5, "poor")
    assert run(site, 2, [0, 0.05], "-,b", gpu_doubt=WHY) == (0.05, [], None, "unknown")
    assert run(site, 3, [0], "b", gpu_doubt=WHY) == (0, [], None, "unknown")
    assert run(site, 4, [0.99], "-", gpu_doubt=WHY) == (None, [], None, "unknown")
    assert "not certain which GPUs" in site.json("job", 2)["verdict"]["text"]
    (failure,) = failures(examine(site)["hardware"])
    assert failure.startswith(f"n1 some jobs get no GPU findings: {WHY}")
