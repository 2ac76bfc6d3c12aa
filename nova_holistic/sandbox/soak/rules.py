"""The hard rules, written again from the manual so as to share no mistake."""

import dataclasses
import math
from collections import Counter
from collections.abc import Collection, Mapping

from nova_holistic.sandbox.soak.facts import GroupRequest, ObservedHost

# The host of each member of a group.
Places = Mapping[str, str]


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

    def is_broken(
        self,
        hosts: Mapping[str, ObservedHost],
        before: Places,
        after: Places,
        down: Collection[str] = (),
    ) -> bool:
        """Whether members that entered a domain broke the rule, or made it worse."""
        old, new = (
            {member: hosts[host].domains[self.level] for member, host in each.items()}
            for each in (before, after)
        )
        counts = Counter(new.values())
        arrivals = {m: domain for m, domain in new.items() if old.get(m) != domain}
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


def hard_rules(group: GroupRequest) -> list[GroupLimits]:
    rules = []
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
            case [_], "soft-affinity" | "soft-anti-affinity":
                pass
            case _:
                raise ValueError(f"the checker does not know {name}")
    return rules
