"""Dividing a shortlist among kinds of server that each take a host of their own.

It then does not matter which kind gets which of the best hosts. So each kind needs to
be filtered, weighed and modelled only on its own share, which saves time.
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
_MIN_SERVERS = 50
#: The score that a server may lose on average, as a share of one weigher's range.
_TOLERANCE = 0.002


class ShortlistShares:
    def __init__(self, servers: int) -> None:
        self._servers = servers
        #: For each kind, its shortlist, its share of that, and every row's score.
        self._listed: dict[Hashable, Sequence[int]] = {}
        self._own: dict[Hashable, Sequence[int]] = {}
        self._scores: dict[Hashable, Vector] = {}

    @staticmethod
    def applies_to(group: Group, servers: int) -> bool:
        """Whether the group asks only for one host per server, and is large enough."""
        return (
            servers >= _MIN_SERVERS
            and group.policy in (Mode.ANTI_AFFINITY, Mode.SOFT_ANTI_AFFINITY)
            and group.max_per_host == 1
            and not (group.rules or group.members)
        )

    def share_of(
        self, kind: Hashable, count: int, rows: Sequence[int], score: Vector
    ) -> list[int]:
        """One kind's share of a shortlist: a host per server, and the spare hosts."""
        taken = {row for k, own in self._own.items() if k is not kind for row in own}
        self._listed[kind], self._scores[kind] = rows, score
        own = self._own[kind] = [row for row in rows if row not in taken][:count]
        return list(dict.fromkeys([*own, *rows[self._servers :]]))

    @property
    def lose_little(self) -> bool:
        """Whether, by estimated scores, dividing the list has cost almost nothing."""
        owned = {row for own in self._own.values() for row in own}
        rows = list(owned.union(*self._listed.values()))
        # Each kind's scores have a scale of their own.
        losses = (
            _loss(owned, dict(zip(rows, score[rows].tolist(), strict=True)))
            for score in self._scores.values()
        )
        return self._is_good_enough(len(owned), max(losses, default=0))

    def accepts(self, plan: Plan, alternates: int) -> bool:
        """Whether the plan uses the best hosts offered, and has all its alternates."""
        used, loss = {option.host for option in plan.options}, 0.0
        for request, assignments in plan.placed.items():
            if any(len(each.alternates) < alternates for each in assignments):
                return False
            own = {assignment.option.host for assignment in assignments}
            # Nova's scores, as in the solver. The estimates also count recent claims.
            scores = request.kind.preference.scores
            free = scores.keys() - used
            loss += _loss(own, {host: scores[host] for host in own | free})
        return self._is_good_enough(len(used), loss)

    def _is_good_enough(self, hosts: int, loss: float) -> bool:
        return hosts == self._servers and loss <= _TOLERANCE * self._servers


def _loss(chosen: Set[Key], scores: Mapping[Key, float]) -> float:
    best = heapq.nlargest(len(chosen), scores.values())
    return sum(best) - sum(scores[key] for key in chosen)
