"""Finding an order, and a host for each server, in which all evacuations fit.

Nova evacuates one server at a time. The others still count on their failed hosts, and
an early server can take the only room that a later one has. So:

1. The hardest servers go first, to the hosts that the scheduler chooses. Usually they
   all fit, and that is the plan.
2. Otherwise each set of servers that rules tie together is tried alone in the cloud.
   If it cannot be evacuated even then, there is no order for all, and the servers
   that step 1 refused are given up.
3. A depth-first search tries every order and every host for the rest.

The scheduling cycle judges every step. What this module knows of rules only sorts the
steps, or skips those that cannot lead to a result that others do not.
"""

import dataclasses
import enum
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import cache, cached_property

import numpy as np

from nova_holistic.decision.outcome import Placed
from nova_holistic.decision.pattern_rules import closed_domain
from nova_holistic.decision.request import Operation
from nova_holistic.model.hosts import BASIC, HOST, RACK
from nova_holistic.model.rules import MAX_DOMAINS
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.cloud_state import likeness
from nova_holistic.snapshot.evacuation_room import Packing, RoomPlanner
from nova_holistic.snapshot.scheduler import MODELLED_CONSTRAINTS, SnapshotScheduler
from nova_holistic.snapshot.state import SnapshotState, Step
from nova_holistic.solver.clock import Deadline, OutOfTime


class OrderStatus(enum.StrEnum):
    """Whether there is an order in which every evacuation fits."""

    FOUND = "found"
    NONE = "none"
    #: The time limit ended the search, so there may be one.
    CUT_SHORT = "cut short"


@dataclasses.dataclass(frozen=True, eq=False)
class _Batch:
    """Evacuees that rules tie together. They affect others only by taking room."""

    servers: Sequence[Server]
    #: The levels of those rules, and all the servers that the rules are about.
    levels: Collection[str] = ()
    related: Collection[Server] = ()
    #: A policy or a plugin may tell any two servers or hosts apart.
    is_opaque: bool = False
    #: Other evacuees could help it, by filling a domain that it may then leave.
    may_leave_domain: bool = False


