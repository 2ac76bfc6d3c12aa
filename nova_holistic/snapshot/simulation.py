"""Placing a cloud file's hostless servers, a group at a time."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nova_holistic.model import faults
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.groups import Group, Occupancy
from nova_holistic.model.hosts import HOST
from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Binding, Kind, Problem, Request
from nova_holistic.model.settings import Settings
from nova_holistic.policy.evaluator import PolicyEvaluator
from nova_holistic.policy.plugins import adds_warnings
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.shortlist.arrays import HostEstimates
from nova_holistic.shortlist.rule_masks import RuleMasks
from nova_holistic.shortlist.selection import Shortlist
from nova_holistic.snapshot.cloud import Cloud, Node, Server
from nova_holistic.snapshot.facts import SnapshotFacts
from nova_holistic.snapshot.inventory import InventoryTable
from nova_holistic.snapshot.network import Network
from nova_holistic.snapshot.state import SnapshotState
from nova_holistic.solver.solver import Solver

#: As in the scheduler, a group or a policy sees every host of a smaller cloud.
_LARGE = 250
_WIDENING = 8


class Refused(NamedTuple):
    server: Server
    reason: str
    #: A minimal set of rules under which it does not fit.
    rules: Sequence[str] = ()


class _Sort(NamedTuple):
    """Interchangeable servers."""

    kind: Kind
    outlook: HostEstimates
    guidance: RuleMasks
    servers: list[Server]


class Simulation:
    """Changes the cloud that it is given."""

    def __init__(self, cloud: Cloud, time_limit: float, policy_set: PolicySet) -> None:
        self._policy_set = policy_set
        self.state = SnapshotState(cloud)
        self._settings = Settings(
            topology_levels=tuple(cloud.levels), time_limit=time_limit
        )
        self._solver = Solver(self._settings)
        #: The servers of failed hosts, with the node that each was on.
        self.evacuees: dict[Server, Node] = {}
        self.placed: list[Server] = []
        self.refused: list[Refused] = []

    def fail(self, nodes: Sequence[Node]) -> None:
        """Take the nodes down, and have their servers placed again."""
        lost = set(nodes)
        for node in lost:
            node.up = False
        for server in self.state.cloud.servers:
            if server.host and self.state.node_of(server) in lost:
                self.evacuees[server] = self.state.node_of(server)
        for server in self.evacuees:
            server.host = server.node = None

    def run(self) -> None:
        self._stock = InventoryTable(self.state)
        self._facts = SnapshotFacts(self.state)
        self._network = Network(self.state, self.evacuees)
        for server, node in self.evacuees.items():
            # As in Nova, it is on its dead host until it has a new one.
            self._facts.move(server, node.name)
        servers = self.state.cloud.servers
        waiting = {s: None for s in servers if s.is_request or s in self.evacuees}
        while waiting:
            # A server whose hint names another goes after it.
            ready = [
                s for s in waiting if waiting.keys().isdisjoint(self.state.targets(s))
            ]
            batches: dict[object, list[Server]] = {}
            for server in ready or [next(iter(waiting))]:
                # A pattern's rules and links go by where its other servers are.
                is_linked = server in self._network.flows_of
                is_alone = is_linked or server in self.state.ties_of or not server.group
                batches.setdefault(server if is_alone else server.group, []).append(
                    server
                )
                del waiting[server]
            for batch in batches.values():
                self._decide(batch)

    def _decide(self, batch: Sequence[Server]) -> None:
        bindings = {}
        for server in batch:
            try:
                bindings[server] = tuple(self._bindings(server))
            except InvalidHint as error:
                self.refused.append(Refused(server, str(error)))
        group = None
        if key := batch[0].group:
            boots = [server for server in bindings if server not in self.evacuees]
            agreement = self.state.agreement(key, boots, self.evacuees)
            group = self.state.group(key, agreement)
            for server in (each for each in boots if each in agreement.rejected):
                del bindings[server]
                self.refused.append(Refused(server, agreement.rejected[server]))
        if bindings:
            self._place(self._sorts(bindings, group))

    def _bindings(self, server: Server) -> Iterator[Binding]:
        """Also refuses a boot whose hints cannot stand."""
        wanted, is_boot = self.state.hints(server), server not in self.evacuees
        if is_boot:
            wanted.check()
            needy = wanted.needing_a_group
            if needy and not server.group:
                raise InvalidHint(f"{needy[0]} needs a server group.")
            if (self._size(server) or 0) > (most := self._settings.max_size):
                raise InvalidHint(f"holistic:size is above the limit of {most}.")
        yield from self.state.bindings(server, is_boot)
        yield from self._network.bindings(server)

    def _sorts(
        self, bindings: dict[Server, tuple[Binding, ...]], group: Group | None
    ) -> list[_Sort]:
        alike: dict[object, list[Server]] = {}
        for server, its in bindings.items():
            likeness = (repr(server.resources), repr(server.extra_specs), server.zone)
            key = (*likeness, self._cell(server), its, self._as_policies_see(server))
            alike.setdefault(key, []).append(server)
        count = max(len(bindings), *(self._size(each) or 0 for each in bindings))
        sorts = []
        for first, *others in alike.values():
            kind = Kind(
                options=(),
                project=first.project,
                group=group,
                bindings=bindings[first],
                pinned_to_zone=bool(first.zone),
                profile=(self._facts.anonymous if others else self._facts.profile)(
                    first
                ),
            )
            guidance = RuleMasks(
                kind,
                count,
                count - 1 - len(others),
                self._stock.domains,
                self._settings,
                lambda *_: Occupancy((), HOST),
            )
            outlook = self._stock.outlook(first, self._cell(first))
            sorts.append(_Sort(kind, outlook, guidance, [first, *others]))
        return sorts

    def _as_policies_see(self, server: Server) -> object:
        if not self._policy_set:
            return None
        its = self._facts.profile(server)
        if server in self.evacuees or self._policy_set.distinguishes(its):
            return server
        return its.project, its.user, its.image, its.flavor, repr(its.usage)

    def _cell(self, server: Server) -> str | None:
        """Nova evacuates only within a cell."""
        return self.evacuees[server].cell if server in self.evacuees else None

    def _size(self, server: Server) -> int | None:
        if server in self.evacuees or not server.group:
            return None
        hints_of = self.state.hints
        return hints_of(server).size or hints_of(self.state.groups[server.group]).size

    def _place(self, sorts: Sequence[_Sort]) -> None:
        hosts = len(self._stock.hosts)
        is_ruled = sorts[0].kind.group or self._policy_set
        width = hosts if is_ruled and hosts <= _LARGE else 1
        policy_set = self._policy_set.concerning([sort.kind.profile for sort in sorts])
        evaluator = PolicyEvaluator(policy_set, self._facts) if policy_set else None
        while True:
            plan, requests = self._solve(sorts, width, evaluator)
            placed = {requests[request] for request in plan.placed}
            may_gain = (
                len(sort.servers) > (done := sum(s in placed for s in sort.servers))
                and (width == 1 or sort.guidance.ceiling(sort.outlook.room) > done)
                for sort in sorts
            )
            may_do_better = (
                width < _WIDENING**2 and evaluator and adds_warnings(evaluator, plan)
            )
            if width >= hosts or not (any(may_gain) or may_do_better):
                break
            width *= _WIDENING
        for request, server in requests.items():
            if request in plan.placed:
                node = self._stock.take(plan.placed[request][0].option)
                server.host, server.node = node.name, node.node
                self._facts.move(server, node.name)
                self.placed.append(server)
            else:
                refusal = plan.refused[request]
                rules = [cause.rule for cause in refusal.causes]
                self.refused.append(Refused(server, faults.describe(refusal), rules))

    def _solve(
        self, sorts: Sequence[_Sort], width: int, evaluator: PolicyEvaluator | None
    ) -> tuple[Plan, dict[Request, Server]]:
        stock, requests = self._stock, dict[Request, Server]()
        for kind, outlook, guidance, servers in sorts:
            shortlist = Shortlist(outlook, guidance, guidance.servers, width)
            listed = [shortlist.hosts()]
            if width > 1:
                listed.append(shortlist.witnesses())
            rows = np.unique(np.concatenate(listed)).tolist()
            kind = dataclasses.replace(
                kind,
                options=stock.options(servers[0], rows),
                preference=stock.preference(servers[0], outlook.score, rows),
            )
            requests |= {Request(kind, size=self._size(s)): s for s in servers}
        kinds = {request.kind for request in requests}
        resources = {r for kind in kinds for o in kind.options for r in o.uses}
        problem = Problem(
            requests=tuple(requests),
            inventories={each: stock.inventory(each) for each in resources},
            physical=stock.physical,
            evaluator=evaluator,
        )
        return self._solver.solve(problem), requests
