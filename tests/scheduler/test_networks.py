"""Reading routed networks from Neutron, and counting the builds in flight."""

import contextlib
import datetime
import inspect
import threading
from dataclasses import replace
from unittest import mock

import pytest
from keystoneauth1 import exceptions
from nova import context, objects
from oslo_upgradecheck.upgradecheck import Code

from nova_holistic.decision.ports import Conflict
from nova_holistic.decision.request import Operation
from nova_holistic.model import hints
from nova_holistic.model.hosts import Host
from nova_holistic.model.networks import PLENTY, Nic
from nova_holistic.model.plan import Assignment, Method, Plan, Refusal, Verdict
from nova_holistic.model.problem import Kind, Option, Request
from nova_holistic.scheduler.backend import ClaimingBackend
from nova_holistic.scheduler.networks import nics, promises, status
from nova_holistic.scheduler.networks.client import NeutronUnavailable
from nova_holistic.scheduler.networks.state import NovaNetworks
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.rpc import endpoint
from nova_holistic.scheduler.shadow.networks import EarlierNetworks
from nova_holistic.scheduler.worker import Worker as RealWorker
from nova_holistic.store import addresses
from nova_holistic.store.database import Database
from nova_holistic.store.records import Records
from tests.scheduler.neutron import Neutron, Worker

objects.register_all()

PORT = "11111111-1111-1111-1111-111111111111"
COUNTS = "network-ip-availabilities"
LARGE = {f"s{n}-": 250 for n in range(40)}


@pytest.fixture
def store(tmp_path):
    return Database.at(f"sqlite:///{tmp_path}/store", sqlite_synchronous=False)


def spec(*networks):
    asked = [objects.NetworkRequest.from_tuple((None,) * 6) for _ in networks]
    for each, fields in zip(asked, networks, strict=True):
        for name, value in fields.items():
            setattr(each, name, value)
    listed = objects.NetworkRequestList(objects=asked)
    return objects.RequestSpec(
        instance_uuid=PORT,
        project_id="p",
        requested_networks=listed,
        flavor=objects.Flavor(extra_specs={}),
    )


def boot(server, *its_nics):
    return NovaRequest(
        servers=[server],
        operation=Operation.BOOT,
        project="p",
        hints=hints.parse({}, ()),
        context=None,
        spec=spec(),
        nics=its_nics or (Nic("net"),),
    )


class Decision:
    """One attempt for one server, taken a step at a time."""

    def __init__(self, worker, server="new", *its_nics, hold=None):
        self.worker, self.request = worker, boot(server, *its_nics)
        self.request.hold_taken = hold
        self.networks = NovaNetworks(worker, [self.request])
        self.needs = self.networks.needs(self.request)

    def room(self, segment):
        (need,) = self.networks.needs(self.request)
        return need.network.room(frozenset([segment]))

    def room_after_claim(self, segment):
        network = self.networks.after_claim(self.needs[0].network)
        return network.room(frozenset([segment]))

    def plan(self, segment=None):
        request = Request(Kind(options=(), networks=self.networks.needs(self.request)))
        if not segment:
            return Plan({}, {request: Refusal(Verdict.RULE)}, Method.MILP)
        placed = (Assignment(Option(Host(f"{segment}1"), {})),)
        return Plan({request: placed}, {}, Method.MILP)

    def claiming(self, segment):
        plan = self.plan(segment)
        self.worker.building.update(self.request.servers)
        return promises.recorded(
            self.worker.store, {self.request: next(iter(plan.placed))}, plan
        )

    def claim(self, segment):
        with self.claiming(segment):
            pass


def as_the_shadow_reads(worker, novas_host):
    request, now = boot("new"), datetime.datetime.now()
    (need,) = EarlierNetworks(worker, request, now, [novas_host]).needs(request)
    return need.network


