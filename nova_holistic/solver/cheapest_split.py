"""The cheapest way to split servers among keys with rising prices, if no rule binds."""

import heapq
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from nova_holistic.model.layout import Key
from nova_holistic.solver.convex_cost import TOLERANCE


class Split(NamedTuple):
    cost: float
    #: A split has that cost exactly if each key's count is in its range.
    counts: Mapping[Any, range]


def cheapest_split(
    servers: int, room: Mapping[Key, int], price: Callable[[Key, int], float]
) -> Split | None:
    """The cheapest ways to share out the servers. None if there is too little room."""
    if not 0 < servers <= sum(room.values()):
        return None

    def prices(key: Key) -> Iterator[float]:
        return map(price, itertools.repeat(key), range(room[key]))

    cheapest = list(itertools.islice(heapq.merge(*map(prices, room)), servers))
    highest, counts = cheapest[-1], {}
    for key in room:
        paid = list(
            itertools.takewhile(lambda p: p <= highest + TOLERANCE, prices(key))
        )
        certain = sum(each < highest - TOLERANCE for each in paid)
        counts[key] = range(certain, len(paid) + 1)
    return Split(sum(cheapest), counts)
