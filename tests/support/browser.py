"""A real Chromium, driven through Selenium."""

import os
import shutil

import pytest

from support.site import wait_for

FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"


def chromium(profile):
    webdriver = pytest.importorskip("selenium.webdriver", reason="the browser tier needs Selenium")
    driver = shutil.which("chromedriver")
    if not driver:
        pytest.skip("the browser tier needs Chromium and its driver")
    options = webdriver.ChromeOptions()
    for flag in [*FLAGS.split(), "disable-sync", "hide-scrollbars", f"user-data-dir={profile}"]:
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    return webdriver.Chrome(service=webdriver.chrome.service.Service(driver), options=options)


def show(browser, url, width, scheme, down_to="main"):
    """Opens a page in a window that is just tall enough to show an element."""

    def resize(height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    resize(800)
    browser.get(url)
    box = browser.find_element("css selector", down_to).rect
    resize(round(box["y"] + box["height"]) + 16)


def follow(browser, action):
    """Does what leads to another page, and gives that page's text once it has loaded."""
    browser.execute_script("window.left = true")
    action()
    wait_for(lambda: has_arrived(browser), "the next page")
    return browser.find_element("tag name", "main").text


def has_arrived(browser):
    from selenium.common.exceptions import WebDriverException

    try:
        return browser.execute_script("return !window.left && document.readyState == 'complete'")
    except WebDriverException:  # asked just as the old page went
        return False


def sign_in(browser, url, token):
    browser.execute_cdp_cmd("Network.clearBrowserCookies", {})
    browser.get(url)
    return follow(browser, lambda: browser.find_element("name", "token").send_keys(f"{token}\n"))
