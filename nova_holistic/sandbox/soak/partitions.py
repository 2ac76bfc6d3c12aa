"""Each member must have a partition, and keep it."""

from collections.abc import Iterator

from nova_holistic.sandbox.soak.facts import SoakRound
from nova_holistic.sandbox.soak.rules import dealt_names, has_partitions
from nova_holistic.sandbox.soak.stored import RulesInRound


def known(round: SoakRound) -> dict[str, str]:
    """By server, the partition that it named, or else was first shown in."""
    named = {o.server: o.partition for o in round.outcomes if o.partition}
    return {**(round.shown or {}), **named, **round.partitions}


def faults(rules: RulesInRound) -> Iterator[str]:
    """Describe each member of one group that is not shown in its partition."""
    round = rules.round
    if round.shown is None or not has_partitions(rules.at_end):
        return
    expected, names = known(round), dealt_names(rules.at_end)
    # Any other member may be older than the rule, and not yet dealt.
    placed = {
        outcome.server
        for outcome in round.outcomes
        if not outcome.failure
        and (has_partitions(rules.at_start) or rules.is_under_stored(outcome))
    }
    for server in sorted(round.after.places(rules.name)):
        shown = round.shown.get(server)
        if shown != expected.get(server):
            yield f"server {server} was in {expected[server]}, and is now in {shown}"
        elif not shown and server in placed:
            yield f"server {server} was placed without a partition"
        elif shown and names and shown not in names and server not in round.partitions:
            yield f"server {server} was dealt to {shown}, which is not among {names}"
