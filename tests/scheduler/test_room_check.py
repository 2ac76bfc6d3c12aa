"""What Placement's answers prove about pools, in a cloud whose hosts have no disk."""

from types import SimpleNamespace

import pytest

from nova_holistic.model.hosts import Inventory
from nova_holistic.scheduler.candidates.room_check import RoomCheck
from nova_holistic.scheduler.index.host_index import HostIndex
from nova_holistic.scheduler.index.labels import NodeAggregates
from nova_holistic.scheduler.placement.client import (
    ProviderInventory,
    ProviderLabels,
    ProviderVersion,
)
from nova_holistic.scheduler.placement.query import Query
from tests.scheduler.test_index_table import node

HOSTS = SimpleNamespace(
    aggregates_version=0, host_aggregates_map={}, aggs_by_id={}, cells={}
)
NODES = [
    node(uuid=f"n{n}", host=f"h{n}", local_gb=0, free_disk_gb=0) for n in range(40)
]


class Placement:
    """Each pool has 250 GB. No provider's generation ever changes."""

    def __init__(self, pools, others_with_disk=()):
        self.pools, self._others = pools, others_with_disk
        self.aggregate = "old"

    def providers(self, context, filters):
        others = self._others if filters.startswith("resources") else ()
        return {uuid: ProviderVersion(uuid, 1) for uuid in (*self.pools, *others)}

    def members(self, context, scope):
        return {each.uuid: ProviderVersion(each.uuid, 1) for each in NODES}

    def inventories(self, context, provider):
        return {"DISK_GB": ProviderInventory(Inventory(250), range(1, 251), 250)}

    inventories_in_use = inventories

    def labels(self, context, provider, kind):
        name = "MISC_SHARES_VIA_AGGREGATE" if kind == "traits" else self.aggregate
        return ProviderLabels(frozenset([name]), 1)


def index_of(placement):
    index = HostIndex(HOSTS, lambda: placement, None)
    table = index.labels.table.extended(NODES)
    table.write(0, NODES)
    index.labels = NodeAggregates(table, HOSTS)
    return index


@pytest.mark.parametrize(("new_nodes", "fits_three"), [([], False), (["new"], True)])
def test_a_pool_is_no_limit_if_a_node_that_the_index_lacks_has_disk(
    new_nodes, fits_three
):
    placement = Placement(["pool"], new_nodes)
    index = index_of(placement)
    check = RoomCheck(index, placement, None, [Query.parse("resources=DISK_GB:100")])

    check.ceilings(index.labels, index.labels.table.cells == 0, lambda _: False)

    assert (check.most >= 3) == fits_three


@pytest.mark.parametrize(("required", "has_room"), [("old", True), ("zone", False)])
def test_a_pool_gives_room_only_if_it_is_in_the_required_aggregate(required, has_room):
    placement = Placement(["pool"])
    index = index_of(placement)
    query = Query.parse(f"resources=DISK_GB:100&member_of={required}")
    check = RoomCheck(index, placement, None, [query])

    found = check.ceilings(index.labels, index.labels.table.cells == 0, lambda _: False)

    assert found.any() == has_room


def test_the_aggregates_of_many_pools_are_read_again_for_use_and_at_each_refresh():
    placement = Placement([f"pool{n}" for n in range(40)])
    index = index_of(placement)
    index.sharing.refresh(None, index.labels)

    placement.aggregate = "new"
    assert index.sharing.at_generation(None, "pool0", 1).aggregates == {"new"}

    index.sharing.expire()
    index.sharing.refresh(None, index.labels)
    assert index.sharing.aggregates_of(placement.pools) == {"new"}
