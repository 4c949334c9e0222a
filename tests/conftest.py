"""Options, the choice of tests and builds, and the closing line. The fixtures are in support/fixtures.py."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")
pytest_plugins = ["support.fixtures"]

from support.tiers import changed_since, is_affected, lacking_prefix  # noqa: E402

tiers_left_out = set()


def pytest_addoption(parser):
    parser.addoption("--build", default="build", help="the directory that make built into")
    parser.addoption("--full", action="store_true", help="add the heavy tiers, and use the sanitized build")
    parser.addoption("--since", metavar="COMMIT", help="with --full, add only the tiers that cover later changes")


def pytest_generate_tests(metafunc):
    if "build" in metafunc.fixturenames:
        metafunc.parametrize("build", ["plain", "sanitized"], indirect=True, scope="session")


@pytest.fixture(scope="session")
def build(request):
    plain = Path(request.config.getoption("build")).resolve()
    return plain if request.param == "plain" else plain / "sanitized"


def build_of(item):
    return item.callspec.params.get("build") if hasattr(item, "callspec") else None


def tier_of(item):
    marker = item.get_closest_marker("tier")
    return marker.args[0] if marker else None


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(config, items):
    full, since = config.getoption("full"), config.getoption("since")
    changed = changed_since(since) if since else None

    def wanted(item):
        tier = tier_of(item)
        is_due = tier and full and (changed is None or is_affected(tier, item.location[0], changed))
        if tier and (not is_due or lacking_prefix(tier)):
            tiers_left_out.add(tier)
            return False
        if full and item.get_closest_marker("both_builds"):
            return True
        sanitized = full and not item.get_closest_marker("plain_build")
        return build_of(item) in (None, "sanitized" if sanitized else "plain")

    items[:] = filter(wanted, items)
    # A file's tests go to one worker, so that its fixtures are set up once. Only one Slurm can run at a time.
    for item in items:
        item.add_marker(pytest.mark.xdist_group("Slurm" if tier_of(item) == "Slurm" else item.path.stem))
    yield
    # The files with heavy tiers start first, so that no worker is left alone with one at the end.
    heavy = {item.path for item in items if tier_of(item)}
    items.sort(key=lambda item: (item.path not in heavy, item.path, build_of(item) or "", item.location[1]))


def pytest_sessionfinish(session):
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["tiers_left_out"] = sorted(tiers_left_out)


def pytest_testnodedown(node):
    tiers_left_out.update(getattr(node, "workeroutput", {}).get("tiers_left_out", []))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true" and not item.get_closest_marker("public_samples"):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr[2]}"


def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):
        return
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if tiers_left_out:
        names = sorted(tiers_left_out)
        prefixes = "".join(f" {variable}=DIR" for variable in map(lacking_prefix, names) if variable)
        reporter.write_line(f"Heavy tiers left out: {', '.join(names)}. For all: make test FULL=1{prefixes}")
    passed, failed, errors, skipped = (
        len(reporter.stats.get(outcome, [])) for outcome in ("passed", "failed", "error", "skipped")
    )
    reporter.write_line(f"{passed} passed, {failed + errors} failed" + (f", {skipped} skipped" if skipped else ""))
