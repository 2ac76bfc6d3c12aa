"""A snapshot's state, with what the planner needs to choose destinations."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from nova_holistic.decision.pattern_rules import closed_domain
from nova_holistic.model.facts import MEMORY
from nova_holistic.model.hosts import BASIC, HOST, ZONE
from nova_holistic.policy.cloud_view import Unmeasured
from nova_holistic.policy.evaluator import PolicyEvaluator
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.policy.tables import usage
from nova_holistic.rebalance import group_rules, wishes
from nova_holistic.rebalance.group_rules import (
    FixedDomainsRule,
    HardRule,
    MaxDomainsRule,
    PartitionRule,
    PlainArithmetic,
    ReferenceRule,
)
from nova_holistic.rebalance.hypervisors import HypervisorCompatibility
from nova_holistic.rebalance.mobility import Mobility
from nova_holistic.rebalance.plan import Method, PlanOptions
from nova_holistic.rebalance.uplinks import Uplinks
from nova_holistic.rebalance.wishes import GroupWish
from nova_holistic.shortlist.arrays import UNLABELLED, Mask, Vector
from nova_holistic.snapshot.cloud import Cloud, Server
from nova_holistic.snapshot.state import SnapshotState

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
        #: The rows of the drained hosts, as an ordered set.
        self.drained: dict[int, None] = {}
        self.drain(self.rows_in(options.drain))
        #: The hosts that are to get a server only if no other will do.
        self.is_avoided = self.inventory.domains(HOST).hosts_in(options.avoided_hosts)
        self.mobility = Mobility(self)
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
        #: By the group's key, the strongest first.
        self.group_wishes = {
            key: wishes.of_group(self, key, group)
            for key, group in self._groups.items()
        }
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

    def drain(self, rows: Collection[int]) -> None:
        self.drained.update(dict.fromkeys(rows))
        self.set_enabled(rows, False)

    def undrain(self, rows: Collection[int]) -> None:
        for row in rows:
            del self.drained[row]
        self.set_enabled(rows, True)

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
        codes = self.inventory.domains(level).codes
        mask: Mask = codes == (codes[row] if codes[row] != UNLABELLED else -1)
        return mask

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

    def excess(self, rule: HardRule | GroupWish) -> int:
        return int(rule.excess(self.counts, PlainArithmetic()))

    def eligible_hosts(self, server: Server) -> Mask:
        """The other hosts that may take the server, leaving room and rules aside."""
        inventory, row = self.inventory, self.row[server]
        mask = inventory.suits(server, self.nodes[row].cell) & self.takes_migrations
        mask &= self.zone_hosts(server)
        if failed := self.options.failed_hosts.get(self.key[server]):
            mask &= ~inventory.domains(HOST).hosts_in(failed)
        mask[row] = False
        return mask

    def zone_hosts(self, server: Server) -> Mask:
        """The hosts in the zones that the options let the server go to."""
        if self.options.keep_zone or not self.settings.cross_az_attach:
            return self.same_domain(self.row[server], ZONE)
        return np.ones(len(self.nodes), bool)

    def compatible_hosts(self, server: Server) -> Mask:
        """The hosts whose hypervisors the server can migrate to."""
        if self.mobility.method(server) is Method.COLD:
            return self.hypervisors.of_same_type(self.row[server])
        return self.hypervisors.destinations(self.row[server])

    @cached_property
    def takes_migrations(self) -> Mask:
        excluded = self.options.excluded_hosts
        return np.array([not (n.node or n.name in excluded) for n in self.nodes], bool)

    def destinations(self, server: Server) -> Mask:
        """The hosts that the server may move to, if other servers make way."""
        mask = self.eligible_hosts(server) & self.compatible_hosts(server)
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
            if isinstance(rule, MaxDomainsRule | FixedDomainsRule):
                mask &= self.keeps_rule(rule, server)
        return mask

    def keeps_rules(self, server: Server) -> Mask:
        """The hosts on which the server makes no hard rule worse, if only it moves."""
        mask = np.ones(len(self.nodes), bool)
        for rule in self.rules_of[server]:
            mask &= self.keeps_rule(rule, server)
        return mask

    def keeps_rule(self, rule: HardRule, server: Server) -> Mask:
        """As ``keeps_rules``, for one of the server's rules."""
        own_domain = self.same_domain(self.row[server], rule.level)
        if isinstance(rule, PartitionRule):
            closed = rule.closed_to(server, self)
            return ~self.inventory.domains(rule.level).hosts_in(closed) | own_domain
        return self._keeps(rule, server) | own_domain

    def keeps_wishes(self, server: Server) -> Mask:
        """The hosts on which the server makes no wish worse, if only it moves."""
        mask = np.ones(len(self.nodes), bool)
        for wish in self.wishes(server):
            others = self._others_by_host(wish, server)
            here = others[self.row[server]]
            mask &= others <= here if wish.separates else (others > 0) | (here == 0)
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
        may_vacate = rule.can_vacate and self.options.may_break_rules
        if may_vacate and any(
            closed_domain(self.cloud_state, server.host, each.level)
            for each in self.rules_of[server]
            if each.can_vacate
        ):
            unavailable = self.cloud_state.unavailable_hosts()
            partners = (each for each in partners if each.host not in unavailable)
        domains, inside = rule.allowed(self.counts(partners, rule.level))
        mask: Mask = self.inventory.domains(rule.level).hosts_in(domains) == inside
        return mask

    def wishes(self, server: Server) -> Sequence[GroupWish]:
        return self.group_wishes[server.group] if server.group else ()

    def wishes_of_any(self, servers: Iterable[Server]) -> list[GroupWish]:
        return list({wish: None for each in servers for wish in self.wishes(each)})

    def _others_by_host(self, wish: GroupWish, server: Server) -> Vector:
        """For each host, the wish's other servers that are in that host's domain."""
        found = np.zeros(len(self.nodes))
        rows = [self.row[each] for each in wish.servers if each is not server]
        domains = self.inventory.domains(wish.level)
        if wish.level != HOST:
            found += domains.sums(np.array(rows))[domains.codes]
            found[domains.codes == UNLABELLED] = 0
            rows = [row for row in rows if domains.codes[row] == UNLABELLED]
        # An unlabelled host is a domain of its own.
        np.add.at(found, rows, 1)
        return found

    def penalties(self, server: Server) -> Vector:
        """How undesirable each host is: for its zone, wishes, links and so on."""
        origin = self.origin[server]
        found: Vector = self.is_avoided / 2 + ~self.same_domain(origin, ZONE)
        if not self.inventory.answer(server):
            # Nothing is known of Nova's filters. They are likeliest to pass a host
            # that is in the same aggregates as the server's own.
            found += self._aggregate_sets != self._aggregate_sets[origin]
        for wish in self.wishes(server):
            others = self._others_by_host(wish, server)
            found += others if wish.separates else others == 0
        if server in self.network.flows_of:
            found += self.uplinks.penalties(server)
        return found

    @cached_property
    def _aggregate_sets(self) -> Vector:
        """A number for each host, the same where the aggregates' properties are."""
        known: dict[object, int] = {}
        sets = (frozenset(host.properties.items()) for host in self.inventory.hosts)
        return np.array([known.setdefault(each, len(known)) for each in sets], float)

    def load(self) -> float:
        """The share of the open hosts that all servers need, of the fullest class."""
        inventory = self.inventory
        needed = inventory.is_open.copy()
        needed[list(self.drained)] = True
        return max(
            float(inventory.used(name)[needed].sum())
            / max(1, inventory.allowed(name)[inventory.is_open].sum())
            for name in BASIC
        )
