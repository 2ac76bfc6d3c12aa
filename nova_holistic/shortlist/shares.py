"""Dividing a shortlist among kinds of server that each take a host of their own.

Which kind gets which of the best hosts then makes no odds. So each need be filtered,
weighed and modelled on its own share alone.
"""

import heapq
from collections.abc import Hashable, Mapping, Sequence, Set
from typing import TypeVar

from nova_holistic.model.groups import Group
from nova_holistic.model.plan import Plan
from nova_holistic.model.rules import Mode
from nova_holistic.shortlist.arrays import Vector

Key = TypeVar("Key")

#: For fewer servers there is little to save.
_LEAST = 50
#: What a server may lose on average, as a part of one weigher's range.
_TOLERANCE = 0.002


class Shares:
    def __init__(self, servers: int) -> None:
        self._servers = servers
        #: For each kind, its shortlist, its share of that, and every row's score.
        self._listed: dict[Hashable, Sequence[int]] = {}
        self._own: dict[Hashable, Sequence[int]] = {}
        self._scores: dict[Hashable, Vector] = {}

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
        self._listed[kind], self._scores[kind] = rows, score
        own = self._own[kind] = [row for row in rows if row not in taken][:count]
        return list(dict.fromkeys([*own, *rows[self._servers :]]))

    @property
    def are_fair(self) -> bool:
        """Whether, by the index, no kind has taken what another needed."""
        owned = {row for own in self._own.values() for row in own}
        rows = list(owned.union(*self._listed.values()))
        # Each kind's scores have a scale of their own.
        losses = (
            _loss(owned, dict(zip(rows, score[rows].tolist(), strict=True)))
            for score in self._scores.values()
        )
        return self._will_do(len(owned), max(losses, default=0))

    def vouch_for(self, plan: Plan, alternates: int) -> bool:
        """Whether the plan has the best that was offered, and all its alternates."""
        used, loss = {option.host for option in plan.options}, 0.0
        for request, assignments in plan.placed.items():
            if any(len(each.alternates) < alternates for each in assignments):
                return False
            own = {assignment.option.host for assignment in assignments}
            # Nova's scores, as the solver goes. The index also counts recent claims.
            scores = request.kind.preference.scores
            free = scores.keys() - used
            loss += _loss(own, {host: scores[host] for host in own | free})
        return self._will_do(len(used), loss)

    def _will_do(self, hosts: int, loss: float) -> bool:
        return hosts == self._servers and loss <= _TOLERANCE * self._servers


def _loss(chosen: Set[Key], scores: Mapping[Key, float]) -> float:
    best = heapq.nlargest(len(chosen), scores.values())
    return sum(best) - sum(scores[key] for key in chosen)
