"""How many more servers fit, if every domain must still survive afterwards.

The new servers must be evacuated too. They may stand in the room that one failure needs
only if they could go elsewhere, so the domains cannot be judged one at a time. These
are tried in turn, until the lower and the upper bound meet:

1. Counting. The evacuations that were found for each domain stay as they are, and the
   new servers take room that none of those needs.
2. In a small cloud, ``FailoverModel``.
3. Booting servers in a copy of the cloud, and checking every domain of the copy.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nova_holistic.capacity.addresses import AddressLimits
from nova_holistic.capacity.counting import Count, ServerCounter
from nova_holistic.capacity.failover_model import FailoverModel
from nova_holistic.capacity.survival import Survival, SurvivalCheck
from nova_holistic.decision.outcome import Placed
from nova_holistic.decision.request import Operation
from nova_holistic.model.progress import Progress
from nova_holistic.shortlist.arrays import Integers, Mask, Vector
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.scheduler import SnapshotScheduler
from nova_holistic.snapshot.simulation import why_never_scheduled
from nova_holistic.snapshot.state import SnapshotState
from nova_holistic.solver.clock import Deadline, OutOfTime

#: A cloud is small if its hosts, times its domains and servers, are no more than this.
_SMALL = 20_000
#: After a try that took too long, the next has this many times fewer servers.
_RETREAT = 8


class _Evacuations(NamedTuple):
    """What the evacuations of one domain take of the other hosts."""

    rows: Integers
    #: By resource class, an amount for each of ``rows``.
    taken: Mapping[str, Vector]


class FailoverCounter:
    def __init__(
        self,
        scheduler: SnapshotScheduler,
        level: str,
        seconds: float,
        progress: Progress,
    ) -> None:
        self._scheduler, self._state = scheduler, scheduler.state
        self._counter, self._level = ServerCounter(scheduler), level
        started = time.monotonic()
        self._domains = SurvivalCheck(scheduler, level).check_all(seconds, progress)
        self._seconds_per_check = time.monotonic() - started
        self._evacuations = list(map(self._evacuations_of, self._domains))
        #: By row, the domains whose loss takes that host down or sends servers to it.
        self._affecting: dict[int, list[int]] = defaultdict(list)
        for nth, domain in enumerate(self._domains):
            for row in {*domain.rows, *self._evacuations[nth].rows.tolist()}:
                self._affecting[row].append(nth)
        #: Something that was left out may refuse evacuations, so fewer servers may fit.
        self.has_doubts = any(d.fits and not d.survives for d in self._domains)

    def count(self, server: Server, plain: Count, seconds: float) -> Count:
        """``plain`` is the count if no domain need survive."""
        if not plain.most:
            return plain
        if settled := self._whatever_the_room(server, plain):
            return settled
        state, deadline = self._state, Deadline(seconds)
        found, has_rules = self._by_counting(server), self._counter.has_rules(server)
        guess = found.by_row
        if server.networks:
            found, guess = self._on_networks(server, plain, found)
            has_rules |= found.least < guess.sum()
        guesses = [guess]
        if any(hint.inside for hint in state.host_hints(server)):
            # Counting cannot see that they would follow the server that they name.
            found, has_rules = replace(plain, by_row=0 * plain.by_row), True
        if has_rules:
            found = self._under_rules(server, plain, found, deadline)
        is_small = len(state.nodes) * (len(self._domains) + len(state.row)) <= _SMALL
        if is_small and found.least < found.most:
            model = FailoverModel(state, server, [each.rows for each in self._domains])
            by_row, is_best = model.solve(found.most, Deadline(deadline.left / 2))
            found = replace(found, most=int(by_row.sum())) if is_best else found
            guesses.insert(0, by_row)
        if not (is_small or has_rules):
            return found
        return self._search(server, found, guesses, deadline)

    def _search(
        self, server: Server, found: Count, guesses: list[Integers], deadline: Deadline
    ) -> Count:
        """Try the guesses, and then bisect. Only the lower bound can change.

        A failure proves nothing, since other hosts might have done.
        """
        high = count = found.most
        while found.least < high and deadline.left > self._seconds_per_check:
            guesses = [each for each in guesses if found.least < each.sum() <= high]
            guess = guesses.pop(0) if guesses else None
            wanted = count if guess is None else guess
            seconds = max(deadline.left / 2, 2 * self._seconds_per_check)
            try:
                better = self._try(server, found, wanted, Deadline(seconds))
            except OutOfTime:
                # Each evacuation reads the whole group, so a large group is slow.
                high = int(np.sum(wanted)) - 1
                count = max(found.least + 1, high // _RETREAT)
                continue
            found = better or found
            if guess is None and not better:
                high = count - 1
            if guess is None or count <= found.least:
                count = (found.least + high + 1) // 2
        return found

    def _whatever_the_room(self, server: Server, plain: Count) -> Count | None:
        nothing = np.zeros_like(plain.by_row)
        at_risk = [each for each in self._domains if not each.fits]
        if failing := [each for each in at_risk if not each.is_unknown]:
            return Count(nothing, 0, f"{failing[0].subject} cannot be lost even now")
        rows = np.flatnonzero(self._counter.room(server))
        reasons = [why_never_scheduled(server, self._state.nodes[row]) for row in rows]
        if reasons[0] and all(reasons):
            return Count(nothing, 0, reasons[0])
        if at_risk:
            limit = f"it is not known whether {at_risk[0].subject} can be lost"
            return Count(nothing, plain.most, limit)
        return None

    def _evacuations_of(self, domain: Survival) -> _Evacuations:
        rows = np.array([step.destination for step in domain.steps], np.int64)
        rows, positions = np.unique(rows, return_inverse=True)
        taken: dict[str, Vector] = defaultdict(lambda: np.zeros(len(rows)))
        for step, position in zip(domain.steps, positions, strict=True):
            for name, amount in self._state.inventory.wanted(step.server).items():
                taken[name][position] += amount
        return _Evacuations(rows, taken)

    def _by_counting(self, server: Server) -> Count:
        """Each cell is counted alone, because no evacuation leaves its cell."""
        state, room = self._state, self._counter.room(server)
        cells = dict.fromkeys(state.nodes[row].cell for row in np.flatnonzero(room))
        in_cell = state.inventory.in_cell
        counts = [self._count_within(server, room, in_cell(cell)) for cell in cells]
        by_row = np.sum([each.by_row for each in counts], axis=0)
        largest = max(counts, key=lambda each: each.most)
        return Count(by_row, sum(each.most for each in counts), largest.limit)

    def _on_networks(
        self, server: Server, plain: Count, by_cell: Count
    ) -> tuple[Count, Integers]:
        """Count each segment alone, as the new servers cannot leave theirs either.

        The second result is a placement that is worth trying.
        """
        state, room = self._state, self._counter.room(server)
        addresses = AddressLimits(state, server)
        lowest = min(plain, by_cell, key=lambda each: each.most)
        if (parts := addresses.parts()) is None:
            return replace(lowest, by_row=0 * room), addresses.trimmed(by_cell.by_row)
        by_row, most, limits = 0 * room, 0, Counter[str]()
        places = ((parts[row], state.nodes[row].cell) for row in np.flatnonzero(room))
        for part, cell in dict.fromkeys(places):
            hosts = (parts == part) & state.inventory.in_cell(cell)
            count = self._count_within(server, room, hosts, is_cell=False)
            by_addresses, limit = addresses.most(room * hosts)
            if not limit or by_addresses > count.most:
                limit = f"{count.limit} within a segment"
                domains = (self._domains[nth] for nth in self._domains_near(hosts))
                if max(hosts[d.rows].sum() for d in domains) == hosts.sum():
                    limit = f"its segments do not reach beyond one {self._level}"
            by_row += count.by_row
            most += min(count.most, by_addresses)
            limits[limit] += 1
        if most < lowest.most:
            lowest = replace(lowest, most=most, limit=limits.most_common(1)[0][0])
        by_row = addresses.trimmed(by_row)
        return replace(lowest, by_row=by_row), by_row

    def _domains_near(self, hosts: Mask) -> list[int]:
        """The positions of those that affect the hosts, or else of any one."""
        rows = np.flatnonzero(hosts).tolist()
        return sorted({nth for row in rows for nth in self._affecting[row]}) or [0]

    def _count_within(
        self, server: Server, room: Integers, hosts: Mask, is_cell: bool = True
    ) -> Count:
        """The new servers cannot leave these hosts. In a cell, nor can any other."""
        inventory = self._state.inventory
        hosts, size = inventory.is_open & hosts, inventory.wanted(server)
        free = {name: inventory.free(name).clip(0) * hosts for name in size}
        all_free = {name: each.sum() for name, each in free.items()}
        room = room * hosts
        never_needed, all_room = room.copy(), int(room.sum())
        least, bounds = all_room, []
        for nth in self._domains_near(hosts):
            domain, (rows, taken) = self._domains[nth], self._evacuations[nth]
            left = np.min([(free[c][rows] - taken[c]) // n for c, n in size.items()], 0)
            left = left.clip(0, room[rows]).astype(np.int64)
            never_needed[rows] = np.minimum(never_needed[rows], left)
            outside = all_room - int(room[domain.rows].sum())
            least = min(least, outside - int((room[rows] - left).sum()))
            # However the evacuees are packed, they and the new servers must all fit.
            spare = (
                (all_free[c] - free[c][domain.rows].sum() - taken[c] @ hosts[rows]) // n
                for c, n in size.items()
            )
            most = min(outside, int(min(spare))) if is_cell else outside
            bounds.append((most, domain.subject))
        most, subject = min(bounds, key=lambda each: each[0])
        return Count(_in_proportion(never_needed, least), most, _room_to_lose(subject))

    def _under_rules(
        self, server: Server, plain: Count, counted: Count, deadline: Deadline
    ) -> Count:
        """The least upper bound. Counting knows no rule, so it gives no lower one."""
        state, bounds = self._state, [counted, plain]
        if server.group and not (
            state.settings.relax_rules_on_evacuate
            or server.group in state.settings.relaxed_groups
        ):
            # After a failure, the whole group keeps its rules on the other hosts.
            fullest = max(self._domains, key=lambda d: plain.by_row[d.rows].sum())
            if not any(s.host for s in state.members[server.group]):
                with state.failed(fullest.rows):
                    most = self._counter.count(server, deadline.left / 4).most
                limit = f"{plain.limit}, and {_room_to_lose(fullest.subject)}"
                bounds.append(replace(plain, most=most, limit=limit))
        lowest = min(bounds, key=lambda each: each.most)
        return replace(lowest, by_row=np.zeros_like(plain.by_row))

    def _try(
        self, server: Server, known: Count, wanted: int | Integers, deadline: Deadline
    ) -> Count | None:
        """Boot some servers, or some on each host. None unless all then survives.

        Raises OutOfTime at the deadline.
        """
        cloud = self._state.cloud.copy()
        count = int(np.sum(wanted))
        new = [replace(server, name=f"{server.name} {nth}") for nth in range(count)]
        cloud.servers = [*cloud.servers, *new]
        for node in cloud.hosts:
            # The servers need not all be built at the same time.
            node.max_io_ops = None
        state = SnapshotState(cloud)
        settings = replace(state.settings, time_limit=deadline.left)
        scheduler = SnapshotScheduler(state, self._scheduler.policy_set, settings)
        boots: list[tuple[list[Server], int | None]] = [(new, None)]
        if not isinstance(wanted, int):
            rows = np.repeat(np.arange(len(wanted)), wanted).tolist()
            boots = [([each], row) for each, row in zip(new, rows, strict=True)]
        for servers, row in boots:
            deadline.check()
            (outcome,) = scheduler.schedule([servers], Operation.BOOT, row)
            if not isinstance(outcome, Placed):
                return None
        check = SurvivalCheck(scheduler, self._level, deadline)
        if not all(check.check(s, deadline.left / 4).fits for s in check.domains):
            return None
        by_row = np.bincount([state.row[s] for s in new], minlength=len(state.nodes))
        return replace(known, by_row=by_row)


def _room_to_lose(subject: str) -> str:
    return f"the room to lose {subject}"


def _in_proportion(room: Integers, most: int) -> Integers:
    """Up to ``most`` servers, shared among the hosts in proportion to their room."""
    total = int(room.sum())
    return np.diff(np.cumsum(room) * min(most, total) // max(1, total), prepend=0)
