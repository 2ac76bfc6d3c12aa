"""Allocation ratios that an aggregate tightens."""

import copy
import math
from collections.abc import Iterable, Iterator

from nova_holistic.model.hosts import Host, Inventory, Resource
from nova_holistic.model.layout import Amount, Layout, Placement
from nova_holistic.model.plugins import AlternateScope, Constraint, Model, Row
from nova_holistic.model.problem import Problem

PROPERTIES = {
    "VCPU": "cpu_allocation_ratio",
    "MEMORY_MB": "ram_allocation_ratio",
    "DISK_GB": "disk_allocation_ratio",
}


class Oversubscription(Constraint):
    """A host stays within the lowest ratio that its aggregates set.

    For each such resource p: the sum of uses[o, p] * x[k, o]
    <= floor(physical[p] * ratio) - used[p]. Placement's own ratio is part of
    capacity, so a property can tighten it and never loosen it.
    """

    cause = None
    #: Each resource class, ratio and capacity that has proved tighter than Placement.
    _tight: set[tuple[str, float, int]]

    def parts(self, problem: Problem) -> Iterable[Constraint]:
        part = copy.copy(self)
        part._tight = set()
        return [part]

    def allows_alternate(
        self, placement: Placement, primary: Host, alternate: Host
    ) -> bool:
        """Refuse an alternate whose aggregates tighten Placement's ratio.

        When the conductor claims an alternate, it ignores ratios set on aggregates.
        """
        problem = placement.problem
        if problem.physical is None:
            return True
        for resource in (r for o in problem.options_on[alternate] for r in o.uses):
            if (ratio := tightened_ratio(alternate, resource)) is None:
                continue
            capacity = problem.inventories[resource].capacity
            # ``physical`` costs a call, so similar hosts share one answer.
            key = (resource.resource_class, ratio, capacity)
            if key in self._tight or int(problem.physical(resource) * ratio) < capacity:
                self._tight.add(key)
                return False
        return True

    def alternate_scope(self) -> AlternateScope:
        return AlternateScope.NEIGHBOURS

    def rows(self, model: Model) -> Iterator[Row]:
        for _, amount, free in _tightened(model):
            yield amount <= free

    def violations(self, placement: Placement) -> Iterator[str]:
        for resource, amount, free in _tightened(placement):
            if amount > free:
                yield f"{resource} gives {amount} with {free} free at its ratio"


def _tightened(layout: Layout) -> Iterator[tuple[Resource, Amount, int]]:
    problem = layout.problem
    ratios = {
        resource: ratio
        for slot in layout.slots
        for resource in slot.option.uses
        if (ratio := tightened_ratio(slot.host, resource)) is not None
    }
    if not ratios or problem.physical is None:
        return
    usage = layout.usage()
    for resource, ratio in ratios.items():
        free = free_at(ratio, problem.physical(resource), problem.inventories[resource])
        yield resource, usage[resource], free


def free_at(ratio: float, physical: float, inventory: Inventory) -> int:
    return max(0, int(physical * ratio) - inventory.used)


def tightened_ratio(host: Host, resource: Resource) -> float | None:
    # Shared storage serves many hosts, so no one host's aggregate applies to it.
    if resource.provider != host.node or resource.resource_class not in PROPERTIES:
        return None
    values = host.properties.get(PROPERTIES[resource.resource_class], ())
    return min(filter(_is_ratio, map(_number, values)), default=None)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _is_ratio(number: float) -> bool:
    # As in Nova's own options, zero means unset.
    return 0 < number < math.inf
