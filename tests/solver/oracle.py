"""The rules as the manual words them, for judging plans by brute force.

Nothing here uses the product's constraints or costs.
"""

import itertools
import math
from collections import Counter
from dataclasses import dataclass

from tests.solver.clouds import LEVELS


@dataclass
class Scenario:
    #: Host name -> (free VCPU, {level: domain}).
    hosts: dict
    policy: str
    max_per_host: int
    #: Level -> {key: value}, with the mode under "".
    rules: dict
    members: list
    #: (VCPU, count) for each request, oldest first.
    requests: list
    #: The most new servers that a filter lets a host take.
    filter_cap: int

    def domain(self, host, level):
        if level == "host":
            return host
        return self.hosts[host][1].get(level, ("alone", host))

    def counts(self, hosts, level):
        return Counter(self.domain(host, level) for host in hosts)

    def is_legal(self, servers):
        """``servers`` is a list of (VCPU, host)."""
        new = [host for _, host in servers]
        for host in set(new):
            if sum(v for v, h in servers if h == host) > self.hosts[host][0]:
                return False
            if new.count(host) > self.filter_cap:
                return False
        policy = {
            "affinity": {"max_domains": 1},
            "anti-affinity": {"max_servers": self.max_per_host},
        }.get(self.policy, {})
        return self._obeys("host", policy, new) and all(
            self._obeys(level, keys, new) for level, keys in self.rules.items()
        )

    def _obeys(self, level, keys, new):
        mode = keys.get("")
        if mode not in ("affinity", "anti-affinity", "spread") and keys.keys() <= {""}:
            return True
        if any(isinstance(self.domain(host, level), tuple) for host in new):
            return False
        before = self.counts(self.members, level)
        after = self.counts(self.members + new, level)
        n = len(self.members) + len(new)

        cap = keys.get("max_servers", math.inf)
        most = keys.get("max_domains", math.inf)
        least = keys.get("min_domains", 2 if mode == "spread" else 1)
        if mode == "affinity":
            most = 1
        elif mode == "anti-affinity":
            cap = 1
        elif mode == "spread":
            cap = min(cap, math.ceil(n / least))

        if any(after[self.domain(host, level)] > cap for host in new):
            return False
        if len(after) > max(most, len(before)):
            return False
        all_new_domains = len(after) == len(before) + len(new)
        return len(after) >= min(least, n) or all_new_domains

    def regret(self, servers):
        """How far the wishes are from perfect, strongest wish first."""
        new = [host for _, host in servers]
        modes = {(level, keys.get("")) for level, keys in self.rules.items()}
        modes.add(("host", self.policy))
        regret = []
        for wanted in (("spread", "soft-anti-affinity"), ("soft-affinity",)):
            for level in LEVELS:
                if not any((level, mode) in modes for mode in wanted):
                    continue
                regret.append(
                    sum(isinstance(self.domain(h, level), tuple) for h in new)
                )
                counts = self.counts(self.members + new, level).values()
                gathers = wanted == ("soft-affinity",)
                regret.append(len(counts) if gathers else sum(c * c for c in counts))
        return regret

    def legal_plans(self, indices):
        """Every legal way to place exactly these requests."""
        choices = [
            [
                [(vcpus, host) for host in hosts]
                for hosts in itertools.combinations_with_replacement(self.hosts, count)
            ]
            for vcpus, count in (self.requests[index] for index in indices)
        ]
        plans = ([*itertools.chain(*parts)] for parts in itertools.product(*choices))
        return (plan for plan in plans if self.is_legal(plan))

    def most_requests(self):
        everyone = range(len(self.requests))
        return max(
            size
            for size in range(len(self.requests) + 1)
            for indices in itertools.combinations(everyone, size)
            if next(self.legal_plans(indices), None) is not None
        )
