"""What a plan sets out to do. A new goal is a ``Goal`` that ``unmet_goals`` lists."""

import abc
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nova_holistic.policy import algebra
from nova_holistic.policy.algebra import Linear, Unknown
from nova_holistic.policy.cloud_view import ProposedServers
from nova_holistic.policy.evaluator import CurrentRow, PolicyRow
from nova_holistic.policy.linearising import Lineariser
from nova_holistic.rebalance.group_rules import (
    FixedDomainsRule,
    HardRule,
    MaxDomainsRule,
    MaxServersRule,
    MinDomainsRule,
    PartitionRule,
)
from nova_holistic.rebalance.model import MoveModel, Priority
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.rebalance.wishes import GroupWish
from nova_holistic.snapshot.cloud import Server

#: A policy row's servers are narrowed down if their number is in this range. Fewer
#: all fit in one model, and more would take too long.
_NARROWED = range(31, 2001)


@dataclass(frozen=True)
class Goal(abc.ABC):
    """One thing that moves should achieve, such as an empty host.

    A goal is a value: two with the same fields are equal. It answers for ``state`` as
    that is at the time of the call.
    """

    state: PlanningState

    @property
    def is_grave(self) -> bool:
        """Whether no move may make it worse, even to empty a host."""
        return True

    @property
    @abc.abstractmethod
    def name(self) -> tuple[str, str]:
        """The subject and the problem, as a plan shows them."""

    @abc.abstractmethod
    def is_met(self) -> bool: ...

    @abc.abstractmethod
    def servers(self) -> list[Server]:
        """The servers whose moves may meet the goal, the most promising first."""

    @abc.abstractmethod
    def add_objectives(self, model: MoveModel) -> None:
        """Call ``model.minimise`` with how far from met the goal ends up."""

    def companions(self, servers: Sequence[Server]) -> Iterable[Server]:
        """Other servers that must be in the same model as these."""
        return ()

    def promising_hosts(self) -> Iterable[str]:
        """The names of hosts to offer, besides those that look best in general."""
        return ()


@dataclass(frozen=True)
class DrainGoal(Goal):
    """A host has no servers."""

    row: int

    @property
    def name(self) -> tuple[str, str]:
        return self.state.nodes[self.row].name, "drain"

    def is_met(self) -> bool:
        return not self.state.residents[self.row]

    def servers(self) -> list[Server]:
        return list(self.state.residents[self.row])

    def add_objectives(self, model: MoveModel) -> None:
        for server in self.servers():
            if server in model.moved:
                model.minimise(Priority.DRAIN, 1 - model.moved[server])

    def companions(self, servers: Sequence[Server]) -> Iterable[Server]:
        """The servers on any drained host whose destinations depend on these."""
        state = self.state
        bound = [
            other
            for rule in state.rules_of_any(servers)
            if not isinstance(rule, MaxServersRule | MinDomainsRule | FixedDomainsRule)
            for other in rule.servers
        ]
        linked = state.uplinks.partners(servers)
        return (each for each in (*bound, *linked) if state.row[each] in state.drained)


@dataclass(frozen=True)
class RuleGoal(Goal):
    """A hard rule holds."""

    rule: HardRule

    @property
    def name(self) -> tuple[str, str]:
        return self.rule.subject, self.rule.name

    def is_met(self) -> bool:
        return not self.state.excess(self.rule)

    def servers(self) -> list[Server]:
        state, rule = self.state, self.rule
        if isinstance(rule, FixedDomainsRule):
            domains, inside = rule.place
            places = ((s, state.domain(state.row[s], rule.level)) for s in rule.servers)
            return [s for s, domain in places if (domain in domains) != inside]
        if isinstance(rule, PartitionRule):
            return _in_shared_domains(state, rule)
        separates = not isinstance(rule, MaxDomainsRule)
        return _by_domain_size(state, rule.servers, rule.level, separates)

    def add_objectives(self, model: MoveModel) -> None:
        if (excess := model.excess.get(self.rule)) is not None:
            model.minimise(Priority.RULES, excess + model.milp.is_positive(excess))


