"""The database on SQLite. The full sandbox runs it on MariaDB."""

import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from nova_holistic.store.database import Database
from nova_holistic.store.migration import VERSION_TABLE
from nova_holistic.store.records import Records
from nova_holistic.store.tables import METADATA, Status


def add(records):
    pattern = {"id": "p", "project": "x", "user": "u", "name": "n", "expires": 0}
    hold = {"id": "h", "pattern": "p", "token": "t", "role": "r", "nth": 0, "name": "r"}
    records.add(
        pattern | {"plan": {}, "stack": {}}, [hold | {"host": "a", "terms": {}}]
    )


def test_it_is_made_for_the_first_pattern_as_the_tables_describe_it(tmp_path):
    records = Records(Database.at(url := f"sqlite:///{tmp_path}/db"))
    assert records.not_deleted() == [] and not list(tmp_path.iterdir())

    add(records)

    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": VERSION_TABLE}
        )
        assert compare_metadata(context, METADATA) == []
    assert (tmp_path / "db").stat().st_mode & 0o077 == 0
    assert [each.id for each in Records(Database.at(url)).not_deleted()] == ["p"]


def test_a_hold_goes_to_the_first_server_and_a_turn_to_the_first_worker(tmp_path):
    add(records := Records(Database.at(f"sqlite:///{tmp_path}/db")))

    for server in ("first", "second"):
        records.join(records.hold("t"), server)
    records.leave("second", "h")

    assert records.hold("t").server == "first"
    assert not records.advance("p", [Status.HELD], Status.DELETED)
    assert records.advance("p", [Status.PLANNING], Status.DELETED)
    assert [len(records.claim_due(60)) for _ in range(2)] == [1, 0]
