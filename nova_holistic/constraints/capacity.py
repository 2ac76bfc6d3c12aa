"""Placement's capacity."""

from collections import defaultdict
from collections.abc import Iterator

from nova_holistic.model.layout import Placement
from nova_holistic.model.plugins import AlternateScope, Constraint, Model, Row


class Capacity(Constraint):
    """No provider gives more of a resource class than it has free.

    For each resource p: the sum of uses[o, p] * x[k, o] <= capacity[p] - used[p].
    """

    cause = None

    def alternate_scope(self) -> AlternateScope:
        return AlternateScope.NEIGHBOURS

    def rows(self, model: Model) -> Iterator[Row]:
        users = defaultdict(list)
        for slot in model.slots:
            for resource, amount in slot.option.uses.items():
                users[resource].append((slot.servers, amount))
        # Among rows over the same slots, the tightest often implies the others.
        stated: dict[tuple[int, ...], list[tuple[int, list[int]]]] = defaultdict(list)
        frees = {r: model.problem.inventories[r].free for r in users}
        for resource in sorted(users, key=lambda r: frees[r] / max(1, users[r][0][1])):
            uses, free = users[resource], frees[resource]
            amounts = [amount for _, amount in uses]
            earlier = stated[tuple(id(servers) for servers, _ in uses)]
            if not any(_implies(*row, free, amounts) for row in earlier):
                earlier.append((free, amounts))
                used = model.total(amount * servers for servers, amount in uses)
                if model.most(used) > free:
                    yield used <= free

    def violations(self, placement: Placement) -> Iterator[str]:
        for resource, amount in placement.usage().items():
            if resource.provider in placement.problem.granted:
                continue
            free = placement.problem.inventories[resource].free
            if amount > free:
                yield f"{resource} gives {amount} with {free} free"


def _implies(free: int, uses: list[int], other_free: int, others: list[int]) -> bool:
    """Whether each slot takes at least as large a share of the first resource."""
    pairs = zip(uses, others, strict=True)
    return free > 0 and all(use * other_free >= other * free for use, other in pairs)
