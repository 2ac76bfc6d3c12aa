"""A relaxation's answer is taken only where it is the program's own."""

import pulp
import pytest

from nova_holistic.solver.clock import Deadline
from nova_holistic.solver.engine import Engine, SolveStatus


def solve(relation):
    program = pulp.LpProblem()
    count = program.add_variable("count", 0, 10, pulp.LpInteger)
    program += -count
    program += relation(count)
    return Engine("highs").run(program, Deadline(60)), count.varValue


@pytest.mark.parametrize("room", [6, 7], ids=["whole", "fractional"])
def test_the_answer_is_whole(room):
    assert solve(lambda count: 2 * count <= room) == (SolveStatus.OPTIMAL, 3)


def test_a_program_that_only_fractions_satisfy_is_infeasible():
    status, _ = solve(lambda count: 2 * count == 7)

    assert status is SolveStatus.INFEASIBLE
