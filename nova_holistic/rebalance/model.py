"""Where a neighbourhood's servers should end, as a MILP.

x[s, h] is 1 if server s goes to host h. A server with no such 1 stays. The model
speaks only of the end; ``ordering`` finds the way there.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from nova_holistic.model.hosts import RACK
from nova_holistic.model.layout import Amount
from nova_holistic.model.traffic import SLACK
from nova_holistic.policy import algebra
from nova_holistic.policy.linearising import Bridge
from nova_holistic.policy.world import Arrival
from nova_holistic.rebalance.neighbourhoods import Choices
from nova_holistic.rebalance.planning_state import PlanningState, Targets
from nova_holistic.rebalance.uplinks import Overload
from nova_holistic.rebalance.violations import Drain, Trouble
from nova_holistic.snapshot.cloud import Server
from nova_holistic.solver.clock import Deadline
from nova_holistic.solver.engine import Engine
from nova_holistic.solver.ranked import RankedProgram

#: Steps in which the fill of a destination breaks ties.
_GRADES = 8
#: A rule that joins servers to servers can make a model too large to build in time.
_MOST_STEPS = 20_000
#: In Mbps. Without it, a load that stays as it is could count as a rise.
_ROUNDING = 1e-5


class Tiers(NamedTuple):
    """What is left, in the order in which it is minimised."""

    drained: Amount
    errors: Amount
    severity: Amount
    broken_rules: Amount
    new_warnings: Amount
    warnings: Amount


class Proposal(NamedTuple):
    targets: Targets
    #: The tiers, and the hosts in use if they count.
    left: list[float]
    is_optimal: bool


class Model:
    def __init__(
        self,
        scene: PlanningState,
        choices: Choices,
        troubles: Collection[Trouble],
        banned: Collection[tuple[Server, int]],
        *,
        direct: bool,
    ) -> None:
        """If ``direct``, no move counts on room that another frees."""
        self._scene = scene
        self._troubles = set(troubles)
        self._milp = milp = RankedProgram()
        self._x = {
            server: {
                row: milp.number(0, int((server, row) not in banned)) for row in rows
            }
            for server, rows in choices.items()
            if rows
        }
        self._moved = {server: milp.total(x.values()) for server, x in self._x.items()}
        self._tiers: dict[str, list[Amount]] = {name: [] for name in Tiers._fields}
        for server, moved in self._moved.items():
            milp.require(moved <= 1)
            if Drain(scene.row[server]) in self._troubles:
                self._tiers["drained"].append(1 - moved)
        self._growth = self._add_capacity(direct)
        self._add_bonds()
        self._traffic = self._add_uplinks()
        if scene.policy_set:
            self._add_policies()

    def solve(
        self, engine: Engine, deadline: Deadline, most_moves: float, packs: bool
    ) -> Proposal | None:
        if not self._x:
            return None
        milp, moves = self._milp, self._milp.total(self._moved.values())
        if most_moves < len(self._x):
            milp.require(moves <= most_moves)
        tiers = [milp.total(each) for each in self._tiers.values()]
        rest = [*([self._hosts_in_use()] if packs else []), moves, self._cost()]
        places = [(server, row) for server, x in self._x.items() for row in x]
        watched = [self._x[server][row] for server, row in places]
        if not (found := milp.solve(tiers, rest, watched, engine, deadline)):
            return None
        chosen = zip(places, found.watched, strict=True)
        targets = dict(place for place, is_chosen in chosen if is_chosen)
        return Proposal(
            targets, [round(x, 2) for x in found.aims[:-2]], found.is_optimal
        )

    def _add_capacity(self, direct: bool) -> Mapping[tuple[int, str], Amount]:
        """Returns how much more of each resource each host comes to use."""
        scene, milp = self._scene, self._milp
        comes, goes = defaultdict(list), defaultdict(list)
        for server, x in self._x.items():
            for name, amount in scene.stock.wanted(server).items():
                goes[scene.row[server], name].append(amount * self._moved[server])
                for row, unknown in x.items():
                    comes[row, name].append((amount, unknown))
        free = {name: scene.stock.free(name) for name in {name for _, name in comes}}
        growth = {key: -milp.total(each) for key, each in goes.items()}
        for (row, name), each in comes.items():
            arriving = milp.total(amount * unknown for amount, unknown in each)
            growth[row, name] = arriving + growth.get((row, name), 0)
            if sum(amount for amount, _ in each) > free[name][row]:
                milp.require(
                    (arriving if direct else growth[row, name]) <= free[name][row]
                )
        return growth

    def _counts(self, servers: Iterable[Server], level: str) -> Mapping[str, Amount]:
        scene, terms = self._scene, defaultdict(list)
        for server in servers:
            here = scene.hosts[scene.row[server]].domain(level)
            terms[here].append(1)
            for row, unknown in self._x.get(server, {}).items():
                if (there := scene.hosts[row].domain(level)) != here:
                    terms[there].append(unknown)
                    terms[here].append(-unknown)
        return {domain: self._milp.total(each) for domain, each in terms.items()}

    def _add_bonds(self) -> None:
        scene, milp = self._scene, self._milp
        for bond in {b: None for server in self._x for b in scene.bonds_of[server]}:
            excess = milp.over(bond.excess(self._counts, milp))
            milp.require(excess <= scene.excess(bond))
            if bond in self._troubles:
                self._tiers["broken_rules"] += (excess, milp.flag(excess))

    def _add_uplinks(self) -> Amount:
        """Returns the traffic that leaves racks, in units of the busiest mover's."""
        uplinks, milp = self._scene.uplinks, self._milp
        ends = {s: self._counts([s], RACK) for s in self._x if s in uplinks.flows_of}
        loads = []
        for rack, growth in uplinks.growth(ends, milp).items():
            now = uplinks.load.get(rack, 0)
            loads.append(load := milp.over(now + growth))
            if rack in uplinks.limits:
                most = uplinks.limits[rack] + SLACK / 2
                milp.require(load <= max(now + _ROUNDING, most))
                if Overload(rack) in self._troubles:
                    # As a share, so that an uplink weighs about as much as a rule.
                    excess = milp.over((load - most) / now)
                    self._tiers["broken_rules"] += (excess, milp.flag(excess))
        busiest = max((sum(uplinks.mbps(s).values()) for s in ends), default=0)
        return milp.total(loads) / (2 * busiest) if busiest else 0

    def _add_policies(self) -> None:
        scene, tiers, bridge = self._scene, self._tiers, Bridge(self._milp)
        arrivals = [
            Arrival(
                scene.facts.profile(s),
                scene.nodes[row].name,
                algebra.unknown("x", 1, x),
            )
            for s, unknowns in self._x.items()
            for row, x in unknowns.items()
        ]
        judges = scene.judges
        for evaluator in judges:
            for effect in evaluator.effects(arrivals, most_steps=_MOST_STEPS):
                row = effect.row
                if row.is_error:
                    bridge.forbid(effect.is_worse)
                else:
                    tiers["new_warnings"].append(
                        row.weight * bridge.amount(effect.is_worse)
                    )
                # By readings alone, so that no server moves on account of an estimate.
                if evaluator is judges[-1] and row in self._troubles:
                    holds = row.weight * bridge.amount(effect.holds)
                    tiers["errors" if row.is_error else "warnings"].append(holds)
                    if row.is_error:
                        tiers["severity"].append(bridge.amount(effect.after))

    def _hosts_in_use(self) -> Amount:
        scene, milp = self._scene, self._milp
        is_used = [
            milp.number(0, 1) if all(s in self._x for s in residents) else 1
            for residents in scene.residents
        ]
        for server, x in self._x.items():
            milp.require(is_used[scene.row[server]] >= 1 - self._moved[server])
            for row, unknown in x.items():
                milp.require(is_used[row] >= unknown)
        # Implied for whole numbers, but without it the solver finds no useful bound.
        for (row, name), growth in self._growth.items():
            held = sum(scene.stock.wanted(s).get(name, 0) for s in scene.residents[row])
            most = held + max(0, scene.stock.free(name)[row])
            milp.require(held + growth <= most * is_used[row])
        return milp.total(is_used)

    def _cost(self) -> Amount:
        """The memory to copy. Any drawback of a destination outweighs that."""
        scene, milp, fill = self._scene, self._milp, self._scene.fill()
        memory = {server: server.resources.get("MEMORY_MB", 0) for server in self._x}
        ranks = {size: nth for nth, size in enumerate(sorted(set(memory.values())))}
        unit = max(memory.values()) // 1000 + 1
        sizes = {s: size // unit + ranks[size] for s, size in memory.items()}
        drawback = _GRADES * (max(sizes.values()) + 1)
        terms, together = [], defaultdict(list)
        for server, x in self._x.items():
            drawbacks = scene.drawbacks(server)
            apart = [level for level, separates in scene.wishes(server) if separates]
            for row, unknown in x.items():
                grade = min(_GRADES - 1, int(fill[row] * _GRADES))
                price = drawback * drawbacks[row] + _GRADES * sizes[server] + grade
                terms.append(price * unknown)
                for level in apart:
                    place = (server.group, level, scene.hosts[row].domain(level))
                    together[place].append(unknown)
        crowding = (milp.over(milp.total(each) - 1) for each in together.values())
        return milp.total(terms) + drawback * (milp.total(crowding) + self._traffic)
