"""The atomic claim against real Placement, with the mishaps that HTTP allows."""

import uuid
from types import SimpleNamespace

import pytest
from keystoneauth1.exceptions import ConnectFailure
from nova import context, objects
from nova.scheduler.client.report import SchedulerReportClient

from nova_holistic.model.hints import Hints
from nova_holistic.scheduler.placement import claims
from nova_holistic.scheduler.placement.client import OUTAGES
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state.actions import LatestMove

objects.register_all()
CONTEXT = context.RequestContext("user", "project", is_admin=True)


class Placement(SchedulerReportClient):
    """Nova's client, signed in to the sandbox instead of configured from nova.conf."""

    def __init__(self, adapter):
        self._client = SimpleNamespace(
            **{
                verb: lambda *args, verb=verb, **kwargs: getattr(adapter, verb)(
                    *args, raise_exc=False, **kwargs
                )
                for verb in ("get", "put", "post", "delete")
            }
        )


@pytest.fixture
def placement(cloud):
    return Placement(cloud.admin.placement)


def provider_of(cloud, host):
    listed = cloud.admin.placement.get(f"/resource_providers?name={host}")
    return listed.json()["resource_providers"][0]["uuid"]


@pytest.fixture
def provider(cloud):
    return provider_of(cloud, "r1-h1")


@pytest.fixture
def tickets(cloud, placement):
    spec = objects.RequestSpec(project_id="project", user_id="user")
    servers = [str(uuid.uuid4()) for _ in range(2)]
    for server in servers:
        cloud.undo.callback(placement.delete, f"/allocations/{server}")
    return [
        NovaRequest(CONTEXT, spec, [each], Hints(), True, 0, None) for each in servers
    ]


def tentatively(placement, tickets, providers, vcpus, latest_move=lambda _: None):
    request = {"allocations": {p: {"resources": {"VCPU": vcpus}} for p in providers}}
    claimer = claims.Claimer(CONTEXT, placement, latest_move)
    return claimer.tentatively({ticket: [request] for ticket in tickets}, "1.36")


def claim(placement, tickets, provider, vcpus, is_unsafe=False):
    with tentatively(placement, tickets, [provider], vcpus):
        if is_unsafe:
            raise claims.Conflict


def test_a_claim_that_does_not_fit_writes_nothing(cloud, placement, tickets, provider):
    with pytest.raises(claims.Conflict):
        claim(placement, tickets, provider, 9)

    assert not cloud.vcpus_used()


def test_a_lost_reply_leaves_no_allocation(cloud, placement, tickets, provider):
    post = placement.post

    def lose_reply(*args, **kwargs):
        assert post(*args, **kwargs).status_code == 204
        raise ConnectFailure

    placement.post = lose_reply

    with pytest.raises(ConnectFailure):
        claim(placement, tickets, provider, 1)
    assert not cloud.vcpus_used()


def test_a_vanished_provider_does_not_block_the_next_claim(
    cloud, placement, tickets, provider
):
    with pytest.raises(claims.Conflict):
        claim(placement, tickets, str(uuid.uuid4()), 1)

    claim(placement, tickets, provider, 1)

    assert cloud.vcpus_used() == {"r1-h1": 2}


def test_an_allocation_that_is_not_ours_is_left_alone(
    cloud, placement, tickets, provider
):
    claim(placement, tickets[:1], provider, 5)

    with pytest.raises(claims.AlreadyClaimed) as error:
        claim(placement, tickets, provider, 1)

    assert error.value.tickets == tickets[:1]
    assert cloud.vcpus_used() == {"r1-h1": 5}


def test_undoing_a_boot_frees_it_all(cloud, placement, tickets, provider):
    with pytest.raises(claims.Conflict):
        claim(placement, tickets, provider, 1, is_unsafe=True)

    assert not cloud.vcpus_used()


@pytest.mark.parametrize("source", [{}, {"r1-h1": 3}], ids=["migration", "evacuation"])
def test_undoing_a_move_restores_what_it_had(
    cloud, placement, tickets, provider, source
):
    if source:
        claim(placement, tickets[:1], provider, 3)
    tickets[0].is_boot = False
    destination = provider_of(cloud, "r2-h1")

    with pytest.raises(claims.Conflict):
        claim(placement, tickets[:1], destination, 3, is_unsafe=True)
    assert cloud.vcpus_used() == source

    claim(placement, tickets[:1], destination, 3)
    assert cloud.vcpus_used() == source | {"r2-h1": 3}


def claim_unanswered(placement, tickets, provider):
    """Return a call that makes the claim land, long after it was given up."""
    verb = "post" if tickets[0].is_boot else "put"
    send, delayed = getattr(placement, verb), []

    def delay(*args, **kwargs):
        setattr(placement, verb, send)
        delayed.append(lambda: send(*args, **kwargs).raise_for_status())
        raise ConnectFailure

    setattr(placement, verb, delay)
    with pytest.raises(OUTAGES):
        claim(placement, tickets, provider, 1)
    return delayed[0]


@pytest.mark.parametrize("is_boot", [True, False], ids=["boot", "move"])
@pytest.mark.parametrize("retries", [True, False], ids=["retried", "refused"])
def test_a_claim_that_lands_after_its_undo_does_not_stay(
    cloud, placement, tickets, provider, is_boot, retries
):
    tickets[0].is_boot = is_boot
    land = claim_unanswered(placement, tickets[:1], provider)
    land()
    assert cloud.vcpus_used() == {"r1-h1": 1}

    if retries:
        claim(placement, tickets[:1], provider_of(cloud, "r2-h1"), 1)
    else:
        claims.Claimer(CONTEXT, placement, None).release(tickets[:1])

    assert cloud.vcpus_used() == ({"r2-h1": 1} if retries else {})


@pytest.mark.parametrize("hands_back", ["before", "after"])
@pytest.mark.parametrize(
    ("source", "destination"),
    [(["r1-h1"], ["r1-h1"]), (["r1-h1", "r3-h1"], ["r2-h1", "r3-h1"])],
    ids=["same host", "shared provider"],
)
def test_undoing_a_move_keeps_a_source_that_the_conductor_has_handed_back(
    cloud, placement, tickets, source, destination, hands_back
):
    mover, migration = tickets
    with tentatively(
        placement, [migration], [provider_of(cloud, h) for h in source], 2
    ):
        mover.is_boot = False
    providers = [provider_of(cloud, host) for host in destination]
    move = LatestMove(1, migration.servers[0])

    def hand_back():
        assert placement.move_allocations(CONTEXT, move.migration, mover.servers[0])

    def claim_after_hand_back(*args, **kwargs):
        hand_back()
        return Placement.claim_resources(placement, *args, **kwargs)

    if hands_back == "before":
        placement.claim_resources = claim_after_hand_back
    with (
        pytest.raises(claims.Conflict),
        tentatively(placement, [mover], providers, 2, lambda _: move),
    ):
        if hands_back == "after":
            hand_back()
        raise claims.Conflict

    assert cloud.vcpus_used() == dict.fromkeys(source, 2)


def test_undoing_a_move_spares_a_later_move_to_the_same_host(
    cloud, placement, tickets, provider
):
    tickets[0].is_boot = False
    moves = [LatestMove(1, None)]

    with (
        pytest.raises(claims.Conflict),
        tentatively(placement, tickets[:1], [provider], 1, lambda _: moves[-1]),
    ):
        moves.append(LatestMove(2, None))
        raise claims.Conflict

    assert cloud.vcpus_used() == {"r1-h1": 1}
