"""Which of a plan's moves may run at once."""

import pytest

from nova_holistic.live.service import CloudError
from nova_holistic.rebalance.dispatch import MigrationLimits, dispatch, next_move
from nova_holistic.rebalance.plan import Move
from nova_holistic.snapshot.cloud import Server

ROOMY = MigrationLimits(at_once=9, per_host=9)


def move(route, *ties, group=None, **fields):
    return Move(Server("s", group=group), *route, frozenset(ties), **fields)


@pytest.mark.parametrize(
    ("running", "waiting", "limits", "starts"),
    [
        (move("ab"), move("cd"), MigrationLimits(), True),
        (move("ab"), move("cd"), MigrationLimits(at_once=1), False),
        (move("ab"), move("ac"), MigrationLimits(), False),
        (move("ab"), move("cb"), MigrationLimits(), False),
        (move("ab"), move("ac"), ROOMY, True),
        (move("ab"), move("ca"), ROOMY, False),
        (move("ab", "rule"), move("cd", "rule"), ROOMY, False),
        (move("ab", group="g"), move("cd", group="g"), ROOMY, False),
        (move("ab", group="g"), move("cd", group="h"), ROOMY, True),
        (
            move("ab", group="g"),
            move("cd", group="g"),
            ROOMY._replace(per_group=2),
            True,
        ),
        (move("ab", is_exclusive=True), move("cd"), ROOMY, False),
        (move("ab"), move("cd", is_exclusive=True), ROOMY, False),
    ],
)
def test_beside_one_that_is_running(running, waiting, limits, starts):
    assert (next_move([waiting], [running], limits) is waiting) == starts


def test_a_move_overtakes_only_those_that_it_does_not_depend_on():
    blocked, needy, free = move("ca"), move("dc"), move("ef")

    assert next_move([blocked, needy, free], [move("ab")], ROOMY) is free


class Flaky:
    """Its API fails once for each move, at ``step``."""

    def __init__(self, step):
        self.step, self.failed, self.started = step, set(), []

    def _call(self, step, move):
        if step == self.step and move not in self.failed:
            self.failed.add(move)
            raise CloudError("Nova refused", 503)

    def check(self, move):
        self._call("check", move)

    def start(self, move):
        self.started.append(move)

    def is_done(self, move):
        self._call("poll", move)
        return True


@pytest.mark.parametrize(("step", "is_made"), [("poll", True), ("check", False)])
def test_an_outage_is_ridden_out_or_leads_to_a_new_plan(step, is_made):
    migrations = Flaky(step)

    (outcome,) = dispatch(
        [move("ab")], migrations, MigrationLimits(), migrations.check, lambda: True
    )

    assert (outcome.error is None) == bool(migrations.started) == is_made
