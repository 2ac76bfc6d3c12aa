"""Rules across the roles of a pattern."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nova_holistic.model.problem import Binding
from nova_holistic.model.rules import Mode

#: The project and user that hold room in Placement for patterns.
HOLDER = "nova-holistic"
MODES = (Mode.AFFINITY, Mode.ANTI_AFFINITY)


class RoleTie(NamedTuple):
    """Affinity or anti-affinity between the roles or volumes of a pattern.

    If ``together``, all the parties are in one domain. If not, no domain holds two.
    """

    level: str
    together: bool
    #: Roles, and ``ROLE.VOLUME``.
    parties: Sequence[str]

    def __str__(self) -> str:
        mode = MODES[not self.together]
        return f"{self.level}={mode} between {' and '.join(self.parties)}"


def binding(
    name: str, level: str, together: bool, domains: Iterable[str]
) -> list[Binding]:
    """Keeps a server in or out of its partners' domains, if they have any."""
    held = frozenset(domains)
    return [Binding(level, held, together, name, is_relaxable=True)] if held else []