@dataclass(frozen=True)
class OverbookedGoal(Goal):
    """A host has given out no more than it has."""

    row: int

    @property
    def name(self) -> tuple[str, str]:
        return self.state.nodes[self.row].name, "overbooked host"

    def excess(self) -> dict[str, float]:
        state = self.state
        classes = {
            name for each in state.residents[self.row] for name in each.resources
        }
        used = {name: state.inventory.used(name)[self.row] for name in sorted(classes)}
        overbooking = state.overbooking(state.nodes[self.row], used)
        return {name: used[name] - allowed for name, allowed in overbooking}

    def is_met(self) -> bool:
        return not self.excess()

    def servers(self) -> list[Server]:
        excess = self.excess()
        sizes = {
            each: [
                min(1, each.resources.get(name, 0) / n) for name, n in excess.items()
            ]
            for each in self.state.residents[self.row]
        }
        return sorted((s for s in sizes if any(sizes[s])), key=lambda s: -sum(sizes[s]))

    def add_objectives(self, model: MoveModel) -> None:
        for name, excess in self.excess().items():
            left = model.milp.positive_part(excess + model.growth(self.row, name))
            model.minimise(Priority.RULES, left / excess + model.milp.is_positive(left))


@dataclass(frozen=True)
class WishGoal(Goal):
    """A group's wish is met as well as its domains and its hard rules allow."""

    wish: GroupWish

    @property
    def is_grave(self) -> bool:
        return False

    @property
    def name(self) -> tuple[str, str]:
        return self.wish.subject, self.wish.name

    def is_met(self) -> bool:
        excess = self.state.excess(self.wish)
        return excess <= (0 if self.wish.separates else 1) or excess <= self._best()

    def _best(self) -> int:
        """The least excess, if every host that suits a member had room."""
        state, wish = self.state, self.wish
        count = len(wish.servers)
        if not wish.separates:
            rules = (
                r for r in state.rules_of[wish.servers[0]] if r.level == wish.level
            )
            return max([1, *(rule.least_domains for rule in rules)])
        hosts = np.any([state.destinations(each) for each in wish.servers], axis=0)
        codes = state.inventory.domains(wish.level).codes[hosts]
        held = [state.row[each] for each in wish.servers]
        domains = {*codes.tolist(), *state.inventory.domains(wish.level).codes[held]}
        share, fuller = divmod(count, len(domains))
        return len(domains) * share * (share - 1) // 2 + fuller * share

    def servers(self) -> list[Server]:
        wish = self.wish
        return _by_domain_size(self.state, wish.servers, wish.level, wish.separates)

    def add_objectives(self, model: MoveModel) -> None:
        model.outranked.update(
            self.state.wishes(self.wish.servers[0])[self.wish.rank + 1 :]
        )
        model.minimise(Priority.WISHES, self.wish.excess(model.counts, model.milp))


@dataclass(frozen=True)
class UplinkGoal(Goal):
    """A rack's uplink is not overloaded."""

    rack: str

    @property
    def name(self) -> tuple[str, str]:
        return self.rack, "overloaded uplink"

    def is_met(self) -> bool:
        network = self.state.network
        return self.rack not in network.overloads(network.load)

    def servers(self) -> list[Server]:
        return self.state.uplinks.users(self.rack)

    def add_objectives(self, model: MoveModel) -> None:
        if (overload := model.overload.get(self.rack)) is not None:
            # As a share of the load, so that an uplink weighs about as much as a rule.
            excess = model.milp.positive_part(
                overload / self.state.network.load[self.rack]
            )
            model.minimise(Priority.RULES, excess + model.milp.is_positive(excess))


