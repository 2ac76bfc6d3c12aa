"""A MILP for the most new servers that leave room for the loss of any one domain.

x[h] counts the new servers on host h. For each domain d, y[d, k, h] counts the servers
of kind k, old or new, that host h takes if d is lost. The model knows room, networks
and Nova's filters, and no rule. So its optimum is an upper bound, and a guess worth
checking.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from nova_holistic.capacity import obstacles
from nova_holistic.capacity.addresses import AddressLimits
from nova_holistic.model.layout import Amount
from nova_holistic.shortlist.arrays import Integers, Mask
from nova_holistic.snapshot.candidates import passing_hosts
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.state import SnapshotState
from nova_holistic.solver.clock import Deadline
from nova_holistic.solver.engine import Engine
from nova_holistic.solver.ranked import RankedProgram


class FailoverModel:
    def __init__(
        self, state: SnapshotState, server: Server, domains: Sequence[Sequence[int]]
    ) -> None:
        """The new servers are like ``server``. Each domain is a list of rows."""
        self._state, self._server = state, server
        self._milp = RankedProgram()
        self._x = self._counts(server, passing_hosts(state, server))
        self._addresses = AddressLimits(state, server)
        for hosts, most in self._addresses.pools():
            if counts := [x for row, x in self._x.items() if hosts[row]]:
                self._milp.require(self._milp.total(counts) <= most)
        for rows in domains:
            self._require_room(rows)

    def solve(self, most: int, deadline: Deadline) -> tuple[Integers, bool]:
        """Up to ``most`` new servers by row, and whether that is proved to be best."""
        milp, by_row = self._milp, np.zeros(len(self._state.nodes), np.int64)
        missing = most - milp.total(self._x.values())
        milp.require(missing >= 0)
        watched = list(self._x.values())
        if found := milp.solve([], [missing], watched, Engine("highs"), deadline):
            by_row[list(self._x)] = found.watched
        return by_row, bool(found and found.is_optimal)

    def _counts(self, server: Server, hosts: Mask) -> Mapping[int, Amount]:
        room = self._state.inventory.room(server) * hosts
        rows = np.flatnonzero(room).tolist()
        return {row: self._milp.number(0, int(room[row])) for row in rows}

    def _require_room(self, lost: Sequence[int]) -> None:
        inventory, milp = self._state.inventory, self._milp
        is_left = ~np.isin(np.arange(len(inventory.nodes)), lost)
        kinds = defaultdict(list)
        for server, hosts, count in self._evacuees(lost):
            key = repr(inventory.wanted(server)), hosts.tobytes()
            kinds[key].append((server, hosts, count))
        added = [(self._server, row, x) for row, x in self._x.items() if is_left[row]]
        for alike in kinds.values():
            server, hosts, _ = alike[0]
            y = self._counts(server, hosts & is_left)
            milp.require(milp.total(y.values()) == milp.total(n for *_, n in alike))
            added += ((server, row, count) for row, count in y.items())
        used = defaultdict(list)
        for server, row, count in added:
            for name, amount in inventory.wanted(server).items():
                used[row, name].append(amount * count)
        for (row, name), amounts in used.items():
            milp.require(milp.total(amounts) <= inventory.free(name)[row])

    def _evacuees(self, lost: Sequence[int]) -> Iterator[tuple[Server, Mask, Amount]]:
        """Each comes with the hosts that it may go to, and how many it stands for."""
        state = self._state
        for row in lost:
            for server in state.residents[row]:
                yield server, obstacles.suitable_hosts(state, server), 1
            if row in self._x:
                hosts = state.inventory.suits(self._server, state.nodes[row].cell)
                yield self._server, hosts & self._addresses.peers(row), self._x[row]
