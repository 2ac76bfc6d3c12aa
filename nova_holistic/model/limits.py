"""Hard rules as numbers.

Every hard rule of a group or a project comes down to limits of a few types. The
constraints, the shortlist, the audit and the rebalancer all read those limits, from
``Group.limits`` and ``project_limits``, and never the rules themselves.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from nova_holistic.model.rules import MAX_DOMAINS, MAX_SERVERS, Rule
from nova_holistic.model.settings import Settings

if TYPE_CHECKING:
    from nova_holistic.model.groups import Occupancy

#: The type of limit that ``spread`` adds. The others are named by their hints.
EVEN_SHARE = "even_share"


class Limit(NamedTuple):
    #: One of ``NUMERIC_KEYS``, or ``EVEN_SHARE``, ``PARTITION`` or ``IN``.
    key: str
    level: str
    #: Servers for ``MAX_SERVERS``, partitions for ``PARTITION``, and else domains.
    number: int
    #: The existing servers that count towards the limit.
    occupancy: "Occupancy"
    #: None for a group's Nova policy, and for a project's limit.
    rule: Rule | None = None

    def cap(self, members: int) -> int | None:
        """The most servers that one domain may hold, out of ``members`` in all.

        None if the limit is of another type.
        """
        if self.key == EVEN_SHARE:
            return even_share(members, self.number)
        return self.number if self.key == MAX_SERVERS else None


def even_share(servers: int, domains: int) -> int:
    """ceil(servers / domains): what the fullest domain holds in an even spread."""
    return -(-servers // domains)


def project_limits(
    settings: Settings, project: str, occupancy: Callable[[str, str], "Occupancy"]
) -> list[Limit]:
    """The limits on all of a project's servers.

    ``occupancy(project, level)`` costs a query, so it is called only if there is one.
    """
    if not (most := settings.max_racks_per_project):
        return []
    level = settings.project_rack_level
    return [Limit(MAX_DOMAINS, level, most, occupancy(project, level))]
