"""The atomic claim against real Placement, with the mishaps that HTTP allows."""

import uuid
from types import SimpleNamespace

import pytest
from keystoneauth1.exceptions import ConnectFailure
from nova import context, objects
from nova.scheduler.client.report import SchedulerReportClient

from nova_holistic.decision.ports import Conflict
from nova_holistic.decision.request import Operation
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
def requests(cloud, placement):
    spec = objects.RequestSpec(project_id="project", user_id="user")
    servers = [str(uuid.uuid4()) for _ in range(2)]
    for server in servers:
        cloud.undo.callback(placement.delete, f"/allocations/{server}")
    return [
        NovaRequest(
            context=CONTEXT,
            spec=spec,
            servers=[each],
            operation=Operation.BOOT,
            project="project",
            hints=Hints(),
        )
        for each in servers
    ]


def tentatively(placement, requests, providers, vcpus, latest_move=lambda _: None):
    request = {"allocations": {p: {"resources": {"VCPU": vcpus}} for p in providers}}
    claimer = claims.Claimer(CONTEXT, placement, latest_move)
    return claimer.tentatively({each: [request] for each in requests}, "1.36")


def claim(placement, requests, provider, vcpus, is_unsafe=False):
    with tentatively(placement, requests, [provider], vcpus):
        if is_unsafe:
            raise Conflict


def test_a_claim_that_does_not_fit_writes_nothing(cloud, placement, requests, provider):
    with pytest.raises(Conflict):
        claim(placement, requests, provider, 9)

    assert not cloud.vcpus_used()


def test_a_lost_reply_leaves_no_allocation(cloud, placement, requests, provider):
    post = placement.post

    def lose_reply(*args, **kwargs):
        assert post(*args, **kwargs).status_code == 204
        raise ConnectFailure

    placement.post = lose_reply

    with pytest.raises(ConnectFailure):
        claim(placement, requests, provider, 1)
    assert not cloud.vcpus_used()


def test_a_vanished_provider_does_not_block_the_next_claim(
    cloud, placement, requests, provider
):
    with pytest.raises(Conflict):
        claim(placement, requests, str(uuid.uuid4()), 1)

    claim(placement, requests, provider, 1)

    assert cloud.vcpus_used() == {"r1-h1": 2}


def test_an_allocation_that_is_not_ours_is_left_alone(
    cloud, placement, requests, provider
):
    claim(placement, requests[:1], provider, 5)

    with pytest.raises(claims.AlreadyClaimed) as error:
        claim(placement, requests, provider, 1)

    assert error.value.requests == requests[:1]
    assert cloud.vcpus_used() == {"r1-h1": 5}


def test_undoing_a_boot_frees_it_all(cloud, placement, requests, provider):
    with pytest.raises(Conflict):
        claim(placement, requests, provider, 1, is_unsafe=True)

    assert not cloud.vcpus_used()


@pytest.mark.parametrize("source", [{}, {"r1-h1": 3}], ids=["migration", "evacuation"])
def test_undoing_a_move_restores_what_it_had(
    cloud, placement, requests, provider, source
):
    if source:
        claim(placement, requests[:1], provider, 3)
    requests[0].operation = Operation.MOVE
    destination = provider_of(cloud, "r2-h1")

    with pytest.raises(Conflict):
        claim(placement, requests[:1], destination, 3, is_unsafe=True)
    assert cloud.vcpus_used() == source

    claim(placement, requests[:1], destination, 3)
    assert cloud.vcpus_used() == source | {"r2-h1": 3}


def claim_unanswered(placement, requests, provider):
    """Return a call that makes the claim land, long after it was given up."""
    verb = "post" if requests[0].is_boot else "put"
    send, delayed = getattr(placement, verb), []

    def delay(*args, **kwargs):
        setattr(placement, verb, send)
        delayed.append(lambda: send(*args, **kwargs).raise_for_status())
        raise ConnectFailure

    setattr(placement, verb, delay)
    with pytest.raises(OUTAGES):
        claim(placement, requests, provider, 1)
    return delayed[0]


@pytest.mark.parametrize("is_boot", [True, False], ids=["boot", "move"])
@pytest.mark.parametrize("retries", [True, False], ids=["retried", "refused"])
def test_a_claim_that_lands_after_its_undo_does_not_stay(
    cloud, placement, requests, provider, is_boot, retries
):
    requests[0].operation = Operation.BOOT if is_boot else Operation.MOVE
    land = claim_unanswered(placement, requests[:1], provider)
    land()
    assert cloud.vcpus_used() == {"r1-h1": 1}

    if retries:
        claim(placement, requests[:1], provider_of(cloud, "r2-h1"), 1)
    else:
        claims.undo_unanswered(requests[0])

    assert cloud.vcpus_used() == ({"r2-h1": 1} if retries else {})


@pytest.mark.parametrize("hands_back", ["before", "after"])
@pytest.mark.parametrize(
    ("source", "destination"),
    [(["r1-h1"], ["r1-h1"]), (["r1-h1", "r3-h1"], ["r2-h1", "r3-h1"])],
    ids=["same host", "shared provider"],
)
def test_undoing_a_move_keeps_a_source_that_the_conductor_has_handed_back(
    cloud, placement, requests, source, destination, hands_back
):
    mover, migration = requests
    with tentatively(
        placement, [migration], [provider_of(cloud, h) for h in source], 2
    ):
        mover.operation = Operation.MOVE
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
        pytest.raises(Conflict),
        tentatively(placement, [mover], providers, 2, lambda _: move),
    ):
        if hands_back == "after":
            hand_back()
        raise Conflict

    assert cloud.vcpus_used() == dict.fromkeys(source, 2)


def test_undoing_a_move_spares_a_later_move_to_the_same_host(
    cloud, placement, requests, provider
):
    requests[0].operation = Operation.MOVE
    moves = [LatestMove(1, None)]

    with (
        pytest.raises(Conflict),
        tentatively(placement, requests[:1], [provider], 1, lambda _: moves[-1]),
    ):
        moves.append(LatestMove(2, None))
        raise Conflict

    assert cloud.vcpus_used() == {"r1-h1": 1}
