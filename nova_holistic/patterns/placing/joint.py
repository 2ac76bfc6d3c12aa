"""Solves one MILP for all the servers and volumes of a pattern."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Option, Problem
from nova_holistic.patterns.pattern import Pattern
from nova_holistic.patterns.placing import ties
from nova_holistic.patterns.placing.storage import Pool, PoolChoice, Pools, VolumeId
from nova_holistic.patterns.placing.traffic import TrafficCost
from nova_holistic.solver.solver import Solver


class PatternInputs(NamedTuple):
    """What a pattern's own rules need to know about the cloud."""

    pattern: Pattern
    levels: Sequence[str]
    pools: Pools
    #: Reads the Mbps that other patterns put on each rack's uplink. It may be slow.
    loads: Callable[[], Mapping[str, float]]
    #: Reads each rack's uplink limit, which may be set on a host that is no candidate.
    uplinks: Callable[[], Mapping[str, float]] = dict


class PatternPlan(NamedTuple):
    plan: Plan
    #: By role and number. Empty, like ``pools``, if the plan is a refusal.
    servers: Mapping[tuple[str, int], Option]
    pools: Mapping[VolumeId, Pool]

    @property
    def partitions(self) -> dict[tuple[str, int], str]:
        """By role and number, for the servers whose groups have partitions."""
        return {
            (request.kind.role, nth): name
            for request in self.plan.placed
            for nth, name in zip(request.kind.numbers, request.partitions, strict=False)
        }


def solve(
    solver: Solver, inputs: PatternInputs, problem: Problem, is_final: bool
) -> PatternPlan:
    """Solve it. Only the final attempt considers every pool, and explains a refusal.

    Each request must have a kind of its own, and be of one partition at most.
    """
    pattern = inputs.pattern
    storage = PoolChoice(pattern, inputs.pools, problem, in_full=is_final)
    traffic = TrafficCost(pattern, inputs.levels, inputs.loads, inputs.uplinks)
    constraints = [
        *storage.constraints(),
        *ties.constraints(pattern, storage),
        *traffic.constraints(),
    ]
    plan = solver.solve_all_or_none(problem, constraints, [traffic, storage], is_final)
    if plan.refused:
        return PatternPlan(plan, {}, {})
    return PatternPlan(plan, storage.options_in(plan), storage.pools_in(plan))
