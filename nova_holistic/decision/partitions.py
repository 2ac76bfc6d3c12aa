"""Which partition each member of a group is in, for one reading of the group."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from nova_holistic.decision.locations import ServerState
from nova_holistic.decision.ports import CloudState
from nova_holistic.model import partitions, rules

if TYPE_CHECKING:
    from nova_holistic.decision.groups import GroupState


class GroupPartitions:
    """A partition that is on record comes first, then one that the server names.

    The other members are dealt: the existing ones by where they are, then the new ones.
    """

    def __init__(self, state: CloudState, group: str, members: "GroupState") -> None:
        """The group must have a ``partition`` rule."""
        merged = members.merged
        joining = [each for each in members.requests if each not in merged.rejected]
        # This is read after the members' places. A decision records a partition before
        # it claims, so every member that has a place is then seen with its partition.
        self._recorded = state.partitions(group)
        self._count = rules.partition_count(merged.rules)

        boots = [each.servers for each in joining if each.is_boot]
        boots += ([uuid] for uuid in members.waiting())
        # Oldest first, so that workers that race deal them alike, and evenly.
        boots.sort(key=lambda servers: members.serial(servers[0]))
        new = [server for servers in boots for server in servers]
        self._new = frozenset(new)
        hosts = {
            uuid: server.destination or server.host
            for uuid, server in members.others.items()
            if server.state is not ServerState.WAITING
        }
        hosts |= {each.servers[0]: each.source for each in joining if not each.is_boot}

        stored = {uuid: spec.hints.partition for uuid, spec in members.specs.items()}
        asked = {s: each.hints.partition for each in joining for s in each.servers}
        # A resize asks with the new flavor, which must not change the partition.
        names = (self._recorded, stored, asked)
        known = {
            uuid: name
            for uuid in (*hosts, *new)
            if (name := next(filter(None, (each.get(uuid) for each in names)), None))
        }
        level = rules.partition_levels(merged.rules)[0]
        domains = {
            uuid: state.host(host).domain(level) if host else None
            for uuid, host in hosts.items()
        }
        self._fixed = known | partitions.deal_in_place(known, domains, self._count)
        #: The new servers that have no partition yet, oldest first.
        self.to_deal = [uuid for uuid in new if uuid not in known]

    def by_server(self, turn: int = 0) -> Mapping[str, str]:
        """Each ``turn`` breaks the ties for the new servers in another way."""
        if not (self._count and self.to_deal):
            return self._fixed
        taken = self._fixed.values()
        names = partitions.deal(taken, len(self.to_deal), self._count, turn)
        return self._fixed | dict(zip(self.to_deal, names, strict=True))

    def unrecorded(self) -> dict[str, bool]:
        """As ``Group.unrecorded``."""
        return {
            uuid: uuid not in self._new
            for uuid, name in self.by_server().items()
            if uuid not in self._recorded and name != partitions.UNNAMED
        }
