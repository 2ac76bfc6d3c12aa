"""The pytest plugin that puts our driver behind Nova's functional tests."""

import os

import pytest
from nova import monkey_patch, test, version

from nova_holistic.scheduler import background, drivers
from tests.nova_suite import expectations, shortcuts
from tests.nova_suite.tally import Tally

TALLY = Tally()


def pytest_addoption(parser):
    parser.addoption(
        "--stock",
        action="store_true",
        help="use Nova's own scheduler, to see whether a failure is ours",
    )
    parser.addoption(
        "--no-repeats",
        action="store_true",
        help="leave out a test that is inherited from another class of the run",
    )


def pytest_configure(config):
    stock = config.getoption("stock")
    os.environ["OS_SCHEDULER__DRIVER"] = "filter_scheduler" if stock else "holistic"
    drivers.install()
    # Its threads would outlive their test, and read the databases of later ones.
    background.start = lambda worker: None
    TALLY.watch()
    shortcuts.take()
    keep_test_methods()


def keep_test_methods():
    """Nova empties each test case, where pytest has put the method that it runs."""
    clear = test.TestCase._clear_attrs

    def clear_but_for_the_method(case):
        method = getattr(case, case._testMethodName)
        clear(case)
        setattr(case, case._testMethodName, method)

    test.TestCase._clear_attrs = clear_but_for_the_method


@pytest.fixture(autouse=True)
def interrupted_after_the_claim(request, monkeypatch):
    """This test mocks a method that stock calls after its claim, and we do not.

    Left alone, the build would go on and abort, and the test would race with that.
    """
    if request.node.name != "test_delete_stuck_build_instance_after_claim":
        return
    from nova_holistic.scheduler.manager import HolisticManager

    answer = HolisticManager._answer

    def answer_and_fail(manager, *args):
        answer(manager, *args)
        manager._ensure_sufficient_hosts()

    monkeypatch.setattr(HolisticManager, "_answer", answer_and_fail)


def pytest_report_header():
    mode = "eventlet" if monkey_patch.is_patched() else "threading"
    driver = os.environ["OS_SCHEDULER__DRIVER"]
    return f"nova {version.version_string()}, {mode}, {driver} driver"


def name_of(item):
    """The name that the command line and the list of expected failures take."""
    return f"{module_of(item)}::{item.parent.name}::{item.name}"


def module_of(item):
    name = item.module.__name__
    return name.removeprefix("nova.tests.functional.").removeprefix(f"{__package__}.")


def repeats(items):
    tests = {(item.cls, item.name) for item in items}
    return [
        item
        for item in items
        if item.name not in vars(item.cls)
        and any((base, item.name) in tests for base in item.cls.__mro__[1:])
    ]


def pytest_collection_modifyitems(config, items):
    if config.getoption("no_repeats"):
        left_out = repeats(items)
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]
    reasons = {} if config.getoption("stock") else expectations.read()
    for item in items:
        if reason := reasons.get(name_of(item)):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
    shortcuts.spare_the_collector()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item):
    module = module_of(item)
    row = module if module.startswith("libvirt.") else module.partition(".")[0]
    TALLY.current = TALLY.modules[row]


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        is_expected = report.skipped and hasattr(report, "wasxfail")
        TALLY.current["xfailed" if is_expected else report.outcome] += 1


def has_missed_the_solver(config):
    ran = TALLY.modules and not config.getoption("stock")
    return ran and not TALLY.total["solved"]


def pytest_sessionfinish(session):
    if has_missed_the_solver(session.config):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("outcomes and scheduler calls")
    for line in TALLY.table():
        terminalreporter.line(line)
    if has_missed_the_solver(config):
        terminalreporter.line("FAILED: no test reached the holistic solver.", red=True)
