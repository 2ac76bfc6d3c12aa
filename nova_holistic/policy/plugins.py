"""Policies in the solver: errors as a constraint, and warnings as a cost."""

import logging
from collections.abc import Iterable, Iterator

from nova_holistic.model.hosts import Host
from nova_holistic.model.layout import Amount, Layout, Placement
from nova_holistic.model.plan import Cause
from nova_holistic.model.plugins import Constraint, Cost, Model, Row
from nova_holistic.model.problem import Problem
from nova_holistic.policy import algebra
from nova_holistic.policy.algebra import Truth
from nova_holistic.policy.errors import PolicyError
from nova_holistic.policy.judge import Judge
from nova_holistic.policy.judge import Row as ErrorRow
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


def _breaches(layout: Layout) -> Iterator[tuple[ErrorRow, Truth]]:
    judge: Judge = layout.problem.judge
    arrivals = _arrivals(layout)
    yield from judge.breaches(arrivals)
    # Racers could each take an error for one that the other had already made.
    if undone := judge.without_claims():
        yield from undone.breaches(arrivals)


class Errors(Constraint):
    """A decision adds no ``error`` row, and makes none more severe."""

    cause = Cause("a placement policy of this cloud", "Ask its operator.")

    def parts(self, problem: Problem) -> Iterable[Constraint]:
        return [self] if problem.judge and problem.judge.rulebook.forbids else []

    def rows(self, model: Model) -> Iterable[Row]:
        bridge = Bridge(model)
        for _, is_breached in _breaches(model):
            bridge.forbid(is_breached)
        return ()

    def violations(self, placement: Placement) -> Iterator[str]:
        for row, _ in _breaches(placement):
            yield f"it adds or worsens {row}"

    def allows_alternate(
        self, placement: Placement, primary: Host, alternate: Host
    ) -> bool:
        """The conductor takes an alternate much later, and without asking again."""
        return not placement.problem.judge.rulebook.relates_servers


class Warnings(Cost):
    """The weight of the ``warning`` rows, and then of those that get more severe."""

    def aims(self, layout: Layout) -> Iterator[Amount]:
        if not (judge := layout.problem.judge):
            return
        try:
            effects = judge.effects(_arrivals(layout), errors=False)
        except PolicyError as error:
            # A warning is never a reason to refuse.
            LOG.debug("Warnings are left out of this decision: %s", error)
            effects = []
        convert: Amount = Bridge(layout).amount if isinstance(layout, Model) else int
        yield convert(algebra.total(e.row.weight * (e.holds - e.held) for e in effects))
        yield convert(
            algebra.total(e.row.weight * e.is_worse for e in effects if e.held)
        )
