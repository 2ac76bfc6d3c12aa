"""What the cycle does when its ports report races, unfinished builds and outages."""

import contextlib
import dataclasses

import pytest

from nova_holistic.decision.cycle import BUSY, SchedulingCycle
from nova_holistic.decision.locations import ServerLocation, ServerState
from nova_holistic.decision.outcome import (
    INTERNAL_ERROR,
    STILL_BUILDING,
    Deferred,
    Placed,
)
from nova_holistic.decision.ports import (
    Backend,
    CannotReserve,
    HostFull,
    Ports,
    Reservation,
)
from nova_holistic.decision.request import Operation
from nova_holistic.snapshot.candidates import ShortlistedHosts
from nova_holistic.snapshot.cloud_state import SnapshotCloudState
from tests.decision.clouds import SmallCloud, id_of


class Outage(Exception):
    pass


class BusyCloudState(SnapshotCloudState):
    """Some servers are not where the file has them."""

    def __init__(self, state):
        super().__init__(state)
        self.locations = {}

    def locate(self, servers):
        found = super().locate(servers)
        return {key: self.locations.get(key, each) for key, each in found.items()}


class FakeBackend(Backend):
    """It is its own Reserver. ``events`` has what happens during each claim."""

    outages = (Outage,)
    candidates = ShortlistedHosts

    def __init__(self, cloud, events=(), retries=3):
        scheduler = cloud.scheduler()
        super().__init__(scheduler.settings, scheduler.solver)
        self.cloud, self.state = cloud, scheduler.state
        self.cloud_state = BusyCloudState(self.state)
        self.events, self.retries = list(events), retries
        self.readings = 0
        #: The hosts of the claims that stand, and of those that were given back.
        self.claimed, self.undone = [], []

    def ports(self, requests, record):
        self.readings += 1
        return Ports(
            self.cloud_state, self.candidates(self.state, Operation.BOOT), self
        )

    def back_off(self):
        self.retries -= 1
        return self.retries >= 0

    @contextlib.contextmanager
    def reserve(self, requests, plan, problem):
        hosts = [option.host.name for option in plan.options]
        if self.events:
            self.events.pop(0)(self, hosts, list(requests))
        try:
            yield Reservation(plan, afterwards=problem)
        except Exception:
            self.undone += hosts
            raise
        self.claimed += hosts

    def put(self, name, state=ServerState.PLACED, **fields):
        self.cloud_state.locations[id_of(name)] = ServerLocation(
            state, "demo", **fields
        )

    def boot(self, *names, may_wait=True):
        requests = [
            self.cloud_state.request([self.cloud.servers[name]], Operation.BOOT)
            for name in names
        ]
        for request in requests:
            request.may_wait = may_wait
        self.cycle = SchedulingCycle(requests, self)
        self.cycle.run()
        outcomes = [request.outcome for request in requests]
        return outcomes if names[1:] else outcomes[0]


def two_members(rule="rack=anti-affinity", **setup):
    return SmallCloud(
        servers={"other": {"hints": rule}, "new": {"hints": rule}}, **setup
    )


def racer_takes_the_rack(backend, hosts, requests):
    backend.put("other", host=hosts[0], is_tentative=True)


def raising(error):
    def event(backend, hosts, requests):
        raise error

    return event


def test_a_claim_that_loses_a_race_is_undone_and_decided_again():
    backend = FakeBackend(two_members(), [racer_takes_the_rack])

    assert isinstance(backend.boot("new"), Placed)
    assert (backend.undone, backend.claimed) == (["r1-h1"], ["r2-h1"])
    assert backend.cycle.record.conflicts == 1


def test_a_race_that_breaks_no_rule_undoes_nothing():
    backend = FakeBackend(two_members("rack:max_servers=2"), [racer_takes_the_rack])

    assert isinstance(backend.boot("new"), Placed)
    assert (backend.undone, backend.claimed) == ([], ["r1-h1"])


def test_a_request_that_loses_every_race_is_told_to_try_again():
    backend = FakeBackend(two_members(), [racer_takes_the_rack] * 9, retries=2)

    assert backend.boot("new") == BUSY
    assert (len(backend.undone), backend.claimed) == (3, [])


def test_a_racer_whose_rule_clashes_wins_if_it_is_older():
    servers = {"other": {"hints": "rack=affinity"}, "new": {"hints": "rack=spread"}}
    backend = FakeBackend(SmallCloud(servers=servers), [racer_takes_the_rack])

    assert "differs from the group's" in backend.boot("new").reason
    assert (backend.undone, backend.claimed) == (["r1-h1"], [])


def test_a_race_past_the_projects_rack_limit_is_undone():
    cloud = two_members("", policy=None, scheduler={"max_racks_per_project": 1})
    backend = FakeBackend(cloud, [lambda b, *_: b.put("other", host="r3-h1")])

    backend.boot("new")

    assert (backend.undone, backend.claimed) == (["r1-h1"], ["r3-h1"])


def fills_the_host(backend, hosts, requests):
    inventory = backend.state.inventory
    inventory.used("VCPU")[inventory.row_of[hosts[0]]] = 16
    raise HostFull


