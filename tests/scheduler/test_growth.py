"""Which hold a token gives a server, by a real store."""

from unittest import mock

import pytest

from nova_holistic.decision.locations import ServerLocation, ServerState
from nova_holistic.scheduler.patterns import growth, holding
from nova_holistic.scheduler.patterns.pattern_links import Links
from nova_holistic.scheduler.patterns.planning import DoesNotFit
from nova_holistic.store.database import Database
from nova_holistic.store.records import Records
from nova_holistic.store.tables import Status

NEAR = ["near", "rack", True, ["r1"]]


def hold(role, nth, *volumes):
    terms = {"pins": [], "volumes": volumes, "partition": str(nth)}
    names = {"id": f"{role}{nth}", "token": f"{role}.{nth}", "name": f"{role}-{nth}"}
    return names | {
        "pattern": "p",
        "role": role,
        "nth": nth,
        "host": "h",
        "terms": terms,
    }


def pattern(key, project):
    plan = {"links": [["a", "b", 100]]}
    names = {"id": key, "project": project, "user": "u", "name": "n"}
    return names | {"expires": 0, "plan": plan, "stack": {}}


@pytest.fixture
def records(tmp_path):
    found = Records(Database.at(f"sqlite:///{tmp_path}/db"))
    found.add(
        pattern("p", "x"),
        [hold("a", 0, NEAR, ["own"]), hold("a", 1, NEAR), hold("b", 0)],
    )
    return found


def boot(records, token, *servers):
    """All are admitted before any is recorded, as when they race."""
    admitted = {s: growth.hold_of(records, token, s, is_boot=True) for s in servers}
    return [growth.join(records, token, s, on).id for s, on in admitted.items()]


def test_racing_boots_get_a_hold_each_and_the_rest_get_none(records):
    assert boot(records, "a", "s0", "s1", "s2", "s3") == ["a0", "a1", "a", "a"]
    assert boot(records, "a", "s1") == ["a1"]
    assert {m.server: m.hold for m in records.members(["p"])} == {
        "s0": "a0",
        "s1": "a1",
        "s2": "a",
        "s3": "a",
    }

    records.leave("s0", "a0")

    assert growth.hold_of(records, "a", "s2", is_boot=False).id == "a"
    assert growth.hold_of(records, "a", "s1", is_boot=False).id == "a1"
    assert boot(records, "a", "s4") == ["a0"]


def test_a_number_gives_that_hold_or_none(records):
    assert boot(records, "a.1", "first", "replacement") == ["a1", "a1"]
    assert boot(records, "a.2", "further") == ["a"]
    assert not records.hold("a.0").server
    assert growth.hold_of(records, "c.0", "s", is_boot=True) is None


def test_a_further_server_has_only_the_terms_that_its_role_shares(records):
    terms = growth.hold_of(records, "a.2", "s", is_boot=True).terms

    assert (terms["volumes"], terms["partition"]) == ([NEAR], None)
    assert not growth.hold_of(records, "a.other", "s", is_boot=True).terms["volumes"]


def test_a_server_with_borrowed_pools_is_bound_as_their_planned_server_is(records):
    assert boot(records, "a.0+", "further") == ["a0+"]

    (member,) = records.members(["p"])
    on_record = growth.by_id(records.holds(["p"]))[member.hold]
    assert on_record == growth.hold_of(records, "a.0+", "further", is_boot=False)
    assert (on_record.role, on_record.terms["volumes"]) == ("a", [NEAR, ["own"]])
    assert not (on_record.is_held or records.hold("a.0").server)


def test_a_further_server_adds_its_share_of_traffic(records):
    boot(records, "a", "s0", "s1", "s2")
    boot(records, "b", "s3")
    boot(records, "a.other", "not of the role")

    (flow,) = Links(records, records.not_deleted()).flows

    assert (sorted(flow.one), flow.mbps) == (["s0", "s1", "s2"], 150)


def test_only_servers_that_were_built_and_are_gone_are_forgotten(records):
    boot(records, "a.2", "deleted", "shelved", "new")
    records.settle([m for m in records.members(["p"]) if m.server != "new"])
    states = {"shelved": ServerState.HOSTLESS}
    state = mock.Mock()
    state.locate = lambda servers: {
        s: ServerLocation(states.get(s, ServerState.GONE)) for s in servers
    }

    growth.forget_deleted(records, state, records.members(["p"]))

    assert {m.server for m in records.members(["p"])} == {"shelved", "new"}


def test_a_project_may_keep_only_so_many_patterns_that_hold_nothing(
    records, monkeypatch
):
    monkeypatch.setattr(holding, "MOST_WITHOUT_HOLDS", 1)
    records.advance("p", [Status.PLANNING], Status.HELD)

    def hold_nothing(key, project):
        planner = mock.Mock(**{"context.project_id": project})
        backend = holding._HoldingBackend(planner, mock.Mock(records=records), [], None)
        backend.pattern_id = key
        backend.row = lambda _: pattern(key, project)
        backend.place_nothing()

    hold_nothing("first", "x")
    hold_nothing("another's", "y")
    with pytest.raises(DoesNotFit, match="hold no server"):
        hold_nothing("second", "x")
    records.advance("first", [Status.HELD], Status.DEPLOYING)
    hold_nothing("second", "x")
