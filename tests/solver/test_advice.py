"""Each suggestion is the smallest change of its kind that fits."""

import dataclasses

import pytest

from nova_holistic.model.problem import Binding, Request
from nova_holistic.solver.advice import Variant, suggest
from tests.solver.clouds import Cloud, solver

SOLVER = solver()
ELSEWHERE = Binding("rack", frozenset("c"), True, "holistic:rack:in")
SOFT = "soft-anti-affinity"


def advise(cloud, kind, **fields):
    def solve(variant):
        changed = dataclasses.replace(
            kind, group=variant.group, bindings=variant.bindings
        )
        return SOLVER.solve(
            cloud.problem(Request(changed, variant.servers, size=variant.size))
        )

    asked = Variant(1, None, kind.group, ())._replace(**fields)
    (refusal,) = solve(asked).refused.values()
    return list(suggest(asked, refusal.causes, lambda each: bool(solve(each).placed)))


@pytest.mark.parametrize(
    ("policy", "rules", "asked", "expected"),
    [
        (SOFT, [], {"servers": 13}, {"count": 12}),
        ("anti-affinity", [], {"servers": 9}, {"count": 4, "max_server_per_host": 3}),
        ("affinity", [], {"servers": 4}, {"count": 3, "policy": "soft-affinity"}),
        (
            SOFT,
            ["rack=anti-affinity"],
            {"servers": 5},
            {"count": 2, "holistic:rack:max_servers": 3},
        ),
        (
            SOFT,
            ["rack=affinity"],
            {"servers": 8},
            {"count": 6, "holistic:rack:max_domains": 2},
        ),
        (
            SOFT,
            ["rack:min_domains=5"],
            {"servers": 6},
            {"count": 2, "holistic:rack:min_domains": 2},
        ),
        (
            SOFT,
            ["zone=spread"],
            {"servers": 2},
            {"count": 1, "holistic:zone": "soft-spread"},
        ),
        (SOFT, [], {"size": 20}, {"holistic:size": 12}),
        (SOFT, [], {"bindings": (ELSEWHERE,)}, {"holistic:rack:in": None}),
        # The rule is to blame, but without it the policy would be.
        ("anti-affinity", ["rack=anti-affinity"], {"servers": 5}, {"count": 2}),
    ],
)
def test_suggestions(policy, rules, asked, expected):
    cloud = Cloud()
    for name in ("a1", "a2", "b1", "b2"):
        cloud.add(name, 3, 0, {"rack": name[0], "zone": "z"})
    kind = cloud.kind(cloud.group(*rules, policy=policy))

    found = advise(cloud, kind, **asked)

    assert {each.key: each.value for each in found} == expected
    assert not any(character.isdigit() for each in found for character in each.vague)


def test_the_most_servers_are_found_past_a_number_that_does_not_fit():
    cloud = Cloud()
    for name, room in ("a", 5), ("b", 5), ("c", 1):
        cloud.add(name, room, 0, {"rack": name})
    kind = cloud.kind(cloud.group("rack=spread", "rack:min_domains=3", policy=SOFT))

    assert advise(cloud, kind, servers=8)[0][:2] == ("count", 7)
