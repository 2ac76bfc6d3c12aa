"""Choose each round's operations, from a seed and the state of the cloud."""

import dataclasses
import random
from collections.abc import Collection, Iterator, Mapping

from nova_holistic.sandbox.initial_resources import FLAVORS
from nova_holistic.sandbox.soak import facts
from nova_holistic.sandbox.soak.facts import (
    GroupRequest,
    Observation,
    ObservedHost,
    RelationHint,
)
from nova_holistic.sandbox.soak.rules import has_partitions


@dataclasses.dataclass(frozen=True)
class Tenant:
    """A project, with servers of one kind: a group, or else servers without one."""

    group: GroupRequest | None
    # The most servers that it has. Some tenants cannot reach it, which causes refusals.
    most: int
    # If there are several flavors, its servers are also resized to the larger ones.
    flavors: tuple[str, ...] = ("small",)
    # How most of its servers are tied to another one, which each boot chooses.
    relation: RelationHint | None = None
    # The partitions among which each boot chooses one to name.
    partitions: tuple[str, ...] = ()


def _group(
    policy: str, *rules: str, per_host: int = 1, stored: Collection[str] = ()
) -> GroupRequest:
    return GroupRequest(policy, _as_hints(rules), per_host, _as_hints(stored))


def _as_hints(rules: Collection[str]) -> dict[str, str]:
    return dict(f"holistic:{rule}".split("=") for rule in rules)


APART = "soft-anti-affinity"
TWO_PLUS_ONE = ("rack:max_servers=2", "rack:min_domains=2", "rack:max_domains=2")
MIXED = ("small", "small", "medium")

TENANTS = (
    Tenant(_group("anti-affinity"), 10),
    Tenant(_group("anti-affinity"), 5, ("medium", "medium", "small")),
    Tenant(_group("anti-affinity", "rack:max_servers=3", per_host=2), 10),
    Tenant(_group("anti-affinity", "rack=affinity"), 3, MIXED),
    Tenant(_group("affinity"), 4),
    Tenant(_group("soft-affinity", "rack=affinity"), 6, MIXED),
    Tenant(_group("soft-affinity", "rack=spread"), 8),
    Tenant(_group(APART, "rack=anti-affinity"), 5, MIXED),
    Tenant(_group(APART, "rack=spread", "rack:min_domains=3"), 9, MIXED),
    Tenant(_group(APART, "zone=spread", "rack:max_servers=2"), 7),
    Tenant(_group(APART, *TWO_PLUS_ONE), 3, ("medium",)),
    Tenant(_group(APART, "host=anti-affinity", "rack=affinity"), 3, MIXED),
    Tenant(_group("soft-affinity", "host:max_servers=2", "rack:max_domains=2"), 8),
    Tenant(_group(APART, "host=affinity"), 4),
    Tenant(_group(APART, "rack=partition"), 8, MIXED, partitions=("a", "b", "c")),
    Tenant(_group("anti-affinity", "rack=partition", "partitions=3"), 8, MIXED),
    Tenant(_group(APART, "zone=partition", "partitions=2", "rack=spread"), 6),
    Tenant(_group("soft-affinity", "host=partition", "partitions=3"), 7, MIXED),
    Tenant(_group("soft-affinity", stored=["rack=anti-affinity"]), 5, MIXED),
    Tenant(_group("soft-affinity", "rack=affinity", stored=["rack=spread"]), 6),
    Tenant(_group(APART, stored=["rack:in=r1,r2,r3", "rack:max_servers=2"]), 7),
    Tenant(_group(APART, stored=["rack=partition", "partitions=2"]), 7, MIXED),
    Tenant(None, 6, MIXED, RelationHint("rack", is_same=True)),
    Tenant(None, 6, MIXED, RelationHint("rack", is_same=False)),
    Tenant(None, 4, relation=RelationHint("host", is_same=True)),
    Tenant(None, 6, relation=RelationHint("host", is_same=False)),
    # Big enough to race for a host's last places.
    *[Tenant(None, 5, ("medium", "medium", "large"))] * 4,
)

