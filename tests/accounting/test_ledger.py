"""GPU time in the ledger, and the rollup and cache that balances read."""

import json
from datetime import UTC, datetime

from support.locks import holding, wait_until_blocked
from support.stand_ins import account_for, epoch, row

HOUR = 3600
MARCH = epoch("2026-03-10T08:00:00+00:00")
FOUR_GPUS = row(1, MARCH, 2 * HOUR, cpus=5, tres="gres/gpu=4")
ALWAYS = ("--from", "2026-01-01", "--to", "2200-01-01")
COLUMNS = 'cluster, raw_id, owner, started_at, submitted_at, "user", account, partition, class, day, rate_version'


def now():
    return datetime.now(UTC).isoformat()


def gpu_use(site, *flags):
    """A statement's GPU-hours, and what it says that each grant of them paid."""
    statement = site.json("allocation", "statement", "physics", *flags)
    grants = [grant["used_hours"] for grant in statement["grants"] if grant["unit"] == "gpu_hours"]
    return statement["total"]["gpu_hours"], grants


def used(site):
    return [balance["used_hours"] for balance in site.json("allocation", "balance", "physics")["balances"]]


def post(hours, gpu_hours=0):
    amounts = f"{hours * HOUR * 10**6}, {gpu_hours * HOUR * 1000}"
    entry = f"SELECT kind, {COLUMNS}, {amounts} FROM ledger LIMIT 1"
    return f"INSERT INTO ledger (kind, {COLUMNS}, charged_us, gpu_ms) {entry}"


def test_a_statement_has_the_gpu_time_that_was_posted_by_then(site):
    site.call("allocation", "grant", "physics", "--gpu-hours", 100, *ALWAYS)
    before = now()
    account_for(site, FOUR_GPUS)
    posted = now()
    site.call("allocation", "refund", 1, "--reason", "outage")
    assert gpu_use(site) == (8, [8])
    site.call("allocation", "correct", 1, "--gpus", 1, "--reason", "ticket 7")
    assert gpu_use(site) == (2, [2])
    assert gpu_use(site, "--as-of", posted) == (8, [8])
    assert gpu_use(site, "--as-of", before) == (None, [])
    entries = site.sql("SELECT kind, gpu_hours::float8 FROM jobtally_views.ledger ORDER BY id").split()
    assert entries == ["usage|8", "refund|0", "usage|-6"]


def test_a_ledger_without_gpu_time_gains_it_when_restored_and_remembers_when(site, make_site):
    site.call("allocation", "grant", "physics", "--gpu-hours", 100, *ALWAYS)
    account_for(site, FOUR_GPUS)
    lines = [json.loads(line) for line in site.call("export").stdout.splitlines()]
    for line in lines:
        if line.get("type") == "ledger_entry":
            del line["data"]["gpu_ms"]
    before = now()
    with make_site() as restored, make_site() as moved:
        restored.call("import", "-", input="".join(json.dumps(line) + "\n" for line in lines))
        after = now()
        moved.call("import", "-", input=restored.call("export").stdout)
        for copy in (restored, moved):
            assert copy.sql("SELECT charged_us = 0, gpu_ms FROM ledger ORDER BY id").split() == ["f|", "t|28800000"]
            assert gpu_use(copy, "--as-of", before) == (None, [])
            assert gpu_use(copy, "--as-of", after) == gpu_use(copy) == (8, [8])
            copy.call("audit")


def test_the_audit_compares_gpu_time(site):
    account_for(site, FOUR_GPUS)
    site.sql(post(0, gpu_hours=1))
    (item,) = site.json("audit", status=3)["items"]
    assert item["kind"] == "wrong_ledger"
    assert "9 GPU-hours, not 8, for 2026-03-10" in item["message"]


def test_a_damaged_rollup_is_found_and_repaired(site):
    site.call("allocation", "account", "physics", "--parent", "science")
    site.call("allocation", "grant", "science", "--hours", 100, *ALWAYS)
    account_for(site, FOUR_GPUS)
    site.sql(f"UPDATE ledger_month SET days = '10:{7 * HOUR * 10**6}' WHERE unit = 'charged_hours'")
    (item,) = site.json("audit", status=3)["items"]
    assert (item["kind"], item["at_stake_hours"]) == ("wrong_sums", 3)
    site.call("init", "--repair")
    assert (used(site), site.sql("SELECT usable AND complete FROM balance_lag")) == ([10], "t")
    site.call("audit")


def test_the_rollup_waits_for_an_entry_that_is_committed_after_a_later_one(site):
    site.call("allocation", "grant", "physics", "--hours", 100, *ALWAYS)
    account_for(site, FOUR_GPUS)
    with holding(site, post(1)):
        site.sql(post(2))
        update = site.start("jobtally", "init")
        wait_until_blocked(site, 1)
        assert site.sql("SELECT rolled_up_to FROM balance_state") == "1"
        assert used(site) == [12]
    assert update.process.wait(120) == 0, update.log
    assert site.sql("SELECT rolled_up_to FROM balance_state") == "3"
    assert used(site) == [13]


def test_every_role_that_changes_a_balance_updates_the_cache_and_a_check_reads_it(site):
    admin, ingest = ({"PGOPTIONS": f"-c role=jobtally_{role}"} for role in ("admin", "ingest"))
    account_for(site, FOUR_GPUS)
    for env, *command in (
        (admin, "account", "physics", "--parent", "science"),
        (admin, "grant", "science", "--hours", 100, *ALWAYS),
        (admin, "refund", 1, "--hours", 1, "--reason", "outage"),
        (ingest, "correct", 1, "--cpus", 10, "--reason", "ticket 7"),
    ):
        site.sql("UPDATE balance_state SET cache_again_at = '-infinity'")
        assert site.call("allocation", *command, env=env).stderr == ""
        assert site.sql("SELECT complete FROM balance_lag") == "t"
    site.sql(post(5))
    site.sql("REVOKE SELECT ON ledger_month FROM jobtally_read")  # so that only the cache can answer
    site.call("allocation", "check", "physics", "--hours", 76, env=admin)
    site.call("allocation", "check", "physics", "--hours", 77, env=admin, status=1)
    assert "only 76 charged" in site.call("allocation", "check", "physics", "--hours", 77, status=3).stdout


def test_a_balance_may_pass_64_bits(site):
    site.call("allocation", "account", "physics", "--parent", "science")
    for _ in range(6):
        site.call("allocation", "grant", "science", "--hours", 2 * 10**9, *ALWAYS)
    account_for(site, FOUR_GPUS)
    for _ in range(5):
        site.sql(post(2 * 10**9))
    site.call("init")
    assert used(site) == [10**10 + 10]
    for hours, status in ((2 * 10**9 - 10, 0), (2 * 10**9 - 9, 3)):
        site.call("allocation", "check", "physics", "--hours", hours, status=status)
