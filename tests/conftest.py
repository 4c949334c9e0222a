"""Options, tiers and the closing line. The fixtures are in support/fixtures.py."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")
pytest_plugins = ["support.fixtures"]

tiers_left_out = set()


def pytest_addoption(parser):
    parser.addoption("--build", default="build", help="the folder that make built into")
    parser.addoption("--full", action="store_true", help="add the heavy tiers, and repeat under the sanitizers")


def pytest_generate_tests(metafunc):
    if "build" in metafunc.fixturenames:
        kinds = ["plain", "sanitized"] if metafunc.config.getoption("full") else ["plain"]
        metafunc.parametrize("build", kinds, indirect=True, scope="session")


@pytest.fixture(scope="session")
def build(request):
    plain = Path(request.config.getoption("build")).resolve()
    return plain if request.param == "plain" else plain / "sanitized"


def is_sanitized(item):
    return hasattr(item, "callspec") and item.callspec.params.get("build") == "sanitized"


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    def wanted(item):
        tier = item.get_closest_marker("tier")
        if tier and not config.getoption("full"):
            tiers_left_out.add(tier.args[0])
            return False
        return not (item.get_closest_marker("plain_build") and is_sanitized(item))

    # One build at a time and file by file, so that each costly fixture is set up once for it.
    items[:] = sorted(filter(wanted, items), key=lambda item: (is_sanitized(item), item.location[:2]))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true" and not item.get_closest_marker("public_samples"):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr[2]}"


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    for tier in sorted(tiers_left_out):
        reporter.write_line(f"Skipped tier: {tier}. It is heavy; run: make test FULL=1")
    passed, failed, errors, skipped = (
        len(reporter.stats.get(outcome, [])) for outcome in ("passed", "failed", "error", "skipped")
    )
    reporter.write_line(f"{passed} passed, {failed + errors} failed" + (f", {skipped} skipped" if skipped else ""))
