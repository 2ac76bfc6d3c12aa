"""Which of a group's rules bind in a round, given that its stored rules may change."""

import dataclasses
from collections.abc import Mapping

from nova_holistic.sandbox.soak import facts
from nova_holistic.sandbox.soak.facts import GroupRequest, OperationResult, SoakRound
from nova_holistic.sandbox.soak.rules import HardRule, hard_rules


@dataclasses.dataclass(frozen=True)
class RulesInRound:
    round: SoakRound
    name: str
    group: GroupRequest

    @property
    def change(self) -> OperationResult | None:
        """The operation that set or unset the stored rules. There is one at most."""
        outcomes = (o for o in self.round.outcomes if o.group == self.name)
        return next((o for o in outcomes if o.kind in facts.RULE_CHANGES), None)

    @property
    def at_start(self) -> GroupRequest:
        return self._with(self.name in self.round.stored)

    @property
    def at_end(self) -> GroupRequest:
        change = self.change
        return self._with(change.kind == facts.SET_RULES) if change else self.at_start

    def throughout(self, partitions: Mapping[str, str]) -> list[HardRule]:
        last = hard_rules(self.at_end, partitions)
        return [rule for rule in hard_rules(self.at_start, partitions) if rule in last]

    def at_any_time(self, partitions: Mapping[str, str]) -> list[HardRule]:
        first = hard_rules(self.at_start, partitions)
        last = hard_rules(self.at_end, partitions)
        return [*first, *(rule for rule in last if rule not in first)]

    def changing(self, partitions: Mapping[str, str]) -> list[HardRule]:
        """The stored rules, if they were set or unset in this round."""
        if not self.change:
            return []
        lasting = self.throughout(partitions)
        return [x for x in hard_rules(self._with(True), partitions) if x not in lasting]

    def is_under_stored(self, outcome: OperationResult) -> bool:
        """Whether the stored rules were in force from its start to its end."""
        if not (change := self.change):
            return self.name in self.round.stored
        if change.kind == facts.SET_RULES:
            return outcome.began >= change.ended
        return outcome.ended <= change.began

    def overlaps_change(self, outcome: OperationResult) -> bool:
        change = self.change
        return bool(
            change and outcome.began < change.ended and change.began < outcome.ended
        )

    def _with(self, is_stored: bool) -> GroupRequest:
        """A stored rule replaces the hint of the same name."""
        hints = {**self.group.hints, **(self.group.stored if is_stored else {})}
        return dataclasses.replace(self.group, hints=hints)
