"""Whether the scheduler accepts a move, and whether some moves make anything worse."""

from collections.abc import Iterator, Sequence

import numpy as np

from nova_holistic.decision import relaxation
from nova_holistic.decision.outcome import Placed
from nova_holistic.decision.request import Operation
from nova_holistic.model import traffic
from nova_holistic.model.rules import Rule
from nova_holistic.model.settings import Settings
from nova_holistic.policy.cloud_view import ProposedServers
from nova_holistic.policy.evaluator import PolicyEvaluator
from nova_holistic.rebalance.goals import (
    Goal,
    PolicyGoal,
    RuleGoal,
    UplinkGoal,
    WishGoal,
)
from nova_holistic.rebalance.group_rules import PlainArithmetic, counter
from nova_holistic.rebalance.plan import Move
from nova_holistic.rebalance.planning_state import PlanningState, Targets
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.scheduler import MODELLED_CONSTRAINTS, SnapshotScheduler
from nova_holistic.solver import registry
from nova_holistic.solver.task import Task


class MoveChecker:
    """Runs the scheduling cycle on the planning state, and moves nothing."""

    def __init__(self, state: PlanningState) -> None:
        self._state = state
        self.scheduler = SnapshotScheduler(state, state.policy_set)
        modelled = registry.load_constraints(Settings(constraints=MODELLED_CONSTRAINTS))
        known = set(map(type, modelled))
        loaded = registry.load_constraints(state.settings)
        self._plugins = [each for each in loaded if type(each) not in known]

    def accepts(self, server: Server, row: int, *, may_relax: bool = False) -> bool:
        """Whether Nova would make this move now."""
        state = self._state
        if not state.compatible_hosts(server)[row]:
            return False
        outcome = self.scheduler.check(server, Operation.MOVE, row)
        if isinstance(outcome, Placed):
            return may_relax or not outcome.relaxed
        self._note_refusal(server, row)
        return False

    def may_relax(self, server: Server) -> bool:
        """Whether the operator lets a move of this server break its rules."""
        if not self._state.settings.relaxed_groups:
            return False
        request = self._state.cloud_state.request([server], Operation.MOVE)
        return relaxation.may_relax(request, self._state.settings)

    def _relaxed_rules(self, server: Server, row: int) -> list[str]:
        """The rules that the scheduler relaxes to accept this move."""
        if not self.may_relax(server):
            return []
        outcome = self.scheduler.check(server, Operation.MOVE, row)
        relaxed = outcome.relaxed if isinstance(outcome, Placed) else ()
        return [e.in_full if isinstance(e, Rule) else e.name for e in relaxed]

    def allowed_by_plugins(self, server: Server, rows: Sequence[int]) -> Sequence[int]:
        """Those of the rows that every third-party constraint allows now."""
        if not self._plugins or not rows:
            return rows
        problem = self.scheduler.problem(server, Operation.MOVE, rows)
        (request,) = problem.requests
        task = Task(problem, [c for each in self._plugins for c in each.parts(problem)])
        return [
            self._state.inventory.row_of[option.host.node]
            for option in request.kind.options
            if not task.violation(task.alone(request, option))
        ]

    def _note_refusal(self, server: Server, row: int) -> None:
        """If a third-party constraint is the cause, find all the hosts that it refuses.

        That takes a call for each host, so it is not done for every server up front.
        """
        state = self._state
        known = state.refused_hosts.get(server)
        if (known is None or not known[row]) and not self.allowed_by_plugins(
            server, [row]
        ):
            refused = state.eligible_hosts(server)
            rows = np.flatnonzero(refused).tolist()
            refused[list(self.allowed_by_plugins(server, rows))] = False
            state.refused_hosts[server] = refused

    def describe(self, start: int) -> list[Move]:
        """The state's steps from ``start`` on, each as it was when it was made."""
        state, moves = self._state, []
        for server, source, row, _ in state.rewind(start):
            ties: list[object] = [server, *state.rules_of[server]]
            if state.network.limits and server in state.network.flows_of:
                ties.append(traffic.UPLINKS)
            moves.append(
                Move(
                    server,
                    state.nodes[source].name,
                    state.nodes[row].name,
                    frozenset(ties),
                    self._is_exclusive(server, row),
                    self._relaxed_rules(server, row),
                    state.mobility.method(server),
                )
            )
            state.move(server, row)
        return moves

    def _is_exclusive(self, server: Server, row: int) -> bool:
        """Whether a policy's verdict on the move depends on where others are."""
        evaluator = self._evaluator(server)
        return bool(
            evaluator and evaluator.depends_on_others(self._arrival(server, row))
        )

    def worsened(self, targets: Targets) -> Iterator[Goal]:
        """The rules, wishes, uplinks and policy rows that these moves make worse."""
        state = self._state
        after = counter(lambda s, at: state.domain(targets.get(s, state.row[s]), at))
        for rule in state.rules_of_any(targets):
            if rule.excess(after, PlainArithmetic()) > state.excess(rule):
                yield RuleGoal(state, rule)
        for wish in state.wishes_of_any(targets):
            if wish.excess(after, PlainArithmetic()) > state.excess(wish):
                yield WishGoal(state, wish)
        for rack in state.uplinks.overloaded_by(targets):
            yield UplinkGoal(state, rack)
        if state.policy_set:
            arrivals = [self._arrival(*each) for each in targets.items()]
            for evaluator in state.evaluators:
                effects = evaluator.effects(arrivals)
                yield from (PolicyGoal(state, e.row) for e in effects if e.is_worse)

    def _arrival(self, server: Server, row: int) -> ProposedServers:
        return ProposedServers(
            self._state.facts.profile(server), self._state.nodes[row].name
        )

    def _evaluator(self, server: Server) -> PolicyEvaluator | None:
        if not (state := self._state).policy_set.forbids:
            return None
        policy_set = state.policy_set.concerning([state.facts.profile(server)])
        return state.evaluator(policy_set) if policy_set.forbids else None
