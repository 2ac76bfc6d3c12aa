"""The least that rising prices can add up to, if nothing else stands in the way."""

import heapq
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from nova_holistic.model.layout import Key
from nova_holistic.solver.ladder import TOLERANCE


class Levelled(NamedTuple):
    cost: float
    #: Any counts from these that add up have that cost, and no others do.
    counts: Mapping[Any, range]


def level(
    servers: int, room: Mapping[Key, int], price: Callable[[Key, int], float]
) -> Levelled | None:
    """The cheapest ways to share out the servers. None if there is too little room."""
    if not 0 < servers <= sum(room.values()):
        return None

    def prices(key: Key) -> Iterator[float]:
        return map(price, itertools.repeat(key), range(room[key]))

    cheapest = list(itertools.islice(heapq.merge(*map(prices, room)), servers))
    dearest, counts = cheapest[-1], {}
    for key in room:
        paid = list(
            itertools.takewhile(lambda p: p <= dearest + TOLERANCE, prices(key))
        )
        certain = sum(each < dearest - TOLERANCE for each in paid)
        counts[key] = range(certain, len(paid) + 1)
    return Levelled(sum(cheapest), counts)
