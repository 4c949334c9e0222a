"""The pages, in a real browser."""

import pytest

from support.browser import chromium, show
from support.records import Subject, drop
from support.scenes import simulate
from support.site import wait_for
from support.stand_ins import START, account_for, row
from support.web import Server

pytestmark = pytest.mark.tier("browser")


@pytest.fixture
def browser(tmp_path):
    with chromium(tmp_path) as driver:
        yield driver


def test_sign_in_find_a_job_read_its_report_and_sign_out(site, browser):
    name = "<b>bold</b> 测试"
    drop(site.spool, Subject(1, "n1").steady(START, 3600, busy_cores=1))
    account_for(site, row(1, cpus=4, JobName=name, Partition="apu"), row(2, User="bob"))
    server = Server(site)

    def click(by, what, next_title):
        browser.find_element(by, what).click()
        wait_for(lambda: browser.title.startswith(next_title), next_title)
        return browser.find_element("tag name", "main").text

    browser.get(server.url)
    browser.find_element("name", "token").send_keys(server.token("alice", "--user", "alice"))
    jobs = click("css selector", "main button", "Jobs")
    assert name in jobs
    assert "bob" not in jobs
    assert browser.find_element("css selector", "td.n").value_of_css_property("text-align") == "right"
    report = click("link text", "1", "Job 1 ")
    assert "4 cores x 1 h x weight 2 (apu) = 8 charged hours" in report
    assert "25 %" in report
    assert browser.find_element("css selector", "path.line").value_of_css_property("fill") == "none"
    assert "Usage" in click("link text", "Usage", "Usage")
    click("tag name", "button", "Sign in")
    assert browser.get_cookies() == []
    assert browser.get_log("browser") == []
    server.daemon.stop()


STRAYS = """
const within = (inner, outer) => inner.left >= outer.left - 1 && inner.right <= outer.right + 1
    && inner.top >= outer.top - 1 && inner.bottom <= outer.bottom + 1;
return [...document.querySelectorAll('figure svg *')]
    .filter(part => !within(part.getBoundingClientRect(), part.ownerSVGElement.getBoundingClientRect()))
    .map(part => part.outerHTML.slice(0, 200));
"""


@pytest.mark.plain_build
def test_a_report_fits_a_phone_and_follows_the_colour_scheme(site, browser):
    account_for(site, simulate(site.spool, 1, 12, 600, (0.9, 0.8), "W" * 300, odd={1: 0.1, 12: 0.3}))
    path, papers = site.folder / "report.html", set()
    site.call("job", 1, "-o", path)
    for width, scheme in ((340, "light"), (1200, "dark")):
        show(browser, path.as_uri(), width, scheme)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        assert len(browser.find_elements("css selector", "figure svg")) > 10
        assert browser.execute_script(STRAYS) == []
        papers.add(browser.find_element("tag name", "html").value_of_css_property("background-color"))
    assert len(papers) == 2
    assert browser.get_log("browser") == []
