"""Partitions in patterns, beside a search of every placement that shares no code."""

import itertools
import random
from collections import Counter

import pytest

from nova_holistic.model.errors import InputError
from nova_holistic.model.groups import Group
from nova_holistic.model.hosts import Host, Inventory, Resource
from nova_holistic.model.problem import Kind, Option, Problem, Request
from nova_holistic.model.rules import MODE, Mode, Rule
from nova_holistic.patterns import rendering
from nova_holistic.patterns.placing import joint
from nova_holistic.patterns.placing.storage import Pool
from tests.patterns.helpers import LEVELS, TEMPLATE, link, parse, role
from tests.patterns.test_placing import PLACES, POOLS, SOLVER, domain, labels


class Case:
    """The role a has a volume near each server. Both roles are in one group."""

    def __init__(self, seed):
        luck = random.Random(seed)
        self.level = luck.choice(LEVELS)
        self.room = {host: luck.randint(1, 3) for host in PLACES}
        self.space = {pool: luck.choice((0, 10, 30)) for pool in POOLS}
        self.sizes = {"a": luck.randint(2, 3), "b": luck.randint(1, 2)}
        self.partitions = {
            (name, nth): luck.choice("xyz")
            for name, size in self.sizes.items()
            for nth in range(size)
        }

    def solve(self):
        data = {"data": {"size": 10, "near": "rack"}}
        roles = {"a": role(self.sizes["a"], volumes=data), "b": role(self.sizes["b"])}
        pattern = parse({"servers": roles, "links": [link("a", "b")]})
        hosts = [Host(name, name, "", labels(name)) for name in PLACES]
        rule = Rule(self.level, MODE, Mode.PARTITION)
        group, alike = Group(Mode.SOFT_ANTI_AFFINITY, (rule,)), {}
        for (name, nth), partition in self.partitions.items():
            alike.setdefault((name, partition), []).append(nth)
        requests = []
        for (name, partition), numbers in alike.items():
            kind = Kind(
                options=tuple(Option(h, {Resource(h.name, "VCPU"): 1}) for h in hosts),
                group=group,
                partitions=frozenset([partition]),
                role=name,
                numbers=numbers,
            )
            count = len(numbers)
            requests.append(Request(kind, count, partitions=(partition,) * count))
        room = {Resource(h, "VCPU"): Inventory(n) for h, n in self.room.items()}
        pools = [Pool(name, free, labels(name)) for name, free in self.space.items()]
        inputs = joint.PatternInputs(pattern, LEVELS, {"a.data": pools}, dict)
        problem = Problem(requests=tuple(requests), inventories=room)
        return joint.solve(SOLVER, inputs, problem, is_final=True)

    def is_legal(self, at):
        pairs = {(domain(at[s], self.level), p) for s, p in self.partitions.items()}
        gb = Counter(domain(host, "rack") for (r, _), host in at.items() if r == "a")
        return (
            len(pairs) == len(dict(pairs))
            and Counter(at.values()) <= Counter(self.room)
            and all(10 * gb[domain(p, "rack")] <= n for p, n in self.space.items())
        )

    def fits(self):
        ways = itertools.product(PLACES, repeat=len(self.partitions))
        return any(
            self.is_legal(dict(zip(self.partitions, way, strict=True))) for way in ways
        )


@pytest.mark.slow
def test_a_plan_keeps_partitions_apart_and_a_refusal_is_right():
    verdicts = Counter()
    for seed in range(50):
        case = Case(seed)
        outcome, fits = case.solve(), case.fits()

        assert bool(outcome.plan.refused) != fits, seed
        verdicts[fits] += 1
        if fits:
            at = {key: option.host.name for key, option in outcome.servers.items()}
            assert case.is_legal(at) and outcome.partitions == case.partitions, seed
            for (name, nth, _), pool in outcome.pools.items():
                assert pool.labels["rack"] == domain(at[name, nth], "rack"), seed
    assert min(verdicts[True], verdicts[False]) >= 10


def test_roles_that_share_a_group_each_bring_all_its_rules():
    first = {"host": "anti-affinity", "rack": "partition", "partition": "a"}
    servers = {
        "east": role(group="kafka", rules=first),
        "west": role(group="kafka", rules={"partition": "b"}),
    }

    made = rendering.render(parse({"servers": servers}), rendering.Tokens())

    resources = {key: each["properties"] for key, each in made["resources"].items()}
    assert list(resources) == ["group.kafka", "server.east.0", "server.west.0"]
    assert resources["group.kafka"]["policies"] == ["anti-affinity"]
    assert resources["server.west.0"]["scheduler_hints"] == {
        "group": {"get_resource": "group.kafka"},
        "holistic:rack": "partition",
        "holistic:partition": "b",
    }


def test_a_templates_servers_each_bring_all_their_groups_rules(command):
    rendered = command("pattern", "render", TEMPLATE).out

    assert rendered.count("holistic:rack: anti-affinity") == 2


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        ({"partitions": 2}, {"partitions": 3}, "partitions=3 differs from"),
        ({"host": "affinity"}, {"host": "partition"}, "its group has 'affinity'"),
        (
            {"rack": "partition", "partitions": 3},
            {"rack:max_domains": 2},
            "There is a contradiction",
        ),
    ],
)
def test_roles_that_share_a_group_must_agree(one, other, message):
    servers = {"a": role(rules=one), "b": role(group="a", rules=other)}

    with pytest.raises(InputError, match=message):
        parse({"servers": servers})
