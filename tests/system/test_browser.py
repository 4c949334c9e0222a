"""The pages, in a real browser."""

import os
import shutil

import pytest

from support.records import Subject, drop
from support.site import wait_for
from support.stand_ins import START, account_for, row
from support.web import Server

pytestmark = pytest.mark.tier("browser")

FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"


@pytest.fixture
def browser(tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver", reason="the browser tier needs Selenium")
    driver = shutil.which("chromedriver")
    if not driver:
        pytest.skip("the browser tier needs Chromium and its driver")
    options = webdriver.ChromeOptions()
    for flag in [*FLAGS.split(), "disable-sync", f"user-data-dir={tmp_path}"]:
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(service=webdriver.chrome.service.Service(driver), options=options) as chromium:
        yield chromium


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
    jobs = click("tag name", "button", "Jobs")
    assert name in jobs
    assert "bob" not in jobs
    assert browser.find_element("css selector", "td.n").value_of_css_property("text-align") == "right"
    report = click("link text", "1", "Job report")
    assert "4 cores x 1 h x weight 2 (apu) = 8 charged hours" in report
    assert "low_cpu" in report
    assert "TOTAL" in click("link text", "Usage", "Usage")
    click("tag name", "button", "Sign in")
    assert browser.get_cookies() == []
    assert browser.get_log("browser") == []
    server.daemon.stop()