class TestPorts:
    def test_a_cloud_with_no_routed_network_makes_no_call(self):
        neutron = Neutron()
        cache = Worker(neutron, None).networks
        with mock.patch.object(nics.nova_internals, "available_networks") as listing:
            for asked in (spec(), spec({"network_id": "x"}, {"port_id": PORT})):
                assert nics.resolve(cache, None, asked, is_boot=True) == ()
        assert not neutron.calls and not listing.called

    def test_a_plain_network_costs_one_call_until_a_segment_appears(self):
        worker = Worker(neutron := Neutron(a=1), None)
        asked = spec({"network_id": "x"}, {"network_id": "x", "port_id": PORT})
        for _ in range(3):
            assert nics.resolve(worker.networks, None, asked, is_boot=True) == ()
        assert neutron.calls == {"subnets": 1}

        worker.add_aggregate("Neutron segment id b", "b1")
        nics.resolve(worker.networks, None, asked, is_boot=True)
        assert neutron.calls == {"subnets": 2}

    @pytest.mark.parametrize(
        ("asked", "port", "found"),
        [
            ({"network_id": "net"}, {}, Nic("net")),
            ({"port_id": PORT}, {}, Nic("net")),
            (
                {"port_id": PORT},
                {"ip_allocation": "none"},
                Nic("net", frozenset(), False),
            ),
            ({"port_id": PORT}, {"segment": "b"}, Nic("net", {"subnet-b"}, False)),
            (
                {"network_id": "net", "address": "10.0.1.9"},
                {},
                Nic("net", {"subnet-b"}),
            ),
            (
                {"network_id": "net", "address": "10.0.1.200"},
                {},
                Nic("net", {"subnet-b"}, False),
            ),
            ({"port_id": PORT}, {"network": "x"}, None),
            ({"network_id": "none"}, {}, None),
        ],
    )
    def test_each_way_to_ask_for_a_port(self, asked, port, found):
        (neutron := Neutron(a=1, b=1)).add_port(id=PORT, **port)
        resolved = nics.resolve(Worker(neutron, None).networks, None, spec(asked), True)
        assert resolved == ((found,) if found else ())

    @pytest.mark.parametrize("asked", [spec(), spec({"network_id": "auto"})])
    def test_a_boot_that_names_no_network_gets_the_only_one(self, asked):
        cache = Worker(Neutron(a=1), None).networks
        user = context.RequestContext(is_admin=False)
        with mock.patch.object(nics.nova_internals, "available_networks") as listing:
            listing.return_value = ["net"]
            assert nics.resolve(cache, user, asked, is_boot=True) == (Nic("net"),)
            assert nics.resolve(cache, user, spec(), is_boot=False) == ()
            listing.return_value = ["net", "x"]
            assert nics.resolve(cache, user, asked, is_boot=True) == ()

    @pytest.mark.parametrize(("body", "ports"), [({}, None), ({"networks": []}, ())])
    def test_so_does_a_dry_run_unless_it_asks_for_none(self, body, ports):
        rehearse = inspect.unwrap(endpoint.ApiEndpoint.rehearse)
        asked = replace(boot("new"), nics=())
        with (
            mock.patch.object(endpoint.specs, "hypothetical", return_value=asked),
            mock.patch.object(endpoint.dry_run, "run"),
        ):
            rehearse(mock.Mock(), None, body, explain=False)
        # Admission looks for the ports of a request that has None.
        assert asked.nics == ports

    def test_ports_on_one_network_make_one_need(self, store):
        tied = Nic("net", frozenset(["subnet-b"]), needs_address=False)
        worker = Worker(Neutron(a=1, b=1), store)
        (need,) = Decision(worker, "s", Nic("net"), tied, Nic("net")).needs
        assert (need.addresses, need.segments) == (2, {"b"})

    def test_a_segment_whose_hosts_are_unknown_is_left_to_nova(self, store, caplog):
        worker = Worker(Neutron(a=1, b=1), store, segments=["a"])
        assert not Decision(worker, "s", Nic("net", {"subnet-b"}, False)).needs
        assert "segments of network net: b" in caplog.text
        assert "placed as stock Nova would" in caplog.text
        assert Decision(worker).needs[0].network.segments.hosts == {"a": {"a1"}}

    def test_bare_metal_is_left_to_nova(self, store):
        worker, request = Worker(Neutron(a=1), store), boot("new")
        assert NovaNetworks(worker, [request]).needs(request)
        request.spec.flavor.extra_specs["resources:MEMORY_MB"] = "0"
        assert not NovaNetworks(worker, [request]).needs(request)

    @pytest.mark.parametrize(
        ("ports", "is_left_out"),
        [
            ([Nic("net", {"subnet-a"})], True),
            ([Nic("net", {"subnet-b"})], False),
            # Neutron did not answer.
            ((), False),
        ],
    )
    def test_novas_prefilter_is_left_out_only_for_ports_that_the_cycle_has(
        self, ports, is_left_out
    ):
        worker = Worker(Neutron(a=1, b=1), None, segments=["a"])
        worker.queries = lambda context, spec: list(spec.requested_networks)
        asked = spec({"network_id": "net"})
        with mock.patch("nova_holistic.scheduler.worker.cfg"):
            seen = RealWorker.queries_for_cycle(worker, None, asked, ports)
        assert len(seen) == (0 if is_left_out else 1)


