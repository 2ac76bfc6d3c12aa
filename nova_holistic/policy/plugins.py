"""Policies in the solver: errors as a constraint, and warnings as a cost."""

import logging
from collections.abc import Iterable, Iterator, Sequence

from nova_holistic.model.facts import Unreadable
from nova_holistic.model.hosts import Host
from nova_holistic.model.layout import Amount, Layout, Placement
from nova_holistic.model.plan import Cause, Plan
from nova_holistic.model.plugins import AlternateScope, Constraint, Cost, Model, Row
from nova_holistic.model.problem import Problem
from nova_holistic.policy import algebra
from nova_holistic.policy.algebra import Truth
from nova_holistic.policy.cloud_view import ProposedServers
from nova_holistic.policy.errors import PolicyError
from nova_holistic.policy.evaluator import Effect, PolicyEvaluator, PolicyRow
from nova_holistic.policy.linearising import ModelWriter

LOG = logging.getLogger(__name__)


def _proposals(layout: Layout) -> list[ProposedServers]:
    labels = {kind: f"new-{nth}" for nth, kind in enumerate(layout.problem.kinds, 1)}
    proposals = []
    for kind, option, servers in layout.slots:
        amount = servers
        if isinstance(layout, Model):
            amount = algebra.unknown("x", int(layout.most(servers)), servers)
        proposals.append(
            ProposedServers(kind.profile, option.host.name, amount, labels[kind])
        )
    return proposals


def _violations(layout: Layout) -> Iterator[tuple[PolicyRow, Truth]]:
    evaluator: PolicyEvaluator = layout.problem.evaluator
    proposals = _proposals(layout)
    yield from evaluator.violations(proposals)
    # Otherwise two racing requests could each take an error to be the other's doing.
    for outcome in evaluator.outcomes():
        yield from outcome.violations(proposals)


def adds_warnings(evaluator: PolicyEvaluator, plan: Plan) -> bool:
    """Whether the plan adds or worsens a warning, so other hosts may be better."""
    proposals = [
        ProposedServers(request.kind.profile, each.option.host.name, label=f"new-{nth}")
        for nth, (request, assignments) in enumerate(plan.placed.items())
        for each in assignments
    ]
    return any(effect.is_worse for effect in _warnings(evaluator, proposals))


def _warnings(
    evaluator: PolicyEvaluator, proposals: Sequence[ProposedServers]
) -> list[Effect]:
    try:
        return evaluator.effects(proposals, errors=False)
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
        writer = ModelWriter(model)
        for _, is_violated in _violations(model):
            writer.forbid(is_violated)
        return ()

    def violations(self, placement: Placement) -> Iterator[str]:
        try:
            for row, _ in _violations(placement):
                yield f"it adds or worsens {row}"
        except Unreadable as error:
            yield f"the policies cannot be checked: {error}"

    def allows_alternate(
        self, placement: Placement, primary: Host, alternate: Host
    ) -> bool:
        """Refuse an alternate if its errors depend on other servers.

        The conductor may use it much later, without asking the scheduler again.
        """
        problem = placement.problem
        return not any(
            problem.evaluator.depends_on_others(
                ProposedServers(kind.profile, alternate.name)
            )
            for kind in problem.kinds
        )

    def alternate_scope(self) -> AlternateScope:
        return AlternateScope.NEIGHBOURS


class Warnings(Cost):
    """Minimises the weight of ``warning`` rows, then of those that get more severe."""

    def aims(self, layout: Layout) -> Iterator[Amount]:
        if not (evaluator := layout.problem.evaluator):
            return
        effects = _warnings(evaluator, _proposals(layout))
        convert: Amount = (
            ModelWriter(layout).amount if isinstance(layout, Model) else int
        )
        yield convert(algebra.total(e.row.weight * (e.holds - e.held) for e in effects))
        yield convert(
            algebra.total(e.row.weight * e.is_worse for e in effects if e.held)
        )
