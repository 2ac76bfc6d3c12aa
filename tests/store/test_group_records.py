"""When the scheduler removes a group's records from the store."""

import contextlib
from unittest import mock

import pytest

from nova_holistic.decision.ports import Conflict, HostFull
from nova_holistic.model.groups import Group
from nova_holistic.model.rules import Mode
from nova_holistic.scheduler.placement import reservers
from nova_holistic.scheduler.state import group_records
from nova_holistic.store import group_rules, partitions
from nova_holistic.store.database import Database

pytestmark = pytest.mark.slow


@pytest.fixture
def store(tmp_path):
    return Database.at(f"sqlite:///{tmp_path}/store")


def nova_has(monkeypatch, groups, servers):
    monkeypatch.setattr(group_records, "_BATCH", 2)
    for name, ids in (("existing_groups", groups), ("existing_servers", servers)):
        read = mock.Mock(side_effect=lambda _, asked, ids=ids: ids.intersection(asked))
        monkeypatch.setattr(group_records.database, name, read)


def test_the_purge_removes_only_deleted_groups_and_archived_servers(store, monkeypatch):
    for group in ("kept", "empty", "deleted"):
        group_rules.update(store, group, lambda _: {"holistic:rack": "partition"})
    partitions.add(store, "kept", dict.fromkeys("abcde", "1"))
    partitions.add(store, "deleted", dict.fromkeys("fgh", "1"))
    partitions.add(store, "deleted, with hints", {"i": "1"})
    nova_has(monkeypatch, {"kept", "empty"}, set("aefghi"))

    group_records.purge(store)

    assert group_rules.of_all_groups(store).keys() == {"kept", "empty"}
    assert partitions.of_all_groups(store) == {"kept": {"a": "1", "e": "1"}}


def test_the_purge_makes_no_table(store, monkeypatch):
    nova_has(monkeypatch, set(), set())

    group_records.purge(store)

    assert store.revision() is None


@pytest.mark.parametrize(
    ("error", "left"), [(HostFull, {"old"}), (Conflict, {"old", "new"})]
)
def test_a_server_whose_claim_was_rejected_may_be_dealt_again(
    store, monkeypatch, error, left
):
    dealt, has_booted = {"old": "1", "new": "2"}, {"old": True, "new": False}
    group = Group(Mode.SOFT_AFFINITY, partitions=dealt, unrecorded=has_booted)
    requests = {
        mock.Mock(group="g", servers=["new"]): mock.Mock(**{"kind.group": group})
    }
    plan = mock.MagicMock()
    reserver = reservers.ClaimReserver(mock.Mock(store=store), *[mock.MagicMock()] * 3)
    monkeypatch.setattr(reservers, "recorded", lambda *_: contextlib.nullcontext(plan))
    monkeypatch.setattr(reserver, "_claimed", mock.Mock(side_effect=error))

    with pytest.raises(error), reserver.reserve(requests, plan, mock.Mock()):
        pass

    assert partitions.of_group(store, "g").keys() == left