class TestStatus:
    def check(self, neutron, segments):
        aggregates = Worker(neutron, None, segments).host_manager.aggs_by_id
        return status.check(aggregates.values(), neutron)

    @pytest.mark.parametrize(("listed", "missing"), [([], "a, b"), (["a"], ": b.")])
    def test_it_warns_of_segments_that_have_no_aggregate(self, listed, missing):
        result = self.check(Neutron(a=1, b=1), listed)
        assert result.code == Code.WARNING and missing in result.details
        assert self.check(Neutron(a=1, b=1), ["a", "b"]).code == Code.SUCCESS

    def test_a_cloud_with_no_routed_network_passes(self):
        neutron = Neutron()
        assert self.check(neutron, []).code == Code.SUCCESS
        neutron.before["segments"] = mock.Mock(side_effect=exceptions.NotFound)
        assert self.check(neutron, []).code == Code.SUCCESS


class TestBuildsInFlight:
    def test_a_build_counts_once_before_and_after_its_port_is_bound(self, store):
        worker = Worker(neutron := Neutron(a=2), store)
        Decision(worker, "first").claim("a")
        assert Decision(worker).room("a") == 1
        neutron.add_port("a", "first")
        assert Decision(worker).room("a") == 1
        # Its build fails, and Nova deletes the port before it tries an alternate.
        neutron.ports.clear()
        assert Decision(worker).room("a") == 1

    def test_a_build_that_has_ended_or_a_claim_that_is_undone_frees_it(self, store):
        worker = Worker(Neutron(a=1), store)
        with pytest.raises(Conflict), Decision(worker, "undone").claiming("a"):
            assert Decision(worker).room("a") == 0
            raise Conflict
        assert Decision(worker).room("a") == 1
        Decision(worker, "failed").claim("a")
        worker.building.clear()
        assert Decision(worker).room("a") == 1

    def test_of_two_racers_the_later_sees_the_other_but_not_itself(self, store):
        one, two = (Decision(Worker(Neutron(a=1), store), name) for name in "12")
        one.claim("a")
        assert one.room_after_claim("a") == 1
        two.claim("a")
        assert two.room_after_claim("a") == 0
        assert (one.networks.contended, two.networks.contended) == (set(), {"net"})

    def test_the_loser_of_a_race_for_addresses_then_takes_turns(self):
        worker = mock.MagicMock()
        backend, lock = ClaimingBackend(worker, []), worker.locks.held.return_value

        def lose_twice(cycle):
            backend._networks = mock.Mock(contended={"net"})
            assert backend.back_off() and backend.back_off()
            assert lock.__enter__.call_count == 1 and not lock.__exit__.called

        backend._run = lose_twice
        backend.decide()
        worker.locks.held.assert_called_once_with("net", kind="network-")
        assert lock.__exit__.call_args.args[-1] is None

    def test_the_lock_is_not_held_during_a_long_search(self):
        worker = mock.MagicMock()
        backend, lock = ClaimingBackend(worker, []), worker.locks.held.return_value
        backend._networks = mock.Mock(contended={"net"})
        backend.back_off()
        # The search may have to wait for others of its project.
        worker.turns.taken.side_effect = lambda *_: contextlib.nullcontext(
            lock.__exit__.called
        )
        source = backend._candidates(mock.Mock(), [mock.MagicMock()], 1)

        with source.searching():
            assert source._take_turn()

        # The time for retries, which is up, does not start again with the lock.
        backend._attempts = iter(())
        assert not backend.back_off()
        assert lock.__enter__.call_count == 2

    def test_a_port_bound_during_the_count_causes_no_refusal(self, store):
        worker = Worker(neutron := Neutron(a=3), store)
        for server in ("first", "second"):
            Decision(worker, server).claim("a")
        neutron.add_port("a", "first")
        neutron.calls.clear()
        neutron.before[COUNTS] = lambda: (
            neutron.calls[COUNTS] == 2 and neutron.add_port("a", "second")
        )
        decision = Decision(worker)
        assert decision.room("a") == 0

        assert decision.networks.reread(decision.plan())
        assert decision.room("a") == 1
        assert not decision.networks.reread(decision.plan())

    def test_nor_does_one_on_a_segment_that_had_room_at_first(self, store):
        worker = Worker(neutron := Neutron(a=1, b=2), store)
        Decision(worker, "first").claim("a")
        Decision(worker, "second").claim("b")
        neutron.calls.clear()
        neutron.before[COUNTS] = lambda: (
            neutron.calls[COUNTS] == 2 and neutron.add_port("b", "second")
        )
        decision = Decision(worker)
        assert decision.room("b") == 0

        assert decision.networks.reread(decision.plan())
        assert decision.room("b") == 1

    def test_a_hold_counts_until_it_ends_and_once_with_its_server(self, store):
        worker, records = Worker(Neutron(a=3), store), Records(store)
        texts = dict.fromkeys(("id", "project", "user", "name"), "p")
        hold = dict.fromkeys(("id", "token", "role", "name", "host"), "hold")
        records.add(
            texts | {"expires": 0, "plan": {}, "stack": {}},
            [hold | {"pattern": "p", "nth": 0, "terms": {}}],
        )
        Decision(worker, "hold").claim("a")
        worker.building.clear()
        other, held = Decision(worker), Decision(worker, "server", hold="hold")
        assert (other.room("a"), held.room("a")) == (2, 3)

        held.claim("a")
        assert other.room_after_claim("a") == Decision(worker).room("a") == 2
        records.end_holds(["hold"])
        assert [each.consumer for each in addresses.on_network(store, "net")] == [
            "server"
        ]

    def test_only_old_rows_of_ended_builds_are_purged(self, store, monkeypatch):
        worker = Worker(Neutron(a=9), store)
        for server in ("ended", "building"):
            Decision(worker, server).claim("a")
        worker.building.remove("ended")
        promises.purge(store, worker)
        assert len(addresses.on_network(store, "net")) == 2
        monkeypatch.setattr(addresses, "_LEAST_AGE", -1)
        promises.purge(store, worker)
        assert [p.consumer for p in addresses.on_network(store, "net")] == ["building"]

    def test_the_shadow_does_not_count_the_address_that_nova_has_just_used(self, store):
        worker = Worker(neutron := Neutron(a=1, b=1), store)
        neutron.add_port("a", "new")
        neutron.add_port("b")
        assert dict(as_the_shadow_reads(worker, "a1").free) == {"a": 1, "b": 0}


