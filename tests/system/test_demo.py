"""What `make demo` shows is true, and the link that it ends with opens the pages."""

import re
import subprocess
import urllib.request
from pathlib import Path

import pytest

from support.site import ROOT, wait_for


@pytest.fixture
def shown(bare):
    build = bare.folder / "build"  # a folder of its own, so that a user's demo is left alone
    build.mkdir()
    for name in ("bin", "tools"):
        (build / name).symlink_to(bare.build / name)
    env = bare.env | {"JOBTALLY_DATABASE": "postgresql://127.0.0.1:1/not-this-one"}
    bare.env["JOBTALLY_HOME"] = str(build / "demo")
    try:
        yield subprocess.run([ROOT / "demo/run", build], env=env, check=True, stdout=-1, text=True).stdout
    finally:
        subprocess.run([ROOT / "demo/serve", "stop", build / "demo"], check=True)


@pytest.mark.plain_build
def test_the_demo(bare, shown):
    visitor = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
    page = visitor.open(shown.splitlines()[-1])
    assert "simulated-apu" in page.read().decode()
    assert "Burn-down" in visitor.open(f"{page.url}allocations").read().decode()

    jobs = {job["name"]: job for job in bare.json("jobs")["jobs"]}
    findings = {name: [finding["id"] for finding in job["findings"]] for name, job in jobs.items()}
    assert findings["serial"] in (["serial_job"], ["low_cpu"])  # the latter where it did not get a whole core
    assert "memory_overrequest" in findings["hungry"]
    assert jobs["io-heavy"]["io"]["write_bytes"] >= 500 << 20
    apu, cpu = jobs["simulated-apu"], jobs["simulated-cpu"]
    assert apu["allocated"]["cores"] == cpu["allocated"]["cores"] == 24
    assert apu["charge"]["charged_hours"] == pytest.approx(2 * cpu["charge"]["charged_hours"], rel=1e-12)
    assert apu["gpu"]["utilization"] == 0.87
    assert shown.count("SIMULATED") == 2
    assert "<figcaption>GPU</figcaption>" in Path(re.search(r"A report as a file: +(\S+)", shown)[1]).read_text()

    Path(re.search(r"To stop them sooner: +rm (\S+)", shown)[1]).unlink()
    wait_for(lambda: not list(Path(bare.env["JOBTALLY_HOME"]).rglob("postmaster.pid")), "the database to stop")
    with pytest.raises(OSError, match="refused"):
        visitor.open(page.url)