# Nova's default quota. No tenant asks for more, so a refusal for quota is a failure.
MAX_CORES = 20
# The share of the VCPUs beyond which deletes become likelier than boots.
FULL = 0.75
BURST = 6
# The share of builds, resizes and cold migrations that fail on their first host.
FAILURE_SHARE = 0.2
# The share of the boots into groups with partitions that ask for several servers.
MULTI_CREATE_SHARE = 0.4
# Seconds over which a change of stored rules and its group's operations are spread.
CHANGE_SPAN = 6

#: As a step's target: the server that its tenant boots without one in this round.
NEW = "new"


@dataclasses.dataclass(frozen=True)
class InjectedFailure:
    """A failure on the first host, and the delays around it, in seconds."""

    fail_after: float
    reschedule_after: float


@dataclasses.dataclass(frozen=True)
class SoakOperation:
    kind: str
    # The tenant's index in TENANTS.
    tenant: int
    # A delete and a move have a server. A boot and a resize have a flavor.
    server: str = ""
    flavor: str = ""
    reverts: bool = False
    failure: InjectedFailure | None = None
    # The server that a boot names in its tenant's relation.
    target: str = ""
    # Seconds before it starts.
    delay: float = 0
    # How many servers a boot asks for. Each counts as an operation.
    count: int = 1
    partition: str | None = None


