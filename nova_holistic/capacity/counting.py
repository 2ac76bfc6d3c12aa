"""How many more servers of a flavor fit."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from nova_holistic.capacity.addresses import AddressLimits
from nova_holistic.decision.outcome import INVALID_HINT, Refused
from nova_holistic.decision.request import Operation
from nova_holistic.model import faults, hints
from nova_holistic.model.errors import InputError
from nova_holistic.model.problem import Request
from nova_holistic.model.rules import hint_name
from nova_holistic.policy.errors import PolicyError
from nova_holistic.shortlist.arrays import Integers
from nova_holistic.snapshot.candidates import passing_hosts
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.scheduler import SnapshotScheduler
from nova_holistic.solver.dealt_counting import most_dealt


@dataclasses.dataclass(frozen=True)
class Count:
    """A number of servers that is known to fit, and one that cannot be exceeded."""

    #: For each host, its part of the servers that are known to fit.
    by_row: Integers
    most: int
    #: What runs out first.
    limit: str

    @property
    def least(self) -> int:
        return int(self.by_row.sum())


class ServerCounter:
    """Counts servers that are like a hostless one of the scheduler's state."""

    def __init__(self, scheduler: SnapshotScheduler) -> None:
        self._scheduler, self._state = scheduler, scheduler.state

    def room(self, server: Server) -> Integers:
        """How many fit on each host, rules aside."""
        room = self._state.inventory.room(server) * passing_hosts(self._state, server)
        return room.astype(np.int64)

    def has_rules(self, server: Server) -> bool:
        """Whether anything but room, filters and networks can refuse the server."""
        state = self._state
        return bool(
            server.group
            or state.hints(server).references
            or state.settings.max_racks_per_project
            or self._scheduler.has_opaque_rules
        )

    def count(self, server: Server, seconds: float) -> Count:
        room = self.room(server)
        if reason := self._invalid_hint(server):
            return Count(0 * room, 0, reason)
        addresses = AddressLimits(self._state, server)
        most, limit = addresses.most(room)
        found = Count(addresses.trimmed(room), most, limit or self._scarcest(server))
        if most and self.has_rules(server):
            found = self._by_solver(server, room, found, seconds)
        elif found.least < most:
            solved = self._by_solver(server, room, found, seconds)
            found = solved if solved.least >= found.least else found
        if server.group and found.least < self._missing_members(server):
            return Count(0 * room, 0, hint_name(hints.SIZE))
        return found

    def _invalid_hint(self, server: Server) -> str | None:
        """Why the flavor cannot boot at all. A fault in the hints alone is raised."""
        has_hints = server.hints or self._state.hints(server) != hints.Hints()
        if not (has_hints or server.group):
            return None
        outcome = self._scheduler.check(server, Operation.BOOT)
        if not isinstance(outcome, Refused) or INVALID_HINT not in outcome.labels:
            return None
        if not any(map(hints.is_ours, server.extra_specs)):
            raise InputError(outcome.reason)
        return outcome.reason

    def _missing_members(self, server: Server) -> int:
        """How many must fit before ``holistic:size`` lets the first one boot."""
        members = self._state.members[server.group or ""]
        return (self._state.hints(server).size or 0) - sum(
            bool(m.host) for m in members
        )

    def _by_solver(
        self, server: Server, room: Integers, plain: Count, seconds: float
    ) -> Count:
        scheduler, by_row = self._scheduler, np.zeros_like(plain.by_row)
        rows: Sequence[int] = np.flatnonzero(room).tolist()
        problem = scheduler.problem(server, Operation.BOOT, rows)
        request = Request(problem.requests[0].kind, int(room.sum()))
        problem = dataclasses.replace(problem, requests=(request,))
        try:
            if request.kind.partitions and not self._state.hints(server).partition:
                found = most_dealt(scheduler.solver, problem, seconds)
            else:
                found = scheduler.solver.most_servers(problem, seconds)
        except PolicyError as error:
            return Count(by_row, plain.most, f"a policy could not be checked: {error}")
        for host, count in found.by_host.items():
            by_row[self._state.inventory.row_of[host.node]] = count
        limit = AddressLimits(self._state, server).limit
        words = {
            faults.out_of_addresses(each.network): limit(each)
            for each in request.kind.networks
        }
        rules = dict.fromkeys(words.get(cause, cause.rule) for cause in found.causes)
        most = int(by_row.sum()) if found.is_proved else plain.most
        return Count(by_row, most, " and ".join(rules) or plain.limit)

    def _scarcest(self, server: Server) -> str:
        """The resource class that runs out first on the most hosts."""
        inventory = self._state.inventory
        if not (hosts := passing_hosts(self._state, server)).any():
            where = self._state.segments.describe(server.networks)
            return f"no host in service{where and f' on {where}'} suits it"
        places = {
            name: inventory.free(name)[hosts].clip(0) / amount
            for name, amount in inventory.wanted(server).items()
        }
        firsts = np.argmin(list(places.values()), axis=0)
        return list(places)[int(np.bincount(firsts).argmax())]
