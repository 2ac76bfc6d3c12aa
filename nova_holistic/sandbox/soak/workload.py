"""Choose each round's operations, from a seed and the state of the cloud."""

import dataclasses
import random
from collections.abc import Iterator, Mapping

from nova_holistic.sandbox.furnish import FLAVORS
from nova_holistic.sandbox.soak import facts
from nova_holistic.sandbox.soak.facts import Group, Host, Snapshot


@dataclasses.dataclass(frozen=True)
class Tenant:
    """Servers of one kind: a group, or else servers without one."""

    group: Group | None
    # It grows no larger. Some cannot get there, so that there are refusals too.
    most: int
    flavors: tuple[str, ...] = ("small",)


def _group(policy: str, *rules: str, per_host: int = 1) -> Group:
    hints = dict(f"holistic:{rule}".split("=") for rule in rules)
    return Group(policy, hints, per_host)


APART = "soft-anti-affinity"
TWO_PLUS_ONE = ("rack:max_servers=2", "rack:min_domains=2", "rack:max_domains=2")

TENANTS = (
    Tenant(_group("anti-affinity"), 10),
    Tenant(_group("anti-affinity"), 6, ("medium",)),
    Tenant(_group("anti-affinity", "rack:max_servers=3", per_host=2), 10),
    Tenant(_group("anti-affinity", "rack=affinity"), 3),
    Tenant(_group("affinity"), 4),
    Tenant(_group("soft-affinity", "rack=affinity"), 6),
    Tenant(_group("soft-affinity", "rack=spread"), 8),
    Tenant(_group(APART, "rack=anti-affinity"), 5),
    Tenant(_group(APART, "rack=spread", "rack:min_domains=3"), 9),
    Tenant(_group(APART, "zone=spread", "rack:max_servers=2"), 7),
    Tenant(_group(APART, *TWO_PLUS_ONE), 3, ("medium",)),
    # Big enough to race for a host's last places.
    Tenant(None, 24, ("medium", "medium", "large")),
    Tenant(None, 24, ("small", "medium")),
)

# The share of the VCPUs beyond which deletes become likelier than boots.
FULL = 0.75
BURST = 6


@dataclasses.dataclass(frozen=True)
class Step:
    kind: str
    # Its place in TENANTS.
    tenant: int
    # A boot has a flavor, and the others a server.
    server: str = ""
    flavor: str = ""
    reverts: bool = False


class Workload:
    def __init__(self, seed: int, hosts: Mapping[str, Host]) -> None:
        self._random = random.Random(seed)
        self._hosts = hosts

    def hosts_to_fail(self, now: Snapshot) -> frozenset[str]:
        """Two, so that members of one group are evacuated at once."""
        occupied = sorted({s.host for s in now.servers.values() if s.host})
        return frozenset(self._random.sample(occupied, min(2, len(occupied))))

    def steps(
        self, count: int, now: Snapshot, owners: Mapping[str, int], down: frozenset[str]
    ) -> list[Step]:
        """At most ``count`` steps. Each tenant's are adjacent, to start together."""
        owned: dict[int, list[str]] = {index: [] for index in range(len(TENANTS))}
        for name in now.servers:
            if name in owners:
                owned[owners[name]].append(name)
        capacity = sum(host.capacity["VCPU"] for host in self._hosts.values())
        spare = FULL * capacity - sum(a["VCPU"] for a in now.allocations.values())

        stranded = [s for each in owned.values() for s in each if _on(now, s, down)]
        fleeing = stranded[: count // 3]
        steps = [Step(facts.EVACUATE, owners[server], server) for server in fleeing]
        evacuating = {step.tenant for step in steps}
        for tenant in self._random.sample(sorted(owned), len(owned)):
            usable = [s for s in owned[tenant] if not _on(now, s, down)]
            self._random.shuffle(usable)
            room = TENANTS[tenant].most - len(owned[tenant])
            odds = (0.2 if room > 1 else 0.5) if spare > 0 else 0.7
            # A delete may leave a rule broken, which would hide what a decision did.
            if usable and tenant not in evacuating and self._random.random() < odds:
                doomed = usable[: self._random.randint(2, BURST)]
                steps += [Step(facts.DELETE, tenant, server) for server in doomed]
                spare += sum(now.servers[server].size["VCPU"] for server in doomed)
            else:
                boots = list(self._boots(tenant, room))
                steps += [*boots, *self._moves(tenant, usable)]
                spare -= sum(FLAVORS[step.flavor][0] for step in boots)
        return steps[:count]

    def _boots(self, tenant: int, room: int) -> Iterator[Step]:
        for _ in range(min(room, self._random.randint(2, BURST))):
            flavor = self._random.choice(TENANTS[tenant].flavors)
            yield Step(facts.BOOT, tenant, flavor=flavor)

    def _moves(self, tenant: int, usable: list[str]) -> Iterator[Step]:
        for server in usable[: self._random.randint(0, 3)]:
            kind = self._random.choice((facts.COLD, facts.LIVE))
            reverts = kind == facts.COLD and self._random.random() < 0.25
            yield Step(kind, tenant, server, reverts=reverts)


def _on(now: Snapshot, server: str, hosts: frozenset[str]) -> bool:
    return now.servers[server].host in hosts
