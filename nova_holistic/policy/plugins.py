"""Policies in the solver: errors as a constraint, and warnings as a cost."""

import logging
from collections.abc import Iterable, Iterator, Sequence

from nova_holistic.model.facts import Unreadable
from nova_holistic.model.hosts import Host
from nova_holistic.model.layout import Amount, Layout, Placement
from nova_holistic.model.plan import Cause, Plan
from nova_holistic.model.plugins import Constraint, Cost, Model, Reach, Row
from nova_holistic.model.problem import Problem
from nova_holistic.policy import algebra
from nova_holistic.policy.algebra import Truth
from nova_holistic.policy.errors import PolicyError
from nova_holistic.policy.evaluator import Effect, PolicyEvaluator, PolicyRow
from nova_holistic.policy.linearising import Bridge
from nova_holistic.policy.world import Arrival

LOG = logging.getLogger(__name__)


def _arrivals(layout: Layout) -> list[Arrival]:
    labels = {kind: f"new-{nth}" for nth, kind in enumerate(layout.problem.kinds, 1)}
    arrivals = []
    for kind, option, servers in layout.slots:
        amount = servers
        if isinstance(layout, Model):
            amount = algebra.unknown("x", int(layout.most(servers)), servers)
        arrivals.append(Arrival(kind.profile, option.host.name, amount, labels[kind]))
    return arrivals


def _breaches(layout: Layout) -> Iterator[tuple[PolicyRow, Truth]]:
    evaluator: PolicyEvaluator = layout.problem.evaluator
    arrivals = _arrivals(layout)
    yield from evaluator.violations(arrivals)
    # Racers could each take an error for one that the other had already made.
    for outcome in evaluator.outcomes():
        yield from outcome.violations(arrivals)


def adds_warnings(evaluator: PolicyEvaluator, plan: Plan) -> bool:
    """Whether other hosts are worth a look."""
    arrivals = [
        Arrival(request.kind.profile, each.option.host.name, label=f"new-{nth}")
        for nth, (request, assignments) in enumerate(plan.placed.items())
        for each in assignments
    ]
    return any(effect.is_worse for effect in _warnings(evaluator, arrivals))


def _warnings(evaluator: PolicyEvaluator, arrivals: Sequence[Arrival]) -> list[Effect]:
    try:
        return evaluator.effects(arrivals, errors=False)
    except (PolicyError, Unreadable) as error:
        # A warning is never a reason to refuse.
        LOG.warning("Warnings are left out of a decision: %s", error)
        return []


class Errors(Constraint):
    """A decision adds no ``error`` row, and makes none more severe."""

    cause = Cause("a placement policy of this cloud", "Ask its operator.")

    def parts(self, problem: Problem) -> Iterable[Constraint]:
        return (
            [self] if problem.evaluator and problem.evaluator.policy_set.forbids else []
        )

    def rows(self, model: Model) -> Iterable[Row]:
        bridge = Bridge(model)
        for _, is_breached in _breaches(model):
            bridge.forbid(is_breached)
        return ()

    def violations(self, placement: Placement) -> Iterator[str]:
        try:
            for row, _ in _breaches(placement):
                yield f"it adds or worsens {row}"
        except Unreadable as error:
            yield f"the policies cannot be checked: {error}"

    def allows_alternate(
        self, placement: Placement, primary: Host, alternate: Host
    ) -> bool:
        """The conductor takes an alternate much later, and without asking again."""
        problem = placement.problem
        return not any(
            problem.evaluator.depends_on_others(Arrival(kind.profile, alternate.name))
            for kind in problem.kinds
        )

    def reach(self) -> Reach:
        return Reach.NEIGHBOURS


class Warnings(Cost):
    """The weight of the ``warning`` rows, and then of those that get more severe."""

    def aims(self, layout: Layout) -> Iterator[Amount]:
        if not (evaluator := layout.problem.evaluator):
            return
        effects = _warnings(evaluator, _arrivals(layout))
        convert: Amount = Bridge(layout).amount if isinstance(layout, Model) else int
        yield convert(algebra.total(e.row.weight * (e.holds - e.held) for e in effects))
        yield convert(
            algebra.total(e.row.weight * e.is_worse for e in effects if e.held)
        )
