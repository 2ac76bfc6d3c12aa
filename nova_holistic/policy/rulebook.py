"""A set of policies that have passed every check."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

from nova_holistic.model.facts import Profile
from nova_holistic.policy.program import Derived, Match, Need, Table, Tally, Verdict
from nova_holistic.policy.syntax import Policy
from nova_holistic.policy.tables import CloudTable


@dataclasses.dataclass(frozen=True, eq=False)
class Rulebook:
    """Any number of threads may share one. It is false if it can judge nothing."""

    policies: Sequence[Policy] = ()
    verdicts: Sequence[Verdict] = ()
    tables: Mapping[str, Derived] = dataclasses.field(default_factory=dict)
    #: What is allowed, but looks like a slip.
    remarks: Sequence[str] = ()
    #: Every string that is written in a rule or a fact.
    strings: Collection[str] = ()

    def __bool__(self) -> bool:
        return bool(self.verdicts)

    @property
    def forbids(self) -> bool:
        return any(each.is_error and each.table.moves for each in self.verdicts)

    @cached_property
    def needs(self) -> Need:
        return needs_of(verdict.table for verdict in self.verdicts)

    @cached_property
    def relates_servers(self) -> bool:
        """Whether an error may depend on where more than one server is."""
        return any(v.is_error and _servers_read(v.table, {}) > 1 for v in self.verdicts)

    def names(self, server: Profile) -> bool:
        """Whether a policy may tell it from others of its kind."""
        return server.id in self.strings or server.name in self.strings

    def concerning(self, servers: Collection[Profile]) -> "Rulebook":
        """Without the policies that are for other projects and users."""
        kept = [v for v in self.verdicts if any(map(v.policy.scope.covers, servers))]
        if len(kept) == len(self.verdicts):
            return self
        return dataclasses.replace(self, verdicts=kept)


def needs_of(tables: Iterable[Table]) -> Need:
    """What must be known of servers to evaluate them."""
    needs, waiting = Need.NOTHING, list(tables)
    seen = set(waiting)
    while waiting:
        table = waiting.pop()
        if isinstance(table, CloudTable):
            needs |= table.needs
        rules = table.rules if isinstance(table, Derived) else ()
        for match in (each for rule in rules for each in rule.body.matches()):
            needs |= _column_needs(match)
            if match.table not in seen:
                seen.add(match.table)
                waiting.append(match.table)
    return needs


def _column_needs(match: Match) -> Need:
    needs = Need.NOTHING
    if isinstance(match.table, CloudTable):
        for column in match.terms:
            needs |= match.table.column_needs.get(column, Need.NOTHING)
    return needs


def _servers_read(table: Table, known: dict[Table, int]) -> int:
    """How many servers one proof of a row may rest on: 0, 1, or 2 for more."""
    if not table.moves or not isinstance(table, Derived):
        return table.moves + bool(table.measured)
    if table not in known:
        counts = [
            sum(
                _servers_read(each.table, known)
                if isinstance(each, Match)
                else 2 * (isinstance(each, Tally) and each.body.moves)
                for each in rule.body.conditions
            )
            for rule in table.rules
        ]
        known[table] = min(2, max(counts, default=0))
    return known[table]