class EvacuationPlanner:
    """The scheduler's ``time_limit`` limits the search too."""

    def __init__(self, scheduler: SnapshotScheduler, servers: Sequence[Server]) -> None:
        self._scheduler, self._state = scheduler, scheduler.state
        self._group = cache(self._state.group)
        self._servers = sorted(servers, key=self._ease)

    def plan(self) -> tuple[list[Step], OrderStatus]:
        """The best evacuations that were found. The state is left as it was."""
        state, start = self._state, len(self._state.steps)
        refused = self.evacuate_in_turn(self._evacuate)
        best, status = state.rewind(start), OrderStatus.FOUND
        if not refused:
            return best, status
        deadline = Deadline(self._scheduler.settings.time_limit)
        try:
            batches = self._batches()
            for nth, batch in enumerate(batches):
                if any(s in refused for s in batch.servers) and not self._may_fit(
                    batch, deadline
                ):
                    status = OrderStatus.NONE
                    others = [each for each in batch.servers if each not in refused]
                    batches[nth] = dataclasses.replace(batch, servers=others)
            if any(s in refused for batch in batches for s in batch.servers):
                if self._search(batches, refused, deadline):
                    self.evacuate_in_turn(self._evacuate)
                    best = state.steps[start:]
                else:
                    status = OrderStatus.NONE
        except OutOfTime:
            if status is OrderStatus.FOUND:
                status = OrderStatus.CUT_SHORT
        state.rewind(start)
        return best, status

    def search(self, refused: Collection[Server], deadline: Deadline) -> OrderStatus:
        """Evacuate all the servers if possible. An earlier try ``refused`` some.

        If the time runs out, some of the servers may have moved.
        """
        try:
            batches = self._batches()
            suspects = (b for b in batches if any(s in refused for s in b.servers))
            if all(self._may_fit(batch, deadline) for batch in suspects) and (
                self._search(batches, refused, deadline)
            ):
                return OrderStatus.FOUND
        except OutOfTime:
            return OrderStatus.CUT_SHORT
        return OrderStatus.NONE

    def _search(
        self, batches: Iterable[_Batch], refused: Collection[Server], deadline: Deadline
    ) -> bool:
        hardest_first = sorted(
            batches, key=lambda batch: not any(s in refused for s in batch.servers)
        )
        return _Search(self._scheduler, self._merged(hardest_first), deadline).run()

    def _ease(self, server: Server) -> tuple[object, ...]:
        """Lowest for a server that has rules, few hosts to go to, and a large size."""
        inventory = self._state.inventory
        hosts = inventory.suits(server, self._state.node_of(server).cell)
        sizes = (-server.resources.get(name, 0) for name in ("MEMORY_MB", *BASIC))
        return not any(self._rules(server)), np.count_nonzero(hosts), *sizes

    def evacuate_in_turn(
        self, evacuate: Callable[[Server], bool], most_refused: int | None = None
    ) -> Collection[Server]:
        """Call ``evacuate`` for each server that is still down, the hardest first.

        Those that it refuses are tried again while that helps, and are then returned.
        """
        state = self._state
        down = (each for each in self._servers if not state.node_of(each).up)
        waiting = [s for ready in state.after_their_targets(down) for s in ready]
        while True:
            refusals = (each for each in waiting if not evacuate(each))
            refused = list(itertools.islice(refusals, most_refused))
            if len(refused) in (len(waiting), most_refused):
                return dict.fromkeys(refused)
            waiting = refused

    def _evacuate(self, server: Server) -> bool:
        (outcome,) = self._scheduler.schedule([[server]], Operation.EVACUATION)
        return isinstance(outcome, Placed)

    def _rules(
        self, server: Server
    ) -> Iterator[tuple[Collection[str], Iterable[Server]]]:
        """For each hard rule on the server, its levels and the servers it counts."""
        state = self._state
        if server.group and (levels := self._group(server.group).hard_levels):
            yield levels, state.members[server.group]
        if targets := state.targets(server):
            yield {HOST, *(r.level for r in state.hints(server).references)}, targets
        for level, others in state.avoided_by(server).items():
            yield {HOST, level}, others
        for rule, _ in state.role_rules.get(server, ()):
            yield {HOST, rule.level}, (s for role in state.parties(rule) for s in role)
        if state.network.limits and server in state.network.flows_of:
            yield {HOST, RACK}, state.network.flows_of
        if state.settings.max_racks_per_project:
            keys = state.cloud_state.projects[server.project]
            yield {state.settings.project_rack_level}, (state.servers[k] for k in keys)

    def _batches(self) -> list[_Batch]:
        from networkx.utils import UnionFind

        sets: UnionFind[Server] = UnionFind()
        evacuees = set(self._servers)
        levels: dict[Server, set[str]] = {}
        related: dict[Server, set[Server]] = {}
        for server in self._servers:
            for _, others in self._rules(server):
                sets.union(server, *evacuees.intersection(others))
        members: dict[Server, list[Server]] = {}
        for server in self._servers:
            members.setdefault(root := sets[server], []).append(server)
            for its_levels, others in self._rules(server):
                levels.setdefault(root, set()).update(its_levels)
                related.setdefault(root, set()).update(others, [server])
        return [
            _Batch(
                servers,
                levels.get(root, ()),
                related.get(root, ()),
                may_leave_domain=any(map(self._may_leave_domain, servers)),
            )
            for root, servers in members.items()
        ]

    def _may_fit(self, batch: _Batch, deadline: Deadline) -> bool:
        """False if the batch cannot be evacuated, whatever the other evacuees do."""
        if batch.may_leave_domain:
            return True
        start = len(self._state.steps)
        fits = _Search(self._lenient_scheduler, [batch], deadline).run()
        self._state.rewind(start)
        return fits

    def _may_leave_domain(self, server: Server) -> bool:
        """Whether its group may quit a domain that is in service, once that is full."""
        if not server.group:
            return False
        cloud, group = self._state.cloud_state, self._group(server.group)
        group = dataclasses.replace(group, vacating=cloud.unavailable_hosts())
        return any(
            limit.key == MAX_DOMAINS
            and limit.rule
            and len(limit.occupancy.counts) < limit.number
            and not closed_domain(cloud, server.host, limit.level)
            for limit in group.limits
        )

    @cached_property
    def _lenient_scheduler(self) -> SnapshotScheduler:
        """One without policies and plugins, whose verdicts may depend on any server."""
        settings = self._scheduler.settings
        ours = tuple(c for c in settings.constraints if c in MODELLED_CONSTRAINTS)
        settings = dataclasses.replace(settings, constraints=ours)
        return SnapshotScheduler(self._state, PolicySet(), settings)

    def _merged(self, batches: Sequence[_Batch]) -> list[_Batch]:
        """Merge the batches whose order may matter, and put them last."""
        is_opaque = self._scheduler.has_opaque_rules
        last = [each for each in batches if is_opaque or each.may_leave_domain]
        merged = _Batch(
            [server for each in last for server in each.servers],
            {level for each in last for level in each.levels},
            {server for each in last for server in each.related},
            is_opaque,
            any(each.may_leave_domain for each in last),
        )
        return [b for b in batches if not (is_opaque or b.may_leave_domain)] + [merged]


