"""A pytest plugin for a GPU machine that has neither pytest-xdist nor the other test packages."""

import re

import pytest


def pytest_addoption(parser):
    parser.addoption("--share", default="0/1", metavar="I/N", help="run the I-th of N shares of the tests")


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector):
    """Skip a file that imports a missing package."""
    report = (yield).get_result()
    if report.failed and (missing := re.search(r"No module named '(?!visops|tests)(\w+)", str(report.longrepr))):
        report.outcome, report.longrepr = "skipped", (str(collector.path), 0, f"{missing[1]} is not installed")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    share, count = map(int, config.getoption("share").split("/"))

    def owner(number, item):
        # Offsets past 2^31 take gigabytes of real memory on a GPU, so those tests take turns.
        return 0 if "far_apart" in item.function.__code__.co_names else number % count

    items[:] = [item for number, item in enumerate(items) if owner(number, item) == share]
