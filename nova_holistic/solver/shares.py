"""Dividing a shortlist among kinds of server that each take a host of their own.

Which kind gets which of the best hosts then makes no odds. So each need be filtered,
weighed and modelled on its own share alone.
"""

import heapq
from collections import ChainMap
from collections.abc import Hashable, Sequence, Set

from nova_holistic.model.columns import Vector
from nova_holistic.model.groups import Group
from nova_holistic.model.rules import Mode

#: For fewer servers there is little to save.
_LEAST = 50
#: What a server may lose on average, as a part of one weigher's range.
_TOLERANCE = 0.002


class Shares:
    def __init__(self, servers: int) -> None:
        self._servers = servers
        #: For each kind, its shortlist with the scores, and its share of that.
        self._listed: dict[Hashable, dict[int, float]] = {}
        self._own: dict[Hashable, Sequence[int]] = {}

    @staticmethod
    def suit(group: Group, servers: int) -> bool:
        """Whether a host each is all that the group asks."""
        return (
            servers >= _LEAST
            and group.policy in (Mode.ANTI_AFFINITY, Mode.SOFT_ANTI_AFFINITY)
            and group.max_per_host == 1
            and not (group.rules or group.members)
        )

    def cut(
        self, kind: Hashable, count: int, rows: Sequence[int], score: Vector
    ) -> list[int]:
        """From a shortlist for all: a host for each of its servers, and the spares."""
        taken = {row for k, own in self._own.items() if k is not kind for row in own}
        self._listed[kind] = dict(zip(rows, score[rows].tolist(), strict=True))
        own = self._own[kind] = [row for row in rows if row not in taken][:count]
        return list(dict.fromkeys([*own, *rows[self._servers :]]))

    @property
    def owned(self) -> set[int]:
        return {row for own in self._own.values() for row in own}

    def vouch_for(self, rows: Set[int]) -> bool:
        """Whether these are a host each, and about as good as whole lists give."""
        scores = ChainMap(*self._listed.values())
        best = sum(heapq.nlargest(self._servers, scores.values()))
        loss = best - sum(scores[row] for row in rows)
        return len(rows) == self._servers and loss <= _TOLERANCE * self._servers
