"""One host for each server."""

from collections.abc import Iterator

from nova_holistic.model.layout import Amount, Layout, Placement
from nova_holistic.model.plugins import AlternateScope, Constraint, Model, Row


class OneHost(Constraint):
    """A request is placed whole or not at all.

    For each kind k: the sum of x[k, o] over options = the sum of count[r] * y[r]
    over the requests of that kind.
    """

    cause = None

    def alternate_scope(self) -> AlternateScope:
        return AlternateScope.NOTHING

    def rows(self, model: Model) -> Iterator[Row]:
        for placed, admitted in _balances(model):
            yield placed == admitted

    def violations(self, placement: Placement) -> Iterator[str]:
        for placed, admitted in _balances(placement):
            if placement.finished and placed != admitted:
                yield f"{admitted} servers have {placed} hosts"


def _balances(layout: Layout) -> Iterator[tuple[Amount, Amount]]:
    placed = layout.tally((slot.kind, slot.servers) for slot in layout.slots)
    admitted = layout.tally(
        (request.kind, request.count * layout.admitted(request))
        for request in layout.requests
    )
    for kind in layout.problem.kinds:
        yield placed.get(kind, 0), admitted.get(kind, 0)
