"""The pages, in a real browser."""

import re
import subprocess
import time
from urllib.parse import quote

import pytest

from support import campus
from support.browser import chromium, follow, show, sign_in
from support.campus import HOSTILE
from support.records import CPU, NEED, Subject, drop
from support.scenes import sampled, simulate
from support.site import GIB, wait_for
from support.stand_ins import START, account_for, row
from support.web import Server

pytestmark = pytest.mark.tier("browser")


@pytest.fixture
def browser(tmp_path):
    with chromium(tmp_path / "profile") as driver:
        yield driver


def login(site, server, *who):
    return site.call("login", "--public-url", server.url, *who).stdout.strip()


def main_text(browser):
    return browser.execute_script("return document.querySelector('main').innerText")


def hover(browser, svg, across, down=0.4):
    """Gives the lines that appear. The place is in shares of the picture's size."""
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", svg)
    box = browser.execute_script("return arguments[0].getBoundingClientRect().toJSON()", svg)
    place = {"x": box["x"] + across * box["width"], "y": box["y"] + down * box["height"]}
    browser.execute_cdp_cmd("Input.dispatchMouseEvent", {"type": "mouseMoved"} | place)
    return svg.find_element("xpath", "../output").text.splitlines()


def step_of(report):
    return int(re.search(r"means over (\d+) s", report)[1])


def plot(browser, title):
    return browser.find_element("css selector", f"svg[aria-label='{title}']")


def tab_to(browser, element):
    for _ in range(60):
        if browser.switch_to.active_element == element:
            return element
        browser.switch_to.active_element.send_keys(TAB)
    raise AssertionError("the Tab key does not get there")


TAB, ENTER, END, HOME, RIGHT, DOWN = "\ue004", "\ue007", "\ue010", "\ue011", "\ue014", "\ue015"


def test_sign_in_find_a_job_read_its_plot_and_download_the_pdf(site, browser, tmp_path):
    def levels(t):
        return {CPU: (1 if t <= 600 else 3) * 1e6, NEED: 2 * GIB}

    name = "<b>bold</b> 测试"
    drop(site.spool, sampled(Subject(1, "n1"), START, 1200, levels))
    mine = row(1, seconds=1200, cpus=6, tres="mem=4G", JobName=name, Partition="apu")
    account_for(site, mine, row(2, JobName="another"), row(3, User="bob", JobName="bold too"))
    server = Server(site)

    browser.get(login(site, server, "--user", "alice"))
    assert "another" in main_text(browser)
    found = follow(browser, lambda: browser.find_element("name", "search").send_keys("bold", ENTER))
    assert name in found
    assert "another" not in found
    assert "bold too" not in found
    report = follow(browser, browser.find_element("link text", name).click)
    assert "weight 2 (apu) = 4 charged hours" in report
    assert browser.find_element("css selector", "path.line").value_of_css_property("fill") == "none"

    assert hover(browser, plot(browser, "CPU"), 0.3)[1:] == ["n1 1"]
    assert hover(browser, plot(browser, "CPU"), 0.8)[1:] == ["n1 3"]
    last = 1199 - 1199 % step_of(report)  # when the last step starts
    assert hover(browser, plot(browser, "Memory"), 0.99) == [f"19 min {last % 60} s", "n1 2 GiB"]
    assert plot(browser, "CPU").find_element("xpath", "../output").text == ""

    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    browser.find_element("link text", "PDF").click()
    pdf = tmp_path / "jobtally-jobs-1.pdf"
    wait_for(lambda: pdf.exists() and pdf.read_bytes().rstrip().endswith(b"%%EOF"), "the download")
    printed = subprocess.run(["pdftotext", pdf, "-"], stdout=-1, text=True, check=True).stdout
    assert "weight 2 (apu) = 4 charged hours" in printed
    assert "<b>bold</b>" in printed

    assert "jobtally login" in follow(browser, browser.find_element("css selector", "header button").click)
    assert browser.get_cookies() == []
    assert browser.get_log("browser") == []
    server.daemon.stop()


