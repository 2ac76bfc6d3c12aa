"""The tables about ports."""

import datetime

from alembic.util import CommandError

from nova_holistic.model.networks import Nic
from nova_holistic.store import group_rules, migration, refused_nics
from nova_holistic.store.database import Database
from tests.store.test_database import assert_up_to_date

NICS = (Nic("a"), Nic("b", frozenset(["subnet"]), needs_address=False))


def test_revision_3_is_read_as_it_is_and_migrated_by_a_write(tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/store"
    with monkeypatch.context() as earlier:
        earlier.setattr(migration, "HEAD", "3")
        group_rules.update(Database.at(url), "g", lambda _: {"rack": "spread"})
    store = Database.at(url)
    assert (refused_nics.of_server(store, "s"), store.revision()) == ((), "3")

    refused_nics.add(store, ["s"], NICS)

    assert_up_to_date(url)
    assert group_rules.of_group(store, "g") == {"rack": "spread"}
    refused_nics.purge(store)
    assert refused_nics.of_server(store, "s") == NICS
    monkeypatch.setattr(refused_nics, "LIFETIME", datetime.timedelta(seconds=-1))
    refused_nics.purge(store)
    assert refused_nics.of_server(store, "s") == ()


def test_a_worker_that_loses_the_race_to_migrate_looks_again(tmp_path, monkeypatch):
    url, run = f"sqlite:///{tmp_path}/store", migration.run

    def lose(connection):
        monkeypatch.setattr(migration, "run", run)
        raise CommandError("Online migration expected to match one row")

    monkeypatch.setattr(migration, "run", lose)
    Database.at(url).upgrade()
    assert_up_to_date(url)
