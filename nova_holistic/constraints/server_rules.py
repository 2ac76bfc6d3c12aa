"""``same_as``, ``different_from`` and ``in``, which bind single servers."""

from collections.abc import Iterator

from nova_holistic.model.hosts import HOST, Host
from nova_holistic.model.layout import Layout, Placement, Slot
from nova_holistic.model.plan import Cause
from nova_holistic.model.plugins import (
    AlternateScope,
    Constraint,
    ConstraintFamily,
    Model,
    Row,
)
from nova_holistic.model.problem import Binding, Kind, Problem


class ServerRules(ConstraintFamily):
    def parts(self, problem: Problem) -> Iterator[Constraint]:
        for kind in problem.kinds:
            for binding in kind.bindings:
                yield _BindingConstraint(kind, binding)


class _BindingConstraint(Constraint):
    """x[k, o] = 0 for each option o on a host that the binding rules out."""

    def __init__(self, kind: Kind, binding: Binding) -> None:
        self._kind = kind
        self._binding = binding
        advice = "Try fewer or smaller servers, or change the hint."
        origin = binding if binding.is_relaxable else None
        self.cause = Cause(binding.name, advice, origin=origin)

    def alternate_scope(self) -> AlternateScope:
        return AlternateScope.NEIGHBOURS

    def rows(self, model: Model) -> Iterator[Row]:
        yield model.total(slot.servers for slot in self._ruled_out(model)) == 0

    def violations(self, placement: Placement) -> Iterator[str]:
        for slot in self._ruled_out(placement):
            yield f"{self._binding.name} rules out {slot.host.name}"

    def allows_alternate(
        self, placement: Placement, primary: Host, alternate: Host
    ) -> bool:
        level = self._binding.level
        return level == HOST or primary.domain(level) == alternate.domain(level)

    def _ruled_out(self, layout: Layout) -> list[Slot]:
        slots = layout.slots_of([self._kind])
        return [slot for slot in slots if not self._allows(slot.host)]

    def _allows(self, host: Host) -> bool:
        level, source = self._binding.level, self._kind.source
        if source and source.domain(level) == host.domain(level):
            return True
        is_inside = host.domain(level) in self._binding.domains
        return host.is_labelled(level) and is_inside == self._binding.inside
