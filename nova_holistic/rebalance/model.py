"""A MILP that chooses where some servers end.

x[s, h] is 1 if server s goes to host h. A server with no such 1 stays. The model
describes only the final state; ``ordering`` finds a sequence of moves that reaches it.

The constraints are the same for every plan: the servers fit, and no hard rule, uplink
or policy error gets worse. The objectives come from the goals.
"""

import enum
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from nova_holistic.model.hosts import RACK
from nova_holistic.model.layout import Amount
from nova_holistic.model.traffic import SLACK
from nova_holistic.policy import algebra
from nova_holistic.policy.cloud_view import ProposedServers
from nova_holistic.policy.evaluator import Effect, PolicyRow
from nova_holistic.policy.linearising import ModelWriter
from nova_holistic.rebalance.group_rules import HardRule, PartitionRule
from nova_holistic.rebalance.planning_state import PlanningState, Targets
from nova_holistic.rebalance.wishes import GroupWish
from nova_holistic.snapshot.cloud import Server
from nova_holistic.solver.clock import Deadline
from nova_holistic.solver.engine import Engine
from nova_holistic.solver.ranked import RankedProgram

#: For each server that may move, the rows of the hosts that it may go to.
Choices = dict[Server, list[int]]

#: A destination's fill breaks ties. It is rounded to this many grades.
_GRADES = 8
#: A policy that joins servers to servers can make a model too large to build in time.
_MOST_STEPS = 20_000
#: In Mbps. Without it, rounding could make an unchanged load count as a rise.
_ROUNDING = 1e-5


class Priority(enum.IntEnum):
    """Objectives are minimised in this order, and those of one priority as a sum."""

    DRAIN = enum.auto()
    ERRORS = enum.auto()
    ERROR_SEVERITY = enum.auto()
    RULES = enum.auto()
    ROOM = enum.auto()
    #: The goals before this one are grave. Only they may harm a wish.
    HARMED_WISHES = enum.auto()
    NEW_WARNINGS = enum.auto()
    WISHES = enum.auto()
    WARNINGS = enum.auto()


class Proposal(NamedTuple):
    targets: Targets
    #: The value of each objective, without the number and the cost of the moves.
    objectives: list[float]
    is_optimal: bool


class _MoveProgram(RankedProgram):
    def all_but_largest(self, lists: Sequence[Sequence[Amount]]) -> Amount:
        """As ``Arithmetic`` has it. Exact only where it is minimised."""
        is_largest = [self.number(0, 1) for _ in lists]
        self.require(self.total(is_largest) == 1)
        return self.total(
            self.positive_part(amount - is_left_out)
            for amounts, is_left_out in zip(lists, is_largest, strict=True)
            for amount in amounts
        )


