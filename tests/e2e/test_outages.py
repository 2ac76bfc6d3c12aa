"""Real Placement, behind a proxy that fails for a moment."""

from types import SimpleNamespace

from nova import objects
from nova.scheduler.utils import ResourceRequest

from nova_holistic.scheduler.placement.client import PlacementClient
from tests.e2e.test_claims import CONTEXT, Placement


def ask(placement, resource_class):
    group = objects.RequestGroup(resources={resource_class: 1}, requester_id="group")
    query = ResourceRequest.from_request_groups(
        [group], objects.RequestLevelParams(), "none"
    )
    return PlacementClient(placement).get_allocation_candidates(CONTEXT, query)[0]


def test_a_proxys_503_is_not_taken_for_lack_of_room(cloud):
    placement = Placement(cloud.admin.placement)
    get = placement.get
    failures = [SimpleNamespace(status_code=503, text="Service Unavailable")] * 3
    placement.get = lambda *args, **kwargs: (
        failures.pop() if failures else get(*args, **kwargs)
    )

    assert len(ask(placement, "VCPU")) == 12


def test_a_query_that_placement_rejects_is_no_outage(cloud):
    assert ask(Placement(cloud.admin.placement), "CUSTOM_UNHEARD_OF") is None
