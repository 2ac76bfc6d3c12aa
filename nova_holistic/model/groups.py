"""A server group as it stands before a decision."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nova_holistic.model.hosts import HOST, Host
from nova_holistic.model.rules import Mode, Rule, bounds

_SEPARATING = (Mode.SPREAD, Mode.SOFT_ANTI_AFFINITY)


class Wish(NamedTuple):
    level: str
    separates: bool


class Member(NamedTuple):
    """A server that has a host. During an unconfirmed move it may end on either."""

    host: Host
    destination: Host | None = None

    def domains(self, level: str) -> set[str]:
        return {host.domain(level) for host in self if host is not None}


class Occupancy:
    """How some servers stand at one level."""

    def __init__(self, members: Sequence[Member], level: str) -> None:
        self.total = len(members)
        #: The most servers that each domain may come to hold.
        self.counts = Counter(d for member in members for d in member.domains(level))
        before = _domains((member.host for member in members), level)
        after = _domains((m.destination or m.host for m in members), level)
        #: The domains in use if moves are reverted, and if they are confirmed.
        self.ends = [before] if before == after else [before, after]


def _domains(hosts: Iterable[Host], level: str) -> frozenset[str]:
    return frozenset(host.domain(level) for host in hosts)


@dataclass(frozen=True, eq=False)
class Group:
    policy: Mode
    rules: tuple[Rule, ...] = ()
    #: Members that have a host, except any that this decision moves.
    members: tuple[Member, ...] = ()
    #: The policy's ``max_server_per_host``.
    max_per_host: int = 1
    _occupancies: dict[str, Occupancy] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def has_hard_rules(self) -> bool:
        hard_policy = self.policy in (Mode.AFFINITY, Mode.ANTI_AFFINITY)
        return hard_policy or bool(bounds(self.rules))

    def occupancy(self, level: str) -> Occupancy:
        if level not in self._occupancies:
            self._occupancies[level] = Occupancy(self.members, level)
        return self._occupancies[level]

    def wishes(self, levels: Sequence[str]) -> list[Wish]:
        """Strongest first: separating before gathering, then in order of level."""
        modes = {(rule.level, rule.value) for rule in self.rules}
        modes.add((HOST, self.policy))
        return [
            Wish(level, separates)
            for separates, wanted in (
                (True, _SEPARATING),
                (False, [Mode.SOFT_AFFINITY]),
            )
            for level in levels
            if any((level, mode) in modes for mode in wanted)
        ]
