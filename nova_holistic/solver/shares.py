"""Dividing a shortlist among kinds of server that each take a host of their own.

Which kind gets which of the best hosts then makes no odds. So each need be filtered,
weighed and modelled on its own share alone.
"""

from collections.abc import Hashable, Sequence

from nova_holistic.model.groups import Group
from nova_holistic.model.rules import Mode

#: For fewer servers there is little to save.
_LEAST = 50


class Shares:
    def __init__(self, servers: int) -> None:
        self._servers = servers
        #: For each kind, the best of its shortlist, and its share of that.
        self._best: dict[Hashable, Sequence[int]] = {}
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

    def cut(self, kind: Hashable, count: int, rows: Sequence[int]) -> list[int]:
        """From a shortlist for all: a host for each of its servers, and the spares."""
        taken = {row for k, own in self._own.items() if k is not kind for row in own}
        self._best[kind] = rows[: self._servers + self._servers // 10]
        own = self._own[kind] = [row for row in rows if row not in taken][:count]
        return list(dict.fromkeys([*own, *rows[self._servers :]]))

    @property
    def are_sound(self) -> bool:
        """Whether every server got a host, and one that is among the best for all."""
        owned = {row for own in self._own.values() for row in own}
        return not self._own or (
            len(owned) == self._servers
            and all(map(owned.issubset, self._best.values()))
        )
