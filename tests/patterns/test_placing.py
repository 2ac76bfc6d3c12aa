"""Random tiny patterns, beside a search of every placement that shares no code."""

import itertools
import random
from collections import Counter

import pytest

from nova_holistic.model.hosts import Host, Inventory, Resource
from nova_holistic.model.problem import Kind, Option, Problem, Request
from nova_holistic.model.settings import DEFAULTS
from nova_holistic.patterns.placing import joint
from nova_holistic.patterns.placing.storage import Pool
from nova_holistic.solver.solver import Solver
from tests.patterns.helpers import LEVELS, link, parse, role

SOLVER = Solver(DEFAULTS)
PLACES = {
    "h1": ("z1", "r1"),
    "h2": ("z1", "r1"),
    "h3": ("z1", "r2"),
    "h4": ("z2", "r3"),
}
POOLS = {"p1": ("z1", "r1"), "p2": ("z1", "r2"), "p3": ("z2", "r3")}
MODES = ("affinity", "anti-affinity")


def domain(place, level):
    return (*(PLACES | POOLS)[place], place)[{"zone": 0, "rack": 1}.get(level, 2)]


def labels(place):
    return {level: domain(place, level) for level in ("zone", "rack", "pool")}


class Case:
    def __init__(self, seed):
        luck = random.Random(seed)
        self.room = {host: luck.randint(1, 3) for host in PLACES}
        self.space = {pool: luck.choice((10, 20, 40)) for pool in POOLS}
        self.uplinks = {r: luck.choice((60, 150, 999)) for r in ("r1", "r2", "r3")}
        self.loads = {"r1": luck.choice((0, 50))}
        self.sizes = {"a": luck.randint(1, 2), "b": luck.randint(1, 3)}
        data = {"size": 10, luck.choice(("near", "apart")): luck.choice(LEVELS[:2])}
        if luck.random() < 0.3:
            data["rules"] = {"pool": luck.choice(MODES)}
        self.volumes = {"data": data}
        if luck.random() < 0.4:
            self.volumes["log"] = {
                "size": 10,
                luck.choice(("near", "apart")): {"data": "pool"},
            }
        self.ties = [
            {"between": [luck.choice(("a", "a.data")), "b"], level: luck.choice(MODES)}
            for level in luck.sample(LEVELS[:2], luck.randint(0, 1))
        ]
        self.links = [link("a", "b", 120), link("b", "b", 60)][: luck.randint(1, 2)]
        self.servers = [(r, n) for r, size in self.sizes.items() for n in range(size)]
        self.copies = [
            ("a", n, v) for n in range(self.sizes["a"]) for v in self.volumes
        ]

    def solve(self):
        roles = {
            "a": role(self.sizes["a"], volumes=self.volumes),
            "b": role(self.sizes["b"]),
        }
        pattern = parse({"servers": roles, "rules": self.ties, "links": self.links})
        hosts = [
            Host(h, h, "", labels(h), {"uplink_mbps": {str(self.uplinks[rack])}})
            for h, (_, rack) in PLACES.items()
        ]
        requests = []
        for name, size in self.sizes.items():
            options = tuple(Option(h, {Resource(h.name, "VCPU"): 1}) for h in hosts)
            kind = Kind(options=options, role=name, numbers=range(size))
            requests.append(Request(kind, size))
        room = {Resource(h, "VCPU"): Inventory(n) for h, n in self.room.items()}
        pools = [Pool(name, free, labels(name)) for name, free in self.space.items()]
        offered = {f"a.{name}": pools for name in self.volumes}
        brief = joint.PatternInputs(pattern, LEVELS, offered, lambda: self.loads)
        problem = Problem(requests=tuple(requests), inventories=room)
        return joint.solve(SOLVER, brief, problem, is_final=True)

    def flows(self, at):
        for each in self.links:
            ends = [[s for s in self.servers if s[0] == r] for r in each["between"]]
            pairs = [(x, y) for x, y in itertools.product(*ends) if x != y]
            yield from ((at[x], at[y], each["mbps"] / len(pairs)) for x, y in pairs)

    def traffic(self, at):
        return sum(
            mbps * (domain(x, level) != domain(y, level))
            for x, y, mbps in self.flows(at)
            for level in LEVELS[:2]
        )

    def hosts_are_legal(self, at):
        load = Counter(self.loads)
        for x, y, mbps in self.flows(at):
            for rack in {domain(x, "rack")} ^ {domain(y, "rack")}:
                load[rack] += mbps
        held = Counter(at[server] for server in self.servers)
        return all(n <= self.room[host] for host, n in held.items()) and all(
            load[rack] <= limit + 1e-6 for rack, limit in self.uplinks.items()
        )

    def volumes_are_legal(self, at):
        def where(party, level):
            name, _, volume = party.partition(".")
            keys = [
                (name, n, volume) if volume else (name, n)
                for n in range(self.sizes[name])
            ]
            return [domain(at[key], level) for key in keys]

        used = Counter(at[copy] for copy in self.copies)
        checks = [10 * n <= self.space[pool] for pool, n in used.items()]
        for name, volume in self.volumes.items():
            for key in {"near", "apart"} & volume.keys():
                other, level = (
                    ("a", volume[key]) if name == "data" else ("a.data", "pool")
                )
                pairs = zip(where(f"a.{name}", level), where(other, level), strict=True)
                checks += ((x == y) == (key == "near") for x, y in pairs)
            for mode in volume.get("rules", {}).values():
                distinct = 1 if mode == "affinity" else self.sizes["a"]
                checks.append(len(set(where(f"a.{name}", "pool"))) == distinct)
        for tie in self.ties:
            (level,) = tie.keys() - {"between"}
            one, other = (set(where(party, level)) for party in tie["between"])
            is_together = tie[level] == "affinity"
            checks.append(len(one | other) == 1 if is_together else not one & other)
        return all(checks)

    def least_traffic(self):
        ways = itertools.product(PLACES, repeat=len(self.servers))
        placements = (dict(zip(self.servers, way, strict=True)) for way in ways)
        for at in sorted(filter(self.hosts_are_legal, placements), key=self.traffic):
            for pools in itertools.product(POOLS, repeat=len(self.copies)):
                if self.volumes_are_legal(
                    at | dict(zip(self.copies, pools, strict=True))
                ):
                    return self.traffic(at)
        return None


