"""Dividing a shortlist among kinds."""

import numpy as np
import pytest

from nova_holistic.model.groups import Group, Member
from nova_holistic.model.hosts import Host
from nova_holistic.model.plan import Assignment, Method, Plan
from nova_holistic.model.problem import Kind, Option, Preference, Request
from nova_holistic.model.rules import MODE, Mode, Rule
from nova_holistic.shortlist.shares import ShortlistShares

HOSTS = [Host(f"h{row}") for row in range(1000)]
BEST, SPARES = list(range(100)), list(range(100, 110))
SCORE = np.linspace(3, 2, 1000)


def shared(first, second, score=SCORE):
    shares = ShortlistShares(100)
    shares.share_of("a", 60, first, score)
    shares.share_of("b", 40, second, score)
    return shares


def test_each_kind_gets_its_own_hosts_and_all_the_spares():
    shares = ShortlistShares(100)

    assert shares.share_of("a", 60, BEST + SPARES, SCORE) == BEST[:60] + SPARES
    assert shares.share_of("b", 40, BEST + SPARES, SCORE) == BEST[60:] + SPARES
    assert shares.lose_little


def test_a_host_that_is_turned_down_is_replaced():
    shares, without = ShortlistShares(100), [*BEST[1:], *SPARES, 110]
    shares.share_of("a", 60, BEST + SPARES, SCORE)

    assert shares.share_of("a", 60, without, SCORE)[:60] == BEST[1:61]
    assert shares.share_of("b", 40, without, SCORE)[:40] == [*BEST[61:], 100]
    assert shares.lose_little


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (BEST + SPARES, BEST[:70]),
        (BEST + SPARES, [*BEST[:60], *range(500, 550)]),
        (BEST[:70], [*BEST[:60], *range(500, 550)]),
    ],
    ids=["too few are left", "only worse ones are left", "both are choosy"],
)
def test_shares_fall_short_if_one_kind_takes_what_another_needs(first, second):
    shares = shared(first, second)

    assert not shares.lose_little


@pytest.mark.parametrize(("step", "will_do"), [(0, True), (1, False)])
def test_the_next_best_hosts_will_do_only_if_they_are_nearly_as_good(step, will_do):
    score = SCORE - step * (np.arange(1000) >= 100)
    shares = shared(BEST + SPARES, BEST[:95] + SPARES, score)

    assert shares.lose_little is will_do


def test_a_choosy_kinds_poor_hosts_do_not_pass_for_good_on_its_own_scale():
    shares = ShortlistShares(100)
    poor = list(range(500, 540))
    among_its_own = np.where(np.arange(1000) < 60, 4.0, 3.0)

    shares.share_of("a", 60, BEST + SPARES, SCORE)
    shares.share_of("b", 40, BEST[:60] + poor, among_its_own)

    assert not shares.lose_little


def placed(rows, offered, score):
    preference = Preference({HOSTS[row]: float(score[row]) for row in offered})
    request = Request(Kind(options=(), preference=preference), len(rows))
    return {request: tuple(Assignment(Option(HOSTS[row], {})) for row in rows)}


@pytest.mark.parametrize(
    ("rows", "score", "stands"),
    [
        (BEST, SCORE, True),
        ([*BEST[:99], 0], np.ones(1000), False),
        (BEST[10:] + SPARES, SCORE, False),
        (BEST[10:] + SPARES, SCORE[::-1], True),
    ],
    ids=["the best", "two on a host", "driven to spares", "Nova prefers the spares"],
)
def test_a_plan_stands_if_it_has_the_hosts_that_nova_likes_best(rows, score, stands):
    shares = shared(BEST + SPARES, BEST + SPARES)

    plan = Plan(placed(rows, BEST + SPARES, score), {}, Method.MILP)

    assert shares.accepts(plan, 0) is stands


def test_a_kind_is_not_blamed_for_hosts_that_only_another_was_offered():
    shares = shared(BEST + SPARES, BEST + SPARES)
    first = placed(BEST[:60], BEST[:60] + SPARES, SCORE)
    second = placed(range(500, 540), range(500, 550), SCORE)

    assert shares.accepts(Plan(first | second, {}, Method.MILP), 0)


@pytest.mark.parametrize(("alternates", "stands"), [(1, True), (2, False)])
def test_a_plan_stands_only_with_all_its_alternates(alternates, stands):
    shares = shared(BEST + SPARES, BEST + SPARES)
    spare = Option(HOSTS[100], {})
    backed = {
        request: tuple(Assignment(each.option, (spare,)) for each in assignments)
        for request, assignments in placed(BEST, BEST + SPARES, SCORE).items()
    }

    assert shares.accepts(Plan(backed, {}, Method.MILP), alternates) is stands


@pytest.mark.parametrize(
    ("group", "suits"),
    [
        (Group(Mode.ANTI_AFFINITY), True),
        (Group(Mode.SOFT_ANTI_AFFINITY), True),
        (Group(Mode.SOFT_AFFINITY), False),
        (Group(Mode.ANTI_AFFINITY, max_per_host=2), False),
        (Group(Mode.ANTI_AFFINITY, (Rule("rack", MODE, Mode.SPREAD),)), False),
        (Group(Mode.SOFT_ANTI_AFFINITY, members=(Member(Host("h")),)), False),
    ],
)
def test_they_suit_a_new_group_that_asks_only_for_a_host_each(group, suits):
    assert ShortlistShares.applies_to(group, 100) is suits
