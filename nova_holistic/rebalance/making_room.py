"""The fewest moves after which some more servers of a flavor fit."""

import contextlib
import heapq
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nova_holistic.capacity.counting import ServerCounter
from nova_holistic.decision.request import Operation
from nova_holistic.rebalance.goals import Goal
from nova_holistic.rebalance.model import MoveModel, Priority
from nova_holistic.rebalance.moving import Mover
from nova_holistic.rebalance.plan import GoalResult, Unmended
from nova_holistic.rebalance.repair import Repairer
from nova_holistic.rebalance.stepping_aside import RoomMaker
from nova_holistic.shortlist.arrays import Integers
from nova_holistic.snapshot.candidates import passing_hosts
from nova_holistic.snapshot.cloud import Server


@dataclass(frozen=True)
class RoomGoal(Goal):
    """Some hosts together have room for ``count`` servers like a hostless one."""

    server: Server
    count: int
    rows: tuple[int, ...]

    @property
    def name(self) -> tuple[str, str]:
        return self.server.flavor or "", f"room for {self.count:,} more"

    def room(self) -> Integers:
        return self.state.inventory.room(self.server)[list(self.rows)].astype(np.int64)

    def is_met(self) -> bool:
        return int(self.room().sum()) >= self.count

    def servers(self) -> list[Server]:
        """Those of the hosts that are nearest to one more place come first."""
        state, inventory = self.state, self.state.inventory
        size = inventory.wanted(self.server).items()
        shares = np.min([inventory.free(name) / n for name, n in size], axis=0)
        lacking = inventory.room(self.server) + 1 - shares
        rows = sorted(self.rows, key=lacking.__getitem__)
        return [each for row in rows for each in state.residents[row]]

    def add_objectives(self, model: MoveModel) -> None:
        inventory, milp = self.state.inventory, model.milp
        changing = model.rows.intersection(self.rows)
        places = {row: milp.number(0, self.count) for row in sorted(changing)}
        for name, amount in inventory.wanted(self.server).items():
            free = inventory.free(name)
            for row, count in places.items():
                room = free[row]
                if room < 0:
                    # An overbooked host may stay so, if it gives no place.
                    room = milp.is_positive(count) * room
                milp.require(amount * count + model.growth(row, name) <= room)
        elsewhere = int(self.room()[~np.isin(self.rows, list(changing))].sum())
        missing = self.count - elsewhere - milp.total(places.values())
        model.minimise(Priority.ROOM, milp.positive_part(missing))


class _Step(NamedTuple):
    """Some moves off one host, and what they can gain at best."""

    #: Moves for each place.
    rate: float
    moves: int
    row: int
    places: int


