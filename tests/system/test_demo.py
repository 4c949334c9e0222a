"""What `make demo` shows is true, and the commands that it ends with work."""

import re
import subprocess
from pathlib import Path

import pytest

from support.site import ROOT
from support.web import Server


@pytest.mark.plain_build
def test_the_demo(bare):
    build = bare.folder / "build"  # a folder of its own, so that a user's demo is left alone
    build.mkdir()
    for name in ("bin", "tools"):
        (build / name).symlink_to(bare.build / name)
    env = bare.env | {"JOBTALLY_DATABASE": "postgresql://127.0.0.1:1/not-this-one"}
    shown = subprocess.run([ROOT / "demo/run", build], env=env, check=True, stdout=-1, text=True).stdout
    bare.env["JOBTALLY_HOME"] = re.search(r"jobtally serve --home (\S+)", shown)[1]
    token = re.search(r"jt_\w+", shown)[0]

    jobs = {job["name"]: job for job in Server(bare).json("/api/v1/jobs", token)["jobs"]}
    findings = {name: [finding["id"] for finding in job["findings"]] for name, job in jobs.items()}
    assert findings["serial"] in (["serial_job"], ["low_cpu"])  # the latter where it did not get a whole core
    assert "memory_overrequest" in findings["hungry"]
    assert jobs["io-heavy"]["io"]["write_bytes"] >= 500 << 20
    apu, cpu = jobs["simulated-apu"], jobs["simulated-cpu"]
    assert apu["allocated"]["cores"] == cpu["allocated"]["cores"] == 24
    assert apu["charge"]["charged_hours"] == pytest.approx(2 * cpu["charge"]["charged_hours"], rel=1e-12)
    assert apu["gpu"]["utilization"] == 0.87
    assert shown.count("SIMULATED") == 2
    assert "<figcaption>GPU</figcaption>" in Path(re.search(r"A report to open: +(\S+)", shown)[1]).read_text()
