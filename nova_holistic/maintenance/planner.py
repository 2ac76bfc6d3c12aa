"""Dividing hosts into waves, and planning the moves that empty each wave.

A wave takes its share of every rack and segment. Most servers can then stay in their
racks, which every rule allows, and no rack is ever wholly out of service.

A wave's hosts are all disabled, and are then emptied in turn. One that cannot be
emptied gets its servers back and waits for the next wave, or for the last if it would
fail even alone. If that makes more waves than the lower bound, or harms a wish, other
sizes and orders are tried.
"""

import dataclasses
import math
import random
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

from nova_holistic.maintenance import sizes
from nova_holistic.maintenance.plan import MaintenancePlan, PassedOver, Scope, Wave
from nova_holistic.model.hosts import HOST
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance import stuck_servers
from nova_holistic.rebalance.checks import MoveChecker
from nova_holistic.rebalance.draining import Drainer
from nova_holistic.rebalance.goals import DrainGoal
from nova_holistic.rebalance.moving import Mover
from nova_holistic.rebalance.plan import PlanOptions
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.rebalance.repair import Repairer
from nova_holistic.snapshot import omissions
from nova_holistic.snapshot.cloud import Cloud, Server
from nova_holistic.solver.clock import Deadline

#: The attempts end once they have together planned for so many servers.
_WORK = 20_000
_MOST_ATTEMPTS = 40


def wave_options(options: PlanOptions) -> PlanOptions:
    """A wave repairs nothing, and breaks no rule even for a moment."""
    return dataclasses.replace(options, mend=False, may_break_rules=False)


def plan(
    cloud: Cloud, policy_set: PolicySet, options: PlanOptions, scope: Scope
) -> MaintenancePlan:
    return _WavePlanner(cloud.copy(), policy_set, wave_options(options), scope).plan()


@dataclasses.dataclass
class _Attempt:
    waves: list[Wave] = dataclasses.field(default_factory=list)
    rows: list[int] = dataclasses.field(default_factory=list)
    blocked: list[PassedOver] = dataclasses.field(default_factory=list)
    #: The hosts that had to wait for a later wave.
    deferred: set[int] = dataclasses.field(default_factory=set)
    #: By how much wishes are worse after each wave than at the start, summed.
    harm: int = 0

    @property
    def cost(self) -> tuple[int, ...]:
        moves = sum(len(wave.moves) for wave in self.waves)
        return len(self.blocked), len(self.waves), self.harm, moves


