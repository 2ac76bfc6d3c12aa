"""Fixing the partition of each of a pattern's servers, before any is placed."""

from collections.abc import Mapping, Sequence

from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.ports import CloudState
from nova_holistic.model import partitions, rules
from nova_holistic.model.hosts import HOST
from nova_holistic.model.rules import Mode, RuleSource
from nova_holistic.patterns import groups
from nova_holistic.patterns.pattern import Pattern, Pin

#: By role and number.
Partitions = Mapping[tuple[str, int], str]


def deal(state: CloudState, pattern: Pattern, members: GroupState) -> Partitions:
    """The partitions of one group's servers. Empty if the group has none.

    Those that name none are dealt in turn, in the order of the file. But servers that
    are pinned to one domain are kept together, since they cannot be in two partitions.
    """
    merged = members.merged.rules
    if not (levels := rules.partition_levels(merged)):
        return {}
    keys, named, domains = {}, {}, {}
    order, level = list(pattern.roles), levels[0]
    for request in members.requests:
        for nth in request.numbers:
            # These ids sort in the order of the file.
            server = f"{order.index(request.role):04}.{nth:04}"
            keys[server] = (request.role, nth)
            pin = pattern.roles[request.role].pin_of(nth)
            domains[server] = _pinned_domain(state, pin, level)
            if request.hints.partition:
                named[server] = request.hints.partition
    count, is_pinned = rules.partition_count(merged), any(domains.values())
    # A group from outside the template has members already.
    for server, name in members.partitions().items():
        if location := members.others.get(server):
            named[server] = name
            domains[server] = location.host and state.host(location.host).domain(level)
    if count and not is_pinned:
        others = sorted(keys.keys() - named.keys())
        names = partitions.deal(named.values(), len(others), count)
        dealt = dict(zip(others, names, strict=True))
    else:
        dealt = partitions.deal_in_place(named, domains, count)
    return {
        keys[server]: name for server, name in (named | dealt).items() if server in keys
    }


def share_flavors_rules(pattern: Pattern, members: GroupState) -> None:
    """A flavor's ``partition`` must bind other roles too, if they boot first."""
    for rule in members.merged.rules:
        if rule.value is Mode.PARTITION and rule.source is RuleSource.FLAVOR:
            for request in (r for r in members.requests if rule not in r.hints.rules):
                groups.inherit(pattern.roles[request.role], [rule])


def _pinned_domain(state: CloudState, pin: Pin, level: str) -> str | None:
    domains: Sequence[str] = pin.get(level) or [
        state.host(name).domain(level) for name in pin.get(HOST, ())
    ]
    return domains[0] if len(set(domains)) == 1 else None
