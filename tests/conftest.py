"""Which tests count as unit tests, and the order of those that share a cloud."""

from pathlib import Path

import pytest

TESTS = Path(__file__).parent
#: The tests in these directories start a cloud, a server or another program.
NOT_UNIT = {"coordination", "deployment", "e2e", "full", "large", "neutron", "sandbox"}
#: Each of these shares one cloud, which restarts when the ``settings`` mark changes.
GROUPED_BY_SETTINGS = (TESTS / "e2e", TESTS / "full" / "scheduler", TESTS / "neutron")


# First, so that the marker is there when pytest applies "-m".
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in filter(is_unit_test, items):
        item.add_marker("unit")
    for directory in GROUPED_BY_SETTINGS:
        places = [n for n, item in enumerate(items) if item.path.parent == directory]
        grouped = sorted((items[n] for n in places), key=settings_of)
        for n, item in zip(places, grouped, strict=True):
            items[n] = item


def is_unit_test(item):
    return not (
        any(item.path.is_relative_to(TESTS / name) for name in NOT_UNIT)
        or any(map(item.get_closest_marker, ("slow", "long")))
    )


def settings_of(item):
    mark = item.get_closest_marker("settings")
    return repr((mark.args, mark.kwargs)) if mark else ""
