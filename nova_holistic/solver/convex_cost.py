"""Prices that rise with each server, as linear rows, and their least total."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import pulp

from nova_holistic.model.layout import Amount, Key
from nova_holistic.model.plugins import Row

TOLERANCE = 1e-9


def solved(amount: Amount) -> int:
    """The amount's value in the solver's last answer."""
    return round(pulp.value(amount) or 0)


class ConvexCost:
    """A convex cost, as an unknown that must be above one line for each price.

    A host with room for 500 servers seldom gets five, so lines are added only for as
    many servers as solutions use. Missing lines can only understate the cost, so an
    optimum that needs none of them is the true optimum.
    """

    def __init__(
        self,
        cost: Amount,
        servers: Amount,
        price: Callable[[int], float],
        most: int,
        require: Callable[[Row], None],
    ) -> None:
        self.cost = cost
        self._servers = servers
        self._price = price
        self._most = most
        self._require = require
        self._depth = 0
        self._paid = 0.0
        self._last_price = -math.inf

    def add_lines(self, depth: int) -> None:
        """Make the cost exact for up to ``depth`` servers."""
        depth = min(depth, self._most)
        for nth in range(self._depth, depth):
            price = self._price(nth)
            if price > self._last_price + TOLERANCE:
                line = price * self._servers + (self._paid - price * nth)
                self._require(self.cost >= line)
            self._paid += price
            self._last_price = price
        self._depth = max(self._depth, depth)

    def is_underpriced(self) -> bool:
        """Whether the last solution needed a line that has not been added."""
        servers = solved(self._servers)
        return (
            servers > self._depth
            and self._price(servers - 1) > self._last_price + TOLERANCE
        )

    def extend(self) -> None:
        self.add_lines(max(2 * self._depth, solved(self._servers) + 1))


class Split(NamedTuple):
    cost: float
    #: A split has that cost exactly if each key's count is in its range.
    counts: Mapping[Any, range]


def cheapest_split(
    servers: int, room: Mapping[Key, int], price: Callable[[Key, int], float]
) -> Split | None:
    """The cheapest splits of the servers if no rule binds; None if they lack room."""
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
