"""Stored rules and partitions. The full sandbox runs these again on MariaDB."""

from functools import partial
from unittest.mock import Mock

import pytest

from nova_holistic.store import group_rules, migration, partitions
from nova_holistic.store.database import Database, NotPermitted
from nova_holistic.store.records import Records
from tests.store.helpers import at_once, contents, old_file, table_names
from tests.store.test_database import assert_up_to_date, put_revision_1


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/store"


class TestGroups:
    def test_revision_2_is_migrated_with_every_pattern(
        self, url, tmp_path, monkeypatch
    ):
        put_revision_1(url, old_file(tmp_path / "holistic.sqlite"))
        with monkeypatch.context() as earlier:
            earlier.setattr(migration, "HEAD", "2")
            Database.at(url).upgrade()
        written = contents(url)
        assert "holistic_group_rules" not in table_names(url)

        (store := Database.at(url)).upgrade()

        assert contents(url) == written and len(Records(store).not_deleted()) == 2
        assert_up_to_date(url)

    def test_revision_2_has_no_rules_even_if_it_may_not_be_migrated(
        self, url, monkeypatch
    ):
        with monkeypatch.context() as earlier:
            earlier.setattr(migration, "HEAD", "2")
            Database.at(url).upgrade()
        store = Database.at(url)
        monkeypatch.setattr(store, "check_permission", Mock(side_effect=NotPermitted))

        assert group_rules.of_group(store, "g") == partitions.of_group(store, "g") == {}
        assert group_rules.of_all_groups(store) == partitions.of_all_groups(store) == {}

    @pytest.mark.slow
    def test_updates_at_once_lose_no_rule(self, url):
        def work(key):
            store = Database.at(url)
            for value in "123":
                group_rules.update(store, "g", lambda old, v=value: {**old, key: v})

        at_once(*(partial(work, key) for key in "abcde"))

        assert group_rules.of_group(Database.at(url), "g") == dict.fromkeys(
            "abcde", "3"
        )

    @pytest.mark.parametrize("earlier", [{}, {"a": "0"}])
    def test_the_loser_of_a_race_is_judged_by_the_winners_rules(self, url, earlier):
        store, seen = Database.at(url), []
        group_rules.update(store, "g", lambda _: earlier)

        def change(rules):
            seen.append(rules)
            if rules == {"a": "1"}:
                raise ValueError("contradiction")
            group_rules.update(store, "g", lambda _: {"a": "1"})
            return {"b": "2"}

        with pytest.raises(ValueError, match="contradiction"):
            group_rules.update(store, "g", change)

        assert seen == [earlier, {"a": "1"}]
        assert group_rules.of_all_groups(store) == {"g": {"a": "1"}}

    def test_an_update_that_changes_nothing_makes_no_table(self, url):
        assert group_rules.update(Database.at(url), "g", dict) == {}
        assert not table_names(url)

    def test_a_recorded_partition_is_never_replaced(self, url):
        assert partitions.add(store := Database.at(url), "g", {"s": "1"})

        assert not partitions.add(store, "g", {"r": "1", "s": "2"})

        assert partitions.of_group(store, "g") == {"s": "1"}
