"""The one statement of a group's and a project's limits."""

import pytest

from nova_holistic.model.groups import Group, Member, Occupancy
from nova_holistic.model.hosts import Host
from nova_holistic.model.limits import project_limits
from nova_holistic.model.rules import MAX_DOMAINS, MIN_DOMAINS, MODE, Mode, Rule
from nova_holistic.model.settings import Settings

SPREAD = Rule("rack", MODE, Mode.SPREAD)
OVER_THREE = Rule("rack", MIN_DOMAINS, 3)
ONE_RACK = Rule("rack", MAX_DOMAINS, 1)
A, B = Host("a", labels={"rack": "r1"}), Host("b", labels={"rack": "r2"})


@pytest.mark.parametrize(
    ("group", "expected"),
    [
        (Group(Mode.SOFT_AFFINITY), []),
        (Group(Mode.AFFINITY), [("max_domains", "host", 1, None)]),
        (Group(Mode.ANTI_AFFINITY, max_per_host=2), [("max_servers", "host", 2, None)]),
        (
            Group(Mode.SOFT_AFFINITY, (SPREAD, OVER_THREE)),
            [("min_domains", "rack", 3, OVER_THREE), ("even_share", "rack", 3, SPREAD)],
        ),
        (Group(Mode.SOFT_AFFINITY, (SPREAD,), softened=frozenset([SPREAD])), []),
    ],
)
def test_the_limits_of_a_group(group, expected):
    assert [(x.key, x.level, x.number, x.rule) for x in group.limits] == expected


def test_the_cap_of_spread_rises_with_the_members():
    domains, share = Group(Mode.SOFT_AFFINITY, (SPREAD, OVER_THREE)).limits

    assert [share.cap(members) for members in (1, 3, 4, 6, 7)] == [1, 1, 2, 2, 3]
    assert domains.cap(7) is None


def test_a_vacated_host_counts_for_novas_policy_but_not_for_a_rule():
    group = Group(Mode.AFFINITY, (ONE_RACK,), (Member(A),), vacating=frozenset("a"))

    assert [limit.occupancy.counts for limit in group.limits] == [{"a": 1}, {}]


def test_a_cap_counts_a_members_alternates():
    (limit,) = Group(Mode.ANTI_AFFINITY, members=(Member(A, alternates=(B,)),)).limits

    assert limit.occupancy.counts == {"a": 1, "b": 1}


def test_a_projects_servers_are_read_only_if_it_has_a_limit():
    asked = []

    def occupancy(project, level):
        asked.append(project)
        return Occupancy([Member(B)], level)

    assert project_limits(Settings(), "free", occupancy) == []
    (limit,) = project_limits(Settings(max_racks_per_project=2), "limited", occupancy)
    assert (limit.key, limit.number) == (MAX_DOMAINS, 2)
    assert limit.occupancy.counts == {"r2": 1}
    assert asked == ["limited"]
