"""A snapshot's state, with what the planner needs to choose destinations."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from nova_holistic.decision.pattern_rules import closed_domain
from nova_holistic.model.facts import MEMORY
from nova_holistic.model.groups import Wish
from nova_holistic.model.hosts import BASIC, HOST, ZONE
from nova_holistic.policy.cloud_view import Unmeasured
from nova_holistic.policy.evaluator import PolicyEvaluator
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.policy.tables import usage
from nova_holistic.rebalance import group_rules
from nova_holistic.rebalance.group_rules import (
    AffinityPolicyRule,
    HardRule,
    MaxDomainsRule,
    PlainArithmetic,
    ReferenceRule,
)
from nova_holistic.rebalance.hypervisors import HypervisorCompatibility
from nova_holistic.rebalance.plan import PlanOptions
from nova_holistic.rebalance.uplinks import Uplinks
from nova_holistic.shortlist.arrays import UNLABELLED, Mask, Vector
from nova_holistic.snapshot.cloud import Cloud, Server
from nova_holistic.snapshot.state import SnapshotState

#: The statuses in which Nova live-migrates a server.
RUNNING = ("ACTIVE", "PAUSED")

#: For some servers, the row of the host that each is to end on.
Targets = Mapping[Server, int]


class PlanningState(SnapshotState):
    """The masks and vectors here have one entry for each row.

    They only guide the search. ``MoveChecker`` decides whether a move is allowed.
    """

    def __init__(
        self, cloud: Cloud, policy_set: PolicySet, options: PlanOptions
    ) -> None:
        """Disables the drained hosts in ``cloud``, as ``--apply`` will."""
        super().__init__(cloud)
        self.policy_set = policy_set
        self.options = options
        drained = {node for each in options.drain for node in self.nodes_in(*each)}
        for node in drained:
            node.enabled = False
        #: The rows of the drained hosts, as an ordered set.
        self.drained = {r: None for r, node in enumerate(self.nodes) if node in drained}
        #: Where each server was before the plan.
        self.origin = dict(self.row)
        self.uplinks = Uplinks(self)
        self.hypervisors = HypervisorCompatibility(self.nodes)
        #: The hosts that ``MoveChecker`` has seen third-party constraints refuse.
        self.refused_hosts: dict[Server, Mask] = {}
        self.server_counts = np.zeros(len(self.nodes))
        #: In MB, as measured.
        self.memory_in_use = np.zeros(len(self.nodes))
        self._memory = {
            each: float(usage(self.facts.profile(each), MEMORY)) for each in self.row
        }
        for server in self.row:
            self._count(server, 1)

        # The members in these are as they were before the plan, so use only the rules.
        self._groups = {k: self.group(k) for k in self.groups}
        self._wishes = {k: g.wishes(self.levels) for k, g in self._groups.items()}
        self._rules_by_group = {
            key: list(group_rules.of_group(self, key, group))
            for key, group in self._groups.items()
        }
        self.rules = [
            *(rule for rules in self._rules_by_group.values() for rule in rules),
            *group_rules.of_references(self),
            *group_rules.of_host_hints(self),
            *group_rules.of_patterns(self),
            *group_rules.of_projects(self, self.settings),
        ]
        self.rules_of: dict[Server, list[HardRule]] = defaultdict(list)
        for rule in self.rules:
            for server in rule.servers:
                self.rules_of[server].append(rule)
        self.counts = group_rules.counter(
            lambda server, level: self.domain(self.row[server], level)
        )

    def _put(self, server: Server, row: int | None) -> None:
        self._count(server, -1)
        super()._put(server, row)
        self._count(server, 1)

    def _count(self, server: Server, sign: int) -> None:
        self.server_counts[self.row[server]] += sign
        self.memory_in_use[self.row[server]] += sign * self._memory[server]

    @property
    def moves_left(self) -> float:
        most = self.options.max_moves
        return np.inf if most is None else most - len(self.steps)

    def domain(self, row: int, level: str) -> str:
        return self.inventory.hosts[row].domain(level)

    def same_domain(self, row: int, level: str) -> Mask:
        return self.inventory.domains(level).hosts_in([self.domain(row, level)])

    @cached_property
    def missing_readings(self) -> str | None:
        return self.facts.missing_readings(self.policy_set.needs.meters)

    @property
    def evaluators(self) -> list[PolicyEvaluator]:
        """The first takes a server without a reading to be busy, as the scheduler does.

        If there is such a server, a second one takes it to be idle.
        """
        found = [self.evaluator(self.policy_set)]
        if self.missing_readings:
            found.append(self.evaluator(self.policy_set, Unmeasured.IDLE))
        return found

    def rules_of_any(self, servers: Iterable[Server]) -> list[HardRule]:
        return list({rule: None for each in servers for rule in self.rules_of[each]})

    def own_rules(self, server: Server) -> list[HardRule]:
        """The rules of the server's group, and those of its own hints."""
        references = (r for r in self.rules_of[server] if isinstance(r, ReferenceRule))
        own: list[HardRule] = [each for each in references if each.servers[0] is server]
        return own + self._rules_by_group.get(server.group or "", [])

    def excess(self, rule: HardRule) -> int:
        return int(rule.excess(self.counts, PlainArithmetic()))

    def why_immovable(self, server: Server) -> str | None:
        """For a server that cannot move, the words that follow "it is"."""
        row, status = self.row[server], (server.status or RUNNING[0]).upper()
        if server.immovable:
            return server.immovable
        if server.id in self.options.cooling_down and row not in self.drained:
            return "cooling down"
        if status not in RUNNING:
            return status
        if not self.nodes[row].mapped:
            return "on a host that Nova does not list as a hypervisor"
        if not self.nodes[row].up:
            return "on a host that is down"
        if server.node:
            return "on bare metal"
        for rule in self.rules_of[server]:
            # While such a group is split, a member may move to join the others.
            if isinstance(rule, AffinityPolicyRule) and not self.excess(rule):
                return "in a host-affinity group"
        return None

    def eligible_hosts(self, server: Server) -> Mask:
        """The other hosts that may take the server, leaving room and rules aside."""
        inventory, row = self.inventory, self.row[server]
        mask = inventory.suits(server, self.nodes[row].cell) & self._takes_migrations
        for name in inventory.wanted(server):
            mask &= inventory.free(name) >= 0
        if self.options.keep_zone or not self.settings.cross_az_attach:
            mask &= self.same_domain(row, ZONE)
        if failed := self.options.failed_hosts.get(server.id or server.name):
            mask &= ~inventory.domains(HOST).hosts_in(failed)
        mask[row] = False
        return mask

    @cached_property
    def _takes_migrations(self) -> Mask:
        excluded = self.options.excluded_hosts
        return np.array([not (n.node or n.name in excluded) for n in self.nodes], bool)

    def destinations(self, server: Server) -> Mask:
        """The hosts that the server may move to, if other servers make way."""
        row = self.row[server]
        mask = self.eligible_hosts(server) & self.hypervisors.destinations(row)
        if server in self.refused_hosts:
            mask &= ~self.refused_hosts[server]
        # A rule needs a labelled host even while its group has just one member.
        levels = {rule.level for rule in self.rules_of[server]}
        if server.group:
            levels.update(limit.level for limit in self._groups[server.group].limits)
        for level in levels:
            mask &= self.inventory.domains(level).codes != UNLABELLED
        for rule in self.rules_of[server]:
            # Its partners cannot make way: the scheduler would let none go first.
            if isinstance(rule, MaxDomainsRule):
                mask &= self._keeps(rule, server) | self.same_domain(row, rule.level)
        return mask

    def has_room(self, server: Server) -> Mask:
        mask: Mask = self.inventory.room(server) > 0
        return mask

    def broken_rules(self, server: Server) -> Vector:
        """How many hard rules the server would break on each host, if only it moved."""
        broken = np.zeros(len(self.nodes))
        for rule in self.rules_of[server]:
            broken += ~self._keeps(rule, server)
        return broken

    def _keeps(self, rule: HardRule, server: Server) -> Mask:
        """The hosts on which the server keeps the rule, if no other server moves."""
        partners = rule.partners(server)
        if rule.can_vacate and any(
            closed_domain(self.cloud_state, server.host, each.level)
            for each in self.rules_of[server]
            if each.can_vacate
        ):
            unavailable = self.cloud_state.unavailable_hosts()
            partners = (each for each in partners if each.host not in unavailable)
        domains, inside = rule.allowed(self.counts(partners, rule.level))
        mask: Mask = self.inventory.domains(rule.level).hosts_in(domains) == inside
        return mask

    def wishes(self, server: Server) -> Sequence[Wish]:
        return self._wishes[server.group] if server.group else ()

    def penalties(self, server: Server) -> Vector:
        """How undesirable each host is: for its zone, for wishes, and for links."""
        origin = self.origin[server]
        found = np.array(~self.same_domain(origin, ZONE), float)
        if not self.inventory.answer(server):
            # Nothing is known of Nova's filters. They are likeliest to pass a host
            # that is in the same aggregates as the server's own.
            found += self._aggregate_sets != self._aggregate_sets[origin]
        members = self.members.get(server.group or "", ())
        others = [each for each in members if each.host and each is not server]
        for level, separates in self.wishes(server):
            domains = self.inventory.domains(level)
            held = domains.counts(self.counts(others, level))[domains.codes]
            found += held if separates else held == 0
        if server in self.network.flows_of:
            found += self.uplinks.penalties(server)
        return found

    @cached_property
    def _aggregate_sets(self) -> Vector:
        """A number for each host, the same where the aggregates' properties are."""
        known: dict[object, int] = {}
        sets = (frozenset(host.properties.items()) for host in self.inventory.hosts)
        return np.array([known.setdefault(each, len(known)) for each in sets], float)

    def fill(self) -> Vector:
        """For each host, the share in use of its fullest basic resource."""
        used, allowed = self.inventory.used, self.inventory.allowed
        fill: Vector = np.max([used(c) / np.maximum(1, allowed(c)) for c in BASIC], 0)
        return fill
