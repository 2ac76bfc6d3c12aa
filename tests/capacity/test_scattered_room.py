"""When an explanation suggests ``rebalance --make-room``."""

from types import SimpleNamespace

import pytest

from nova_holistic.scheduler.placement.query import Query
from nova_holistic.scheduler.rpc import scattered_room


class Placement:
    """Each host has 10 VCPU, and one server. Its first letter is its zone."""

    def __init__(self, used):
        self._used = used

    def get_allocation_candidates(self, context, query):
        summaries = {
            name: {"resources": {"VCPU": {"capacity": 10, "used": used}}}
            for name, used in self._used.items()
            if used < 10 and query.admits_members([name[0]])
        }
        return [], summaries, None

    def read(self, context, path):
        used = self._used[path.split("/")[2]]
        return {"allocations": {"server": {"resources": {"VCPU": used}}}}


@pytest.mark.parametrize(
    ("used", "is_suggested"),
    [
        ({"a1": 4, "a2": 4}, True),
        ({"a1": 4, "a2": 4, "b1": 9}, True),
        # Too little in all, and then enough but with no server that can move.
        ({"a1": 7, "a2": 7}, False),
        ({"a1": 6, "a2": 6}, False),
        # The rebalancer would find the room in the other zone, and move nothing.
        ({"a1": 4, "a2": 4, "b1": 1}, False),
    ],
)
def test_for_8_vcpus_in_one_zone(used, is_suggested):
    query = Query.parse("resources=VCPU:8&member_of=a")
    worker = SimpleNamespace(queries=lambda *_: [query], placement=Placement(used))
    spec = SimpleNamespace(flavor=SimpleNamespace(name="large"))
    request = SimpleNamespace(context=None, spec=spec, servers=["new"])

    found = scattered_room.suggestions(worker, request)

    assert [each["value"] for each in found] == (["large=1"] if is_suggested else [])