class TestEarlierCounts:
    def test_a_small_network_is_counted_for_each_request(self, store):
        worker = Worker(neutron := Neutron(a=250), store)
        Decision(worker)
        neutron.sizes["a"] = 0
        assert Decision(worker).room("a") == 0

    def test_a_large_one_costs_no_call_while_the_segment_has_many_left(self, store):
        worker = Worker(neutron := Neutron(**LARGE, huge=PLENTY), store)
        Decision(worker)
        neutron.calls.clear()
        decision = Decision(worker)
        assert not decision.networks.reread(decision.plan("huge"))
        assert not neutron.calls

    @pytest.fixture
    def worker(self, store):
        """It has counted a large network, and then two ports were made."""
        worker = Worker(neutron := Neutron(**LARGE, tight=5), store)
        Decision(worker)
        neutron.add_port("tight")
        neutron.add_port("tight")
        neutron.calls.clear()
        return worker

    @pytest.mark.parametrize(("chosen", "age"), [("tight", 0), ("s0-", 25)])
    def test_a_thin_margin_needs_a_new_count(self, worker, chosen, age):
        known = worker.networks._network("net")
        known.free = known.free._replace(counted_at=known.free.counted_at - age)
        decision = Decision(worker)
        assert decision.room("tight") == 5

        assert decision.networks.reread(decision.plan(chosen))
        assert decision.room("tight") == 3
        assert not decision.networks.reread(decision.plan(chosen))
        assert worker.networks.client.calls == {COUNTS: 1}

    def test_so_does_a_refusal_if_a_segment_seems_full(self, worker):
        assert not (plenty := Decision(worker)).networks.reread(plenty.plan())
        for _ in range(3):
            worker.networks.client.add_port("tight")
        worker.networks.count("net")
        worker.networks.client.ports.clear()
        decision = Decision(worker)
        assert decision.room("tight") == 0

        assert decision.networks.reread(decision.plan())
        assert decision.room("tight") == 5
        assert not decision.networks.reread(decision.plan())

    def test_new_and_deleted_subnets_are_seen_without_a_whole_list(self, worker):
        cache, neutron = worker.networks, worker.networks.client
        listed_at = cache._network("net").subnets.listed_at
        neutron.sizes |= {"counted": 7}
        del neutron.sizes["s39-"]
        counted = cache.count("net").counted
        assert counted["counted"] == 7 and "s39-" not in counted
        neutron.sizes |= {"aggregated": 1, "named": 1}
        worker.add_aggregate("Neutron segment id aggregated", "h")
        assert cache.segment_of("net", ["subnet-named"]).keys() == {
            f"subnet-{each}" for each in neutron.sizes
        }
        assert cache.subnet_with("net", "10.0.5.9")["id"] == "subnet-s5-"
        assert cache._network("net").subnets.listed_at == listed_at

    def test_the_shadow_counts_only_if_novas_segment_seems_full(self, worker):
        neutron = worker.networks.client
        for server in ("x", "y", "new"):
            neutron.add_port("tight", server)
        worker.networks.count("net")
        neutron.calls.clear()
        as_the_shadow_reads(worker, "s0-1")
        assert not neutron.calls[COUNTS]
        assert as_the_shadow_reads(worker, "tight1").free["tight"] == 3

    def test_a_long_list_is_read_in_pages(self, store):
        worker = Worker(neutron := Neutron(**{f"s{n}-": 1 for n in range(120)}), store)
        assert len(worker.networks.segment_of("net")) == 120
        assert neutron.calls == {"subnets": 3}


