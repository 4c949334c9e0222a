"""History is derived again after a change of rules, and its samples are read only if they are needed."""

import json

import pytest

from support.records import CPU, GPU_BUSY, GPU_WATCHED, READ, Subject, drop
from support.scenes import sampled
from support.site import MIB
from support.stand_ins import START, account_for, row

HOUR = 3600
RUNS = """SELECT json_agg(found ORDER BY raw_id) FROM (
    SELECT * FROM run LEFT JOIN run_nodes USING (raw_id, cluster, owner, ordinal)) found"""
QUEUE_AS_NEWS = "INSERT INTO unsettled SELECT DISTINCT cluster, raw_id, owner, now() FROM run"


def pausing(t):
    """Computes for 10 minutes. Then for 14 it only reads, briefly each minute, and from then on does nothing."""
    return {CPU: 4e6 * (t <= 600), READ: 0.3 * MIB * (t <= 1440 and t % 60 == 0)}


def gpu_ends_early(t):
    return {CPU: 4e6, (GPU_BUSY, 0): 9e5 * (t <= 1230), (GPU_WATCHED, 0): 1e6}


@pytest.fixture
def history(site):
    drop(site.spool, sampled(Subject(1, "n1"), START, HOUR, pausing, cpus=4, cores=4))
    drop(site.spool, sampled(Subject(2, "n1"), START + HOUR, HOUR, gpu_ends_early, cpus=4, cores=4, gpus=1))
    account_for(site, row(1, seconds=HOUR, cpus=4), row(2, START + HOUR, seconds=HOUR, cpus=4, tres="gres/gpu=1"))
    site.ingest()
    return site


def evidence(site, job, finding):
    return next((f["evidence"] for f in site.json("job", job)["findings"] if f["id"] == finding), None)


def load_rates(site, text):
    rates = site.write("rates.ini", f"[class default]\n{text}\n")
    return site.call("rates", "load", rates, "--from", "2020-01-01", "--yes")


def test_weights_the_zone_and_findings_change_while_no_sample_can_be_read(history):
    site = history
    site.sql("ALTER VIEW node_record RENAME TO hidden")
    site.sql("CREATE VIEW node_record AS SELECT * FROM hidden WHERE record::text::integer = 0")  # reading it fails
    load_rates(site, "weight = 3")
    site.call("init", "--timezone", "Asia/Tokyo")
    settings = site.write("site.conf", "[finding stalled]\nfor = 40m\n[finding gpu_idle_tail]\nabove = 60%\n")
    site.ingest("--config", settings)
    assert site.sql("SELECT count(*) FROM unsettled") == "0"
    without_samples = json.loads(site.sql(RUNS))
    site.sql("DROP VIEW node_record; ALTER VIEW hidden RENAME TO node_record")
    assert [site.json("job", job)["charge"]["charged_hours"] for job in (1, 2)] == [12, 12]
    assert evidence(site, 1, "stalled") is None
    assert evidence(site, 1, "low_cpu")
    assert evidence(site, 2, "gpu_idle_tail")["idle_seconds"] == HOUR - 1230

    site.sql(QUEUE_AS_NEWS)
    site.ingest("--config", settings)
    assert json.loads(site.sql(RUNS)) == without_samples
    site.call("audit")


def test_other_usable_cores_are_measured_again(history):
    """Four busy threads are four busy cores, or two."""
    capped_seconds = "SELECT cpu_capped_us / 1000000 FROM run WHERE raw_id = '1'"
    assert history.sql(capped_seconds) == str(4 * 600)
    load_rates(history, "threads_per_core = 2")
    history.ingest()
    assert history.sql(capped_seconds) == str(2 * 600)


def test_runs_that_an_earlier_version_measured_are_measured_again(history):
    before = history.sql(RUNS)
    history.sql("UPDATE run SET detail = detail - 'pattern', findings = '[]', findings_version = 0")
    history.ingest()
    assert history.sql(RUNS) == before


def test_downsampled_samples_give_the_same_pause_and_idle_tail(history):
    """A mean over five minutes would call the reading idle, and move the GPU's last work."""
    site = history
    before = site.sql(RUNS)
    site.call("--compact", "--full-detail", "0s", program="jobtally-ingest")
    site.sql(QUEUE_AS_NEWS)
    site.ingest()
    assert site.sql(RUNS) == before
    assert evidence(site, 1, "stalled") == {"after_seconds": 1440, "stalled_seconds": HOUR - 1440}
    assert evidence(site, 2, "gpu_idle_tail")["idle_seconds"] == HOUR - 1230
