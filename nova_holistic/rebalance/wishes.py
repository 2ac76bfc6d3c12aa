"""A group's soft rules, and how far each is from being met."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nova_holistic.model.groups import Group, Wish
from nova_holistic.model.hosts import HOST
from nova_holistic.model.layout import Amount
from nova_holistic.model.rules import Mode, partition_levels
from nova_holistic.rebalance.group_rules import Arithmetic, Counts
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.state import SnapshotState


@dataclass(eq=False)
class GroupWish:
    #: The name of the group.
    subject: str
    level: str
    separates: bool
    servers: Sequence[Server]
    #: 0 for the group's strongest wish.
    rank: int
    #: False for the wish for few domains that comes with ``partition``. It is there to
    #: leave domains for later partitions, which is no reason to move a server.
    is_goal: bool = True

    @property
    def name(self) -> str:
        mode = Mode.SOFT_ANTI_AFFINITY if self.separates else Mode.SOFT_AFFINITY
        return f"{mode} by {self.level}"

    def excess(self, counts: Counts, do: Arithmetic) -> Amount:
        """The pairs of members that share a domain; or, for affinity, its domains.

        The pairs rank placements as the scheduler's sum of squares does.
        """
        held = counts(self.servers, self.level).values()
        if not self.separates:
            return do.total(map(do.is_positive, held))
        return do.total(pairs for each in held for pairs in self._pairs(each, do))

    def _pairs(self, members: Amount, do: Arithmetic) -> Iterator[Amount]:
        """n (n - 1) / 2 is the sum of max(0, n - j), for each j from 1 on."""
        for earlier in range(1, len(self.servers)):
            part = do.positive_part(members - earlier)
            if isinstance(part, int) and not part:
                return
            yield part


def of_group(state: SnapshotState, key: str, group: Group) -> list[GroupWish]:
    members = [each for each in state.members[key] if each.host]
    wishes = group.wishes(state.levels) if len(members) > 1 else []
    implied = {Wish(level, False) for level in partition_levels(group.rules)}
    if group.policy is Mode.SOFT_AFFINITY:
        implied.discard(Wish(HOST, False))
    return [
        GroupWish(state.groups[key].name, *wish, members, rank, wish not in implied)
        for rank, wish in enumerate(wishes)
    ]