class _Search:
    """Tries every order within each batch, and every host. Batches go in turn."""

    def __init__(
        self,
        scheduler: SnapshotScheduler,
        batches: Sequence[_Batch],
        deadline: Deadline,
    ) -> None:
        self._scheduler, self._deadline = scheduler, deadline
        self._state = state = scheduler.state
        self._start = len(state.steps)
        self._batch_of = {server: each for each in batches for server in each.servers}
        alone = {
            s
            for s, batch in self._batch_of.items()
            if len(batch.servers) == 1 and not batch.may_leave_domain
        }
        self._room = RoomPlanner(scheduler, alone, deadline)
        numbers: dict[Hashable, int] = {}
        groups = {each.group for each in self._batch_of if each.group}
        partitions = {s: p for key in groups for s, p in state.partitions(key).items()}
        #: Servers with the same number can swap places in any plan.
        self._kinds = {
            server: numbers.setdefault(
                (_likeness(state, server, batch), partitions.get(server)), len(numbers)
            )
            for server, batch in self._batch_of.items()
        }

    def run(self) -> bool:
        """Evacuate all the servers, or else none. May raise OutOfTime in between."""
        dead_ends = set()
        # No recursion, because a zone has more servers than Python has stack frames.
        stack = [self._moves(None)]
        while stack:
            self._deadline.check()
            try:
                packing = next(stack[-1])
            except StopIteration:
                dead_ends.add(self._position())
                stack.pop()
                continue
            if len(stack) == len(self._batch_of):
                return True
            if not dead_ends or self._position() not in dead_ends:
                stack.append(self._moves(packing))
        return False

    def _position(self) -> Hashable:
        steps = self._state.steps[self._start :]
        places = Counter((self._kinds[step.server], step.destination) for step in steps)
        return frozenset(places.items())

    def _moves(self, packing: Packing | None) -> Iterator[Packing | None]:
        """Make each possible next move in turn, and undo it when asked for another.

        Each time it yields a packing of the other servers, or None if that is stale.
        """
        state, length = self._state, len(self._state.steps)
        left = [each for each in self._batch_of if not state.node_of(each).up]
        if packing is None and (packing := self._room.pack(left)) is None:
            return
        batch, tried = self._batch_of[left[0]], set()
        for server in (each for each in left if self._batch_of[each] is batch):
            if self._kinds[server] in tried:
                continue
            tried.add(self._kinds[server])
            planned = packing.get(server)
            others = {each: row for each, row in packing.items() if each is not server}
            for row in self._destinations(server, left, planned):
                state.move(server, row)
                is_valid = row == planned or row not in others.values()
                yield others if is_valid else None
                state.rewind(length)

    def _destinations(
        self, server: Server, left: Sequence[Server], planned: int | None
    ) -> Iterator[int]:
        """The hosts that take the server. Those that relax a rule come last."""
        inventory, seen, relaxing = self._state.inventory, set(), []
        for row in self._rows_to_try(server, left, planned):
            self._deadline.check()
            outcome = self._scheduler.check(server, Operation.EVACUATION, row)
            if isinstance(outcome, Placed):
                chosen = inventory.row_of[outcome.assignments[0].option.host.node]
                if chosen not in seen:
                    seen.add(chosen)
                    if outcome.relaxed:
                        relaxing.append(chosen)
                    else:
                        yield chosen
        yield from relaxing

    def _rows_to_try(
        self, server: Server, left: Sequence[Server], planned: int | None
    ) -> Iterator[int | None]:
        """None stands for the scheduler's own choice."""
        if planned is not None:
            yield planned
        yield None
        rows = self._room.rows_with_room(server)
        if not self._batch_of[server].is_opaque:
            traits = self._host_traits(left)[rows]
            rows = rows[np.unique(traits, axis=0, return_index=True)[1]]
        # The tightest fit first.
        room = self._state.inventory.room(server)[rows]
        yield from rows[np.lexsort((rows, room))].tolist()

    def _host_traits(self, left: Sequence[Server]) -> np.ndarray:
        """Numbers for each host. To these servers, hosts with the same are alike."""
        state, inventory = self._state, self._state.inventory
        batches = {self._batch_of[each] for each in left}
        levels = {level for each in batches for level in each.levels} - {HOST}
        own = np.zeros(len(state.nodes))
        for server in (s for b in batches if HOST in b.levels for s in b.related):
            if server.host:
                own[state.row[server]] = 1 + state.row[server]
        suitable = (inventory.suits(each, state.node_of(each).cell) for each in left)
        return np.column_stack(
            [
                own,
                *(inventory.domains(level).codes for level in levels),
                *{mask.tobytes(): mask for mask in suitable}.values(),
                *(
                    np.minimum(inventory.free(name), amount)
                    for name, amount in self._room.demand(left).items()
                ),
            ]
        )


def _likeness(state: SnapshotState, server: Server, batch: _Batch) -> Hashable:
    if batch.is_opaque or HOST in batch.levels:
        return server
    source = state.hosts[state.node_of(server)]
    return likeness(server), source.cell, *map(source.domain, batch.levels)
