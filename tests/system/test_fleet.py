"""The simulator, on which the fault tests and benchmarks rest."""

import pytest

from support.fleet import RATES, Fleet, differences

SMALL = {"nodes": 12, "start": "2026-03-01T23:40:00Z", "span": "40m", "job_length": "5s-20m", "half_percent": 30}


def test_reports_and_charges_equal_the_truth(site):
    fleet = Fleet(site, **SMALL, reboot_percent=10, job_ids=40, skew="5s")
    site.call("rates", "load", RATES)
    counts = fleet.play(to_spool=site.spool, jobcomp=site.folder / "jobs.json")
    truth = fleet.truth()
    assert counts["runs"] == counts["job_records"] == len(truth) > len({run["raw_id"] for run in truth})
    assert any(run["unsent_ms"] for run in truth)
    assert any("," in run["hosts"] for run in truth)

    site.call("import", site.folder / "jobs.json")
    unmeasured = differences(site, truth)
    assert sum("cpu_used_us is None" in line for line in unmeasured) == sum(
        run["sent"]["cpu_us"] > 0 for run in truth
    )
    site.ingest()
    assert differences(site, truth) == []


def test_clocks_that_are_hours_off_change_no_charge_and_the_audit_tells(site):
    fleet = Fleet(site, **SMALL | {"span": "10m"}, skew="20h")
    site.call("rates", "load", RATES)
    fleet.play(to_spool=site.spool, jobcomp=site.folder / "jobs.json")
    site.ingest("--follow", site.folder / "jobs.json")
    owed = sum(run["charged_core_seconds"] for run in fleet.truth())
    assert int(site.sql("SELECT sum(charged_us) FROM ledger")) == owed * 10**6
    found = {item["kind"] for item in site.json("audit", status=3)["items"] if item["discrepancy"]}
    assert found == {"samples_without_run"}


def test_it_sends_records_and_final_records_to_kafka(site, mock_kafka):
    fleet = Fleet(site, **SMALL | {"nodes": 4, "span": "10m"})
    site.call("rates", "load", RATES)
    fleet.play(kafka=mock_kafka.address, jobcomp_to="jobs")
    site.ingest("--kafka-brokers", mock_kafka.address, "--jobcomp-topic", "jobs")
    assert differences(site, fleet.truth()) == []


@pytest.mark.plain_build
def test_a_seed_gives_the_same_records_whole_or_in_stretches(bare):
    def records(**more):
        counts = Fleet(bare, **SMALL).play(file=bare.folder / "records", **more)
        return (bare.folder / "records").read_bytes(), counts["values"]

    whole, values = records()
    (early, early_values), (late, late_values) = records(stop="1234s"), records(skip="1234s")
    assert 0 < len(early) < len(whole)
    assert early + late == whole
    assert early_values + late_values == values
    assert records(seed=2)[0] != whole
