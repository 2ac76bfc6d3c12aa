"""Rules across the roles of a pattern."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nova_holistic.model.problem import Binding
from nova_holistic.model.rules import Mode

#: The project and user that hold room in Placement for patterns.
HOLDER = "nova-holistic"
MODES = (Mode.AFFINITY, Mode.ANTI_AFFINITY)


class RoleTie(NamedTuple):
    """All its parties are in one domain, or else no domain holds two of them."""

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
    """For one server, given where its partners are. None binds it if it has none."""
    held = frozenset(domains)
    return [Binding(level, held, together, name, is_relaxable=True)] if held else []
