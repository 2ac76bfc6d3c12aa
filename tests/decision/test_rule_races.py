"""Stored rules, partitions and named servers that change during a decision."""

import pytest

from nova_holistic.decision.cycle import NO_STORE, SchedulingCycle
from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.outcome import Deferred, Placed
from nova_holistic.decision.ports import StoreUnavailable
from nova_holistic.decision.request import Operation
from nova_holistic.model import hints, stored_rules
from tests.decision.clouds import LEVELS, SmallCloud, id_of, ours
from tests.decision.test_cycle import BusyCloudState, FakeBackend


class StoredState(BusyCloudState):
    def __init__(self, state):
        super().__init__(state)
        self.rules, self.recorded, self.is_down = {}, {}, False

    def group(self, group):
        if self.is_down:
            raise StoreUnavailable
        rules = stored_rules.parse(self.rules, LEVELS).rules
        return super().group(group)._replace(rules=rules)

    def partitions(self, group):
        return dict(self.recorded)


def backend_for(servers, *events, **setup):
    backend = FakeBackend(SmallCloud(servers=servers, **setup), events)
    backend.cloud_state = StoredState(backend.state)
    return backend


def move(backend, name):
    server = backend.cloud.servers[name]
    request = backend.cloud_state.request([server], Operation.MOVE)
    SchedulingCycle([request], backend).run()
    return request.outcome


@pytest.mark.parametrize(
    "rules", [{"rack": "anti-affinity"}, {"rack": "partition", "partitions": "2"}]
)
def test_a_rule_that_is_stored_during_a_boot_binds_it(rules):
    def store(backend, hosts, requests):
        backend.cloud_state.rules = rules

    backend = backend_for({"old": {"host": "r1-h1"}, "new": {}}, store)

    assert isinstance(backend.boot("new"), Placed)
    assert (backend.undone, backend.claimed) == (["r1-h2"], ["r2-h1"])


def test_a_server_that_another_worker_has_dealt_goes_to_that_partition():
    def deal(backend, hosts, requests):
        backend.cloud_state.recorded = {id_of("old"): "1", id_of("new"): "1"}

    old = {"host": "r1-h1", "hints": "rack=partition partitions=2"}
    backend = backend_for({"old": old, "new": {}}, deal)

    assert isinstance(backend.boot("new"), Placed)
    assert (backend.undone, backend.claimed) == (["r2-h1"], ["r1-h2"])


@pytest.mark.parametrize("during_the_claim", [False, True])
def test_without_the_store_a_groups_rules_are_not_guessed(during_the_claim):
    def fail(backend, *_):
        backend.cloud_state.is_down = True

    backend = backend_for({"member": {}, "alone": {"group": None}}, fail)
    backend.cloud_state.is_down = not during_the_claim

    assert backend.boot("member") is NO_STORE and not backend.claimed
    assert isinstance(backend.boot("alone"), Placed)


PAIR = {
    "older": {"host": "r3-h1", "group": None},
    "newer": {
        "host": "r4-h1",
        "group": None,
        "hints": f"rack:different_from={id_of('older')}",
    },
}


@pytest.mark.parametrize(("mover", "racer"), [("older", "newer"), ("newer", "older")])
def test_two_servers_that_must_differ_do_not_race_into_one_rack(mover, racer):
    def follow(backend, hosts, requests):
        backend.put(racer, host=PAIR[racer]["host"], destination=hosts[0])

    backend = backend_for(PAIR, follow)

    assert isinstance(move(backend, mover), Placed)
    assert (backend.undone, backend.claimed) == (["r1-h1"], ["r2-h1"])


def test_a_move_waits_for_the_build_of_a_server_that_names_it():
    backend = backend_for(PAIR)
    backend.put("newer", host="r4-h1", is_building=True, alternates=None)

    assert move(backend, "older") == Deferred(frozenset([id_of("newer")]))


@pytest.mark.parametrize(
    ("name", "may_wait", "waits"),
    [("a", True, True), ("a", False, False), ("b", True, False)],
)
def test_a_partition_takes_no_new_rack_for_hosts_that_will_soon_be_free(
    name, may_wait, waits
):
    servers = {
        "old": {"hints": "rack=partition partition=a"},
        "new": {"hints": f"partition={name}"},
    }
    backend = backend_for(servers, policy="anti-affinity")
    backend.put("old", host="r1-h1", is_building=True, alternates=("r1-h2", "r1-h3"))

    outcome = backend.boot("new", may_wait=may_wait)

    assert isinstance(outcome, Deferred if waits else Placed)


def test_a_resize_does_not_rename_a_partition_that_is_not_on_record():
    servers = {
        "a": {"host": "r1-h1", "flavor": "rack=partition partition=a"},
        "b": {"host": "r2-h1", "flavor": "rack=partition partition=b"},
    }
    backend = backend_for(servers, only=["r1", "r2"])
    request = backend.cloud_state.request([backend.cloud.servers["a"]], Operation.MOVE)
    request.hints = hints.of_server({}, ours("partition=b"), LEVELS)

    (cycle := SchedulingCycle([request], backend)).run()

    assert cycle.builder.groups[id_of("g")].to_record()[id_of("a")] == "a"
    assert backend.claimed == ["r1-h2"]


def test_a_refused_boot_that_names_its_partition_is_not_dealt_again(monkeypatch):
    servers = {
        rack: {"host": f"{rack}-h1", "hints": f"rack=partition partition={rack}"}
        for rack in ("r1", "r2", "r3", "r4")
    }
    backend = backend_for({**servers, "new": {"hints": "partition=x"}})
    deals, deal = [], GroupState.partitions
    monkeypatch.setattr(
        GroupState, "partitions", lambda *args: deals.append(args) or deal(*args)
    )

    assert "holistic:rack=partition" in backend.boot("new").reason
    assert not any(args[1:] for args in deals)
