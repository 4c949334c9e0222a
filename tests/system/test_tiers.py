"""The choice of heavy tiers. A path that has moved would silently keep its tier from running."""

import pytest

from support.site import ROOT
from support.tiers import COVERS, EVERY_TIER_COVERS, is_affected


@pytest.mark.parametrize(
    "prefix", sorted({*EVERY_TIER_COVERS, *(path for paths in COVERS.values() for path in paths)})
)
def test_each_covered_path_exists(prefix):
    assert list(ROOT.glob(prefix + "*"))


@pytest.mark.parametrize(
    ("changed", "tiers"),
    [
        ("README.md", set()),
        ("ingest/readers/pbs/qstat.c", {"PBS"}),
        ("reports/server/web/web.css", {"browser", "schemathesis"}),
        ("lib/base/text.c", set(COVERS)),
        ("tests/test_own.py", set(COVERS)),
    ],
)
def test_a_change_runs_the_tiers_that_cover_it(changed, tiers):
    assert {tier for tier in COVERS if is_affected(tier, "tests/test_own.py", [changed])} == tiers
