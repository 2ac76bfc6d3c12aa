"""Handing out hosts to servers, each with alternates that keep the rules."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from nova_holistic.model.hosts import HOST, Host
from nova_holistic.model.layout import Placement, Slot
from nova_holistic.model.plan import Assignment
from nova_holistic.model.problem import Kind, Option, Request
from nova_holistic.model.rules import Mode, bounds
from nova_holistic.solver.task import Task

#: Checking a swap costs as much as checking the plan, so the search is bounded.
_SPARE_CHECKS = 8


def assign(
    task: Task, placement: Placement, alternates: int
) -> dict[Request, tuple[Assignment, ...]]:
    """Give each placed server one of its kind's places, best to the oldest."""
    places: dict[Kind, list[tuple[float, Option]]] = {}
    for kind, option, servers in placement.slots:
        places.setdefault(kind, []).extend(
            (kind.preference.score(option.host, nth), option) for nth in range(servers)
        )
    for each in places.values():
        each.sort(key=lambda place: place[0])

    primaries = [
        (request, places[request.kind].pop()[1])
        for request in placement.requests
        if request in placement.placed
        for _ in range(request.count)
    ]
    picker = _Picker(task, placement)
    offers: list[list[Option]] = [[] for _ in primaries]
    # In rounds, so that where spare hosts are few, no server takes them all.
    for _ in range(alternates):
        for (request, primary), offered in zip(primaries, offers, strict=True):
            offered.extend(picker.pick(request.kind, primary, offered))

    assigned: dict[Request, list[Assignment]] = {}
    for (request, primary), offered in zip(primaries, offers, strict=True):
        assigned.setdefault(request, []).append(Assignment(primary, tuple(offered)))
    return {request: tuple(each) for request, each in assigned.items()}


class _Picker:
    """The conductor takes alternates without asking, so any mix of them must do."""

    def __init__(self, task: Task, placement: Placement) -> None:
        self._task = task
        self._placement = placement
        self._primaries = placement.by_host()
        self._eventual = placement.eventual.by_host()
        self._offered: Counter[str] = Counter()
        self._peers: dict[tuple[Kind, tuple[str, ...]], list[Option]] = {}

    def pick(
        self, kind: Kind, primary: Option, offered: Sequence[Option]
    ) -> Iterator[Option]:
        """One more alternate, if there is one."""
        taken = {option.host for option in (primary, *offered)}
        exclusive = _limits_hosts(kind)
        checks = 0
        peers = self._peers_of(kind, primary.host)
        for option in sorted(peers, key=self._order(kind, primary.host)):
            host = option.host
            if host in taken or (exclusive and self._offered[host.name]):
                continue
            if not all(
                constraint.allows_alternate(self._placement, primary.host, host)
                for constraint in self._task.constraints
            ):
                continue
            if not self._task.violation(self._swapped(kind, primary, option)):
                self._offered[host.name] += 1
                yield option
                return
            peers.remove(option)
            if (checks := checks + 1) > _SPARE_CHECKS and len(self._primaries) > 1:
                return

    def _order(self, kind: Kind, primary: Host) -> Callable[[Option], list[int]]:
        """Wishes are kept if they can be; they are no reason to offer nothing."""
        group = kind.group
        wished = {rule.level for rule in group.rules} - {HOST} if group else set()
        members: Counter[str] = Counter()
        if group and (HOST, True) in group.wishes([HOST]):
            members = group.occupancy(HOST).counts
        return lambda option: [
            sum(option.host.domain(level) != primary.domain(level) for level in wished),
            members[option.host.name] + (option.host in self._eventual),
            self._offered[option.host.name],
        ]

    def _peers_of(self, kind: Kind, primary: Host) -> list[Option]:
        """Spare hosts in the same cell, and the same domain under each hard rule."""
        hard = bounds(kind.group.binding_rules if kind.group else ())
        levels = sorted({bound.level for bound in hard} - {HOST})

        def place(host: Host) -> tuple[str, ...]:
            return (host.cell, *(host.domain(level) for level in levels))

        key = (kind, place(primary))
        if key not in self._peers:
            # The filters have not seen a primary's host with one more server on it.
            spare = (each for each in kind.options if each.host not in self._primaries)
            self._peers[key] = sorted(
                (option for option in spare if place(option.host) == key[1]),
                key=lambda option: -kind.preference.score(option.host),
            )
        return self._peers[key]

    def _swapped(self, kind: Kind, primary: Option, alternate: Option) -> Placement:
        placement = self._placement
        counts = Counter({(s.kind, s.option): s.servers for s in placement.slots})
        counts[kind, primary] -= 1
        counts[kind, alternate] += 1
        slots = [Slot(*key, servers) for key, servers in counts.items() if servers]
        return Placement(
            placement.problem, slots, placement.placed, later=placement.later
        )


def _limits_hosts(kind: Kind) -> bool:
    group = kind.group
    return group is not None and (
        group.policy is Mode.ANTI_AFFINITY
        or any(rule.level == HOST for rule in group.rules)
    )
