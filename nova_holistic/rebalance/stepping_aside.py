"""Making room on a host, by moving other servers out of the way."""

import itertools
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from nova_holistic.rebalance.freeable import FreeableRoom
from nova_holistic.rebalance.moving import Mover, lowest_first
from nova_holistic.shortlist.arrays import Mask
from nova_holistic.snapshot.cloud import Amounts, Server

#: The longest chain of servers in which each makes way for the one before.
_DEPTH = 3
#: The most hosts that are tried for one server, with those tried for its chains.
_MOST_TRIES = 200
#: The most of a server's partners under its rules that are tried.
_MOST_PARTNERS = 10

#: Puts a server on the host in this row, and returns whether it could.
Arrival = Callable[[int], bool]


class RoomMaker:
    """A method that returns False has moved nothing."""

    def __init__(self, mover: Mover) -> None:
        self._mover, self._state = mover, mover.state
        self._anywhere = np.ones(len(self._state.nodes), bool)
        #: For chains of one server, of two, and so on.
        self._freeable: list[FreeableRoom] = []
        self._steps_when_estimated = -1
        self._tries = 0

    def move(self, server: Server) -> bool:
        """Move the server somewhere, by the shortest chain that is found."""
        if self._mover.move(server):
            return True
        return any(
            self._move(server, self._anywhere, depth)
            or self._move_after_partner(server, depth)
            for depth in self._depths()
        )

    def make_way(self, server: Server, hosts: Mask, arrive: Arrival) -> bool:
        """Clear one of the hosts for a server that will not get there by migration."""
        return any(
            self._make_way(server, hosts, arrive, self._anywhere, depth)
            for depth in self._depths()
        )

    def clear(self, row: int, wanted: Amounts) -> bool:
        """Free these amounts on the host, by moving only its own servers."""
        return self._clear(row, wanted, self._anywhere, 0)

    def _clear(self, row: int, wanted: Amounts, among: Mask, depth: int) -> bool:
        state, start = self._state, len(self._state.steps)
        among = among.copy()
        among[row] = False
        untried = [s for s in state.residents[row] if state.mobility.can_move(s)]
        while short := self._shortfall(row, wanted):
            # The smallest server that is enough, or else the one that helps most.
            untried.sort(key=lambda s: (-self._share(s, short), self._size(s, short)))
            if not untried or not self._share(untried[0], short):
                state.rewind(start)
                return False
            self._move(untried.pop(0), among, depth)
        return True

    def _depths(self) -> Iterator[int]:
        """The lengths of chain to try. ``_freeable`` is ready for each in its turn."""
        state = self._state
        is_stale = self._steps_when_estimated != len(state.steps)
        if is_stale and self._freeable and self._may_try(1):
            # A new estimate reads every server, and the last one is usually enough.
            self._tries = 0
            yield 1
        for depth in itertools.takewhile(self._may_try, range(1, _DEPTH + 1)):
            if self._steps_when_estimated != len(state.steps):
                self._steps_when_estimated, self._freeable = len(state.steps), []
            while len(self._freeable) < depth:
                self._freeable.append(FreeableRoom(state, *self._freeable[-1:]))
            self._tries = 0
            yield depth

    def _may_try(self, depth: int) -> bool:
        return bool(self._mover.deadline.left) and self._state.moves_left >= depth

    def _move(self, server: Server, among: Mask, depth: int) -> bool:
        state = self._state
        if self._mover.move(server, among):
            return True
        if not depth:
            return False

        def arrive(row: int) -> bool:
            return self._mover.move(server, np.arange(len(among)) == row)

        hosts = among & state.destinations(server) & state.keeps_rules(server)
        return self._make_way(server, hosts, arrive, among, depth)

    def _make_way(
        self, server: Server, hosts: Mask, arrive: Arrival, among: Mask, depth: int
    ) -> bool:
        state, start = self._state, len(self._state.steps)
        wanted = state.inventory.wanted(server)
        for row in self._clearable(server, hosts, self._freeable[depth - 1]):
            self._tries += 1
            if self._tries > _MOST_TRIES or not self._mover.deadline.left:
                break
            if self._clear(row, wanted, among, depth - 1) and arrive(row):
                return True
            state.rewind(start)
        return False

    def _move_after_partner(self, server: Server, depth: int) -> bool:
        """A partner that leaves its domain may open that domain to the server."""
        state, start = self._state, len(self._state.steps)
        partners = (
            (partner, rule.level)
            for rule in state.rules_of[server]
            for partner in rule.partners(server)
            if state.row[partner] not in state.drained
            and state.mobility.can_move(partner)
        )
        for partner, level in list(itertools.islice(partners, _MOST_PARTNERS)):
            elsewhere = ~state.same_domain(state.row[partner], level)
            if self._move(partner, elsewhere, depth - 1) and (
                self._move(server, self._anywhere, depth - 1)
            ):
                return True
            state.rewind(start)
        return False

    def _clearable(
        self, server: Server, hosts: Mask, freeable: FreeableRoom
    ) -> Iterator[int]:
        """The full hosts that may be cleared, in order of the moves that it takes."""
        inventory = self._state.inventory
        hosts = hosts & freeable.could_take(server) & ~inventory.has_room(server)
        moves, share = np.zeros((2, len(hosts)))
        for name, amount in inventory.wanted(server).items():
            short = amount - inventory.free(name)
            moves = np.maximum(moves, np.ceil(short / freeable.largest[name].clip(1)))
            share = np.maximum(share, short / (amount + 1))
        return lowest_first(moves + share, hosts)

    def _shortfall(self, row: int, wanted: Amounts) -> dict[str, float]:
        free = self._state.inventory.free
        short = {name: amount - free(name)[row] for name, amount in wanted.items()}
        return {name: amount for name, amount in short.items() if amount > 0}

    def _share(self, server: Server, short: Mapping[str, float]) -> float:
        """How much of the shortfall the server's leaving makes up."""
        size = self._state.inventory.wanted(server)
        return sum(min(1, size.get(name, 0) / n) for name, n in short.items())

    def _size(self, server: Server, short: Mapping[str, float]) -> float:
        size = self._state.inventory.wanted(server)
        return sum(size.get(name, 0) / n for name, n in short.items())