def test_a_plan_is_legal_and_has_the_least_traffic_and_a_refusal_is_right():
    verdicts = Counter()
    for seed in range(60):
        case = Case(seed)
        outcome, least = case.solve(), case.least_traffic()

        assert bool(outcome.plan.refused) == (least is None), seed
        verdicts[least is None] += 1
        if least is not None:
            at = {key: option.host.name for key, option in outcome.servers.items()}
            at |= {key: pool.name for key, pool in outcome.pools.items()}
            assert case.hosts_are_legal(at) and case.volumes_are_legal(at), seed
            assert case.traffic(at) == pytest.approx(least, rel=1e-2), seed
    assert min(verdicts[True], verdicts[False]) >= 10


def test_a_refusal_names_only_the_rules_in_conflict():
    case = Case(0)
    case.uplinks = dict.fromkeys(case.uplinks, 999)
    case.volumes = {"data": {"size": 10, "near": "rack"}}
    case.ties = [
        {"between": ["a.data", "b"], "rack": "affinity"},
        {"between": ["a", "b"], "zone": "anti-affinity"},
    ]
    case.sizes = {"a": 1, "b": 1}

    refusal, *_ = case.solve().plan.refused.values()

    assert {cause.rule for cause in refusal.causes} == {
        "a.data near its server by rack",
        "rack=affinity between a.data and b",
        "zone=anti-affinity between a and b",
    }
