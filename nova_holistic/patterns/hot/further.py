"""Which planned member lends its pools to each member that a resource group may gain.

Heat creates a further member's volumes without asking us, so the template must name
their pools already. The member's server is then bound to those pools by the same rules.
"""

import itertools
import math
from collections.abc import Hashable, Sequence

from nova_holistic.patterns.hot import sites
from nova_holistic.patterns.hot.resources import Resource
from nova_holistic.patterns.hot.roles import Server, ServerSite
from nova_holistic.patterns.pattern import MOST_SERVERS, Role
from nova_holistic.patterns.tokens import FURTHER


def lenders(site: ServerSite) -> dict[str, str]:
    """By index: the same for a held member, and ``INDEX+`` of its lender for any other.

    It is empty if the planned members do not show what a further one would be like.
    """
    held = [each for each in site.servers if isinstance(each.part_of, Role)]
    if len(set(map(_rules, held))) != 1 or not all(map(_has_own_volumes, held)):
        return {}
    return _in_turn([each.index or "" for each in held])


def _rules(server: Server) -> Hashable:
    """A volume with no rule gets no token, so its own zone outweighs the lender's."""
    return tuple(
        (sites.of(resource), tuple(volume.relations) or volume.zone)
        for resource, volume in server.volumes.items()
    )


def _has_own_volumes(server: Server) -> bool:
    """Only then is it sure that a further volume belongs to the server of its index."""
    members = _members(server.resource)
    return (
        bool(members and server.volumes)
        and server.resource.stack.dialect.is_hot
        and all(_members(volume) == members for volume in server.volumes)
    )


def _members(resource: Resource) -> list[Resource]:
    return [each for each in resource.lineage if each.placeholder]


def _in_turn(planned: Sequence[str]) -> dict[str, str]:
    """Member i borrows from member i mod N, in each of the groups that it is in.

    Most versions of HOT have no arithmetic, so the indexes are listed. Groups that are
    inside each other share the limit, and may each grow by the same factor.
    """
    parts = zip(*(each.split("-") for each in planned), strict=True)
    groups = [list(dict.fromkeys(names)) for names in parts]
    factor = (MOST_SERVERS / math.prod(map(len, groups))) ** (1 / len(groups))
    ranges = (range(round(len(names) * factor)) for names in groups)
    found, own = {}, {each: each for each in planned}
    for numbers in itertools.product(*ranges):
        lender = "-".join(
            str(n) if str(n) in names else names[n % len(names)]
            for n, names in zip(numbers, groups, strict=True)
        )
        found["-".join(map(str, numbers))] = own.get(lender, planned[0]) + FURTHER
    return found | own
