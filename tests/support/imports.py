"""Importing files, and the totals that the public samples should give."""

import csv
import json

import pytest

from support.site import ROOT

SHARED = ROOT.parent / "shared/data"


def sample(path):
    """A file beneath the public samples. Tests that use it carry the mark public_samples."""
    if not SHARED.exists():
        pytest.skip(f"the public samples are not in {SHARED}")
    return SHARED / path


def expected_rows(*formats):
    """For parametrize: the rows of expected.tsv in these formats. Without the samples, one that skips."""
    table = SHARED / "schedulers/expected.tsv"
    if not table.exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason=f"the public samples are not in {SHARED}"))]
    rows = csv.DictReader(table.read_text().splitlines(), delimiter="\t")
    return [pytest.param(row, id=row["file"]) for row in rows if row["format"] in formats]


def imported(site, *arguments, status=0):
    """The counts that `jobtally import` closes with."""
    return json.loads(site.call("import", "--format", "json", *arguments, status=status).stdout)


def totals(site):
    """Runs, allocated CPU-seconds and GPU-seconds."""
    total = site.json("usage")["total"]
    return total["runs"], total["allocated_cpu_seconds"], total["allocated_gpu_seconds"]


def assert_as_expected(site, row, *flags):
    counts = imported(site, SHARED / "schedulers" / row["file"], *flags)
    assert totals(site) == (int(row["runs"]), int(row["cpu_seconds"]), int(row["gpu_seconds"]))
    return counts
