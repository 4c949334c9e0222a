"""Searching, sorting and paging the list of jobs."""

import pytest

from support import centre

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
