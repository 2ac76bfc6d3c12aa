"""Evening out the hosts' fill.

Host h has the capacity c[h] and the fill f[h]. The aim is the least sum of c[h] f[h]^2,
which is reached when every fill is the same. Moving a load s from a to b lowers that
sum by the gain s (2 (f[a] - f[b]) - s / c[a] - s / c[b]).
"""

from functools import cached_property

import numpy as np

from nova_holistic.capacity.obstacles import suitable_hosts
from nova_holistic.model.facts import METERS
from nova_holistic.model.hosts import ZONE
from nova_holistic.model.text import some
from nova_holistic.rebalance.checks import MoveChecker
from nova_holistic.rebalance.choices import Balance
from nova_holistic.rebalance.moving import lowest_first
from nova_holistic.rebalance.plan import Evenness, GoalResult, Unmended
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.shortlist.arrays import Integers, Mask, Vector
from nova_holistic.solver.clock import Deadline

#: Two hosts are even if their fill differs by no more than this. Readings vary from
#: one round to the next, so they get more.
_GAP, _MEASURED_GAP = 0.05, 0.1
#: A server with less than this share of the mean reading is not worth a migration.
_IDLE = 0.05
#: The hosts that are tried for one server, if each would make something worse.
_MOST_TRIED = 50
#: Between two equal gains, the destinations' penalties decide.
_TIE_BREAK = 1e-9
#: Without it, rounding could make a move that only swaps two hosts' fill a gain.
_ROUNDING = 1e-9


