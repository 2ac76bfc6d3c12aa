"""The store on MariaDB, shared by two schedulers that share no file."""

import pytest

from nova_holistic.sandbox.client import HOST
from tests.e2e.patterns import Patterns, places
from tests.full.scheduler.test_leaks import FATAL
from tests.full.scheduler.test_service import status
from tests.patterns.helpers import role
from tests.store import test_database, test_groups
from tests.store.helpers import SHOWN, old_file, restore_holds, table_names

# The same as the tests before, which saves a restart.
pytestmark = pytest.mark.settings(FATAL)


@pytest.fixture
def url(full_sandbox):
    yield (url := full_sandbox.database_url("holistic"))
    test_database.empty(url)


class TestStore(test_database.TestStore):
    pass


class TestGroups(test_groups.TestGroups):
    pass


@pytest.fixture
def patterns(cloud):
    found = Patterns(cloud, cloud.sandbox.database_url("nova_api"))
    yield found
    found.delete_all()


def test_a_hold_that_one_scheduler_made_is_used_through_the_other(cloud, patterns):
    assert len(set(cloud.sandbox.scheduler_state_paths)) == 2
    starts = {log: log.stat().st_size for log in cloud.sandbox.scheduler_logs}
    pattern = patterns.hold({"a": role(5)})

    # Workers take turns at the queue, so five boots in a row reach both schedulers.
    servers = [patterns.boot(pattern, f"a.{nth}") for nth in range(5)]

    assert all(b"Placed on" in log.read_bytes()[at:] for log, at in starts.items())
    assert [each[HOST] for each in servers] == list(patterns.hosts(pattern).values())
    assert not patterns.held()


@pytest.mark.long
def test_each_node_imports_its_file_and_status_warns_until_then(cloud, patterns):
    project = cloud.demo.compute.get_project_id()
    restore_holds(cloud)
    for folder, shown in zip(cloud.sandbox.scheduler_state_paths, SHOWN, strict=True):
        file = old_file(folder / "holistic.sqlite", project, only=shown)
        cloud.undo.callback(file.unlink)
    assert "have not been imported" in status(cloud)[1]["Store"]

    cloud.forget_settings()
    cloud.configure(FATAL)

    assert "Store" not in status(cloud)[1]
    for shown in SHOWN:
        assert patterns.hosts(shown) == places(shown, "host")
    assert patterns.held() == 4


@pytest.mark.long
def test_a_database_of_its_own_is_used_if_one_is_named(cloud, patterns, url):
    cloud.configure({"holistic_database.connection": url})
    assert not table_names(url)

    key = patterns.hold({"a": role()})["id"]

    assert Patterns(cloud, url).sql("SELECT id FROM holistic_patterns") == [(key,)]
    patterns.delete_all()
    cloud.configure(FATAL)


@pytest.mark.long
def test_status_fails_if_the_tables_could_not_be_made(cloud, url):
    # Every user may read this database, and none may write to it.
    closed = url.replace("/holistic", "/information_schema")
    cloud.configure({"holistic_database.connection": closed})

    code, findings = status(cloud)

    assert code == 2 and "may not create tables" in findings["Store"]
