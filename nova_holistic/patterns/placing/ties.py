"""Rules across roles, and across their volumes."""

from collections.abc import Iterator
from functools import partial

from nova_holistic.model.layout import Amount, Layout
from nova_holistic.model.plan import Cause
from nova_holistic.model.plugins import Constraint, Row
from nova_holistic.model.ties import RoleTie
from nova_holistic.patterns.pattern import Pattern
from nova_holistic.patterns.placing.formula import FormulaConstraint
from nova_holistic.patterns.placing.storage import PoolChoice


def constraints(pattern: Pattern, storage: PoolChoice) -> Iterator[Constraint]:
    for tie in pattern.ties:
        yield FormulaConstraint(Cause(str(tie)), partial(_rows, pattern, storage, tie))


def _rows(
    pattern: Pattern, storage: PoolChoice, tie: RoleTie, layout: Layout
) -> Iterator[Row]:
    """Let z[p, d] be 1 if the role or volume p is in domain d.

    For affinity, every p has the same z, and they add up to 1. For anti-affinity, the
    z of each domain add up to 1 at most. Unlabelled hosts and pools are not used.
    """
    present = []
    for name in tie.parties:
        counts = (
            _servers(layout, name, tie.level)
            if name in pattern.roles
            else storage.counts(layout, name, tie.level)
        )
        yield counts.pop(None, 0) == 0
        present.append({domain: layout.any(each) for domain, each in counts.items()})
    if tie.together:
        yield layout.total(present[0].values()) <= 1
    for domain in {domain: None for each in present for domain in each}:
        first, *others = flags = [each.get(domain, 0) for each in present]
        if tie.together:
            yield from (first == other for other in others)
        else:
            yield layout.total(flags) <= 1


def _servers(layout: Layout, role: str, level: str) -> dict[str | None, Amount]:
    return layout.tally(
        (
            slot.host.domain(level) if slot.host.is_labelled(level) else None,
            slot.servers,
        )
        for slot in layout.slots
        if slot.kind.role == role
    )
