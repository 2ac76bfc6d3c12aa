"""A set of policies that have passed every check."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

from nova_holistic.model.facts import ServerProfile
from nova_holistic.policy.program import DerivedTable, Need, OutputTable, PolicyTable
from nova_holistic.policy.syntax import Policy
from nova_holistic.policy.tables import CloudTable


@dataclasses.dataclass(frozen=True, eq=False)
class PolicySet:
    """Threads may share one. It is false if it has no error or warning rule."""

    policies: Sequence[Policy] = ()
    outputs: Sequence[OutputTable] = ()
    tables: Mapping[str, DerivedTable] = dataclasses.field(default_factory=dict)
    #: Messages about what is valid, but is probably a mistake.
    remarks: Sequence[str] = ()
    #: Every string that is written in a rule or a fact.
    strings: Collection[str] = ()

    def __bool__(self) -> bool:
        return bool(self.outputs)

    @property
    def forbids(self) -> bool:
        return any(
            each.is_error and each.table.depends_on_placement for each in self.outputs
        )

    @property
    def warns(self) -> bool:
        return any(
            not each.is_error and each.table.depends_on_placement
            for each in self.outputs
        )

    @cached_property
    def needs(self) -> Need:
        return needs_of(output.table for output in self.outputs)

    def distinguishes(self, server: ServerProfile) -> bool:
        """Whether a policy can tell this server from others of its kind."""
        return server.id in self.strings or Need.NAME in self.needs

    def concerning(self, servers: Collection[ServerProfile]) -> "PolicySet":
        """The same set, without the policies that are for other projects and users."""
        kept = [o for o in self.outputs if any(map(o.policy.scope.covers, servers))]
        if len(kept) == len(self.outputs):
            return self
        return dataclasses.replace(self, outputs=kept)


def needs_of(tables: Iterable[PolicyTable]) -> Need:
    """The costly facts that must be read to evaluate these tables."""
    needs, waiting = Need.NOTHING, list(tables)
    for table in waiting:
        if isinstance(table, CloudTable):
            needs |= table.needs(dict.fromkeys(range(len(table.columns))))
    seen = set(waiting)
    while waiting:
        table = waiting.pop()
        rules = table.rules if isinstance(table, DerivedTable) else ()
        for match in (each for rule in rules for each in rule.body.matches()):
            if isinstance(match.table, CloudTable):
                needs |= match.table.needs(match.terms)
            elif match.table not in seen:
                seen.add(match.table)
                waiting.append(match.table)
    return needs