@pytest.mark.plain_build
def test_the_keyboard_is_enough_and_the_script_is_not_needed(site, browser):
    for node in range(1, 7):
        drop(site.spool, Subject(1, f"n{node}").steady(START, 600, busy_cores=node))
    account_for(site, row(1, seconds=600, cpus=48, NNodes=6, NodeList="n[1-6]", JobName="wide"), row(2))
    server = Server(site)

    def find_the_job():
        follow(browser, lambda: tab_to(browser, browser.find_element("name", "search")).send_keys("wide", ENTER))
        return follow(browser, lambda: tab_to(browser, browser.find_element("link text", "1")).send_keys(ENTER))

    sign_in(browser, server.url, server.admin)
    report = find_the_job()
    heat = tab_to(browser, plot(browser, "CPU by node"))
    heat.send_keys(END, HOME, RIGHT, RIGHT, DOWN, DOWN)
    assert heat.find_element("xpath", "../output").text.splitlines() == [f"{2 * step_of(report)} s", "n3 3"]
    assert browser.get_log("browser") == []

    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    browser.get(server.url)
    assert find_the_job() == report
    assert browser.find_elements("tag name", "output") == []


@pytest.mark.plain_build
def test_a_running_job_s_page_keeps_itself_fresh(site, browser):
    start = int(time.time()) - 600
    account_for(site, row(1, start, 600, State="RUNNING"))
    drop(site.spool, Subject(1, "n1").steady(start, 600))
    server = Server(site)
    hurry = "const wait = setTimeout; window.setTimeout = (act, ms) => wait(act, Math.min(ms, 500))"
    browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": hurry})
    browser.get(login(site, server))
    browser.get(f"{server.url}jobs/lab/1")
    assert "on lab: running" in main_text(browser)
    browser.execute_script("window.same = true")
    assert browser.get_log("browser") == []

    def warns():
        return browser.execute_script("return !document.getElementById('stale').hidden")

    browser.execute_cdp_cmd("Network.enable", {})
    browser.execute_cdp_cmd("Network.setBlockedURLs", {"urls": ["*"]})
    wait_for(warns, "the warning that the page is out of date")
    browser.execute_cdp_cmd("Network.setBlockedURLs", {"urls": []})
    wait_for(lambda: not warns(), "the warning to go")
    browser.get_log("browser")

    account_for(site, row(1, start, 600))
    wait_for(lambda: "on lab: completed" in main_text(browser), "the job's end to show")
    assert browser.execute_script("return window.same && !document.querySelector('main').dataset.refresh")
    assert hover(browser, plot(browser, "CPU"), 0.5)[1:] == ["n1 1"]
    assert [line for line in browser.get_log("browser") if line["source"] != "network"] == []


@pytest.mark.plain_build
def test_every_page_fits_a_phone_and_shows_hostile_names_as_text(site, browser):
    campus.fill_with_hostile_names(site)
    server, name = Server(site), quote(HOSTILE, safe="")
    browser.get(login(site, server))
    named = ["", f"?search={name}", "jobs/lab/1", f"user?user={name}", f"account?account={name}", "allocations"]
    named += ["usage?by=user,partition", "cluster", "waste", "audit"]
    for path in [*named, "nodes", "compare?id=1,3"]:
        show(browser, server.url + path, 340, "dark")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 340, path
        assert browser.find_elements("tag name", "img") == []
        assert path not in named or HOSTILE[:16] in main_text(browser), path
        assert browser.execute_script(STRAYS) == [], path
        for svg in browser.find_elements("css selector", "figure svg"):
            assert hover(browser, svg, 0.5), path
    assert browser.get_log("browser") == []


STRAYS = """
const within = (inner, outer) => inner.left >= outer.left - 1 && inner.right <= outer.right + 1
    && inner.top >= outer.top - 1 && inner.bottom <= outer.bottom + 1;
return [...document.querySelectorAll('figure svg :not(path:not([d]))')]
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
