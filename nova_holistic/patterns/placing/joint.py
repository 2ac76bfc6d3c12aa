"""One problem for a whole pattern."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Option, Problem
from nova_holistic.patterns.pattern import Pattern
from nova_holistic.patterns.placing import ties
from nova_holistic.patterns.placing.storage import Copy, Pool, Pools, Storage
from nova_holistic.patterns.placing.traffic import Traffic
from nova_holistic.solver.solver import Solver


class PatternInputs(NamedTuple):
    """All that a pattern's own rules need to know."""

    pattern: Pattern
    levels: Sequence[str]
    pools: Pools
    #: What other patterns put on each rack's uplink. It may be dear to find out.
    loads: Callable[[], Mapping[str, float]]
    #: The racks' limits. The host that gives a rack its limit may not be offered.
    uplinks: Callable[[], Mapping[str, float]] = dict


class PatternPlan(NamedTuple):
    plan: Plan
    #: By role and number. Empty, like ``pools``, if the plan is a refusal.
    servers: Mapping[tuple[str, int], Option]
    pools: Mapping[Copy, Pool]


def solve(
    solver: Solver, brief: PatternInputs, problem: Problem, is_final: bool
) -> PatternPlan:
    """Only a ``final`` try looks at every pool, and explains a refusal."""
    pattern = brief.pattern
    storage = Storage(pattern, brief.pools, problem, in_full=is_final)
    traffic = Traffic(pattern, brief.levels, brief.loads, brief.uplinks)
    constraints = [
        *storage.constraints(),
        *ties.constraints(pattern, storage),
        *traffic.constraints(),
    ]
    plan = solver.solve_whole(problem, constraints, [traffic, storage], is_final)
    if plan.refused:
        return PatternPlan(plan, {}, {})
    return PatternPlan(plan, storage.options_in(plan), storage.pools_in(plan))