class _WavePlanner:
    def __init__(
        self, cloud: Cloud, policy_set: PolicySet, options: PlanOptions, scope: Scope
    ) -> None:
        occupied = {each.host for each in cloud.servers}
        for node in cloud.hosts:
            if node.name in scope.resumed:
                # The program may have taken an empty host down, and must run again.
                node.enabled, node.up = True, node.up or node.name not in occupied
        self._scope, self._progress = scope, options.progress
        self._state = state = PlanningState(cloud, policy_set, options)
        self._checker = MoveChecker(state)
        self._deadline = Deadline(options.time_limit)
        self._wishes = {w: state.excess(w) for w in state.wishes_of_any(state.row)}
        self._blocked: list[PassedOver] = []
        self._skipped: list[PassedOver] = []

    def plan(self) -> MaintenancePlan:
        state, scope = self._state, self._scope
        in_scope = state.rows_in(scope.only) if scope.only else range(len(state.nodes))
        rows = self._without_fixed_servers([r for r in in_scope if self._needs_wave(r)])
        best = self._search(rows)
        moved = dict.fromkeys(move.server for each in best.waves for move in each.moves)
        return MaintenancePlan(
            waves=best.waves,
            least_waves=min(len(best.waves), self._least_waves(best.rows)),
            blocked=[*self._blocked, *best.blocked],
            skipped=list(dict.fromkeys(self._skipped)),
            hosts=[state.nodes[row].name for row in in_scope],
            left_out=omissions.left_out(state.cloud, moved),
        )

    def _needs_wave(self, row: int) -> bool:
        """Notes the reason, if the host is unfinished and yet gets none."""
        node, scope = self._state.nodes[row], self._scope
        if node.name in scope.finished:
            return False
        if node.is_bare_metal:
            self._skipped.append(PassedOver(node.name, "it has bare-metal nodes"))
        elif not node.enabled:
            self._skipped.append(PassedOver(node.name, "someone else has disabled it"))
        elif not node.up:
            self._blocked.append(PassedOver(node.name, "it is down"))
        elif node.name in scope.given_up:
            self._blocked.append(PassedOver(node.name, scope.given_up[node.name]))
        else:
            return True
        return False

    def _without_fixed_servers(self, rows: Sequence[int]) -> list[int]:
        """Block the hosts with a server that cannot move, whatever room there is."""
        state, others = self._state, []
        # Only a server on a drained host may be restarted.
        state.drain(rows)
        for row in rows:
            if fixed := [
                s for s in state.residents[row] if not state.mobility.can_move(s)
            ]:
                self._blocked.append(self._passed_over(row, fixed))
            else:
                others.append(row)
        state.undrain(rows)
        return others

    def _passed_over(self, row: int, servers: Iterable[Server]) -> PassedOver:
        stuck = stuck_servers.explain(self._state, self._checker, servers)
        return PassedOver(self._state.nodes[row].name, stuck[0].obstacle.reason, stuck)

    def _least_waves(self, rows: Sequence[int]) -> int:
        return sizes.least_waves(self._state, rows, self._scope.max_hosts)

    def _search(self, rows: Sequence[int]) -> _Attempt:
        """The first attempt is always finished. The others have the time limit."""
        order, started = self._striped(rows), time.monotonic()
        waves, luck = self._least_waves(rows), random.Random(0)
        first = sizes.first_wave(
            self._state, len(rows), waves or 1, self._scope.max_hosts
        )
        best = last = self._attempt(order, waves, first)
        seconds = time.monotonic() - started
        for nth in range(min(_MOST_ATTEMPTS, 1 + _WORK // (1 + len(self._state.row)))):
            least = self._least_waves(best.rows)
            is_ideal = len(best.waves) <= least and not best.harm
            if is_ideal or self._deadline.left < seconds:
                break
            if nth % 4 == 3:
                luck.shuffle(order)
            elif nth:
                order.sort(key=lambda row: row not in last.deferred)
            # In turn: waves of even size, and waves that take all that they can.
            waves = 1 if nth % 2 else max(least, len(best.waves) - 1)
            blocked = {each.host for each in best.blocked}
            hard = {row for row in rows if self._state.nodes[row].name in blocked}
            last = self._attempt(order, waves, hard=hard)
            best = min(best, last, key=lambda each: each.cost)
        return best

    def _striped(self, rows: Sequence[int]) -> list[int]:
        """Any run of this order has its share of each rack and each segment.

        The emptiest come first.
        """
        state, alike = self._state, defaultdict(list)
        levels = [level for level in state.levels if level != HOST]
        fill = state.inventory.fill
        for row in sorted(rows, key=lambda row: (fill[row], state.server_counts[row])):
            host = state.inventory.hosts[row]
            segments = state.segments.of_host(host.name)
            alike[host.cell, segments, *map(host.labels.get, levels)].append(row)
        position = {
            row: ((nth + 0.5) / len(each), fill[row])
            for each in alike.values()
            for nth, row in enumerate(each)
        }
        return sorted(rows, key=position.__getitem__)

    def _attempt(
        self, order: Sequence[int], waves: int, first: int = 0, hard: Iterable[int] = ()
    ) -> _Attempt:
        """Aim for so many waves. The state is left as it was.

        The ``hard`` hosts can probably not be emptied. They come last, since each would
        otherwise waste a place in every wave.
        """
        state, scope, found = self._state, self._scope, _Attempt()
        resumed = [row for row in order if state.nodes[row].name in scope.resumed]
        pending = list(dict.fromkeys([*resumed, *order]))
        state.is_avoided[:] = False
        state.is_avoided[pending] = True
        size, hard = max(first, len(resumed)), set(hard)
        while pending:
            pending.sort(key=hard.__contains__)
            if not size:
                others = len(pending) - len(hard.intersection(pending))
                size = math.ceil(others / max(1, waves - len(found.waves)))
                size = size if size < others else len(pending)
            tried = pending[: min(size, scope.max_hosts or size)]
            if emptied := self._add_wave(found, tried):
                finished, size = set(emptied), 0
                failed = [r for r in tried if r not in finished and r not in hard]
                hard.update(row for row in failed if not self._is_easy_alone(row))
            else:
                finished, size = self._block(found, tried), max(1, len(tried) // 2)
            state.is_avoided[list(finished)] = False
            pending = [row for row in pending if row not in finished]
        state.rewind(0)
        return found

    def _add_wave(self, attempt: _Attempt, rows: Sequence[int]) -> list[int]:
        """Return the hosts that were emptied. Without any, there is no wave."""
        state, start = self._state, len(self._state.steps)
        state.drain(rows)
        drainer = Drainer(Mover(state, self._checker, self._deadline))
        for nth, row in enumerate(rows, 1):
            self._progress(
                f"Planning wave {len(attempt.waves) + 1}: host {nth} of {len(rows)}"
            )
            if not self._empty(drainer, row, is_alone=len(rows) == 1):
                state.undrain([row])
                attempt.deferred.add(row)
        if emptied := sorted(state.drained):
            names = [state.nodes[row].name for row in emptied]
            attempt.waves.append(Wave(names, self._checker.describe(start)))
            attempt.rows += emptied
            for wish in state.wishes_of_any(
                step.server for step in state.steps[start:]
            ):
                attempt.harm += max(0, state.excess(wish) - self._wishes[wish])
            state.undrain(emptied)
        state.mobility.restarted.clear()
        return emptied

    def _is_easy_alone(self, row: int) -> bool:
        """Whether the host can be emptied with no MILP, if all others are enabled."""
        state, start = self._state, len(self._state.steps)
        state.drain([row])
        drainer = Drainer(Mover(state, self._checker, self._deadline))
        is_emptied = self._empty(drainer, row, is_alone=False)
        state.rewind(start)
        state.undrain([row])
        state.mobility.restarted.clear()
        return is_emptied

    def _block(self, attempt: _Attempt, rows: Sequence[int]) -> set[int]:
        """Block those of the hosts that cannot be emptied even alone."""
        state, start, blocked = self._state, len(self._state.steps), set()
        for row in rows:
            state.drain([row])
            drainer = Drainer(Mover(state, self._checker, self._deadline))
            # With one host, the wave that has just failed was this very try.
            if len(rows) == 1 or not self._empty(drainer, row, is_alone=True):
                # Those that are left when the others have gone are the cause.
                drainer.finish()
                if not state.residents[row]:
                    state.rewind(start)
                attempt.blocked.append(self._passed_over(row, state.residents[row]))
                blocked.add(row)
            state.rewind(start)
            state.undrain([row])
            state.mobility.restarted.clear()
        return blocked

    def _empty(self, drainer: Drainer, row: int, is_alone: bool) -> bool:
        """Move all the host's servers, or none."""
        state, start = self._state, len(self._state.steps)
        state.refused_hosts.clear()
        if all(drainer.move(s) or drainer.restart(s) for s in drainer.servers([row])):
            return not state.residents[row]
        state.rewind(start)
        if is_alone:
            Repairer(state, self._checker, self._deadline).solve(
                [DrainGoal(state, row)]
            )
        if state.residents[row]:
            state.rewind(start)
        return not state.residents[row]