class MoveModel:
    """Goals build their objectives from the public attributes and methods."""

    def __init__(
        self,
        state: PlanningState,
        choices: Choices,
        banned: Collection[tuple[Server, int]],
        *,
        needs_no_order: bool,
    ) -> None:
        """With ``needs_no_order``, no move counts on room that another move frees."""
        self._state = state
        self.milp = milp = _MoveProgram()
        self.x = {
            server: {
                row: milp.number(0, int((server, row) not in banned)) for row in rows
            }
            for server, rows in choices.items()
            if rows
        }
        #: 1 for each server that leaves its host.
        self.moved = {server: milp.total(x.values()) for server, x in self.x.items()}
        for moved in self.moved.values():
            milp.require(moved <= 1)
        # By row and resource class, each with the amount that the server needs.
        self._arriving = defaultdict[tuple[int, str], list[tuple[int, Amount]]](list)
        self._leaving = defaultdict[tuple[int, str], list[tuple[int, Server]]](list)
        self._add_capacity(needs_no_order)
        #: By how much each rule of these servers ends up broken.
        self.excess = self._add_rules()
        #: By rack, the Mbps by which an uplink that these servers load ends up over.
        self.overload: dict[str, Amount] = {}
        self._traffic = self._add_uplinks()
        #: What the moves do to each policy row that they can change.
        self.effects: dict[PolicyRow, Effect] = {}
        self.writer = ModelWriter(milp)
        self._objectives: dict[Priority, list[Amount]] = defaultdict(list)
        #: The wishes that may get worse, because a stronger one is to be restored.
        self.outranked: set[GroupWish] = set()
        if state.policy_set:
            self._add_policies()

    @property
    def rows(self) -> set[int]:
        """The hosts that a server may leave or go to."""
        return {row for row, _ in self._leaving | self._arriving}

    def minimise(self, priority: Priority, amount: Amount) -> None:
        """Add to an objective. The amount must be unable to fall below zero."""
        self._objectives[priority].append(amount)

    def solve(
        self, engine: Engine, deadline: Deadline, most_moves: float, consolidates: bool
    ) -> Proposal | None:
        if not self.x:
            return None
        milp, moves = self.milp, self.milp.total(self.moved.values())
        if most_moves < len(self.x):
            milp.require(moves <= most_moves)
        objectives, last = self._objectives, [moves, self._cost()]
        if consolidates or objectives[Priority.WISHES] or objectives[Priority.WARNINGS]:
            self._keep_wishes()
        elif not self._state.options.mend:
            # No server is moved only to avoid a warning.
            last.insert(1, milp.total(objectives.pop(Priority.NEW_WARNINGS, ())))
        goals = [milp.total(objectives[each]) for each in Priority]
        rest = [self._hosts_in_use(), *last] if consolidates else last
        places = [(server, row) for server, x in self.x.items() for row in x]
        watched = [self.x[server][row] for server, row in places]
        if not (found := milp.solve(goals, rest, watched, engine, deadline)):
            return None
        chosen = zip(places, found.watched, strict=True)
        targets = dict(place for place, is_chosen in chosen if is_chosen)
        reached = [round(each, 2) for each in found.aims[: -len(last)]]
        return Proposal(targets, reached, found.is_optimal)

    def _keep_wishes(self) -> None:
        state, milp = self._state, self.milp
        grave = (each for each in Priority if each < Priority.HARMED_WISHES)
        has_grave_goal = any(self._objectives[each] for each in grave)
        for wish in state.wishes_of_any(self.x):
            if wish not in self.outranked:
                harm = wish.excess(self.counts, milp) - state.excess(wish)
                if has_grave_goal:
                    self.minimise(Priority.HARMED_WISHES, milp.positive_part(harm))
                else:
                    milp.require(harm <= 0)

    def _add_capacity(self, needs_no_order: bool) -> None:
        inventory = self._state.inventory
        for server, x in self.x.items():
            for name, amount in inventory.wanted(server).items():
                self._leaving[self._state.row[server], name].append((amount, server))
                for row, variable in x.items():
                    self._arriving[row, name].append((amount, variable))
        free = {n: inventory.free(n) for n in {name for _, name in self._arriving}}
        for (row, name), arriving in self._arriving.items():
            # Building expressions is slow, so a row that cannot bind is left out.
            if sum(amount for amount, _ in arriving) > (room := free[name][row]):
                if room < 0:
                    # An overbooked host may stay so, if no server goes to it.
                    arrivals = self.milp.total(variable for _, variable in arriving)
                    room = self.milp.is_positive(arrivals) * room
                needed = self._added if needs_no_order else self.growth
                self.milp.require(needed(row, name) <= room)

    def _added(self, row: int, name: str) -> Amount:
        return self.milp.total(n * x for n, x in self._arriving.get((row, name), ()))

    def growth(self, row: int, name: str) -> Amount:
        """How much more of a resource class the host comes to use."""
        leaving = self._leaving.get((row, name), ())
        freed = self.milp.total(n * self.moved[server] for n, server in leaving)
        return self._added(row, name) - freed

    def counts(self, servers: Iterable[Server], level: str) -> Mapping[str, Amount]:
        """How many of these servers end in each domain."""
        state, milp, terms = self._state, self.milp, defaultdict(list)
        for server in servers:
            here, leaving = state.domain(state.row[server], level), []
            terms[here].append(1)
            for row, variable in self.x.get(server, {}).items():
                if (there := state.domain(row, level)) != here:
                    terms[there].append(variable)
                    leaving.append(variable)
            if leaving:
                terms[here].append(-milp.total(leaving))
        return {domain: milp.total(each) for domain, each in terms.items()}

    def _add_rules(self) -> Mapping[HardRule, Amount]:
        state, milp, excess = self._state, self.milp, {}
        for rule in state.rules_of_any(self.x):
            excess[rule] = milp.positive_part(rule.excess(self.counts, milp))
            milp.require(excess[rule] <= state.excess(rule))
            if isinstance(rule, PartitionRule) and state.excess(rule):
                self._forbid_new_mixing(rule)
        return excess

    def _forbid_new_mixing(self, rule: PartitionRule) -> None:
        """A partition can enter a new domain only once the others have left it."""
        state, milp, level = self._state, self.milp, rule.level
        everyone = self.counts(rule.servers, level)
        for servers in rule.by_partition.values():
            now = state.counts(servers, level)
            for domain, own in self.counts(servers, level).items():
                if domain not in now:
                    others = milp.is_positive(everyone[domain] - own)
                    milp.require(milp.is_positive(own) + others <= 1)

    def _add_uplinks(self) -> Amount:
        """Return the traffic between racks, in units of the busiest server's."""
        network, uplinks, milp = self._state.network, self._state.uplinks, self.milp
        ends = {s: self.counts([s], RACK) for s in self.x if s in network.flows_of}
        loads = []
        for rack, growth in uplinks.growth(ends, milp).items():
            now = network.load.get(rack, 0)
            loads.append(load := milp.positive_part(now + growth))
            if rack in network.limits:
                most = network.limits[rack] + SLACK / 2
                milp.require(load <= max(now + _ROUNDING, most))
                self.overload[rack] = load - most
        busiest = max((sum(uplinks.mbps(s).values()) for s in ends), default=0)
        return milp.total(loads) / (2 * busiest) if busiest else 0

    def _add_policies(self) -> None:
        state, writer = self._state, self.writer
        arrivals = [
            ProposedServers(
                state.facts.profile(server),
                state.nodes[row].name,
                algebra.unknown("x", 1, variable),
            )
            for server, x in self.x.items()
            for row, variable in x.items()
        ]
        for evaluator in state.evaluators:
            # The last evaluator's are kept. It goes by readings alone, so no goal
            # moves a server because of an estimate.
            effects = evaluator.effects(arrivals, max_steps=_MOST_STEPS)
            self.effects = {effect.row: effect for effect in effects}
            for effect in effects:
                if effect.row.is_error:
                    writer.forbid(effect.is_worse)
                else:
                    worse = effect.row.weight * writer.amount(effect.is_worse)
                    self.minimise(Priority.NEW_WARNINGS, worse)

    def _hosts_in_use(self) -> Amount:
        state, inventory, milp = self._state, self._state.inventory, self.milp
        is_used = [
            milp.number(0, 1) if all(s in self.x for s in residents) else 1
            for residents in state.residents
        ]
        for server, x in self.x.items():
            milp.require(is_used[state.row[server]] >= 1 - self.moved[server])
            for row, variable in x.items():
                milp.require(is_used[row] >= variable)
        # These rows are redundant, but without them the solver finds no useful bound.
        for row, name in self._leaving | self._arriving:
            held = sum(inventory.wanted(s).get(name, 0) for s in state.residents[row])
            most = held + max(0, inventory.free(name)[row])
            milp.require(held + self.growth(row, name) <= most * is_used[row])
        return milp.total(is_used)

    def _cost(self) -> Amount:
        """The destinations' penalties, then the memory to copy, then their fill."""
        state, milp, fill = self._state, self.milp, self._state.inventory.fill
        memory = {server: server.resources.get("MEMORY_MB", 0) for server in self.x}
        ranks = {size: nth for nth, size in enumerate(sorted(set(memory.values())))}
        unit = max(memory.values()) // 1000 + 1
        sizes = {s: size // unit + ranks[size] for s, size in memory.items()}
        penalty = _GRADES * (max(sizes.values()) + 1)
        by_price, together = defaultdict(list), defaultdict(list)
        for server, x in self.x.items():
            penalties = state.penalties(server)
            apart = [wish.level for wish in state.wishes(server) if wish.separates]
            for row, variable in x.items():
                grade = min(_GRADES - 1, int(fill[row] * _GRADES))
                price = penalty * penalties[row] + _GRADES * sizes[server] + grade
                by_price[float(price)].append(variable)
                for level in apart:
                    place = (server.group, level, state.domain(row, level))
                    together[place].append(variable)
        crowding = (
            milp.positive_part(milp.total(each) - 1) for each in together.values()
        )
        prices = (price * milp.total(each) for price, each in by_price.items())
        return milp.total(prices) + penalty * (milp.total(crowding) + self._traffic)
