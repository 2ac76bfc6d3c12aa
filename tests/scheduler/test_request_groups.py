"""Servers whose ports ask for the same, under request group ids of their own."""

import contextlib
import json
import uuid
from types import SimpleNamespace
from unittest import mock

import pytest
from nova import objects

from nova_holistic.decision.locations import ServerLocation, ServerState
from nova_holistic.model.hosts import Host
from nova_holistic.model.networks import Nic
from nova_holistic.model.problem import Option
from nova_holistic.model.settings import DEFAULTS
from nova_holistic.patterns.pattern import QosRule
from nova_holistic.scheduler.bandwidth import arrivals, qos, request_groups
from nova_holistic.scheduler.candidates.filtered_hosts import FilteredHosts
from nova_holistic.scheduler.patterns import swapping
from nova_holistic.scheduler.placement.query import Query
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.store.database import Database

objects.register_all()

EGRESS = "NET_BW_EGR_KILOBIT_PER_SEC"
NETWORK = str(uuid.uuid4())


def boot(*amounts, resource_class=EGRESS, trait="CUSTOM_PHYSNET_A", nics=()):
    """A member's boot, with a new port for each amount."""
    groups = [
        objects.RequestGroup(
            requester_id=str(uuid.uuid4()),
            resources={resource_class: amount},
            required_traits={trait},
        )
        for amount in amounts
    ]
    ports = [
        objects.NetworkRequest(network_id=NETWORK, port_id=str(uuid.uuid4()))
        for _ in amounts
    ]
    spec = objects.RequestSpec(
        project_id="p",
        flavor=objects.Flavor(flavorid="f"),
        instance_group=objects.InstanceGroup(uuid=NETWORK, members=[]),
        requested_networks=objects.NetworkRequestList(objects=ports),
        requested_resources=groups,
        request_level_params=objects.RequestLevelParams(
            same_subtree=[[each.requester_id] for each in groups]
        ),
    )
    return NovaRequest.of(mock.Mock(), spec, [str(uuid.uuid4())], DEFAULTS, nics=nics)


def allocation_request(request):
    """With each port on a bridge of its own."""
    groups = {f"br{n}": g for n, g in enumerate(request.spec.requested_resources)}
    return {
        "allocations": {"root": {"resources": {"VCPU": 1}}}
        | {bridge: {"resources": g.resources} for bridge, g in groups.items()},
        "mappings": {"": ["root"]} | {g.requester_id: [b] for b, g in groups.items()},
    }


def test_boots_are_alike_if_their_ports_ask_for_the_same():
    others = [
        boot(10),
        boot(20, 10),
        boot(10, 20, trait="CUSTOM_PHYSNET_B"),
        boot(10, 20, nics=(Nic(NETWORK, frozenset(["subnet"]), False),)),
    ]

    assert boot(10, 20).likeness == boot(10, 20).likeness
    assert len({each.likeness for each in [boot(10, 20), *others]}) == 5


def test_each_member_of_a_kind_is_told_the_providers_of_its_own_ports():
    first, second = boot(10, 20), boot(10, 20)
    filtered = FilteredHosts(mock.MagicMock(), first.spec, first.servers, None)
    option = Option(Host("h", "root"), {})
    filtered.allocations[option] = allocation_request(first)
    filtered.states[option.host] = SimpleNamespace(
        uuid=NETWORK,
        host="h",
        nodename="h",
        cell_uuid=NETWORK,
        limits={},
        aggregates=[],
    )

    for request in (first, second):
        selection = filtered.selection(option, request.spec)
        assert json.loads(selection.allocation_request) == allocation_request(request)


def test_a_planned_port_needs_the_traits_that_neutron_reports():
    rules = [
        QosRule("minimum_packet_rate", "any", 5),
        QosRule("minimum_bandwidth", "egress", 10),
    ]

    found = qos.resource_request(rules, "direct-physical", qos.network_trait("rack-1"))

    vnic = "CUSTOM_VNIC_TYPE_DIRECT_PHYSICAL"
    assert [(g["resources"], g["required"]) for g in found["request_groups"]] == [
        ({EGRESS: 10}, ["CUSTOM_PHYSNET_RACK_1", vnic]),
        ({"NET_PACKET_RATE_KILOPACKET_PER_SEC": 5}, [vnic]),
    ]


def held_room(planned, request, traits=("CUSTOM_PHYSNET_A",)):
    groups = request_groups.of(planned.spec)
    terms = {
        "node": "root",
        "flavor": "f",
        "request": allocation_request(planned),
        "request_groups": [[each.requester_id, each.resources] for each in groups],
    }
    asked = (p for g in request.spec.requested_resources for p in g.to_queryparams())
    request.queries = [Query((("resources", "VCPU:1"), *asked))]
    placement = mock.MagicMock()
    placement.labels.return_value.names = frozenset(traits)
    return swapping.held_room(placement, request, SimpleNamespace(id="h", terms=terms))


@pytest.mark.parametrize("resource_class", [EGRESS, "CUSTOM_PCI_8086_1528"])
def test_a_hold_is_mapped_to_the_ports_or_devices_of_its_boot(resource_class):
    planned, real = (boot(10, 20, resource_class=resource_class) for _ in range(2))

    room = held_room(planned, real)

    assert room.candidates.by_provider == {"root": [allocation_request(real)]}


@pytest.mark.parametrize(
    ("amounts", "trait"),
    [((20, 10), "A"), ((30,), "A"), ((), "A"), ((10, 20), "B")],
)
def test_a_hold_does_not_serve_other_ports(amounts, trait):
    real = boot(*amounts, trait=f"CUSTOM_PHYSNET_{trait}")

    assert held_room(boot(10, 20), real) is None


@pytest.mark.slow
def test_another_worker_sees_a_members_ports_until_it_is_answered(tmp_path):
    worker = mock.MagicMock(store=Database.at(f"sqlite:///{tmp_path}/store"))
    request, stored = boot(10, 20), boot().spec

    with arrivals.announced(worker, mock.MagicMock(), request):
        (record,) = arrivals.read(worker.store, request.servers).values()
    arrivals.restore(stored, record)

    seen = NovaRequest.of(None, stored, request.servers, DEFAULTS, nics=())
    assert request_groups.requesters(stored) == request_groups.requesters(request.spec)
    assert seen.likeness == record.likeness == request.likeness
    assert not arrivals.read(worker.store, request.servers)


@pytest.mark.slow
def test_a_boot_waits_for_a_member_that_is_on_its_way(tmp_path, monkeypatch):
    worker = mock.MagicMock(store=Database.at(f"sqlite:///{tmp_path}/store"))
    waiting = ServerLocation(ServerState.WAITING, "p")
    worker.locator().locate = lambda servers: dict.fromkeys(servers, waiting)
    first, late = boot(10), boot(20)
    first.spec.instance_group.members = [*first.servers, *late.servers]

    with contextlib.ExitStack() as stack:
        arrival = arrivals.announced(worker, mock.MagicMock(), late)
        clock = mock.Mock(monotonic=lambda: 0)
        clock.sleep.side_effect = lambda _: stack.enter_context(arrival)
        monkeypatch.setattr(arrivals, "time", clock)

        with arrivals.announced(worker, mock.MagicMock(), first):
            assert arrivals.read(worker.store, late.servers)
