"""Giving each server its host, and alternates that keep the rules."""

import dataclasses
import heapq
import operator
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from nova_holistic.model.hosts import HOST, Host
from nova_holistic.model.layout import Placement, Slot
from nova_holistic.model.plan import Assignment
from nova_holistic.model.plugins import AlternateScope
from nova_holistic.model.problem import Kind, Option, Request
from nova_holistic.solver.task import Task

#: Checking a swap can cost as much as checking the plan, so the search is bounded.
_MAX_FAILED_CHECKS = 8

#: A cell, and a domain at each of some levels.
_Location = tuple[str, ...]


class _Entry(NamedTuple):
    """An alternate, with what it is ranked by."""

    risk: int
    wishes_missed: int
    members: int
    times_offered: int
    loss: float
    nth: int
    option: Option


def assign(
    task: Task, placement: Placement, alternates: int
) -> dict[Request, tuple[Assignment, ...]]:
    """Give each placed server one of its kind's hosts, the best to the oldest."""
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
    offers: list[list[Option]] = [[] for _ in primaries]
    if alternates:
        picker = _Picker(task, placement)
        # Pick in rounds, so that where spare hosts are few, no server takes them all.
        for _ in range(alternates):
            for (request, primary), offered in zip(primaries, offers, strict=True):
                offered.extend(picker.pick(request.kind, primary, offered))

    assigned: dict[Request, list[Assignment]] = {}
    for (request, primary), offered in zip(primaries, offers, strict=True):
        assigned.setdefault(request, []).append(Assignment(primary, tuple(offered)))
    return {request: tuple(each) for request, each in assigned.items()}


def keep_safe(
    task: Task, placement: Placement, assigned: Mapping[Request, Sequence[Assignment]]
) -> dict[Request, tuple[Assignment, ...]]:
    """The same assignments, without the alternates that could break a rule."""
    picker = _Picker(task, placement)

    def safe(kind: Kind, assignment: Assignment) -> Assignment:
        primary = assignment.option
        alternates = (
            each
            for each in assignment.alternates
            if picker.is_allowed(primary, each)
            and not picker.breaks_a_rule(kind, primary, each)
        )
        return Assignment(primary, tuple(alternates))

    return {r: tuple(safe(r.kind, a) for a in each) for r, each in assigned.items()}


class _Picker:
    """Picks alternates, any combination of which must keep the rules.

    The conductor may use several servers' alternates without asking the scheduler.
    """

    def __init__(self, task: Task, placement: Placement) -> None:
        self._task = task
        self._placement = placement
        self._primaries = placement.by_host()
        self._eventual = placement.eventual.by_host()
        self._offered: Counter[str] = Counter()
        self._queues: dict[tuple[Kind, _Location, _Location], list[_Entry]] = {}
        self._peers: dict[Kind, dict[_Location, list[Option]]] = {}
        self._tasks = {}
        for scope in (AlternateScope.NEIGHBOURS, AlternateScope.PLAN):
            checked = [c for c in task.constraints if c.alternate_scope() is scope]
            self._tasks[scope] = dataclasses.replace(task, constraints=checked)
        self._slots_on: dict[str, list[int]] = {}
        for nth, slot in enumerate(placement.eventual.slots):
            for name in _host_and_providers(slot.option):
                self._slots_on.setdefault(name, []).append(nth)

    def pick(
        self, kind: Kind, primary: Option, offered: Sequence[Option]
    ) -> Iterator[Option]:
        """One more alternate, if there is one."""
        taken = {option.host for option in (primary, *offered)}
        exclusive = bool(kind.group and kind.group.needs_own_alternates)
        queue, skipped, checks = self._queue(kind, primary.host), [], 0
        while queue and (checks <= _MAX_FAILED_CHECKS or len(self._primaries) == 1):
            entry = heapq.heappop(queue)
            option = entry.option
            times = self._offered[option.host.name]
            if exclusive and times:
                continue
            if times != entry.times_offered:
                heapq.heappush(queue, entry._replace(times_offered=times))
            elif option.host in taken or not self.is_allowed(primary, option):
                skipped.append(entry)
            elif self.breaks_a_rule(kind, primary, option):
                checks += 1
            else:
                self._offered[option.host.name] += 1
                skipped.append(entry)
                yield option
                break
        for entry in skipped:
            heapq.heappush(queue, entry)

    def _queue(self, kind: Kind, primary: Host) -> list[_Entry]:
        """Spare hosts in the same cell, and the same domain under each hard rule.

        Hosts that keep the wishes come first, but the others are offered too.
        """
        group = kind.group
        bound = sorted(group.hard_levels - {HOST}) if group else []
        wished = sorted(group.levels - {HOST}) if group else []
        if kind not in self._peers:
            self._peers[kind] = defaultdict(list)
            for option in kind.options:
                # The filters have not checked a chosen host with one more server on it.
                if option.host not in self._primaries:
                    self._peers[kind][_location(option.host, bound)].append(option)

        key = (kind, _location(primary, bound), _location(primary, wished))
        if key not in self._queues:
            is_apart = group and (HOST, True) in group.wishes([HOST])
            members = group.occupancy(HOST).counts if group and is_apart else Counter()
            self._queues[key] = sorted(
                _Entry(
                    kind.preference.risks.get(option.host, 0),
                    sum(map(operator.ne, _location(option.host, wished), key[2])),
                    members[option.host.name] + (option.host in self._eventual),
                    self._offered[option.host.name],
                    -kind.preference.score(option.host),
                    nth,
                    option,
                )
                for nth, option in enumerate(self._peers[kind][key[1]])
            )
        return self._queues[key]

    def is_allowed(self, primary: Option, alternate: Option) -> bool:
        return all(
            constraint.allows_alternate(self._placement, primary.host, alternate.host)
            for constraint in self._task.constraints
        )

    def breaks_a_rule(self, kind: Kind, primary: Option, alternate: Option) -> bool:
        near = {
            n
            for name in _host_and_providers(alternate)
            for n in self._slots_on.get(name, ())
        }
        everywhere = range(len(self._placement.eventual.slots))
        return any(
            task.constraints
            and task.violation(self._swapped(kind, primary, alternate, among))
            for task, among in zip(
                self._tasks.values(), (near, everywhere), strict=True
            )
        )

    def _swapped(
        self, kind: Kind, primary: Option, alternate: Option, among: Collection[int]
    ) -> Placement:
        """Some of the plan's slots, with one server moved."""
        placement = self._placement
        slots, requested = placement.eventual.slots, len(placement.slots)
        counts = Counter(
            {slots[n][:2]: slots[n].servers for n in among if n < requested}
        )
        counts[kind, primary] -= 1
        counts[kind, alternate] += 1
        return Placement(
            placement.problem,
            [Slot(*key, servers) for key, servers in counts.items() if servers > 0],
            placement.placed,
            later=[slots[n] for n in among if n >= requested],
        )


def _location(host: Host, levels: Sequence[str]) -> _Location:
    return (host.cell, *map(host.domain, levels))


def _host_and_providers(option: Option) -> set[str]:
    return {option.host.name, *(resource.provider for resource in option.uses)}
