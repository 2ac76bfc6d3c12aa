"""Wording a refusal for the tenant, and for the operator."""

from collections import Counter
from collections.abc import Collection, Mapping

from nova_holistic.model.hosts import HOST, Host
from nova_holistic.model.networks import NO_POOL, NetworkNeed, RoutedNetwork
from nova_holistic.model.plan import Cause, Refusal, Verdict
from nova_holistic.model.problem import Kind
from nova_holistic.model.rules import PARTITION, Rule

#: Nova truncates a fault to 255 characters, and puts these words first.
MAX_LENGTH = 255 - len("No valid host was found. ")

NO_ROOM = "There are not enough hosts available."
_WITHOUT_CAUSE = {
    Verdict.NO_ROOM: NO_ROOM,
    Verdict.NO_CANDIDATES: "",
    Verdict.OUT_OF_TIME: (
        "The scheduler ran out of time before it found a placement; there may be "
        "room. Try again, or with fewer servers at once."
    ),
    Verdict.SOLVER_FAILED: (
        "The scheduler's solver failed and a simpler search found no placement; "
        "there may be room. Try again, or ask the operator."
    ),
}
_PIN = "in the availability zone that the server is pinned to"

# These rules' names have no id in them, because they label metrics.
ON_NETWORK = "the need for a host on the server's network"
ON_SEGMENT = "the need for a host where the server's addresses are valid"
ADDRESSES = "the need for addresses, which ran out"


def out_of_reach(need: NetworkNeed) -> Cause:
    where = "that part of" if need.segments else "the routed"
    return Cause(
        ON_SEGMENT if need.segments else ON_NETWORK,
        f"No suitable host on {where} network {need.network.id} has room.",
    )


def out_of_addresses(network: RoutedNetwork) -> Cause:
    return Cause(
        ADDRESSES,
        f"Network {network.id} has too few where there is room. Ask the operator.",
    )


def describe(refusal: Refusal) -> str:
    """The fault that the tenant sees. It names rules, and never hardware."""
    if refusal.verdict is not Verdict.RULE:
        return _WITHOUT_CAUSE[refusal.verdict]

    rules = list(dict.fromkeys(cause.rule for cause in refusal.causes))
    where = f" {_PIN}" if refusal.pinned_to_zone else ""
    advice = next((cause.advice for cause in refusal.causes if cause.advice), "")
    if len(rules) > 1:
        # A tenant cannot loosen a rule whose own advice is to ask the operator.
        is_operators = any("operator" in cause.advice for cause in refusal.causes)
        advice = f"Loosen one of them{', or ask the operator' if is_operators else ''}."
    for shown in range(len(rules), 0, -1):
        named = rules if shown == len(rules) else [*rules[:shown], "other rules"]
        fault = f"Cannot satisfy {_listed(named)}{where}. {advice}".strip()
        if len(fault) <= MAX_LENGTH:
            break
    return shorten(fault)


def labels(refusal: Refusal) -> tuple[str, ...]:
    """A refusal's causes as labels for metrics: without numbers, so they are few."""
    if refusal.verdict is not Verdict.RULE:
        return (refusal.verdict.value,)
    return tuple(dict.fromkeys(map(_label, refusal.causes)))


def _label(cause: Cause) -> str:
    rule = cause.origin
    if not isinstance(rule, Rule):
        return cause.rule
    return rule.name if rule.key else str(rule)


def shorten(fault: str) -> str:
    return fault if len(fault) <= MAX_LENGTH else fault[: MAX_LENGTH - 3] + "..."


def _listed(names: list[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} together with {last}" if others else last


def detail(refusal: Refusal, kind: Kind) -> str:
    """The hosts and domains behind a refusal, for the operator's log only."""
    hosts = {option.host for option in kind.options}
    lines = [
        f"Verdict: {refusal.verdict.value}.",
        f"{len(hosts)} hosts have room for one server and pass the filters.",
    ]
    if group := kind.group:
        for level in sorted({HOST, *group.levels}):
            offered = Counter(host.domain(level) for host in hosts)
            lines.append(
                f"By {level}, the group has {_counted(group.occupancy(level).counts)}; "
                f"those hosts are {_counted(offered)}."
            )
        for limit in group.limits:
            if limit.key == PARTITION:
                owners = describe_partitions(limit.occupancy.partitions)
                wanted = ", ".join(sorted(kind.partitions))
                lines.append(f"It is for partition {wanted}; the group has {owners}.")
    lines += [f"{b.name} means {sorted(b.domains)}." for b in kind.bindings]
    lines += (_describe_need(need, hosts) for need in kind.networks)
    return " ".join(lines)


def _describe_need(need: NetworkNeed, hosts: Collection[Host]) -> str:
    network = need.network
    pools = {network.segments.pool(host.name) for host in hosts} - {NO_POOL}
    room = Counter({" and ".join(sorted(p)): network.room(p) for p in pools})
    if need.segments:
        reached = sum(need.reaches(host.name) for host in hosts)
        return (
            f"On network {network.id} it must be on segment "
            f"{' and '.join(sorted(need.segments))}, as {reached} of those hosts are."
        )
    return (
        f"On network {network.id}, less what builds and holds will take, the "
        f"segments of those hosts have free addresses: {_counted(room)}."
    )


def describe_partitions(by_domain: Mapping[str, Counter[str]], most: int = 20) -> str:
    """The partitions in each domain, for an operator."""
    shown = [
        f"{' and '.join(name or 'the unnamed' for name in sorted(parts))} in {domain}"
        for domain, parts in sorted(by_domain.items())[:most]
    ]
    if len(by_domain) > len(shown):
        shown.append("more")
    return ", ".join(shown) or "none"


def _counted(counts: Counter[str]) -> str:
    shown = [f"{count} in {domain}" for domain, count in counts.most_common(20)]
    if len(counts) > len(shown):
        shown.append("more")
    return ", ".join(shown) or "none"
