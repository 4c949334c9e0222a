"""Searching, sorting and paging the list of jobs."""

import pytest

from support import centre
from support.crowd import DAY, Crowd, write_sacct
from support.stand_ins import START, account_for, row

FIGURES = {
    "start": lambda job: "2026-03-12T08:00:00Z" if job["job_id"] == "4" else job["start"],  # its latest run
    "elapsed": lambda job: job["elapsed_seconds"],
    "charged_hours": lambda job: job["charge"]["charged_hours"],
    "wasted_hours": lambda job: job["charge"]["wasted_hours"],
    "cpu_efficiency": lambda job: job["cpu"]["efficiency"],
    "memory_efficiency": lambda job: job["memory"]["efficiency"],
    "gpu_utilization": lambda job: job["gpu"]["utilization"],
}


@pytest.fixture(scope="module")
def filled(make_site):
    with make_site() as site:
        centre.fill(site)
        yield site


@pytest.mark.parametrize("order", ["asc", "desc"])
@pytest.mark.parametrize("sort", FIGURES)
def test_pages_follow_the_figure_shown_and_hold_each_job_once(filled, sort, order):
    jobs, more = [], []
    while more is not None:
        page = filled.json("jobs", "--sort", sort, "--order", order, "--limit", 2, *more)
        jobs += page["jobs"]
        more = page["next_cursor"] and ["--cursor", page["next_cursor"]]
    assert sorted(job["job_id"] for job in jobs) == sorted(centre.JOBS)
    figures = list(map(FIGURES[sort], jobs))
    known = sorted((figure for figure in figures if figure is not None), reverse=order == "desc")
    assert known
    assert figures == known + [None] * (len(jobs) - len(known))


@pytest.mark.parametrize(("text", "found"), [("üDE", ["3"]), ("12[]", ["12[3].srv"]), ("%", []), ("6", ["6"])])
def test_a_search_takes_part_of_a_name_or_a_whole_id(filled, text, found):
    assert [job["job_id"] for job in filled.json("jobs", "--search", text)["jobs"]] == found


def test_a_cursor_is_refused_in_another_order(filled):
    cursor = filled.json("jobs", "--limit", 1)["next_cursor"]
    assert "another order" in filled.call("jobs", "--sort", "elapsed", "--cursor", cursor, status=2).stderr
    assert "charged_hours" in filled.call("jobs", "--sort", "cost", status=2).stderr


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_jobs_that_tie_are_ordered_by_id_across_pages(site, order):
    account_for(site, *(row(job, cpus=2) for job in range(5, 16)))
    ids, more = [], []
    while more is not None:
        page = site.json("jobs", "--sort", "charged_hours", "--order", order, "--limit", 3, *more)
        ids += [int(job["job_id"]) for job in page["jobs"]]
        more = page["next_cursor"] and ["--cursor", page["next_cursor"]]
    assert ids == sorted(range(5, 16), reverse=order == "desc")


@pytest.mark.plain_build
def test_a_walk_that_gives_up_loses_no_job(site):
    """The named jobs are too many to sort at once, and all lie behind the longest walk."""
    runs = list(Crowd(5, 50).runs(36_000, START, 30 * DAY, requeued=0))
    runs = [run | {"JobName": "Early" if run["JobID"] <= 13_000 else "late", "used": None} for run in runs]
    runs[20_000]["JobName"] = "a-rare-one"
    site.call("import", write_sacct(site.folder / "history.txt", runs), env=centre.as_role("ingest"))
    assert site.sql("SELECT count(*) FROM pg_indexes WHERE indexname = 'reader_job_of_name'") == "1"

    def found(text):
        return [int(job["job_id"]) for job in site.json("jobs", "--search", text, "--limit", 3)["jobs"]]

    assert found("early") == [13_000, 12_999, 12_998]
    assert found("RARE") == [20_001]
    assert found("31000") == [31_000]


def test_a_list_of_states_takes_the_jobs_in_any_of_them(site):
    states = ["COMPLETED", "FAILED", "TIMEOUT", "CANCELLED", "FAILED", "TIMEOUT"]
    account_for(site, *(row(n, START + n, cpus=2**n, State=state) for n, state in enumerate(states, 1)))
    chosen = ["--state", "timeout, FAILED,timeout"]
    ids, more = [], []
    while more is not None:
        page = site.json("jobs", *chosen, "--limit", 3, *more)
        ids += [job["job_id"] for job in page["jobs"]]
        more = page["next_cursor"] and ["--cursor", page["next_cursor"]]
    assert ids == ["6", "5", "3", "2"]
    for command in ["usage"], ["user", "alice", "--period", "2026-03"], ["cluster", "--period", "2026-03"]:
        assert site.json(*command, *chosen)["total"]["charged_hours"] == 4 + 8 + 32 + 64
    exported = centre.lines_of(site.call("export", *chosen).stdout)
    assert {line["data"]["raw_id"] for line in exported if line.get("type") == "statement"} == set(ids)
    assert '"timeot"' in site.call("jobs", "--state", "failed,timeot", status=2).stderr
    site.call("jobs", "--state", "failed,", status=2)