class FlavorRoomPlanner:
    """Moves nothing unless all the servers then fit."""

    def __init__(self, mover: Mover, server: Server, count: int) -> None:
        self._mover, self._state, self._server = mover, mover.state, server
        self._counter = ServerCounter(mover.checker.scheduler)
        self._goal = RoomGoal(self._state, server, count, self._open_rows())
        # Fuller hosts have less room to lose.
        mover.packs = True
        self._room_maker = RoomMaker(mover)

    def make_room(self) -> GoalResult:
        state, goal, mover = self._state, self._goal, self._mover
        if (before := self._fits()) >= goal.count:
            return GoalResult()
        if reason := self._why_impossible():
            return self._unmended(reason, "add hosts, or delete servers")
        start, least = len(state.steps), self._least_moves(goal.count - before)
        repairer = Repairer(state, mover.checker, mover.deadline)
        repairer.solve_whole_cloud([goal])
        if not repairer.is_optimal:
            with _Places(goal) as places:
                self._clear_cheapest_hosts(places)
                self._clear_by_chains(places)
            # A model can also swap servers, or give up one place to gain two.
            repairer.solve_in_neighbourhoods([goal])
        if (after := self._fits()) >= goal.count:
            least = len(state.steps) - start if repairer.is_optimal else least
            return GoalResult([": ".join(goal.name)], least_moves=least)
        state.rewind(start)
        reason = f"{before:,} fit now, and the moves that were found make it {after:,}"
        if not mover.deadline.left:
            return self._unmended(reason, "raise --time-limit")
        if state.options.max_moves is not None:
            return self._unmended(reason, "raise --max-moves, or ask for fewer")
        return self._unmended(reason, "ask for fewer, or add hosts")

    def _unmended(self, reason: str, remedy: str) -> GoalResult:
        return GoalResult(unmended=[Unmended(*self._goal.name, reason, remedy)])

    def _fits(self) -> int:
        return self._counter.count(self._server, self._state.options.time_limit).least

    def _open_rows(self) -> tuple[int, ...]:
        """The hosts that would take one such server, if they had the room."""
        state, scheduler = self._state, self._mover.checker.scheduler
        rows: Sequence[int] = np.flatnonzero(
            passing_hosts(state, self._server)
        ).tolist()
        if self._counter.has_rules(self._server):
            rows = scheduler.allowed_by_rules(self._server, Operation.BOOT, rows)
        return tuple(rows)

    def _why_impossible(self) -> str | None:
        inventory, goal = self._state.inventory, self._goal
        if not goal.rows:
            return "no host in service suits the flavor"
        most = np.full(len(goal.rows), np.inf)
        for name, amount in inventory.wanted(self._server).items():
            free = int(inventory.free(name)[inventory.is_open].clip(0).sum())
            if free < (needed := amount * goal.count):
                return f"they need {needed:,} {name}, and the cloud has {free:,} free"
            most = np.minimum(most, inventory.allowed(name)[list(goal.rows)] // amount)
        if most.sum() < goal.count:
            return (
                f"the hosts that suit the flavor would hold {most.sum():,.0f} if empty"
            )
        return None

    def _least_moves(self, missing: int) -> int:
        """A lower bound, as if each host gave all its places at its best rate."""
        hosts = []
        with _Places(self._goal):
            for gains in filter(any, map(self._gains, self._goal.rows)):
                rate = min(n / places for n, places in enumerate(gains, 1) if places)
                hosts.append((rate, gains[-1]))
        moves = 0.0
        for rate, places in sorted(hosts):
            moves += rate * min(places, missing)
            missing -= min(places, missing)
        return math.ceil(round(moves, 6))

    def _clear_cheapest_hosts(self, places: "_Places") -> None:
        """Take the host that gives the most places for each move, again and again."""
        state, rows = self._state, self._goal.rows
        queue = [step for row in rows if (step := self._best_step(row, places.missing))]
        heapq.heapify(queue)
        while queue and places.missing > 0 and self._mover.deadline.left:
            state.options.progress(f"Making room: {places.missing:,} places to go")
            queued, start = heapq.heappop(queue), len(state.steps)
            # The host may have changed since, and so has the number that is missing.
            if not (step := self._best_step(queued.row, places.missing)):
                continue
            if step.rate <= queued.rate:
                if not (gained := self._clear(step)):
                    continue
                step = step._replace(rate=(len(state.steps) - start) / gained)
                if step.rate <= queued.rate:
                    places.take(step.row)
                    step = self._best_step(step.row, max(1, places.missing))
                else:
                    # It took more moves than was hoped, so another host may be better.
                    state.rewind(start)
            if step:
                heapq.heappush(queue, step)

    def _clear_by_chains(self, places: "_Places") -> None:
        hosts = np.isin(np.arange(len(self._state.nodes)), self._goal.rows)
        while places.missing > 0 and self._room_maker.make_way(
            self._server, hosts, places.take
        ):
            pass

    def _clear(self, step: _Step) -> int:
        """Return the places that were gained."""
        size = self._state.inventory.wanted(self._server)
        for count in dict.fromkeys((step.places, 1)):
            if self._room_maker.clear(
                step.row, {c: count * n for c, n in size.items()}
            ):
                return count
        return 0

    def _best_step(self, row: int, missing: int) -> _Step | None:
        useful = (min(places, missing) for places in self._gains(row))
        steps = (
            _Step(n / each, n, row, each) for n, each in enumerate(useful, 1) if each
        )
        return min(steps, default=None)

    def _gains(self, row: int) -> list[int]:
        """The most places that the host gains if one server leaves, two, and so on."""
        state, inventory = self._state, self._state.inventory
        movable = filter(state.mobility.can_move, state.residents[row])
        sizes = list(map(inventory.wanted, movable))
        by_class = []
        for name, amount in inventory.wanted(self._server).items():
            free = inventory.free(name)[row]
            largest = sorted((each.get(name, 0) for each in sizes), reverse=True)
            by_class.append(
                [(free + n) // amount for n in itertools.accumulate(largest)]
            )
        return [max(0, int(min(each))) for each in zip(*by_class, strict=True)]


class _Places(contextlib.AbstractContextManager["_Places"]):
    """Counts the places that exist as used, so that no move takes them."""

    def __init__(self, goal: RoomGoal) -> None:
        self._goal, self._inventory = goal, goal.state.inventory
        self._taken = Counter[int]()
        self.missing = goal.count

    def __enter__(self) -> Self:
        for row, count in zip(self._goal.rows, self._goal.room().tolist(), strict=True):
            self._add(row, count)
        return self

    def __exit__(self, *_: object) -> None:
        for row, count in self._taken.items():
            self._inventory.use(self._goal.server, row, -count)

    def take(self, row: int) -> bool:
        self._add(row, count := int(self._inventory.room(self._goal.server)[row]))
        return count > 0

    def _add(self, row: int, count: int) -> None:
        self._inventory.use(self._goal.server, row, count)
        self._taken[row] += count
        self.missing -= count
