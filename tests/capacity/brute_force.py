"""Random tiny clouds, with their rules stated again for an exhaustive search."""

import itertools
import random
from collections import Counter

from tests.rebalance.helpers import rack
from tests.tools.helpers import group

HOSTS = ["r1-h1", "r1-h2", "r2-h1", "r2-h2", "r3-h1"]
CLASSES = ("VCPU", "MEMORY_MB")
SIZES = [(1, 1), (2, 3), (3, 2), (3, 3), (4, 4), (5, 5)]

#: Whether a new group, with so many members in each rack that it uses, keeps a rule.
NEW_RULES = {
    None: lambda racks: True,
    "rack=anti-affinity": lambda racks: max(racks) == 1,
    "rack=affinity": lambda racks: len(racks) == 1,
    "rack=spread": lambda racks: max(racks) <= (sum(racks) + 1) // 2,
    "rack:max_servers=2": lambda racks: max(racks) <= 2,
    "rack:max_domains=2": lambda racks: len(racks) <= 2,
    "rack:min_domains=3": lambda racks: len(racks) >= min(3, sum(racks)),
}


class Case:
    """A state is the host of each server. Those named g are one group."""

    def __init__(self, seed, servers=7):
        luck = self.luck = random.Random(seed)
        self.capacity = {host: (luck.choice((6, 8, 10)),) * 2 for host in HOSTS}
        self.most_in_rack = luck.choice((1, 2))
        self.is_apart = luck.random() < 0.5
        self.flavor = luck.choice(SIZES[2:])
        self.sizes, self.start = {}, {}
        members = luck.choice((0, 2, 2, 3))
        for nth in range(servers):
            name = f"{'gs'[nth >= members]}{nth}"
            self.sizes[name] = luck.choice(SIZES)
            if hosts := [h for h in HOSTS if self.is_legal(self.start, name, h)]:
                self.start[name] = luck.choice(hosts)
        self.locked = {name for name in self.start if luck.random() < 0.1}

    @property
    def cloud(self):
        policy = "anti-affinity" if self.is_apart else "soft-anti-affinity"
        return {
            "hosts": [
                {"name": h, "topology": {"rack": rack(h)}, "resources": _amounts(size)}
                for h, size in self.capacity.items()
            ],
            "flavors": [{"name": "f", "vcpus": self.flavor[0], "ram": self.flavor[1]}],
            "groups": [group(f"rack:max_servers={self.most_in_rack}", policy=policy)],
            "servers": [
                {
                    "name": name,
                    "host": host,
                    "resources": _amounts(self.sizes[name]),
                    "group": "g" if name[0] == "g" else None,
                    "immovable": "locked" if name in self.locked else None,
                }
                for name, host in self.start.items()
            ],
        }

    def free(self, state, host):
        sizes = [self.sizes[name] for name, on in state.items() if on == host]
        return [
            n - sum(each[c] for each in sizes)
            for c, n in enumerate(self.capacity[host])
        ]

    def room(self, state, host, size=None):
        size = size or self.flavor
        return min(
            n // each for n, each in zip(self.free(state, host), size, strict=True)
        )

    def is_legal(self, state, name, to):
        if to == state.get(name) or not self.room(state, to, self.sizes[name]):
            return False
        others = [on for s, on in state.items() if s != name and s[0] == name[0] == "g"]
        if self.is_apart and to in others:
            return False
        return list(map(rack, others)).count(rack(to)) < self.most_in_rack

    def can_evacuate(self, state, lost):
        evacuee = next((name for name, on in state.items() if on in lost), None)
        return not evacuee or any(
            self.can_evacuate(state | {evacuee: to}, lost)
            for to in HOSTS
            if to not in lost and self.is_legal(state, evacuee, to)
        )

    def at_risk(self, state):
        racks = dict.fromkeys(map(rack, HOSTS))
        lost = {r: [host for host in HOSTS if rack(host) == r] for r in racks}
        return {f"rack {r}" for r in racks if not self.can_evacuate(state, lost[r])}

    def fewest_moves(self, is_goal, closed=(), most=3):
        states = [self.start]
        for depth in range(most + 1):
            if any(map(is_goal, states)):
                return depth
            after = (
                state | {name: to}
                for state in states
                for name in state.keys() - self.locked
                for to in HOSTS
                if depth < most and to not in closed and self.is_legal(state, name, to)
            )
            states = list({tuple(each.values()): each for each in after}.values())
        return None

    def additions(self):
        """Every way to add servers of the flavor: their hosts, the most first."""
        ranges = (range(self.room(self.start, host) + 1) for host in HOSTS)
        for counts in sorted(itertools.product(*ranges), key=sum, reverse=True):
            yield list(Counter(dict(zip(HOSTS, counts, strict=True))).elements())

    def most_that_fit(self, rule):
        return next(
            len(hosts)
            for hosts in self.additions()
            if not hosts or NEW_RULES[rule](list(Counter(map(rack, hosts)).values()))
        )

    def most_that_survive(self):
        for hosts in self.additions():
            new = {f"n{nth}": host for nth, host in enumerate(hosts)}
            self.sizes |= dict.fromkeys(new, self.flavor)
            if not self.at_risk(self.start | new):
                return len(hosts)
        return 0


def _amounts(size):
    return dict(zip(CLASSES, size, strict=True))


class SegmentedCase(Case):
    """Most servers are on the routed network n, whose segments are random."""

    def __init__(self, seed, servers=7):
        self.segment_of = {}
        super().__init__(seed, servers)
        luck = self.luck
        #: The segment of each host, or None.
        self.wiring = {host: luck.choice(("a", "a", "b", "b", None)) for host in HOSTS}
        self.addresses = {name: luck.choice((0, 1, 2, 3, 9)) for name in "ab"}
        for name, host in self.start.items():
            if self.wiring[host] and luck.random() < 0.6:
                self.segment_of[name] = self.wiring[host]

    @property
    def cloud(self):
        cloud = super().cloud
        for server in cloud["servers"]:
            server["networks"] = ["n"] if server["name"] in self.segment_of else []
        segments = [
            {"name": name, "hosts": [h for h in HOSTS if self.wiring[h] == name]}
            | {"free": free}
            for name, free in self.addresses.items()
        ]
        return cloud | {"networks": [{"name": "n", "segments": segments}]}

    def is_legal(self, state, name, to):
        # The new servers, which are named n, are on the segment of their first host.
        segment = self.wiring[state[name]] if name[0] == "n" else None
        segment = self.segment_of.get(name, segment)
        is_reached = not segment or self.wiring[to] == segment
        return is_reached and super().is_legal(state, name, to)

    def additions(self):
        """The new servers are on the network."""
        for hosts in super().additions():
            if Counter(map(self.wiring.get, hosts)) <= Counter(self.addresses):
                yield hosts
