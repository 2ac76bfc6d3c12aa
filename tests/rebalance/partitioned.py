"""Random tiny clouds with partitions, with the rules stated again for a search."""

import random
from collections import Counter

from tests.rebalance.helpers import host, rack, server

NAMES = ["r1-h1", "r1-h2", "r2-h1", "r2-h2", "r3-h1", "r4-h1"]


class PartitionCase:
    """A state is the host of each member. A member's first letter is its partition."""

    def __init__(self, seed):
        luck = random.Random(seed)
        self.names = NAMES[: luck.choice((4, 5, 5, 6))]
        self.places = {name: luck.choice((1, 2, 3, 3)) for name in self.names}
        racks = sorted(set(map(rack, self.names)))
        self.inside = luck.choice((racks, racks, luck.sample(racks, len(racks) - 1)))
        self.rules = {"rack": "partition"}
        if self.inside is not racks:
            self.rules["rack:in"] = ",".join(self.inside)
        if len(self.inside) == 1:
            del self.rules["rack"]
        self.drained = luck.choice((None, None, None, luck.choice(self.names)))
        free = list(Counter(self.places).elements())
        chosen = luck.sample(free, min(len(free) - 1, luck.choice((3, 4, 5))))
        letters = "abc"[: luck.choice((2, 2, 3))]
        self.start = {f"{luck.choice(letters)}{n}": on for n, on in enumerate(chosen)}
        self.cloud = {
            "hosts": [host(name, 100 * n) for name, n in self.places.items()],
            "flavors": [{"name": "f", "ram": 100}],
            "groups": [{"name": "g", "policy": "soft-affinity", "rules": self.rules}],
            "servers": [
                server(name, on, group="g", partition=name[0])
                for name, on in self.start.items()
            ],
        }

    def held(self, state, domain, besides=None):
        is_on = "rack" in self.rules
        there = (s for s, on in state.items() if rack(on) == domain and s != besides)
        return {name[0] for name in there if is_on}

    def is_legal(self, state, name, to):
        """For a move, or for the boot of a server that is not in the state."""
        source, own = state.get(name), {name[0]}
        if to == source or list(state.values()).count(to) >= self.places[to]:
            return False
        if source and rack(to) == rack(source):
            return True
        there = self.held(state, rack(to))
        is_mixed = source and self.held(state, rack(source), name) - own
        return rack(to) in self.inside and bool(
            there <= own or (is_mixed and own <= there)
        )

    def is_sound(self, state):
        return self.drained not in state.values() and all(
            rack(on) in self.inside and len(self.held(state, rack(on))) <= 1
            for on in state.values()
        )

    def fewest_steps(self):
        states, seen, depth = [self.start], set(), 0
        while states:
            if any(map(self.is_sound, states)):
                return depth
            after = {
                tuple((state | {name: to}).values()): state | {name: to}
                for state in states
                for name in state
                for to in self.names
                if to != self.drained and self.is_legal(state, name, to)
            }
            states = [state for key, state in after.items() if key not in seen]
            seen.update(after)
            depth += 1
        return None

    def can_evacuate(self, state, lost):
        evacuees = [name for name, on in state.items() if on in lost]
        return not evacuees or any(
            self.can_evacuate(state | {name: to}, lost)
            for name in evacuees
            for to in self.names
            if to not in lost and self.is_legal(state, name, to)
        )

    def most_boots(self, choose):
        """``choose`` gives the partitions that the next may join, from their sizes."""
        states, booted = [self.start], -1
        while states:
            after = (
                state | {name: to}
                for state in states
                for letter in choose(Counter(name[0] for name in state))
                for name in [f"{letter}{len(state)}"]
                for to in self.names
                if self.is_legal(state, name, to)
            )
            alike = {tuple(sorted((s[0], on) for s, on in e.items())): e for e in after}
            states, booted = list(alike.values()), booted + 1
        return booted
