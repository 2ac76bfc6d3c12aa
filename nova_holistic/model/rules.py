"""The rules of a server group, and what they amount to at each level."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass

PREFIX = "holistic"

MODE = ""
MAX_SERVERS = "max_servers"
MIN_DOMAINS = "min_domains"
MAX_DOMAINS = "max_domains"
NUMERIC_KEYS = (MAX_SERVERS, MIN_DOMAINS, MAX_DOMAINS)

DEFAULT_SPREAD = 2


class Mode(enum.StrEnum):
    """The value of a hint such as ``holistic:rack``, or a group's Nova policy."""

    AFFINITY = "affinity"
    ANTI_AFFINITY = "anti-affinity"
    SPREAD = "spread"
    SOFT_AFFINITY = "soft-affinity"
    SOFT_ANTI_AFFINITY = "soft-anti-affinity"
    NONE = "none"


#: Nova's server group policies, which are modes at the level of hosts.
POLICIES = (
    Mode.AFFINITY,
    Mode.ANTI_AFFINITY,
    Mode.SOFT_AFFINITY,
    Mode.SOFT_ANTI_AFFINITY,
)


class RuleSource(enum.IntEnum):
    """Where a rule was stated. A lower number wins."""

    HINT = 0
    FLAVOR = 1
    DEFAULT = 2


def hint_name(level: str, key: str = MODE) -> str:
    """The name of a hint, such as ``holistic:rack:max_servers``."""
    return ":".join(filter(None, (PREFIX, level, key)))


@dataclass(frozen=True)
class Rule:
    """One hint of a group. ``key`` is ``MODE`` or one of ``NUMERIC_KEYS``."""

    level: str
    key: str
    value: Mode | int
    source: RuleSource = RuleSource.HINT

    @property
    def as_wish(self) -> Mode:
        """The soft rule that this hard rule becomes when it is relaxed."""
        is_together = self.value is Mode.AFFINITY or self.key == MAX_DOMAINS
        return Mode.SOFT_AFFINITY if is_together else Mode.SOFT_ANTI_AFFINITY

    @property
    def is_secret(self) -> bool:
        """Whether the value is an operator's number, which tenants must not see."""
        return self.key != MODE and self.source is not RuleSource.HINT

    @property
    def in_full(self) -> str:
        return f"{hint_name(self.level, self.key)}={self.value}"

    def __str__(self) -> str:
        """The rule as a tenant may see it."""
        return hint_name(self.level, self.key) if self.is_secret else self.in_full


@dataclass(frozen=True)
class Bound:
    """The number that a hard rule sets. For example, affinity is max_domains=1."""

    key: str
    number: int
    rule: Rule

    @property
    def level(self) -> str:
        return self.rule.level


def bounds(rules: Iterable[Rule]) -> list[Bound]:
    """The hard rules as numbers. ``Group.limits`` adds the members they count."""
    stated = {(rule.level, rule.key): rule for rule in rules}
    found = []
    for rule in stated.values():
        if isinstance(rule.value, int):
            found.append(Bound(rule.key, rule.value, rule))
        elif rule.value is Mode.AFFINITY:
            found.append(Bound(MAX_DOMAINS, 1, rule))
        elif rule.value is Mode.ANTI_AFFINITY:
            found.append(Bound(MAX_SERVERS, 1, rule))
        elif rule.value is Mode.SPREAD and (rule.level, MIN_DOMAINS) not in stated:
            found.append(Bound(MIN_DOMAINS, DEFAULT_SPREAD, rule))
    return found
