"""Making, migrating and importing. The full sandbox runs these again on MariaDB."""

import itertools
from functools import partial

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from nova_holistic.store import alternates, importing
from nova_holistic.store.database import ERRORS, Database, UnknownRevision
from nova_holistic.store.leases import lease
from nova_holistic.store.migration import HEAD, VERSION_TABLE
from nova_holistic.store.records import Records
from nova_holistic.store.tables import METADATA, Status
from tests.store.helpers import (
    SHOWN,
    at_once,
    connected,
    contents,
    is_killed_at,
    old_file,
    table_names,
)


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/store"


def empty(url):
    for name in table_names(url):
        with connected(url) as connection:
            connection.exec_driver_sql(f"DROP TABLE {name}")


def put_revision_1(url, file):
    old = sa.MetaData()

    @sa.event.listens_for(old, "column_reflect")
    def for_any_database(inspector, table, column):
        column["type"] = column["type"].as_generic()

    with connected(f"sqlite:///{file}") as source, connected(url) as target:
        old.reflect(source)
        old.create_all(target)
        for table in old.tables.values():
            target.execute(
                table.insert(), source.execute(table.select()).mappings().all()
            )


def assert_up_to_date(url):
    assert Database.at(url).revision() == HEAD
    with connected(url) as connection:
        options = {"version_table": VERSION_TABLE, "compare_type": False}
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, METADATA) == []


def deaths(prepare, work):
    """Yields once for each statement before which the work can be killed."""
    for step in itertools.count():
        prepare()
        if not is_killed_at(step, work):
            assert step > 5
            return
        yield


class TestStore:
    @pytest.fixture
    def file(self, tmp_path):
        return old_file(tmp_path / "holistic.sqlite")

    @pytest.fixture
    def written(self, file):
        found = contents(f"sqlite:///{file}", prefix="")
        assert [len(rows) for rows in found.values()] == [2, 5, 1]
        return found

    def test_reading_makes_nothing_and_sees_what_another_has_made(self, url):
        reader = Database.at(url)
        alternates.purge(reader)
        assert alternates.of_servers(reader, ["s"]) == [] and not table_names(url)

        alternates.add(Database.at(url), {"s": ["a", "b"]}, None)

        assert [row.hosts for row in alternates.of_servers(reader, ["s"])] == [
            ["a", "b"]
        ]
        assert all(name.startswith("holistic_") for name in table_names(url))

    @pytest.mark.parametrize("from_revision_1", [False, True])
    def test_workers_that_make_the_tables_at_once_all_succeed(
        self, url, file, from_revision_1
    ):
        if from_revision_1:
            put_revision_1(url, file)

        def work(server):
            alternates.of_servers(store := Database.at(url), [server])
            alternates.add(store, {server: []}, None)

        at_once(*(partial(work, server) for server in "abcdef"))

        assert len(alternates.of_servers(Database.at(url), [*"abcdef"])) == 6
        assert_up_to_date(url)

    @pytest.mark.long
    def test_tables_that_a_killed_worker_began_are_finished(self, url):
        for _ in deaths(partial(empty, url), lambda: Database.at(url).upgrade()):
            store = Database.at(url)
            assert Records(store).not_deleted() == []
            alternates.add(store, {"s": []}, None)
            assert_up_to_date(url)

    @pytest.mark.long
    def test_revision_1_is_migrated_whole_wherever_a_worker_is_killed(
        self, url, file, written
    ):
        def prepare():
            empty(url)
            put_revision_1(url, file)

        for _ in deaths(prepare, lambda: Database.at(url).upgrade()):
            assert len(Records(Database.at(url)).not_deleted()) == 2
            assert contents(url) == written
            assert_up_to_date(url)

    @pytest.mark.slow
    def test_a_file_is_imported_whole_wherever_a_worker_is_killed(
        self, url, file, written
    ):
        store = Database.at(url)
        store.upgrade()

        def prepare():
            store.write(*(table.delete() for table in METADATA.tables.values()))

        for _ in deaths(prepare, lambda: importing.import_file(Database.at(url), file)):
            assert importing.waiting(store, file)
            importing.import_file(store, file)
            assert contents(url) == written and not importing.waiting(store, file)

    def test_the_files_of_several_nodes_are_imported_at_once(
        self, url, tmp_path, written
    ):
        files = [old_file(tmp_path / each["name"], only=each) for each in SHOWN]

        def work(file):
            importing.import_file(Database.at(url), file)

        at_once(*(partial(work, file) for file in files * 2))

        assert contents(url) == written

    @pytest.mark.parametrize("copied_by_hand", [False, True])
    def test_a_pattern_that_is_deleted_is_not_imported_again(
        self, url, file, copied_by_hand
    ):
        if copied_by_hand:
            put_revision_1(url, file)
        before = file.read_bytes()
        records = Records(store := Database.at(url))
        assert importing.import_file(store, file) == (0 if copied_by_hand else 2)
        records.advance(SHOWN[0]["id"], [Status.HELD], Status.DELETED)
        records.retire(SHOWN[0]["id"])

        assert importing.import_file(Database.at(url), file) == 0

        assert [each.name for each in records.not_deleted()] == [SHOWN[1]["name"]]
        assert file.read_bytes() == before

    def test_tables_that_are_lost_are_made_again(self, url):
        alternates.add(store := Database.at(url), {"s": []}, None)
        empty(url)
        with pytest.raises(ERRORS):
            alternates.of_servers(store, ["s"])

        alternates.add(store, {"s": []}, None)

        assert len(alternates.of_servers(store, ["s"])) == 1

    def test_the_tables_of_a_later_release_are_left_alone(self, url):
        Database.at(url).upgrade()
        with connected(url) as connection:
            connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '99'")

        with pytest.raises(UnknownRevision, match="from a later release"):
            alternates.add(Database.at(url), {"s": []}, None)

    def test_a_lease_has_one_holder_until_it_is_given_up_or_expires(self, url):
        take = partial(lease, Database.at(url))
        with take("a", 60) as first, take("a", 60) as second, take("b", -5) as lapsed:
            assert (first, second, lapsed) == (True, False, True)
            with take("b", 60) as successor:
                assert successor
        with pytest.raises(OSError), take("a", 60) as again:
            assert again
            raise OSError
        with take("a", 60) as after_an_error:
            assert not after_an_error


def test_a_file_that_is_named_as_the_store_is_migrated_in_place(tmp_path):
    file = old_file(tmp_path / "holistic.sqlite")
    written = contents(url := f"sqlite:///{file}", prefix="")

    assert importing.import_file(store := Database.at(url), file) == 0

    assert len(Records(store).not_deleted()) == 2 and contents(url) == written
