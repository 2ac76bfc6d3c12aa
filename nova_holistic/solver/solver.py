"""The solver's entry point, which turns a Problem into a Plan."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from functools import partial
from operator import call

from nova_holistic.model.layout import Placement, slots_for
from nova_holistic.model.plan import Assignment, Method, Plan, Refusal, Verdict
from nova_holistic.model.plugins import Constraint, Cost
from nova_holistic.model.problem import Kind, Option, Problem, Request, RequestRole
from nova_holistic.model.settings import Settings
from nova_holistic.solver import attribution, registry
from nova_holistic.solver.all_or_none import AllOrNoneSolver
from nova_holistic.solver.alternates import assign, keep_safe
from nova_holistic.solver.clock import Deadline, OutOfTime
from nova_holistic.solver.counting import MostServers, most_servers
from nova_holistic.solver.engine import Engine, Offload
from nova_holistic.solver.greedy import place_greedily
from nova_holistic.solver.room_to_grow import RoomToGrow
from nova_holistic.solver.search import Search
from nova_holistic.solver.splitting import SplitProblem, by_whole, likeness
from nova_holistic.solver.task import SearchResult, Task
from nova_holistic.solver.unseen import unseen_members

LOG = logging.getLogger(__name__)

_MIN_GREEDY_SECONDS = 1.0

Refusals = dict[Request, Refusal]


class Solver:
    """Holds the plugins and settings. Any number of threads may share one."""

    def __init__(self, settings: Settings, offload: Offload = call) -> None:
        self._settings = settings
        self._constraints = registry.load_constraints(settings)
        self._costs = [
            *registry.load_costs(settings),
            registry.WeightedCost(RoomToGrow(settings)),
        ]
        self._engine = Engine(settings.solver, offload)

    def solve(self, problem: Problem, alternates: int = 0) -> Plan:
        """Place as many requests as fit. Each server gets up to ``alternates``."""
        split = SplitProblem(problem)
        return split.join_plan(self._solve(split.problem, alternates))

    def _solve(self, problem: Problem, alternates: int) -> Plan:
        with_room = [r for r in problem.requests if _may_fit(problem, r.whole)]
        refused = dict.fromkeys(
            (r for r in problem.requested if r not in with_room),
            Refusal(Verdict.NO_ROOM),
        )
        if len(refused) == len(problem.requested):
            return Plan({}, refused, Method.ENUMERATION)

        task = self._task(problem, with_room)
        try:
            task, found, unplaced = self._solve_exactly(task)
        except OutOfTime:
            LOG.warning("The solver ran out of time; falling back on a greedy search")
            found, unplaced = self._solve_greedily(task, Verdict.OUT_OF_TIME)
        except Exception:
            LOG.exception("The solver failed; falling back on a greedy search")
            found, unplaced = self._solve_greedily(task, Verdict.SOLVER_FAILED)
        placed = assign(task, found.placement, alternates)
        return Plan(placed, refused | unplaced, found.method)

    def solve_all_or_none(
        self,
        problem: Problem,
        constraints: Sequence[Constraint],
        costs: Sequence[Cost],
        explain: bool,
    ) -> Plan:
        """Place every request or none, under some more constraints and costs.

        If some requests do not fit even alone, the refusal lists only those.
        """
        if without_room := [r for r in problem.requests if not _may_fit(problem, r)]:
            refused = dict.fromkeys(without_room, Refusal(Verdict.NO_ROOM))
            return Plan({}, refused, Method.ENUMERATION)
        problem = (split := SplitProblem(problem)).problem
        task = self._task(problem, problem.requests)
        task = Task(
            task.problem,
            [*task.constraints, *constraints],
            [*task.costs, *map(registry.WeightedCost, costs)],
            all_or_none=True,
            has_choices=True,
        )
        solver = AllOrNoneSolver(
            self._engine, self._settings.time_limit, partial(self._task, problem)
        )
        return split.join_plan(solver.solve(task, explain))

    def most_servers(self, problem: Problem, seconds: float) -> MostServers:
        """The most of the servers of the problem's one request that fit together."""
        task = partial(self._task, problem)
        return most_servers(problem, task, self._engine, Deadline(seconds))

    def allowed_options(self, problem: Problem) -> list[Option]:
        """The options of the problem's one server that break no rule, room aside."""
        (request,) = problem.requests
        task = self._task(problem, [request])
        # A constraint with no cause is refused as a lack of room.
        task = Task(task.problem, [each for each in task.constraints if each.cause])
        return [
            o
            for o in request.kind.options
            if not task.violation(task.alone(request, o))
        ]

    def violation(
        self, problem: Problem, placed: Mapping[Request, Sequence[Option]]
    ) -> str | None:
        """How placing the problem's requests like this breaks a rule, if it does."""
        task, placement = self.as_placed(problem, placed)
        return task.violation(placement)

    def as_placed(
        self, problem: Problem, placed: Mapping[Request, Sequence[Option]]
    ) -> tuple[Task, Placement]:
        """These options as a placement, with the rules and costs that judge it."""
        split = SplitProblem(problem)
        problem, placed = split.problem, split.split(placed)
        slots = slots_for((r.kind, o) for r, chosen in placed.items() for o in chosen)
        task = self._task(problem, problem.requests)
        return task, Placement(task.problem, slots, placed)

    def chosen_by(self, problem: Problem, plan: Plan) -> dict[str, str]:
        """By the key of each kind that the plan places, what chose its hosts."""
        placed = {
            dataclasses.replace(request, size=None): [a.option for a in assignments]
            for request, assignments in plan.placed.items()
        }
        has_looked_ahead = any(
            r.size or r.role is RequestRole.WAITING for r in problem.requests
        )
        problem = dataclasses.replace(problem, requests=tuple(placed))
        task, placement = self.as_placed(problem, placed)
        by_key: dict[str, list[Kind]] = {}
        for kind in task.problem.kinds:
            by_key.setdefault(kind.key, []).append(kind)
        return {
            key: attribution.chosen_by(task, placement, kinds, has_looked_ahead)
            for key, kinds in by_key.items()
        }

    def keep_safe_alternates(
        self, problem: Problem, placed: Mapping[Request, Sequence[Assignment]]
    ) -> dict[Request, tuple[Assignment, ...]]:
        """Drop each alternate that this problem's rules would not have given."""
        split = SplitProblem(problem)
        problem, placed = split.problem, split.split(placed)
        slots = slots_for(
            (r.kind, a.option) for r, each in placed.items() for a in each
        )
        task = self._task(problem, problem.requests)
        placement = Placement(task.problem, slots, placed)
        return split.join(keep_safe(task, placement, placed))

    def _task(self, problem: Problem, requests: Sequence[Request]) -> Task:
        everyone = (*requests, *unseen_members(requests))
        problem = dataclasses.replace(problem, requests=everyone)
        constraints = [c for plugin in self._constraints for c in plugin.parts(problem)]
        return Task(problem, constraints, self._costs)

    def _solve_exactly(self, task: Task) -> tuple[Task, SearchResult, Refusals]:
        search = Search(self._engine, Deadline(self._settings.time_limit))
        found = search.run(task)
        assert found is not None
        problem = task.problem
        placed = [r for r in problem.requested if r in found.placement.placed]
        waiting = [r for r in problem.requests if r.role is RequestRole.WAITING]
        # ``holistic:size`` counts the whole batch, so one request that does not fit may
        # have caused the others to be refused.
        may_fit_alone = len(problem.requested) > 1 and any(
            request.size for request in problem.requested
        )

        refused: Refusals = {}
        by_key: dict[object, Refusal] = {}
        has_added = False
        for pieces in by_whole([r for r in problem.requested if r not in placed]):
            key, is_pinned = likeness(pieces), pieces[0].kind.pinned_to_zone
            if key not in by_key:
                attempt = self._task(problem, [*placed, *pieces, *waiting])
                attempt = dataclasses.replace(attempt, costs=(), all_or_none=True)
                try:
                    if (may_fit_alone or not found.is_fullest) and search.run(attempt):
                        placed += pieces
                        has_added = True
                        continue
                    by_key[key] = search.explain(attempt, is_pinned)
                except OutOfTime:
                    if not placed and not found.is_fullest:
                        raise
                    by_key[key] = Refusal(Verdict.OUT_OF_TIME)
            refused |= dict.fromkeys(pieces, by_key[key])

        if has_added:
            task = self._task(problem, [*placed, *waiting])
            found = search.run(dataclasses.replace(task, all_or_none=True))
            assert found is not None
        return task, found, refused

    def _solve_greedily(
        self, task: Task, verdict: Verdict
    ) -> tuple[SearchResult, Refusals]:
        deadline = Deadline(max(self._settings.time_limit, _MIN_GREEDY_SECONDS))
        placement = place_greedily(task, self._settings.levels, deadline)
        left_out = (r for r in task.problem.requested if r not in placement.placed)
        found = SearchResult(placement, Method.GREEDY, is_fullest=False)
        return found, dict.fromkeys(left_out, Refusal(verdict))


def _may_fit(problem: Problem, request: Request) -> bool:
    rooms = (problem.room(option, request.count) for option in request.kind.options)
    return sum(rooms) >= request.count
