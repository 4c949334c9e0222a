"""What real Slurms on cgroup v2 wrote for the jobs of support/accuracy.py."""

import pytest

from support.lab import ODD_NAME
from support.recorded import assert_records_agree
from support.site import ROOT


@pytest.mark.parametrize("name", ["sacct.json", "sacct.txt"])
@pytest.mark.parametrize("release", ["24.11", "26.05"])
def test_a_releases_records_are_read(site, release, name):
    assert_records_agree(site, ROOT / f"tests/recorded/slurm-{release}", name)
    assert site.json("job", 13)["name"] == ODD_NAME
    assert site.sql("SELECT name FROM run WHERE stated_oom ORDER BY 1").split() == ["oom", "oom_in_step"]