class TestOutages:
    @pytest.mark.parametrize(
        "error", [exceptions.ConnectFailure, exceptions.InternalServerError]
    )
    def test_an_error_leaves_the_request_as_stock_has_it(self, error, caplog):
        neutron = Neutron(a=1)
        neutron.before["subnets"] = mock.Mock(side_effect=error)
        cache, asked = Worker(neutron, None).networks, spec({"network_id": "net"})
        assert nics.resolve(cache, None, asked, is_boot=True) == ()
        assert not nics.are_all_known(cache, [Nic("net")])
        assert "Neutron does not answer" in caplog.text

        neutron.before.clear()
        assert nics.resolve(cache, None, asked, is_boot=True) == (Nic("net"),)
        assert nics.are_all_known(cache, [Nic("net")])

    def test_without_the_availability_api_segments_still_count(self, store, caplog):
        neutron = Neutron(a=0)
        neutron.before[COUNTS] = mock.Mock(side_effect=exceptions.NotFound)
        decision = Decision(Worker(neutron, store))
        assert decision.room("a") == PLENTY
        assert not decision.needs[0].reaches("b1")
        assert "the free addresses of network net" in caplog.text

    def test_a_slow_count_does_not_cost_a_move_its_segment(self):
        neutron, answer = Neutron(timeout=0.01, a=1), threading.Event()
        neutron.before[COUNTS] = answer.wait
        neutron.add_port("a", id=PORT)
        cache = Worker(neutron, None).networks
        for why in ("No answer", "still unanswered"):
            with pytest.raises(NeutronUnavailable, match=why):
                cache.count("net")
        neutron._timeout = 60
        ports = nics.resolve(cache, None, spec({"port_id": PORT}), is_boot=False)
        answer.set()
        assert ports == (Nic("net", {"subnet-a"}, False),)

    def test_only_the_first_request_waits_for_a_neutron_that_hangs(self, caplog):
        neutron, answer = Neutron(timeout=0.01, a=1), threading.Event()
        neutron.before["subnets"] = answer.wait
        cache = Worker(neutron, None).networks
        for network in ("net", "other"):
            assert nics.resolve(cache, None, spec({"network_id": network}), True) == ()
        answer.set()
        assert "No answer in 0.01 s" in caplog.text
        assert "An earlier call is still unanswered" in caplog.text
