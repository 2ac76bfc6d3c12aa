"""A cloud in, a plan out."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from nova_holistic.model.text import some
from nova_holistic.policy.evaluator import PolicyRow
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance import bounds
from nova_holistic.rebalance.checks import Checks
from nova_holistic.rebalance.consolidating import Consolidator
from nova_holistic.rebalance.group_rules import Bond
from nova_holistic.rebalance.ordering import carry_out
from nova_holistic.rebalance.plan import (
    Figure,
    MigrationPlan,
    Move,
    PlanOptions,
    Unmended,
)
from nova_holistic.rebalance.planning_state import PlanningState
from nova_holistic.rebalance.repair import Mender
from nova_holistic.rebalance.uplinks import Overload
from nova_holistic.rebalance.violations import Drain, Trouble, culprits, troubles_in
from nova_holistic.snapshot.cloud import Cloud, Server
from nova_holistic.snapshot.state import SnapshotState
from nova_holistic.solver.clock import Deadline

#: The share of the time limit that goes on searching. Ordering takes the rest.
_SEARCH = 0.8
#: The share of that which mending may take, if consolidating is to follow.
_MENDING = 0.7


def plan(cloud: Cloud, policy_set: PolicySet, wishes: PlanOptions) -> MigrationPlan:
    """Leaves the cloud as it would be after the moves."""
    return _Planner(cloud, policy_set, wishes).plan()


class _Planner:
    def __init__(
        self, cloud: Cloud, policy_set: PolicySet, wishes: PlanOptions
    ) -> None:
        self._deadline = Deadline(_SEARCH * wishes.time_limit)
        self._wishes = wishes
        self._most_moves = math.inf if wishes.max_moves is None else wishes.max_moves
        state = SnapshotState(cloud)
        drained = {node for each in wishes.drain for node in state.nodes_in(*each)}
        for node in drained:
            node.enabled = False
        for server in cloud.servers:
            is_resting = server.id in wishes.cooling_down and not server.immovable
            if is_resting and server.host and state.node_of(server) not in drained:
                server.immovable = "cooling down"
        self._scene = PlanningState(
            state,
            policy_set,
            wishes.keep_zone,
            wishes.failed_hosts,
            wishes.excluded_hosts,
        )
        self._checks = Checks(self._scene)
        self._drained = {
            row: None for row, node in enumerate(self._scene.nodes) if node in drained
        }
        self._is_out_of_time = False

    def plan(self) -> MigrationPlan:
        scene, wishes = self._scene, self._wishes
        troubles = troubles_in(scene, self._drained, scene.evaluator().rows())
        grounds = {
            t: scene.evaluator().grounds(t).hosts
            for t in troubles
            if isinstance(t, PolicyRow)
        }
        excesses = {t: scene.excess(t) for t in troubles if isinstance(t, Bond)}
        hosts_before = int(np.count_nonzero(scene.population))
        least_hosts = bounds.least_hosts(scene)

        deadline = Deadline(
            self._deadline.left * (_MENDING if wishes.consolidate else 1)
        )
        mender = Mender(scene, self._checks, self._most_moves, deadline)
        mender.mend(troubles, self._drained, wishes.consolidate)
        self._is_out_of_time = not deadline.left
        self._shorten()
        mending = len(scene.steps) if troubles else 0
        if wishes.consolidate and not mender.has_packed:
            Consolidator(
                scene, self._checks, self._most_moves, self._deadline
            ).consolidate(least_hosts)
            self._shorten()
        mending = min(mending, len(scene.steps))

        rows = scene.evaluator().rows()
        left = troubles_in(scene, self._drained, rows)
        standing = set(left)
        least_moves = bounds.least_moves(
            scene,
            self._drained,
            {
                b: n - scene.excess(b)
                for b, n in excesses.items()
                if n > scene.excess(b)
            },
            [hosts for row, hosts in grounds.items() if row not in standing],
        )
        hosts = int(np.count_nonzero(scene.population))
        # One rule can be two troubles, such as a spread's two limits.
        named = dict.fromkeys(map(self._name, troubles))
        for trouble in (*left, *(each.row for each in rows)):
            named.pop(self._name(trouble), None)
        old = set(troubles)
        unmended = [u for t in left for u in self._unmended(t, is_new=t not in old)]
        unmended += (
            Unmended(*self._name(each.row), "it rests on a missing reading")
            for each in rows
            if not each.is_certain
        )
        is_least = mender.is_optimal and not mender.has_packed
        is_tightest = mender.has_packed and wishes.max_moves is None
        return MigrationPlan(
            moves=list(self._moves()),
            mended=[": ".join(name) for name in named],
            unmended=list(dict.fromkeys(unmended)),
            mending=Figure(mending, mending if is_least else least_moves),
            consolidates=wishes.consolidate,
            hosts_before=hosts_before,
            hosts=Figure(hosts, hosts if is_tightest else least_hosts),
            missing_readings=scene.missing_readings,
        )

    def _shorten(self) -> None:
        """A server that has moved twice may be able to go straight to its end."""
        scene = self._scene
        targets = {step.server: step.destination for step in scene.steps}
        if len(targets) < len(scene.steps):
            steps = scene.rewind(0)
            if carry_out(scene, self._checks, targets) or len(scene.steps) > len(steps):
                scene.rewind(0)
                scene.replay(steps)

    def _moves(self) -> Iterator[Move]:
        scene = self._scene
        for server, source, destination in scene.rewind(0):
            yield Move(
                server,
                scene.nodes[source].name,
                scene.nodes[destination].name,
                frozenset(
                    [server, *scene.bonds_of[server], *scene.uplinks.ties(server)]
                ),
                self._checks.is_exclusive(server, destination),
            )
            scene.move(server, destination)

    def _name(self, trouble: Trouble) -> tuple[str, str]:
        if isinstance(trouble, Drain):
            return self._scene.nodes[trouble.row].name, "drain"
        if isinstance(trouble, Bond):
            return trouble.subject, trouble.rule
        if isinstance(trouble, Overload):
            return trouble.rack, "overloaded uplink"
        return trouble.policy, trouble.text()

    def _unmended(self, trouble: Trouble, is_new: bool) -> Iterator[Unmended]:
        subject, problem = self._name(trouble)
        servers = culprits(self._scene, trouble)
        if is_new:
            yield Unmended(
                subject, problem, "it is the price of mending something graver"
            )
        elif isinstance(trouble, Drain):
            for server in servers:
                yield Unmended(
                    server.name, f"drain of {subject}", self._reason([server])
                )
        else:
            yield Unmended(subject, problem, self._reason(servers))

    def _reason(self, servers: Sequence[Server]) -> str:
        fixed = [why for server in servers if (why := self._why_stuck(server))]
        if len(fixed) == len(servers):
            return some(fixed, 3) or "no server has a part in it"
        if self._is_out_of_time:
            reason = "the time limit was reached"
        else:
            reason = "no moves were found that fit and break nothing"
        if self._wishes.max_moves is not None:
            reason += f", within the limit of {self._wishes.max_moves}"
        failures = [
            f"{server.name} did not move to {host}: {why}"
            for server in servers
            if not self._why_stuck(server)
            for host, why in self._wishes.failed_hosts.get(server.id or "", {}).items()
        ]
        return "; ".join(filter(None, (reason, some(fixed, 3), some(failures, 3))))

    def _why_stuck(self, server: Server) -> str | None:
        scene = self._scene
        if why := scene.why_fixed(server):
            return f"{server.name} is {why}"
        if (is_reached := scene.reaches(scene.row[server])).all():
            return None
        is_fit = scene.suits_but_for_hypervisors(server)
        if is_fit.any() and not (is_fit & is_reached).any():
            return f"{server.name} could go only to an older or another hypervisor"
        return None
