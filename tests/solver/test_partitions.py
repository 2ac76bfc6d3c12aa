"""Partitions on random small clouds, solved and then searched exhaustively."""

import dataclasses
import itertools
import random
from collections import Counter
from dataclasses import dataclass

import pytest

from nova_holistic.constraints.compliance import violations
from nova_holistic.model.groups import Member
from nova_holistic.model.plan import Method, Verdict
from nova_holistic.model.problem import Preference, Request
from nova_holistic.solver.engine import Engine
from tests.solver.clouds import Cloud, solver
from tests.solver.oracle import Scenario
from tests.solver.test_shortlist import ArrayCloud

SOLVER = solver(time_limit=120)


@dataclass
class Partitioned:
    """The rule as the manual words it, on top of a scenario's other rules."""

    scenario: Scenario
    levels: list
    #: The partition of each of the scenario's members.
    members: list
    #: For each request, the partition of each server.
    requests: list

    @classmethod
    def draw(cls, seed):
        rng = random.Random(seed)
        hosts = {}
        for number in range(rng.randint(3, 5)):
            labels = {"zone": rng.choice("xyz"), "power": rng.choice("pqr")}
            labels |= {"rack": rng.choice("abcd")} if rng.random() < 0.9 else {}
            hosts[f"h{number}"] = (rng.choice([0, 1, 1, 2, 3, 4]), labels)
        levels = rng.choice([["rack"]] * 3 + [["host"], ["zone"], ["rack", "power"]])
        rules = {}
        if rng.random() < 0.3:
            key = rng.choice(["max_servers", "min_domains", "max_domains"])
            rules[rng.choice(["rack", "zone"])] = {key: rng.randint(2, 3)}
        counts = rng.choice([[1], [2], [3], [4], [1, 1], [2, 2], [3, 1], [1, 1, 1]])
        members = rng.choices(list(hosts), k=rng.choice([0, 0, 1, 2, 3]))
        policy = rng.choice(["anti-affinity", "soft-anti-affinity", "soft-affinity"])
        requests = [(1, count) for count in counts]
        return cls(
            Scenario(hosts, policy, rng.randint(1, 2), rules, members, requests, 9),
            levels,
            rng.choices("AAB", k=len(members)),
            [rng.choices("AABC", k=count) for count in counts],
        )

    def is_legal(self, servers):
        """``servers`` is a list of (partition, host)."""
        domain = self.scenario.domain
        everyone = [*zip(self.members, self.scenario.members, strict=True), *servers]
        return self.scenario.is_legal([(1, host) for _, host in servers]) and not any(
            isinstance(domain(host, level), tuple)
            or (name != other and domain(host, level) == domain(place, level))
            for level in self.levels
            for name, host in servers
            for other, place in everyone
        )

    def legal_plans(self, indices):
        names = [name for index in indices for name in self.requests[index]]
        plans = itertools.product(self.scenario.hosts, repeat=len(names))
        plans = (list(zip(names, hosts, strict=True)) for hosts in plans)
        return filter(self.is_legal, plans)

    def most_requests(self):
        everyone = range(len(self.requests))
        return max(
            size
            for size in range(len(self.requests) + 1)
            for indices in itertools.combinations(everyone, size)
            if next(self.legal_plans(indices), None) is not None
        )

    def regret(self, servers):
        """The domains in use at each partitioned level, and then Nova's soft policy."""
        hosts = [*self.scenario.members, *(host for _, host in servers)]
        used = [
            len(self.scenario.counts(hosts, level))
            for level in ("zone", "rack", "power")
            if level in self.levels
        ]
        if self.levels == ["host"] and self.scenario.policy == "anti-affinity":
            used.append(len(set(hosts)))
        return used + self.scenario.regret([(1, host) for _, host in servers])

    def solve(self):
        scenario, cloud = self.scenario, Cloud()
        for host, (free, labels) in scenario.hosts.items():
            cloud.add(host, free, labels=labels)
        group = cloud.group(
            *(f"{level}=partition" for level in self.levels),
            *(
                f"{x}:{k}={v}"
                for x, its in scenario.rules.items()
                for k, v in its.items()
            ),
            policy=scenario.policy,
            max_per_host=scenario.max_per_host,
        )
        group = with_members(
            group, cloud, zip(self.members, scenario.members, strict=True)
        )
        # Weighers that pull hard towards the first hosts, which wishes must outrank.
        scores = {host: -100.0 * n for n, host in enumerate(cloud.hosts.values())}
        names = frozenset(itertools.chain(*self.requests))
        kind = cloud.kind(group, preference=Preference(scores), partitions=names)
        requests = [Request(kind, len(e), partitions=tuple(e)) for e in self.requests]
        plan = SOLVER.solve(cloud.problem(*requests), alternates=2)

        assert sorted(map(requests.index, [*plan.placed, *plan.refused])) == list(
            range(len(requests))
        )
        placed = [n for n, request in enumerate(requests) if request in plan.placed]
        choices = [
            [(name, option.host.name) for option in assignment.in_order]
            for n in placed
            for name, assignment in zip(
                self.requests[n], plan.placed[requests[n]], strict=True
            )
        ]
        return plan, placed, choices


