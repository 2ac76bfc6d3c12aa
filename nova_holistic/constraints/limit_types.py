"""The constraint for each type of ``Limit``."""

from nova_holistic.constraints import limits
from nova_holistic.constraints.partitions import Partitions
from nova_holistic.model import rules
from nova_holistic.model.limits import EVEN_SHARE, Limit
from nova_holistic.model.plan import Cause
from nova_holistic.model.problem import Kind

_TYPES: dict[str, type[limits.LimitConstraint]] = {
    rules.MAX_SERVERS: limits.MaxServers,
    rules.MIN_DOMAINS: limits.MinDomains,
    rules.MAX_DOMAINS: limits.MaxDomains,
    rules.IN: limits.InDomains,
    rules.PARTITION: Partitions,
    EVEN_SHARE: limits.EvenShare,
}


def constraint_for(
    limit: Limit, kinds: frozenset[Kind] = frozenset(), cause: Cause | None = None
) -> limits.LimitConstraint:
    key, level, number, occupancy, rule = limit
    return _TYPES[key](level, number, kinds, occupancy, cause, rule)
