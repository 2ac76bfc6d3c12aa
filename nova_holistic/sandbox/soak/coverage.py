"""Count the successes that tested each feature, so that a pass says what it covers."""

from collections import Counter
from collections.abc import Mapping

from nova_holistic.sandbox.soak import facts
from nova_holistic.sandbox.soak.facts import GroupRequest, SoakRound
from nova_holistic.sandbox.soak.rules import has_partitions
from nova_holistic.sandbox.soak.stored import RulesInRound

FEATURES = (
    NAMED := "boots that name a partition",
    DEALT := "boots that are dealt one",
    TOGETHER := "boots in a multi-create",
    PARTITION_MOVES := "moves under partitions",
    STORED := "under stored rules",
    RACING := "while stored rules change",
    NAMED_BY_ANOTHER := "moves of a server in another's different_from",
)


def count(round: SoakRound, groups: Mapping[str, GroupRequest]) -> Counter[str]:
    found = Counter[str]()
    for outcome in round.outcomes:
        if outcome.failure or outcome.kind in (facts.DELETE, *facts.RULE_CHANGES):
            continue
        is_boot = outcome.kind == facts.BOOT
        found[NAMED_BY_ANOTHER] += bool(outcome.named_by)
        found[TOGETHER] += bool(outcome.siblings)
        if not outcome.group:
            continue
        rules = RulesInRound(round, outcome.group, groups[outcome.group])
        found[STORED] += rules.is_under_stored(outcome)
        found[RACING] += rules.overlaps_change(outcome)
        if has_partitions(rules.at_start) and has_partitions(rules.at_end):
            boots = NAMED if outcome.partition else DEALT
            found[boots if is_boot else PARTITION_MOVES] += 1
    return found