class Workload:
    def __init__(self, seed: int, hosts: Mapping[str, ObservedHost]) -> None:
        self._random = random.Random(seed)
        self._hosts = hosts

    def hosts_to_fail(self, now: Observation, down: frozenset[str]) -> frozenset[str]:
        """Choose hosts so that two are down, to evacuate several members at once."""
        occupied = sorted({s.host for s in now.servers.values() if s.host} - down)
        count = min(2 - len(down), len(occupied))
        return down.union(self._random.sample(occupied, count))

    def steps(
        self,
        count: int,
        now: Observation,
        owners: Mapping[str, int],
        down: frozenset[str],
        untouched: Collection[str] = (),
        named: Collection[str] = (),
        stored: Collection[int] | None = None,
    ) -> list[SoakOperation]:
        """Choose up to ``count`` steps. A tenant's are adjacent, to start together.

        ``named`` are the servers in another's ``different_from``. ``stored`` are the
        tenants whose stored rules are in force, or None if no rule can be stored.
        """
        owned: dict[int, list[str]] = {index: [] for index in range(len(TENANTS))}
        for name in now.servers:
            if name in owners:
                owned[owners[name]].append(name)
        capacity = sum(host.capacity["VCPU"] for host in self._hosts.values())
        spare = FULL * capacity - sum(a["VCPU"] for a in now.allocations.values())

        free = [s for each in owned.values() for s in each if s not in untouched]
        stranded = [server for server in free if _on(now, server, down)][: count // 3]
        steps = [
            SoakOperation(facts.EVACUATE, owners[server], server) for server in stranded
        ]
        evacuating = {step.tenant for step in steps}
        for tenant in self._random.sample(sorted(owned), len(owned)):
            usable = [s for s in owned[tenant] if s in free and not _on(now, s, down)]
            self._random.shuffle(usable)
            room = TENANTS[tenant].most - len(owned[tenant])
            odds = (0.2 if room > 1 else 0.4) if spare > 0 else 0.7
            # A delete may leave a rule broken, which would hide what a decision did.
            if usable and tenant not in evacuating and self._random.random() < odds:
                deleted = usable[: self._random.randint(2, BURST)]
                steps += [
                    SoakOperation(facts.DELETE, tenant, server) for server in deleted
                ]
                spare += sum(_cores(now, server) for server in deleted)
                continue
            quota = MAX_CORES - sum(_cores(now, server) for server in owned[tenant])
            # Few servers are named, so they are the first to move.
            movers = sorted(usable, key=lambda server: server not in named)
            wanted = [
                *self._moves(tenant, movers, now),
                *self._boots(tenant, room, usable),
            ]
            if stored is not None:
                wanted = self._with_change(tenant, wanted, tenant in stored)
            for step in _within(quota, wanted, now):
                steps.append(step)
                spare -= _growth(step, now)
        return list(_first(count, steps))

    def _with_change(
        self, tenant: int, steps: list[SoakOperation], is_stored: bool
    ) -> list[SoakOperation]:
        """Set or unset the stored rules, with steps before, during and after that."""
        rng, group = self._random, TENANTS[tenant].group
        if not (group and group.stored) or (is_stored and rng.random() < 0.5):
            return steps
        kind = facts.UNSET_RULES if is_stored else facts.SET_RULES
        return [
            dataclasses.replace(step, delay=step.delay + rng.uniform(0, CHANGE_SPAN))
            for step in (SoakOperation(kind, tenant), *steps)
        ]

    def _boots(
        self, tenant: int, room: int, usable: list[str]
    ) -> Iterator[SoakOperation]:
        rng, kind = self._random, TENANTS[tenant]
        target, last_failure = "", None
        if kind.relation and usable and rng.random() < 0.3:
            target = rng.choice(usable)
        left = min(room, rng.randint(2, BURST))
        may_ask_for_several = kind.group and has_partitions(kind.group)
        while left > 0:
            count = 1
            if may_ask_for_several and rng.random() < MULTI_CREATE_SHARE:
                count = min(left, rng.randint(2, 4))
            left -= count
            leads = bool(kind.relation and not target)
            failure = self._injected_failure(0.6 if leads else FAILURE_SHARE)
            # Some are decided while an earlier one is failing, or is between hosts.
            delay = 0.0
            if last_failure and rng.random() < 0.5:
                delay = last_failure.fail_after + rng.uniform(0, 3)
            flavor = rng.choice(kind.flavors)
            yield SoakOperation(
                facts.BOOT,
                tenant,
                flavor=flavor,
                failure=failure,
                target=target,
                delay=delay,
                count=count,
                partition=rng.choice(kind.partitions) if kind.partitions else None,
            )
            last_failure = failure or last_failure
            if leads:
                target = NEW

    def _moves(
        self, tenant: int, usable: list[str], now: Observation
    ) -> Iterator[SoakOperation]:
        rng = self._random
        for server in usable[: rng.randint(1, 3)]:
            cores = _cores(now, server)
            # Nova refuses a flavor with a smaller disk.
            others = [x for x in TENANTS[tenant].flavors if FLAVORS[x][0] > cores]
            kind = rng.choice((facts.COLD, facts.LIVE))
            if others and rng.random() < 0.6:
                kind = facts.RESIZE
            if kind == facts.LIVE:
                yield SoakOperation(kind, tenant, server)
                continue
            flavor = rng.choice(others) if kind == facts.RESIZE else ""
            reverts = rng.random() < 0.25
            yield SoakOperation(
                kind,
                tenant,
                server,
                flavor,
                reverts,
                self._injected_failure(FAILURE_SHARE),
            )

    def _injected_failure(self, odds: float) -> InjectedFailure | None:
        if self._random.random() >= odds:
            return None
        return InjectedFailure(self._random.uniform(1, 5), self._random.uniform(0, 3))


def _within(
    quota: int, steps: list[SoakOperation], now: Observation
) -> Iterator[SoakOperation]:
    """Yield the steps that the quota of cores allows, in whatever order they end."""
    has_new_target = False
    for step in steps:
        if _growth(step, now) <= quota and (has_new_target or step.target != NEW):
            quota -= _growth(step, now)
            has_new_target |= step.kind == facts.BOOT
            yield step


def _first(operations: int, steps: list[SoakOperation]) -> Iterator[SoakOperation]:
    for step in steps:
        if operations > 0:
            yield dataclasses.replace(step, count=min(step.count, operations))
        operations -= step.count


def _growth(step: SoakOperation, now: Observation) -> int:
    if not step.flavor:
        return 0
    had = _cores(now, step.server) if step.server else 0
    return step.count * FLAVORS[step.flavor][0] - had


def _cores(now: Observation, server: str) -> int:
    return now.servers[server].size["VCPU"]


def _on(now: Observation, server: str, hosts: frozenset[str]) -> bool:
    return now.servers[server].host in hosts
