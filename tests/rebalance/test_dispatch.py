"""Which of a plan's moves may run at once."""

import pytest

from nova_holistic.rebalance.dispatch import Limits, next_move
from nova_holistic.rebalance.plan import Move

ROOMY = Limits(at_once=9, per_host=9)


def move(route, *ties, **fields):
    return Move(None, *route, frozenset(ties), **fields)


@pytest.mark.parametrize(
    ("running", "waiting", "limits", "starts"),
    [
        (move("ab"), move("cd"), Limits(), True),
        (move("ab"), move("cd"), Limits(at_once=1), False),
        (move("ab"), move("ac"), Limits(), False),
        (move("ab"), move("cb"), Limits(), False),
        (move("ab"), move("ac"), ROOMY, True),
        (move("ab"), move("ca"), ROOMY, False),
        (move("ab", "rule"), move("cd", "rule"), ROOMY, False),
        (move("ab", is_entangled=True), move("cd"), ROOMY, False),
        (move("ab"), move("cd", is_entangled=True), ROOMY, False),
    ],
)
def test_beside_one_that_is_running(running, waiting, limits, starts):
    assert (next_move([waiting], [running], limits) is waiting) == starts


def test_a_move_overtakes_only_those_that_it_does_not_depend_on():
    blocked, needy, free = move("ca"), move("dc"), move("ef")

    assert next_move([blocked, needy, free], [move("ab")], ROOMY) is free
