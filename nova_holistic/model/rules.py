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
#: Of one server as a hint, and of the whole group as a stored rule.
IN = "in"
PARTITION = "partition"
#: The one rule of a group that has no level.
PARTITIONS = "partitions"
NO_LEVEL = ""

DEFAULT_SPREAD = 2


class Mode(enum.StrEnum):
    """The value of a hint such as ``holistic:rack``, or a group's Nova policy."""

    AFFINITY = "affinity"
    ANTI_AFFINITY = "anti-affinity"
    SPREAD = "spread"
    PARTITION = "partition"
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

    STORED = enum.auto()
    HINT = enum.auto()
    FLAVOR = enum.auto()
    DEFAULT = enum.auto()


def hint_name(level: str, key: str = MODE) -> str:
    """The name of a hint, such as ``holistic:rack:max_servers``."""
    return ":".join(filter(None, (PREFIX, level, key)))


@dataclass(frozen=True)
class Rule:
    """One rule of a group."""

    level: str
    #: ``MODE``, one of ``NUMERIC_KEYS``, ``IN`` or ``PARTITIONS``.
    key: str
    #: For ``IN``, the names of the domains.
    value: Mode | int | tuple[str, ...]
    source: RuleSource = RuleSource.HINT

    @property
    def as_wish(self) -> Mode:
        """The soft rule that this hard rule becomes when it is relaxed."""
        if self.key == IN:
            return Mode.NONE
        is_together = self.value is Mode.AFFINITY or self.key == MAX_DOMAINS
        return Mode.SOFT_AFFINITY if is_together else Mode.SOFT_ANTI_AFFINITY

    @property
    def is_secret(self) -> bool:
        """Whether tenants must not see the value: names, or an operator's number."""
        is_operators = self.source in (RuleSource.FLAVOR, RuleSource.DEFAULT)
        return self.key == IN or (self.key != MODE and is_operators)

    @property
    def name(self) -> str:
        return hint_name(self.level, self.key)

    @property
    def domains(self) -> tuple[str, ...]:
        return self.value if isinstance(self.value, tuple) else ()

    @property
    def text(self) -> str:
        """The value, as a hint would give it."""
        return ",".join(self.domains) or str(self.value)

    @property
    def in_full(self) -> str:
        return f"{self.name}={self.text}"

    def __str__(self) -> str:
        """The rule as a tenant may see it."""
        return self.name if self.is_secret else self.in_full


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
        if rule.key in NUMERIC_KEYS and isinstance(rule.value, int):
            found.append(Bound(rule.key, rule.value, rule))
        elif rule.key == IN:
            found.append(Bound(IN, len(rule.domains), rule))
        elif rule.value is Mode.PARTITION:
            found.append(Bound(PARTITION, 1, rule))
        elif rule.value is Mode.AFFINITY:
            found.append(Bound(MAX_DOMAINS, 1, rule))
        elif rule.value is Mode.ANTI_AFFINITY:
            found.append(Bound(MAX_SERVERS, 1, rule))
        elif rule.value is Mode.SPREAD and (rule.level, MIN_DOMAINS) not in stated:
            found.append(Bound(MIN_DOMAINS, DEFAULT_SPREAD, rule))
    return found


def partition_levels(rules: Iterable[Rule]) -> list[str]:
    return [rule.level for rule in rules if rule.value is Mode.PARTITION]


def partition_count(rules: Iterable[Rule]) -> int | None:
    """The value of ``holistic:partitions``."""
    values = (rule.value for rule in rules if rule.key == PARTITIONS)
    return next((each for each in values if isinstance(each, int)), None)
