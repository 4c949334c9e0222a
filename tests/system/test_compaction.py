"""Chunks become segments, segments are downsampled, and no figure notices."""

import json

from support.fleet import RATES, Fleet, differences

FIGURES = """SELECT json_build_object(
    'runs', (SELECT json_agg(r ORDER BY cluster, raw_id, ordinal) FROM run r),
    'nodes', (SELECT json_agg(n ORDER BY cluster, raw_id, ordinal) FROM run_nodes n),
    'ledger', (SELECT json_agg(l ORDER BY l::text) FROM (
        SELECT raw_id, day, sum(charged_us) FROM ledger GROUP BY 1, 2) l))"""


def compact(site, *flags, **options):
    return site.call("--compact", *flags, program="jobtally-ingest", **options)


def downsample(site):
    compact(site, "--full-detail", "0s")
    assert site.sql("SELECT count(*) FROM segment WHERE detailed_since IS NOT NULL") == "0"


def figures(site):
    """What is stored of each run, after working all of them out again."""
    site.sql("INSERT INTO unsettled SELECT DISTINCT cluster, raw_id, owner, now() FROM run ON CONFLICT DO NOTHING")
    site.ingest()
    assert site.sql("SELECT count(*) FROM unsettled") == "0"
    return json.loads(site.sql(FIGURES))


def stored_bytes(site, table="segment"):
    return int(site.sql(f"SELECT coalesce(sum(length(record)), 0) FROM {table}"))


def test_a_fleets_figures_are_true_as_chunks_as_segments_and_downsampled(site):
    fleet = Fleet(
        site,
        nodes=8,
        span="6h",
        start="2026-03-01T02:00:00Z",
        job_nodes="1-4",
        half_percent=40,
        reboot_percent=10,
        job_ids=20,
        skew="3s",
        job_length="1m-4h",
    )
    site.call("rates", "load", RATES, "--from", "2026-01-01")
    fleet.play(to_spool=site.spool, jobcomp=site.folder / "jobs.json")
    site.ingest()
    site.call("import", site.folder / "jobs.json")
    before, as_chunks = figures(site), stored_bytes(site, "chunk")
    assert differences(site, fleet.truth()) == []
    assert any(run["findings"] for run in before["runs"])

    compact(site)
    as_segments = stored_bytes(site)
    assert site.sql("SELECT count(*) FROM chunk") == "0"
    assert figures(site) == before

    downsample(site)
    assert as_chunks > 2 * as_segments > 4 * stored_bytes(site), (as_chunks, as_segments)
    assert figures(site) == before
    site.call("audit")
