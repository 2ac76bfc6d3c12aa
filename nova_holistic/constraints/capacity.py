"""Placement's capacity."""

from collections.abc import Iterator

from nova_holistic.model.layout import Placement
from nova_holistic.model.plugins import Constraint, Model, Reach, Row


class Capacity(Constraint):
    """No provider gives more of a resource class than it has free.

    For each resource p: the sum of uses[o, p] * x[k, o] <= capacity[p] - used[p].
    """

    cause = None

    def reach(self) -> Reach:
        return Reach.NEIGHBOURS

    def rows(self, model: Model) -> Iterator[Row]:
        for resource, amount in model.usage().items():
            free = model.problem.inventories[resource].free
            if model.most(amount) > free:
                yield amount <= free

    def violations(self, placement: Placement) -> Iterator[str]:
        for resource, amount in placement.usage().items():
            if resource.provider in placement.problem.granted:
                continue
            free = placement.problem.inventories[resource].free
            if amount > free:
                yield f"{resource} gives {amount} with {free} free"