def with_members(group, cloud, members):
    placed = (Member(cloud.hosts[host], partition=name) for name, host in members)
    return dataclasses.replace(group, members=tuple(placed))


@pytest.mark.slow
def test_plans_are_legal_full_and_use_the_fewest_domains():
    seen = Counter()
    for seed in range(600):
        case = Partitioned.draw(seed)
        plan, placed, choices = case.solve()
        servers = [first for first, *_ in choices]

        assert plan.method in (Method.MILP, Method.ENUMERATION), seed
        assert case.is_legal(servers), seed
        assert len(placed) == case.most_requests(), seed
        best = min(map(case.regret, case.legal_plans(placed)))
        assert case.regret(servers) == best, seed
        # Room is the conductor's business: it claims an alternate before using it.
        case.scenario.hosts = {
            h: (99, its[1]) for h, its in case.scenario.hosts.items()
        }
        assert all(case.is_legal(list(mix)) for mix in itertools.product(*choices)), (
            seed
        )
        seen.update(each.verdict for each in plan.refused.values())
        seen["several"] += len({name for name, _ in servers}) > 1
        seen["alternates"] += any(len(each) > 1 for each in choices)

    assert min(seen[key] for key in (Verdict.RULE, "several", "alternates")) > 50


@pytest.mark.slow
def test_the_greedy_fallback_keeps_the_rule_and_places_a_request_whole(monkeypatch):
    def crash(*args):
        raise MemoryError

    monkeypatch.setattr(Engine, "run", crash)
    placed = 0
    for seed in range(300):
        _, _, choices = (case := Partitioned.draw(seed)).solve()
        assert case.is_legal([first for first, *_ in choices]), seed
        placed += len(choices) > 1

    assert placed > 50


@pytest.mark.parametrize(
    ("members", "source", "allowed"),
    [
        # Its own rack, its partition's, and an empty one.
        (["A a1", "B b1"], "c1", "a1 c2 d1"),
        (["A a1", "B a1", "B b1"], "c1", "c2 d1"),
        # From a rack that it shares already, it may join its partition anywhere.
        (["A a1", "B a1", "B b1", "B c2"], "c1", "a1 c2 d1"),
    ],
)
def test_a_move_never_makes_more_servers_share_a_rack(members, source, allowed):
    cloud = Cloud(a=[4], b=[4], c=[4, 4], d=[4], bare=[4])
    group = with_members(cloud.group("rack=partition"), cloud, map(str.split, members))
    kind = cloud.kind(group, source=source, partitions=frozenset("A"))

    options = SOLVER.allowed_options(cloud.problem(Request(kind)))

    assert [option.host.name for option in options] == allowed.split()


def test_a_member_that_is_moving_keeps_both_its_racks_for_its_partition():
    cloud = Cloud(a=[4], b=[4], c=[4])
    moving = Member(cloud.hosts["a1"], cloud.hosts["b1"], partition="B")
    group = dataclasses.replace(cloud.group("rack=partition"), members=(moving,))
    request = Request(cloud.kind(group, partitions=frozenset("A")))

    assert [o.host.name for o in SOLVER.allowed_options(cloud.problem(request))] == [
        "c1"
    ]


@pytest.mark.parametrize(("count", "fits"), [(2, True), (3, False)])
def test_announced_members_are_dealt_too(count, fits):
    cloud = Cloud(a=[4], b=[4])
    group = cloud.group("rack=partition", f"partitions={count}")
    request = Request(cloud.kind(group, partitions=frozenset("1")), size=6)

    assert bool(SOLVER.solve(cloud.problem(request)).placed) == fits


def test_a_broken_rule_names_the_shared_racks_and_the_fewest_moves():
    cloud = Cloud(a=[4], b=[4])
    members = map(str.split, ["x a1", "x a1", "y a1", "z a1", "y b1"])

    (broken,) = violations(with_members(cloud.group("rack=partition"), cloud, members))

    assert broken[1:] == ("By rack, it has the partitions x and y and z in a.", 2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_a_shortlist_needs_no_more_racks_than_the_whole_cloud(seed):
    arrays = ArrayCloud(seed, racks=20, hosts_per_rack=6)
    members = [("1", "r3h0"), ("2", "r7h0"), ("2", "r9h0"), ("9", "r1h0")][: seed % 5]
    names = tuple("12345" * 2)
    kind = arrays.kind("rack=partition", partitions=frozenset(names))
    group = with_members(kind.group, arrays.cloud, members)
    kind = dataclasses.replace(kind, group=group)

    def racks(kind):
        request = Request(kind, len(names), partitions=names)
        plan = SOLVER.solve(arrays.cloud.problem(request))
        assert plan.placed
        return arrays.domains(plan, [host for _, host in members], "rack")

    shortlisted = arrays.shortlisted(kind, len(names))

    assert len(shortlisted.options) < len(kind.options) * 0.6
    assert racks(shortlisted) == racks(kind)
