"""Placeholders for the members that ``holistic:size`` announces."""

import dataclasses
from collections import Counter
from collections.abc import Sequence

from nova_holistic.model import partitions
from nova_holistic.model.problem import Request, RequestRole
from nova_holistic.model.rules import partition_count


def unseen_members(requests: Sequence[Request]) -> list[Request]:
    """Placeholder requests that bring each group up to its ``holistic:size``."""
    unseen: list[Request] = []
    for request in sorted(requests, key=lambda request: request.size or 0):
        group = request.kind.group
        if group and request.size and request.role is RequestRole.REQUESTED:
            coming = sum(r.count for r in (*requests, *unseen) if r.kind.group is group)
            missing = request.size - len(group.members) - coming
            if missing > 0:
                unseen += _like(request, missing, [*requests, *unseen])
    return unseen


def _like(request: Request, servers: int, others: Sequence[Request]) -> list[Request]:
    """Placeholders for so many more servers like the request's."""
    kind, group = request.kind, request.kind.group
    if any(need.segments for need in kind.networks):
        networks = tuple(need.of_another_server() for need in kind.networks)
        kind = dataclasses.replace(kind, networks=networks)
    if not (group and kind.partitions):
        return [Request(kind, servers, RequestRole.UNSEEN)]
    if not (count := partition_count(group.rules)):
        # Each will name its own partition, which may be any.
        kind = dataclasses.replace(kind, partitions=frozenset())
        return [Request(kind, servers, RequestRole.UNSEEN)]
    taken = [each.partition for each in group.members if each.partition is not None]
    for other in (each for each in others if each.kind.group is group):
        taken += [*other.kind.partitions] * other.count
    return [
        Request(
            dataclasses.replace(kind, partitions=frozenset([name])),
            dealt,
            RequestRole.UNSEEN,
        )
        for name, dealt in Counter(partitions.deal(taken, servers, count)).items()
    ]
