"""Nova's own server group policies."""

from collections.abc import Iterator

from nova_holistic.constraints.limits import Limit, MaxDomains, MaxServers
from nova_holistic.model.groups import Group, Occupancy
from nova_holistic.model.hosts import HOST
from nova_holistic.model.plan import Cause
from nova_holistic.model.plugins import Constraint, ConstraintFamily
from nova_holistic.model.problem import Kind, Problem
from nova_holistic.model.rules import Mode

_AFFINITY = Cause(
    "the group's affinity policy",
    "Try fewer or smaller servers, or a soft-affinity group.",
)
_ANTI_AFFINITY = Cause(
    "the group's anti-affinity policy",
    "Try fewer servers, a soft-anti-affinity group or a higher max_server_per_host.",
)


class GroupPolicy(ConstraintFamily):
    """The two hard policies. The soft ones are wishes at the level of hosts."""

    def parts(self, problem: Problem) -> Iterator[Constraint]:
        for group, kinds in problem.groups.items():
            yield from limits_of(group, kinds)


def limits_of(group: Group, kinds: frozenset[Kind]) -> Iterator[Limit]:
    if group.policy is Mode.AFFINITY:
        # Not the group's anchors: no host is ever vacated from a Nova policy.
        policy_anchors = Occupancy(group.members, HOST, allow_for_undo=True)
        yield MaxDomains(HOST, 1, kinds, policy_anchors, _AFFINITY)
    elif group.policy is Mode.ANTI_AFFINITY:
        hosts = group.occupancy(HOST, with_alternates=True)
        yield MaxServers(HOST, group.max_per_host, kinds, hosts, _ANTI_AFFINITY)