def test_a_full_host_makes_the_cycle_read_the_cloud_again():
    backend = FakeBackend(two_members(), [fills_the_host])

    backend.boot("new")

    assert (backend.claimed, backend.readings) == (["r1-h2"], 2)


def test_a_source_that_can_drop_a_full_host_saves_the_second_reading():
    class Dropping(ShortlistedHosts):
        full = ()

        def exclude(self, plan):
            self.full = plan.options
            return True

        def offer(self, kind, competitors):
            kind = super().offer(kind, competitors)
            options = tuple(each for each in kind.options if each not in self.full)
            return dataclasses.replace(kind, options=options)

    backend = FakeBackend(two_members(), [raising(HostFull())], retries=0)
    backend.candidates = Dropping

    backend.boot("new")

    assert (backend.claimed, backend.readings) == (["r1-h2"], 1)


def test_a_request_that_cannot_be_reserved_does_not_sink_its_batch():
    def deleted(backend, hosts, requests):
        raise CannotReserve(requests[:1], "It was deleted.")

    backend = FakeBackend(two_members(), [deleted])

    first, second = backend.boot("other", "new")

    assert (first.reason, first.detail) == (INTERNAL_ERROR, "It was deleted.")
    assert isinstance(second, Placed) and len(backend.claimed) == 1


def test_a_filter_that_fails_for_one_request_does_not_sink_its_batch():
    class Choking(ShortlistedHosts):
        def add(self, key, request, servers):
            if key == id_of("other"):
                raise ValueError("not JSON")
            return super().add(key, request, servers)

    backend = FakeBackend(SmallCloud(servers={"other": {"vcpus": 2}, "new": {}}))
    backend.candidates = Choking

    first, second = backend.boot("other", "new")

    assert first.reason == INTERNAL_ERROR and isinstance(second, Placed)


@pytest.mark.parametrize(("outages", "claims"), [(3, 1), (4, 0)])
def test_an_outage_is_retried_until_the_backend_gives_up(outages, claims):
    backend = FakeBackend(two_members(), [raising(Outage())] * outages, retries=3)

    outcome = backend.boot("new")

    assert len(backend.claimed) == claims
    assert isinstance(outcome, Placed) if claims else outcome.reason == INTERNAL_ERROR


def test_a_backend_may_offer_more_before_a_refusal():
    class FallingBack(FakeBackend):
        def fall_back(self):
            self.state.inventory.is_open[:] = True
            return self.readings == 1

    backend = FallingBack(two_members(only=["nothing"]))

    assert isinstance(backend.boot("new"), Placed) and backend.readings == 2


def building(backend, *alternates):
    backend.put("other", host="r1-h1", is_building=True, alternates=alternates or None)
    return backend


def test_a_boot_waits_for_a_build_that_may_go_to_any_host():
    backend = building(FakeBackend(two_members()))

    assert backend.boot("new") == Deferred(frozenset([id_of("other")]))
    assert backend.boot("new", may_wait=False).reason == STILL_BUILDING
    assert not backend.claimed


def test_a_soft_rule_waits_for_no_build():
    backend = building(FakeBackend(two_members("rack=soft-spread")))

    assert isinstance(backend.boot("new"), Placed)


def test_a_boot_keeps_clear_of_a_builds_alternates():
    backend = building(FakeBackend(two_members()), "r2-h1", "r3-h1")

    backend.boot("new")

    assert backend.claimed == ["r4-h1"]


def test_a_boot_waits_rather_than_fail_for_a_builds_alternates():
    backend = building(FakeBackend(two_members(only=["r1", "r2"])), "r2-h1")

    assert backend.boot("new") == Deferred(frozenset([id_of("other")]))


def test_same_as_waits_for_its_target_to_be_scheduled():
    servers = {"other": {}, "new": {"hints": f"rack:same_as={id_of('other')}"}}
    backend = FakeBackend(SmallCloud(policy=None, servers=servers))
    backend.put("other", ServerState.WAITING)

    assert backend.boot("new") == Deferred(frozenset([id_of("other")]))


def test_a_member_in_mid_move_holds_both_racks():
    backend = FakeBackend(two_members())
    backend.put("other", host="r1-h1", destination="r2-h1")

    backend.boot("new")

    assert backend.claimed == ["r3-h1"]


def test_room_is_left_for_a_member_that_is_yet_to_be_scheduled():
    """The emptiest host is alone in its rack, and has room for only one of them."""
    member = {"hints": "rack=affinity", "vcpus": 12}
    cloud = SmallCloud(
        only=["r1-h1", "r2"], used={"r2": 4}, servers={"new": member, "other": member}
    )
    backend = FakeBackend(cloud)
    backend.put("other", ServerState.WAITING)

    backend.boot("new")

    assert [host[:2] for host in backend.claimed] == ["r2"]


@pytest.mark.parametrize(
    ("rule", "is_placed"), [("spread", False), ("soft-spread", True)]
)
def test_only_a_hard_rule_needs_every_members_cell_to_answer(rule, is_placed):
    backend = FakeBackend(two_members(f"rack={rule}"))
    backend.put("other", ServerState.UNKNOWN)

    outcome = backend.boot("new")

    assert bool(backend.claimed) == is_placed
    assert is_placed or "cannot be read now" in outcome.reason
