"""The hard rules, written again from the manual so as to share no mistake."""

import dataclasses
import math
from collections import Counter
from collections.abc import Collection, Mapping

from nova_holistic.sandbox.soak.facts import GroupRequest, ObservedHost

# The host of each member of a group.
Places = Mapping[str, str]

_PARTITIONS = "holistic:partitions"


@dataclasses.dataclass(frozen=True)
class GroupLimits:
    """Limits on a group at one level."""

    name: str
    level: str
    max_servers: float = math.inf
    max_domains: float = math.inf
    min_domains: int = 1
    is_even: bool = False
    is_nova_policy: bool = False
    # The only domains that members may enter. Empty for any.
    within: frozenset[str] = frozenset()

    @property
    def for_subsets(self) -> "GroupLimits":
        """The part of it that any subset of the members must keep too."""
        return GroupLimits(self.name, self.level, self.max_servers, within=self.within)

    def is_broken(
        self,
        hosts: Mapping[str, ObservedHost],
        before: Places,
        after: Places,
        down: Collection[str] = (),
    ) -> bool:
        """Whether members that entered a domain broke the rule, or made it worse."""
        old, new = (_domains(hosts, each, self.level) for each in (before, after))
        counts = Counter(new.values())
        arrivals = {m: domain for m, domain in new.items() if old.get(m) != domain}
        if self.within and not self.within.issuperset(arrivals.values()):
            return True
        fullest = max((counts[domain] for domain in arrivals.values()), default=0)

        cap = self.max_servers
        if self.is_even:
            cap = min(cap, math.ceil(len(new) / self.min_domains))
        is_short = len(counts) < min(self.min_domains, len(new))
        if fullest > cap or (is_short and fullest > 1):
            return True

        in_new_domains = [
            m for m, domain in arrivals.items() if domain not in old.values()
        ]
        # An evacuated member need not stay with members that are on dead hosts.
        if not self.is_nova_policy and all(
            before.get(m) in down for m in in_new_domains
        ):
            counts = Counter(new[m] for m, host in after.items() if host not in down)
        return bool(in_new_domains) and len(counts) > self.max_domains


@dataclasses.dataclass(frozen=True)
class Partitioned:
    """No domain of one level has members of two partitions."""

    name: str
    level: str
    # By member. One that is left out is not judged.
    partitions: Mapping[str, str]
    min_domains = 1
    is_nova_policy = False

    @property
    def for_subsets(self) -> "Partitioned":
        return self

    def is_broken(
        self,
        hosts: Mapping[str, ObservedHost],
        before: Places,
        after: Places,
        down: Collection[str] = (),
    ) -> bool:
        """Whether a member entered a domain that has another partition.

        A member that was among others already may join its own partition anywhere.
        """
        old, new = (_domains(hosts, each, self.level) for each in (before, after))
        for member, domain in new.items():
            own, source = self.partitions.get(member), old.get(member)
            if own and domain != source and self._in(new, domain) != {own}:
                was_among_others = len(self._in(old, source)) > 1
                if not (was_among_others and own in self._in(old, domain)):
                    return True
        return False

    def _in(self, domains: Mapping[str, str], domain: str | None) -> set[str]:
        there = (member for member in domains if domains[member] == domain)
        return {self.partitions[each] for each in there if each in self.partitions}


HardRule = GroupLimits | Partitioned


def has_partitions(group: GroupRequest) -> bool:
    return "partition" in group.hints.values()


def dealt_names(group: GroupRequest) -> list[str]:
    """The partitions that members are dealt to, in a group where none names its own."""
    return [str(n + 1) for n in range(int(group.hints.get(_PARTITIONS, 0)))]


def hard_rules(
    group: GroupRequest, partitions: Mapping[str, str] | None = None
) -> list[HardRule]:
    rules: list[HardRule] = []
    if group.policy == "affinity":
        rules.append(
            GroupLimits(group.policy, "host", max_domains=1, is_nova_policy=True)
        )
    elif group.policy == "anti-affinity":
        cap = group.max_server_per_host
        rules.append(
            GroupLimits(group.policy, "host", max_servers=cap, is_nova_policy=True)
        )
    for hint, value in group.hints.items():
        name = f"{hint}={value}"
        match hint.split(":")[1:], value:
            case [level], "affinity":
                rules.append(GroupLimits(name, level, max_domains=1))
            case [level], "anti-affinity":
                rules.append(GroupLimits(name, level, max_servers=1))
            case [level], "spread":
                least = int(group.hints.get(f"{hint}:min_domains", 2))
                rules.append(GroupLimits(name, level, min_domains=least, is_even=True))
            case [level, "max_servers"], _:
                rules.append(GroupLimits(name, level, max_servers=int(value)))
            case [level, "max_domains"], _:
                rules.append(GroupLimits(name, level, max_domains=int(value)))
            case [level, "min_domains"], _:
                rules.append(GroupLimits(name, level, min_domains=int(value)))
            case [level, "in"], _:
                within = frozenset(value.split(","))
                rules.append(GroupLimits(name, level, within=within))
            case [level], "partition":
                rules.append(Partitioned(name, level, partitions or {}))
            case ([_], "soft-affinity" | "soft-anti-affinity") | (["partitions"], _):
                pass
            case _:
                raise ValueError(f"the checker does not know {name}")
    return rules


def _domains(
    hosts: Mapping[str, ObservedHost], places: Places, level: str
) -> dict[str, str]:
    return {member: hosts[host].domains[level] for member, host in places.items()}
