"""What the log says has chosen a host."""

import pytest

from nova_holistic.model.problem import Binding, Preference, Request
from tests.solver.clouds import Cloud, solver

APART = "a wish (members apart by host)"


def chosen_by(cloud, group=None, count=1, size=None, decay=0.01, **fields):
    """The weighers like the hosts in the order of their names."""
    scores = {host: -n for n, host in enumerate(cloud.hosts.values())}
    preference = Preference(scores, dict.fromkeys(scores, decay))
    kind = cloud.kind(group, preference=preference, **fields)
    problem = cloud.problem(Request(kind, count, size=size))
    (found,) = solver().chosen_by(problem, solver().solve(problem)).values()
    return found


@pytest.mark.parametrize(
    ("rules", "policy", "on", "count", "expected"),
    [
        ([], "soft-anti-affinity", [], 1, "the weighers"),
        (["rack=anti-affinity"], "soft-anti-affinity", ["b1"], 1, "the weighers"),
        ([], "soft-anti-affinity", ["a1"], 1, APART),
        ([], "soft-anti-affinity", [], 2, APART),
        ([], "soft-affinity", ["b1"], 1, "a wish (members together by host)"),
        ([], "anti-affinity", ["a1"], 1, "a rule (the group's anti-affinity policy)"),
        (["rack=spread"], "soft-affinity", [], 2, "a rule (holistic:rack=spread)"),
        (
            ["rack=anti-affinity"],
            "soft-anti-affinity",
            ["a1"],
            1,
            "a rule (holistic:rack=anti-affinity)",
        ),
        (
            ["rack=affinity"],
            "soft-anti-affinity",
            ["b1"],
            1,
            f"a rule (holistic:rack=affinity) and {APART}",
        ),
    ],
)
def test_a_rule_or_a_wish_is_named_if_it_overruled_the_weighers(
    rules, policy, on, count, expected
):
    cloud = Cloud(a=[4, 4], b=[4, 4])

    assert (
        chosen_by(cloud, cloud.group(*rules, on=on, policy=policy), count) == expected
    )


def test_a_full_host_is_no_reason():
    assert chosen_by(Cloud(a=[0, 1, 4]), count=3) == "the weighers"


def test_a_hint_of_one_server_is_a_rule():
    binding = Binding("rack", frozenset("a"), False, "holistic:rack:different_from")

    found = chosen_by(Cloud(a=[4], b=[4]), bindings=(binding,))

    assert found == "a rule (holistic:rack:different_from)"


def test_room_for_the_rest_of_the_group_is_named():
    cloud = Cloud(a=[1], b=[4])

    found = chosen_by(cloud, cloud.group("rack=affinity"), size=3)

    assert found == "a wish (room for the members yet to come)"


def test_a_single_candidate_is_no_choice():
    assert chosen_by(Cloud(a=[4])) == "the lack of any other candidate"