class Balancer:
    """Makes the move that gains most, again and again. No server moves twice."""

    def __init__(
        self,
        state: PlanningState,
        checker: MoveChecker,
        by: Balance,
        deadline: Deadline,
    ) -> None:
        self._state, self._checker, self._deadline = state, checker, deadline
        self._by, inventory = by, state.inventory
        self._servers = list(state.row)
        self._rows = np.array(list(state.row.values()), np.int64)
        self._load: Vector
        if meter := by.meter:
            readings = [state.facts.profile(s).reading(meter) for s in self._servers]
            self._sizes = np.array(readings, float)
            capacity = [sum(map(n.physical, METERS[meter])) for n in state.nodes]
            self._load = np.bincount(self._rows, self._sizes, len(state.nodes)).astype(
                float
            )
        else:
            name = "VCPU" if by is Balance.VCPU else "MEMORY_MB"
            self._sizes = np.array(
                [s.resources.get(name, 0) for s in self._servers], float
            )
            capacity, self._load = (
                inventory.allowed(name).tolist(),
                inventory.used(name).copy(),
            )
        self._capacity = np.array(capacity, float)
        can_take = inventory.is_open & state.takes_migrations & (self._capacity > 0)
        # A missing reading is NaN, and so is the load of its host.
        self._is_unread: Mask = can_take & np.isnan(self._load)
        self._takes_part: Mask = can_take & ~self._is_unread
        self._capacity[~self._takes_part], self._load[~self._takes_part] = 1, 0
        if (gap := state.options.balance_gap) is None:
            gap = _MEASURED_GAP if by.meter else _GAP
        self._gap = gap + _ROUNDING
        self._before = self._deviation()

    @property
    def evenness(self) -> Evenness:
        return Evenness(self._by, self._before, self._deviation())

    def balance(self) -> GoalResult:
        state, is_candidate = self._state, self._candidates()
        # A server's gain rarely rises, so the one that was last worked out is kept as
        # its ceiling. When none is left, all are worked out again.
        ceilings, is_fresh = np.where(is_candidate, np.inf, 0), True
        while state.moves_left > 0 and self._deadline.left and is_candidate.any():
            state.options.progress(f"Balancing: {len(state.steps):,} moves")
            if best := self._best_move(ceilings):
                self._move(*best)
                is_candidate[best[0]], ceilings[best[0]], is_fresh = False, 0, False
            elif is_fresh:
                break
            else:
                ceilings, is_fresh = np.where(is_candidate, np.inf, 0), True
        return GoalResult(unmended=self._unmended())

    def _unmended(self) -> list[Unmended]:
        about, found = ("hosts", f"balance of {self._by}"), []
        if names := [
            self._state.nodes[r].name for r in np.flatnonzero(self._is_unread)
        ]:
            reason = f"a missing reading leaves out {some(names, 5)}"
            found.append(Unmended(*about, reason, "check --usage-url"))
        if not self._deadline.left:
            found.append(Unmended(*about, "the time limit was reached", "run it again"))
        return found

    def _candidates(self) -> Mask:
        state, moved = self._state, {step.server for step in self._state.steps}
        can_move = [
            s not in moved and state.mobility.can_move(s) for s in self._servers
        ]
        is_candidate: Mask = np.array(can_move, bool) & self._takes_part[self._rows]
        self._sizes[~self._takes_part[self._rows]] = 0
        if self._by.meter and is_candidate.any():
            is_candidate &= self._sizes >= _IDLE * self._sizes[is_candidate].mean()
        return is_candidate

    def _best_move(self, ceilings: Vector) -> tuple[int, int] | None:
        """A server's position and a row. Lowers the ceilings of those that it tries."""
        fill = self._load / self._capacity
        gains = self._most_gains(slice(None), self._takes_part, fill)
        gains = np.minimum(gains, ceilings)
        rows: dict[int, int] = {}
        seen_kinds: set[int] = set()
        while gains[nth := int(gains.argmax())] > 0 and self._deadline.left:
            if nth in rows:
                return nth, rows[nth]
            gain, rows[nth] = self._best_host(nth, fill)
            if gain >= gains[nth]:
                return nth, rows[nth]
            gains[nth] = ceilings[nth] = gain
            if (kind := self._kinds[nth]) not in seen_kinds:
                # The emptiest host may be out of reach, as in another cell. That is
                # learnt once for all servers of the kind, and not by trying each.
                seen_kinds.add(kind)
                alike = np.flatnonzero(self._kinds == kind)
                most = self._most_gains(alike, self._hosts_for_kind_of(nth), fill)
                ceilings[alike] = np.minimum(ceilings[alike], most)
                gains[alike] = np.minimum(gains[alike], most)
        return None

    def _most_gains(
        self, positions: Integers | slice, hosts: Mask, fill: Vector
    ) -> Vector:
        """For some servers, the gain if the emptiest of the hosts were the largest."""
        sources = self._rows[positions]
        return self._gains(
            self._sizes[positions],
            fill[sources] - fill[hosts].min(initial=fill.max()),
            self._capacity[sources],
            self._capacity[hosts].max(initial=1),
        )

    @cached_property
    def _kinds(self) -> Integers:
        """A number for each server, the same where ``_hosts_for_kind_of`` is."""
        state, known = self._state, dict[object, int]()
        places = [(e.cell, e.domain(ZONE)) for e in state.inventory.hosts]
        kinds = (
            (
                state.inventory.kind(s),
                id(state.compatible_hosts(s)),
                places[state.row[s]],
            )
            for s in self._servers
        )
        return np.array([known.setdefault(each, len(known)) for each in kinds])

    def _hosts_for_kind_of(self, nth: int) -> Mask:
        """The hosts that could take such a server now, rules and wishes aside."""
        state, server = self._state, self._servers[nth]
        hosts: Mask = self._takes_part & suitable_hosts(state, server)
        hosts &= state.zone_hosts(server) & state.compatible_hosts(server)
        return hosts & state.inventory.has_room(server)

    def _best_host(self, nth: int, fill: Vector) -> tuple[float, int]:
        """The gain is 0 if the server has no move that is worth making."""
        state, server, source = self._state, self._servers[nth], self._rows[nth]
        gains = self._gains(
            self._sizes[nth],
            fill[source] - fill,
            self._capacity[source],
            self._capacity,
        )
        hosts = self._takes_part & (gains > 0) & state.inventory.has_room(server)
        hosts &= state.destinations(server) & state.keeps_rules(server)
        hosts &= state.keeps_wishes(server)
        loss = gains * (_TIE_BREAK * state.penalties(server) - 1)
        for tried, row in enumerate(lowest_first(loss, hosts)):
            if tried == _MOST_TRIED:
                break
            is_harmless = not any(self._checker.worsened({server: row}))
            if is_harmless and self._checker.accepts(server, row):
                return float(gains[row]), row
        return 0, -1

    def _gains(
        self,
        size: Vector | float,
        gap: Vector,
        source: Vector | float,
        destination: Vector | float,
    ) -> Vector:
        """0 for a move between even hosts, or one that does little but swap them."""
        gap_before_and_after = 2 * gap - size / source - size / destination
        is_worth = (gap > self._gap) & (gap_before_and_after > self._gap)
        return np.where(is_worth, size * gap_before_and_after, 0)

    def _move(self, nth: int, row: int) -> None:
        self._state.move(self._servers[nth], row)
        self._load[self._rows[nth]] -= self._sizes[nth]
        self._load[row] += self._sizes[nth]
        self._rows[nth] = row

    def _deviation(self) -> float:
        fill = (self._load / self._capacity)[self._takes_part]
        return float(fill.std()) if len(fill) else 0.0
