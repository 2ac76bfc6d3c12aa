"""A cloud in the course of a plan."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nova_holistic.model.facts import MEMORY
from nova_holistic.model.groups import Wish
from nova_holistic.model.hosts import BASIC, HOST, ZONE
from nova_holistic.policy.evaluator import PolicyEvaluator
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.policy.tables import usage
from nova_holistic.policy.world import Unmeasured
from nova_holistic.rebalance.group_rules import (
    Bond,
    Gathering,
    Numbers,
    bonds_in,
    counter,
)
from nova_holistic.rebalance.uplinks import Uplinks
from nova_holistic.shortlist.arrays import UNLABELLED, Mask, Vector
from nova_holistic.snapshot.cloud import Server
from nova_holistic.snapshot.facts import SnapshotFacts
from nova_holistic.snapshot.inventory import InventoryTable
from nova_holistic.snapshot.state import SnapshotState

#: Nova live-migrates no others.
RUNNING = ("ACTIVE", "PAUSED")

#: The row of the host that each of some servers is to end on.
Targets = Mapping[Server, int]


class Step(NamedTuple):
    server: Server
    source: int
    destination: int


class PlanningState:
    """Changes the cloud that it is given. A host is known by its row in the stock."""

    def __init__(
        self,
        state: SnapshotState,
        policy_set: PolicySet,
        keeps_zone: bool,
        failed_hosts: Mapping[str, Collection[str]],
        excluded_hosts: Collection[str],
    ) -> None:
        """``barred`` has, by the id of a server, the hosts that it failed to reach."""
        self.state = state
        self.policy_set = policy_set
        self.stock = InventoryTable(state)
        self.facts = SnapshotFacts(state)
        self.uplinks = Uplinks(state, self.stock)
        self.nodes, self.hosts = self.stock.nodes, self.stock.hosts
        self._keeps_zone = keeps_zone
        self._barred = failed_hosts
        self._is_avoided = self.stock.domains(HOST).hosts_in(excluded_hosts)
        rows = {node: row for row, node in enumerate(self.nodes)}
        self.row = {s: rows[state.node_of(s)] for s in state.cloud.servers if s.host}
        self.origin = dict(self.row)
        self.residents: list[dict[Server, None]] = [{} for _ in self.nodes]
        #: The number of servers on each host, and the memory that they use.
        self.population = np.zeros(len(rows))
        self.load = np.zeros(len(rows))
        for server, row in self.row.items():
            self._count(server, row, 1)
        self.bonds = list(bonds_in(state))
        self.bonds_of: dict[Server, list[Bond]] = defaultdict(list)
        for bond in self.bonds:
            for server in bond.servers:
                self.bonds_of[server].append(bond)
        self.counts = counter(lambda s, level: self.hosts[self.row[s]].domain(level))
        self.steps: list[Step] = []
        self._judges: dict[Unmeasured, PolicyEvaluator] = {}
        self._wishes: dict[str, Sequence[Wish]] = {}

    def move(self, server: Server, row: int) -> None:
        self.steps.append(Step(server, self.row[server], row))
        self._put(server, row)

    def rewind(self, length: int) -> list[Step]:
        """Undo the steps after so many, and return them."""
        undone, self.steps = self.steps[length:], self.steps[:length]
        for step in reversed(undone):
            self._put(step.server, step.source)
        return undone

    def replay(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.move(step.server, step.destination)

    def _put(self, server: Server, row: int) -> None:
        source = self.row[server]
        self.uplinks.will_move(server, row)
        for name, amount in self.stock.wanted(server).items():
            used = self.stock.used(name)
            used[source] -= amount
            used[row] += amount
        self._count(server, source, -1)
        self._count(server, row, 1)
        self.row[server] = row
        server.host, server.node = self.nodes[row].name, self.nodes[row].node
        self.facts.move(server, server.host)
        self._judges.clear()

    def _count(self, server: Server, row: int, sign: int) -> None:
        self.population[row] += sign
        self.load[row] += sign * float(usage(self.facts.profile(server), MEMORY))
        if sign > 0:
            self.residents[row][server] = None
        else:
            del self.residents[row][server]

    def evaluator(self, unmeasured: Unmeasured = Unmeasured.BUSY) -> PolicyEvaluator:
        """Good until the next move."""
        if unmeasured not in self._judges:
            self._judges[unmeasured] = PolicyEvaluator(
                self.policy_set, self.facts, unmeasured
            )
        return self._judges[unmeasured]

    @cached_property
    def missing_readings(self) -> str | None:
        return self.facts.missing_readings(self.policy_set.needs.meters)

    @property
    def judges(self) -> list[PolicyEvaluator]:
        """The first is as the scheduler's. The last goes by readings alone."""
        return [
            self.evaluator(),
            *[self.evaluator(Unmeasured.IDLE)] * bool(self.missing_readings),
        ]

    def excess(self, bond: Bond) -> int:
        return int(bond.excess(self.counts, Numbers()))

    def why_fixed(self, server: Server) -> str | None:
        """What follows "it is", for a server that cannot move."""
        status = (server.status or RUNNING[0]).upper()
        if server.immovable:
            return server.immovable
        if status not in RUNNING:
            return status
        if not self.nodes[self.row[server]].mapped:
            return "on a host that Nova does not list as a hypervisor"
        if not self.nodes[self.row[server]].up:
            return "on a host that is down"
        if server.node:
            return "on bare metal"
        if any(b.level == HOST and b.number == 1 for b in self.gatherings(server)):
            return "in a host-affinity group"
        return None

    def gatherings(self, server: Server) -> list[Bond]:
        return [each for each in self.bonds_of[server] if isinstance(each, Gathering)]

    def vacating(self, server: Server) -> frozenset[str]:
        """The hosts whose members the scheduler would not hold this one to."""
        is_open, row = self.stock.is_open, self.row[server]
        if not is_open[row] and any(
            not is_open[self.around(row, bond.level)].any()
            for bond in self.gatherings(server)
        ):
            return frozenset(self.nodes[r].name for r in np.flatnonzero(~is_open))
        return frozenset()

    def around(self, row: int, level: str) -> Mask:
        """The hosts in the same domain."""
        return self.stock.domains(level).hosts_in([self.hosts[row].domain(level)])

    def suits(self, server: Server) -> Mask:
        """The hosts that it may go to, if they have room and the others make way."""
        return self.suits_but_for_hypervisors(server) & self.reaches(self.row[server])

    def reaches(self, row: int) -> Mask:
        """Where the conductor lets a server go from this host.

        That is to a hypervisor of the same type, and of no older version. What the
        cloud file does not say is no obstacle.
        """
        is_older: Mask = self._versions < self._versions[row]
        return self._of_same_type(row) & ~is_older

    def leads_to(self, row: int) -> Mask:
        """The hosts that reach this one."""
        is_newer: Mask = self._versions > self._versions[row]
        return self._of_same_type(row) & ~is_newer

    def _of_same_type(self, row: int) -> Mask:
        types = self._types
        mask: Mask = (types == types[row]) | (types == 0) | (types[row] == 0)
        return mask

    @cached_property
    def _types(self) -> Vector:
        """A number for each host's type of hypervisor; 0 if it is not known."""
        known: dict[str | None, int] = {None: 0}
        types = (node.hypervisor_type for node in self.nodes)
        return np.array([known.setdefault(each, len(known)) for each in types], float)

    @cached_property
    def _versions(self) -> Vector:
        """NaN where it is not known, which is neither older nor newer than any."""
        return np.array([node.hypervisor_version for node in self.nodes], float)

    def suits_but_for_hypervisors(self, server: Server) -> Mask:
        stock, row = self.stock, self.row[server]
        mask = stock.suits(server, self.nodes[row].cell) & self._is_virtual
        mask &= ~self._is_avoided
        for name in self.stock.wanted(server):
            mask &= stock.free(name) >= 0
        if self._keeps_zone:
            mask &= self.around(row, ZONE)
        if failed_hosts := self._barred.get(server.id or server.name):
            mask &= ~stock.domains(HOST).hosts_in(failed_hosts)
        for bond in self.bonds_of[server]:
            mask &= stock.domains(bond.level).codes != UNLABELLED
        for bond in self.gatherings(server):
            mask &= self._welcomes(bond, server) | self.around(row, bond.level)
        mask[row] = False
        return mask

    @cached_property
    def _is_virtual(self) -> Mask:
        return np.array([not node.node for node in self.nodes], bool)

    def frowns(self, server: Server) -> Vector:
        """How many of its hard rules it would break on each host, if it alone moved."""
        frowns = np.zeros(len(self.nodes))
        for bond in self.bonds_of[server]:
            frowns += ~self._welcomes(bond, server)
        return frowns

    def _welcomes(self, bond: Bond, server: Server) -> Mask:
        gone = self.vacating(server) if isinstance(bond, Gathering) else ()
        partners = (each for each in bond.partners(server) if each.host not in gone)
        domains, inside = bond.welcome(self.counts(partners, bond.level))
        mask: Mask = self.stock.domains(bond.level).hosts_in(domains) == inside
        return mask

    def wishes(self, server: Server) -> Sequence[Wish]:
        if not (key := server.group):
            return ()
        if key not in self._wishes:
            group = self.state.group(key, self.state.agreement(key))
            self._wishes[key] = group.wishes(self.state.levels)
        return self._wishes[key]

    def drawbacks(self, server: Server) -> Vector:
        """For each host: wishes and links that it disappoints, and how it is unlike.

        A filter may well turn down a host whose aggregates say other things.
        """
        origin = self.origin[server]
        found = np.array(~self.around(origin, ZONE), float)
        found += self._sorts != self._sorts[origin]
        members = self.state.members.get(server.group or "", ())
        others = [each for each in members if each.host and each is not server]
        for level, separates in self.wishes(server):
            domains = self.stock.domains(level)
            held = domains.counts(self.counts(others, level))[domains.codes]
            found += held if separates else held == 0
        if server in self.uplinks.flows_of:
            found += self.uplinks.drawbacks(server)
        return found

    @cached_property
    def _sorts(self) -> Vector:
        known: dict[object, int] = {}
        marks = (frozenset(host.properties.items()) for host in self.hosts)
        return np.array([known.setdefault(each, len(known)) for each in marks], float)

    def fill(self) -> Vector:
        """Of each host, the share in use of its fullest basic resource."""
        stock = self.stock
        shares = [stock.used(c) / np.maximum(1, stock.allowed(c)) for c in BASIC]
        fill: Vector = np.max(shares, axis=0)
        return fill
