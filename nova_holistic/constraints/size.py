"""``holistic:size``: boot only where the whole group fits."""

from collections.abc import Iterator

from nova_holistic.model.groups import Group
from nova_holistic.model.layout import Amount, Layout, Placement
from nova_holistic.model.plan import Cause
from nova_holistic.model.plugins import (
    AlternateScope,
    Constraint,
    ConstraintFamily,
    Model,
    Row,
)
from nova_holistic.model.problem import Problem, Request, RequestRole


class Size(ConstraintFamily):
    def parts(self, problem: Problem) -> Iterator[Constraint]:
        sized: dict[tuple[Group, int], list[Request]] = {}
        for request in problem.requested:
            if request.size and request.kind.group:
                sized.setdefault((request.kind.group, request.size), []).append(request)
        for (group, size), requests in sized.items():
            yield _WholeGroup(group, size, requests)


class _WholeGroup(Constraint):
    """If y[r] = 1 for a request of size N, the eventual layout has N members.

    Members that exist must be among them. Otherwise an UNSEEN member could take the
    place of a WAITING one that has a larger flavor.
    """

    def __init__(self, group: Group, size: int, requests: list[Request]) -> None:
        self._group = group
        self._size = size
        self._requests = requests
        self.cause = Cause("holistic:size", "Try a smaller size or smaller servers.")

    def alternate_scope(self) -> AlternateScope:
        return AlternateScope.NOTHING

    def rows(self, model: Model) -> Iterator[Row]:
        for planned, needed in self._planned_and_needed(model):
            yield planned >= needed

    def violations(self, placement: Placement) -> Iterator[str]:
        for planned, needed in self._planned_and_needed(placement):
            if placement.finished and planned < needed:
                yield f"only {planned} of {needed} more members fit"

    def _planned_and_needed(self, layout: Layout) -> Iterator[tuple[Amount, Amount]]:
        if layout is not layout.eventual:
            return
        missing = self._size - len(self._group.members)
        everyone = [r for r in layout.requests if r.kind.group is self._group]
        seen = [r for r in everyone if r.role is not RequestRole.UNSEEN]
        for requests, needed in (
            (everyone, missing),
            (seen, min(missing, sum(r.count for r in seen))),
        ):
            planned = layout.total(r.count * layout.admitted(r) for r in requests)
            for request in self._requests:
                yield planned, needed * layout.admitted(request)
