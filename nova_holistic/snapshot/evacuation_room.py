"""Whether some evacuees can all have room, and where: a guide for the order's search.

Only rules that hold in any order count here. So a packing may be one that the scheduler
refuses, but where there is no packing there is no order either.
"""

import dataclasses
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property

import numpy as np

from nova_holistic.decision.outcome import Placed
from nova_holistic.decision.pattern_rules import closed_domain
from nova_holistic.decision.relaxation import may_relax
from nova_holistic.decision.request import Operation
from nova_holistic.model.groups import Group
from nova_holistic.model.hosts import Inventory
from nova_holistic.model.plan import Verdict
from nova_holistic.model.problem import Kind, Problem, Request
from nova_holistic.model.rules import MAX_SERVERS, Mode
from nova_holistic.model.settings import Settings
from nova_holistic.shortlist.arrays import Integers
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.scheduler import SnapshotScheduler
from nova_holistic.solver.clock import Deadline
from nova_holistic.solver.solver import Solver

#: The size of the MILP. The servers that have the most hosts are left out of it.
_MOST_OPTIONS = 5000
#: The share of the search's time that one packing may take.
_TIME_SHARE = 0.25

#: A row for each server that it includes.
Packing = Mapping[Server, int]


class RoomPlanner:
    def __init__(
        self,
        scheduler: SnapshotScheduler,
        alone: Collection[Server],
        deadline: Deadline,
    ) -> None:
        """No rule ties a server in ``alone`` to another evacuee."""
        self._scheduler, self._alone, self._deadline = scheduler, alone, deadline
        self._state, self._inventory = scheduler.state, scheduler.state.inventory
        self._is_accepted = cache(self._check)

    @cached_property
    def _solver(self) -> Solver:
        settings = self._scheduler.settings
        return Solver(
            Settings(
                topology_levels=settings.topology_levels,
                constraints=(),
                costs=(),
                time_limit=_TIME_SHARE * settings.time_limit,
            )
        )

    def demand(self, servers: Sequence[Server]) -> Counter[str]:
        total = Counter[str]()
        for server in servers:
            total.update(self._inventory.wanted(server))
        return total

    def rows_with_room(self, server: Server) -> Integers:
        suits = self._inventory.suits(server, self._state.node_of(server).cell)
        return np.flatnonzero(suits & (self._inventory.room(server) > 0))

    def pack(self, servers: Sequence[Server]) -> Packing | None:
        """None if they cannot all have room. A packing may leave servers out."""
        inventory = self._inventory
        for name, amount in self.demand(servers).items():
            if amount > inventory.free(name)[inventory.is_open].clip(0).sum():
                return None
        if len(servers) < 2 or not (requests := self._requests(servers)):
            return {}
        options = (option for each in requests for option in each.kind.options)
        room = {
            each: Inventory(
                int(
                    inventory.free(each.resource_class)[inventory.row_of[each.provider]]
                )
            )
            for option in options
            for each in option.uses
        }
        problem = Problem(requests=tuple(requests), inventories=room)
        plan = self._solver.solve_all_or_none(problem, [], [], explain=False)
        if any(each.verdict is Verdict.NO_ROOM for each in plan.refused.values()):
            return None
        return {
            server: inventory.row_of[assignment.option.host.node]
            for request, assignments in plan.placed.items()
            for server, assignment in zip(requests[request], assignments, strict=True)
        }

    def _requests(self, servers: Sequence[Server]) -> dict[Request, list[Server]]:
        """For the servers that have the fewest hosts to choose from."""
        groups = {
            key: self._group(key, servers) for key in {s.group for s in servers} if key
        }
        alike: dict[tuple[tuple[int, ...], Group | None, str], list[Server]] = {}
        budget = _MOST_OPTIONS
        counts = {each: len(self.rows_with_room(each)) for each in servers}
        for server in sorted(servers, key=counts.__getitem__):
            self._deadline.check()
            if counts[server] > budget:
                break
            rows = self.rows_with_room(server).tolist()
            if server in self._alone:
                rows = [row for row in rows if self._is_accepted(server, row)]
            size = repr(self._inventory.wanted(server))
            key = (tuple(rows), groups.get(server.group or ""), size)
            budget -= 0 if key in alike else counts[server]
            alike.setdefault(key, []).append(server)
        return {
            Request(
                Kind(options=self._inventory.options(its[0], rows), group=group),
                len(its),
            ): its
            for (rows, group, _), its in alike.items()
        }

    def _check(self, server: Server, row: int) -> bool:
        outcome = self._scheduler.check(server, Operation.EVACUATION, row)
        return isinstance(outcome, Placed)

    def _group(self, key: str, evacuees: Sequence[Server]) -> Group | None:
        """The group with only its caps on domains that no evacuee can stay in."""
        state, cloud = self._state, self._state.cloud_state
        ours = [each for each in evacuees if each.group == key]
        group = state.group(key)
        request = cloud.request(ours[:1], Operation.EVACUATION)
        rules = tuple(
            limit.rule
            for limit in group.limits
            if limit.rule
            and limit.key == MAX_SERVERS
            and not may_relax(request, self._scheduler.settings)
            and all(closed_domain(cloud, each.host, limit.level) for each in ours)
        )
        if not rules and group.policy is not Mode.ANTI_AFFINITY:
            return None
        policy = Mode.NONE if group.policy is Mode.AFFINITY else group.policy
        return dataclasses.replace(group, policy=policy, rules=rules)