@dataclass(frozen=True)
class PolicyGoal(Goal):
    """One error or warning of a policy is gone."""

    row: PolicyRow

    @property
    def is_grave(self) -> bool:
        return self.row.is_error

    @property
    def name(self) -> tuple[str, str]:
        return self.row.policy, self.row.text()

    def is_met(self) -> bool:
        return not self.state.evaluators[0].certain([self.row])

    def servers(self) -> list[Server]:
        """The project with the fewest servers should move, and by whole hosts."""
        inputs = self.state.evaluators[0].inputs_of(self.row).servers
        covers, by_id = self.row.output.policy.scope.covers, self.state.facts.servers
        found = [by_id[each.server.id] for each in inputs if covers(each.server)]
        if len(found) in _NARROWED:
            found = self._relevant(found)
        projects = Counter(each.project for each in found)
        hosts = Counter(each.host for each in found)
        return sorted(found, key=lambda s: (projects[s.project], hosts[s.host], s.host))

    def _relevant(self, servers: Sequence[Server]) -> list[Server]:
        """The servers that could change the row by leaving their hosts."""
        departures = [
            ProposedServers(
                self.state.facts.profile(each), "", algebra.unknown("x", 1, each)
            )
            for each in servers
        ]
        lineariser = Lineariser()
        effects = self.state.evaluators[0].effects(departures, self.row.is_error)
        stated = [lineariser.state(e.after) for e in effects if e.row == self.row]
        mentioned = {
            unknown.handle
            for each in (*stated, *lineariser.rows)
            if isinstance(each, Linear)
            for unknown in each.terms
            if isinstance(unknown, Unknown)
        }
        return [server for server in servers if server in mentioned]

    def add_objectives(self, model: MoveModel) -> None:
        if not (effect := model.effects.get(self.row)):
            return
        holds = self.row.weight * model.writer.amount(effect.holds)
        if self.row.is_error:
            model.minimise(Priority.ERRORS, holds)
            model.minimise(Priority.ERROR_SEVERITY, model.writer.amount(effect.after))
        else:
            model.minimise(Priority.WARNINGS, holds)

    def hosts(self) -> Sequence[str]:
        """The hosts that were read to find the row."""
        return self.state.evaluators[0].inputs_of(self.row).hosts

    def promising_hosts(self) -> Iterable[str]:
        return (*self.hosts(), *self.state.policy_set.strings)


def _by_domain_size(
    state: PlanningState, servers: Sequence[Server], level: str, separates: bool
) -> list[Server]:
    """To gather a group, empty its smallest domains; otherwise its largest."""
    counts, sign = state.counts(servers, level), -1 if separates else 1
    return sorted(
        servers, key=lambda s: sign * counts[state.domain(state.row[s], level)]
    )


def _in_shared_domains(state: PlanningState, rule: PartitionRule) -> list[Server]:
    """Those with the fewest of their own partition beside them come first."""
    places = {
        server: (state.domain(state.row[server], rule.level), name)
        for server, name in rule.partitions.items()
    }
    own = Counter(places.values())
    partitions = Counter(domain for domain, _ in own)
    sharing = (s for s, (domain, _) in places.items() if partitions[domain] > 1)
    return sorted(sharing, key=lambda server: own[places[server]])


def _overbooked(state: PlanningState) -> Iterator[OverbookedGoal]:
    """Those of the hosts that stay in use. A drain relieves the others anyway."""
    is_short = np.zeros(len(state.nodes), bool)
    for name in {name for server in state.row for name in server.resources}:
        is_short |= state.inventory.free(name) < 0
    rows = (
        row for row in np.flatnonzero(is_short).tolist() if row not in state.drained
    )
    return (goal for row in rows if not (goal := OverbookedGoal(state, row)).is_met())


def unmet_goals(state: PlanningState, rows: Sequence[CurrentRow]) -> list[Goal]:
    """In order of priority, given the policies' current errors and warnings.

    A row that depends on a missing reading is no goal.
    """
    certain = [each.row for each in rows if each.is_certain]
    warnings = sorted((r for r in certain if not r.is_error), key=lambda r: -r.weight)
    rules = (each for each in state.rules if each.is_goal)
    return [
        *(DrainGoal(state, row) for row in state.drained if state.residents[row]),
        *(PolicyGoal(state, row) for row in certain if row.is_error),
        *(RuleGoal(state, rule) for rule in rules if state.excess(rule)),
        *_overbooked(state),
        *(UplinkGoal(state, r) for r in state.network.overloads(state.network.load)),
        *(PolicyGoal(state, row) for row in warnings),
    ]
