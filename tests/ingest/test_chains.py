"""A job that reaches its time limit and is carried on has wasted nothing, in whatever order the records come."""

import random

import pytest

from support.locks import blocking, wait_until_blocked
from support.site import wait_for
from support.stand_ins import START, Sacct, account_for, row

HOUR, DAY = 3600, 86400
HOURS = 24 * 8  # of one link


def link(job, day, seconds=DAY, state="TIMEOUT", **fields):
    """A job on 8 CPUs that are 97 % busy, under a limit of a day."""
    busy = int(seconds * 8 * 0.97)
    cpu = f"{busy // HOUR}:{busy // 60 % 60:02}:{busy % 60:02}"
    return row(job, START + int(day * (DAY + 60)), seconds, 8, State=state, TotalCPU=cpu) | fields


def load(site, *rows):
    text = "".join("|".join(map(str, line)) + "\n" for line in [rows[0], *(each.values() for each in rows)])
    site.call("import", site.write("sacct.txt", text))


def timeouts(site):
    return sorted(job["job_id"] for job in site.json("jobs", "--finding", "timeout")["jobs"])


def lost_hours(site):
    return site.json("usage")["total"]["timeout_hours"]


CHAIN = [*(link(100 + day, day) for day in range(9)), link(109, 9, HOUR, "COMPLETED")]


@pytest.mark.parametrize("seed", range(3))
def test_a_chain_has_wasted_nothing_in_any_order_of_arrival(site, seed):
    rows = random.Random(seed).sample(CHAIN, len(CHAIN))
    load(site, *rows[:3])
    account_for(site, *rows[3:6])
    load(site, *rows[6:])
    assert (timeouts(site), lost_hours(site)) == ([], 0)
    summary = site.json("user", "alice")
    assert (summary["total"]["charged_hours"], summary["total"]["timeout_hours"]) == (9 * HOURS + 8, 0)
    assert summary["findings"] == []  # the short last link is not told to shorten the chain's limit
    job = site.json("job", "104")
    assert (job["state"], job["carried_on"], job["request"]) == ("timeout", True, None)
    assert (job["verdict"]["grade"], job["verdict"]["advice"]) == ("good", "Nothing.")
    assert "timeout, carried on" in site.call("job", "104").stdout
    site.call("audit")


def test_a_chain_is_still_one_after_an_export(site, make_site):
    load(site, *CHAIN)
    with make_site() as copy:
        copy.call("import", copy.write("export", site.call("export").stdout))
        assert (timeouts(copy), lost_hours(copy)) == ([], 0)
        assert copy.json("job", "104")["carried_on"]


def test_the_last_link_so_far_is_not_told_to_ask_for_more_time(site):
    load(site, *CHAIN[:3])
    assert (timeouts(site), lost_hours(site)) == (["102"], HOURS)
    job = site.json("job", "102")
    assert (job["verdict"]["grade"], job["request"]) == ("fair", None)
    assert "next link" in job["verdict"]["advice"]


def test_a_requeue_carries_on(site):
    load(site, link(7, 0), link(7, 1), link(7, 2, HOUR, "COMPLETED"))
    assert (timeouts(site), lost_hours(site)) == ([], 0)
    assert site.json("job", "7")["verdict"]["grade"] == "good"


def test_other_jobs_do_not_carry_on(site):
    others = {
        "user": {"User": "bob"},
        "name": {"JobName": "another"},
        "size": {"NCPUS": 4},
        "cluster": {"Cluster": "other"},
        "a second try with more time": {"TimelimitRaw": 2880},
        "days later": {"Submit": START + 3 * DAY, "Start": START + 3 * DAY, "End": START + 3 * DAY + HOUR},
    }
    rows = []
    for place, (name, change) in enumerate(others.items()):
        rows += [link(10 + place, 0, JobName=name), link(20 + place, 1, HOUR, "COMPLETED", JobName=name) | change]
    load(site, *rows)
    assert (timeouts(site), lost_hours(site)) == ([str(10 + place) for place in range(6)], 6 * HOURS)
    assert site.json("job", "10")["request"] == "#SBATCH --time=48:00:00"


def test_a_job_that_turns_out_to_be_of_a_sweep_loses_its_link(site):
    load(site, link(1, 0), link(3, 1, HOUR, "COMPLETED"))
    assert timeouts(site) == []
    load(site, link(2, 0.5, HOUR, "COMPLETED"))
    assert (timeouts(site), lost_hours(site)) == (["1"], HOURS)


def test_a_task_goes_on_in_the_same_task_of_the_next_array(site):
    first = [link(10 + task, 0, JobID=f"10_{task}") for task in range(3)]
    load(site, *first, *(link(20 + task, 1, HOUR, "COMPLETED", JobID=f"20_{task}") for task in range(2)))
    assert timeouts(site) == ["10_2"]
    assert site.json("job", "10")["array"]["failed"] == ["10_2"]


def test_tasks_in_turn_are_a_chain_only_while_they_time_out(site):
    sweep = [link(10, 0, JobID="10_0"), link(11, 1, HOUR, "COMPLETED", JobID="10_1")]
    load(site, *sweep, *(link(20 + task, task, JobID=f"20_{task}", JobName="chain") for task in range(3)))
    assert timeouts(site) == ["10_0", "20_2"]


def test_links_outlast_a_change_of_the_rates(site):
    load(site, *CHAIN)
    site.call(
        "rates", "load", site.write("rates.ini", "[class default]\nweight = 2\n"), "--from", "2026-01-01", "--yes"
    )
    assert site.json("usage")["total"]["charged_hours"] == 2 * (9 * HOURS + 8)
    assert (timeouts(site), lost_hours(site)) == ([], 0)


def test_the_service_links_a_job_to_one_that_is_still_running(site):
    sacct = Sacct(site.folder)
    sacct.set(link(1, 0), link(2, 1, HOUR, "RUNNING", End="Unknown"))
    ingest = site.start("jobtally-ingest", "--sacct", sacct.program)
    wait_for(lambda: site.job_if("1", lambda job: job["carried_on"]), "the link", 120)
    ingest.stop()


def test_a_link_goes_with_the_import_that_brought_the_next_job(site):
    load(site, link(1, 0))
    load(site, link(2, 1, HOUR, "COMPLETED"))
    assert (timeouts(site), lost_hours(site)) == ([], 0)
    site.call("imports", "undo", 2)
    assert (timeouts(site), lost_hours(site)) == (["1"], HOURS)


def test_an_undo_waits_for_linking_since_both_lock_rows_of_the_queue(site):
    load(site, link(1, 0))
    load(site, link(2, 1))
    site.sql("INSERT INTO chain_change (repeat_keys, first_start, last_start) VALUES ('{}', now(), now())")
    with blocking(site, "chain_link") as reached:
        linking = site.start("jobtally-ingest", "--once", "--spool", site.spool)
        reached()
        undo = site.start("jobtally", "imports", "undo", 2)
        wait_until_blocked(site, 2)
        assert site.sql("SELECT bool_or(undone) FROM import") == "f"
    assert (linking.process.wait(), undo.process.wait(), timeouts(site)) == (0, 0, ["1"])
