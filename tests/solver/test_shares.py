"""Dividing a shortlist among kinds."""

import pytest

from nova_holistic.model.groups import Group, Member
from nova_holistic.model.hosts import Host
from nova_holistic.model.rules import MODE, Mode, Rule
from nova_holistic.solver.shares import Shares

BEST, SPARES = list(range(100)), list(range(100, 110))


def test_each_kind_gets_its_own_hosts_and_all_the_spares():
    shares = Shares(100)

    assert shares.cut("a", 60, BEST + SPARES) == BEST[:60] + SPARES
    assert shares.cut("b", 40, BEST + SPARES) == BEST[60:] + SPARES
    assert shares.are_sound


def test_a_host_that_is_turned_down_is_replaced():
    shares, without = Shares(100), [*BEST[1:], *SPARES, 110]
    shares.cut("a", 60, BEST + SPARES)

    assert shares.cut("a", 60, without)[:60] == BEST[1:61]
    assert shares.cut("b", 40, without)[:40] == [*BEST[61:], 100]
    assert shares.are_sound


@pytest.mark.parametrize(
    "later",
    [BEST[:70], [*BEST[:60], *range(500, 550)]],
    ids=["too few are left", "only worse ones are left"],
)
def test_shares_are_unsound_if_one_kind_takes_what_another_needs(later):
    shares = Shares(100)
    shares.cut("a", 60, BEST + SPARES)
    shares.cut("b", 40, later)

    assert not shares.are_sound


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
    assert Shares.suit(group, 100) is suits
