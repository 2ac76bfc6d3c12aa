"""Carries out ``rebalance --apply``: reads the cloud, plans, migrates, and repeats.

It stores nothing. A run that is interrupted is continued by running it again.
"""

import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence

from nova_holistic.live.service import CloudError, Service
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance.confirmed_plans import ConfirmingPlanner
from nova_holistic.rebalance.dispatch import MigrationLimits, MoveResult, dispatch
from nova_holistic.rebalance.dry_runs import MoveDryRuns
from nova_holistic.rebalance.failures import FailureHistory
from nova_holistic.rebalance.migrations import (
    Migrations,
    MoveFailed,
    MoveRejected,
    ServerRefused,
)
from nova_holistic.rebalance.plan import MigrationPlan, Move, PlanOptions
from nova_holistic.snapshot.cloud import Cloud
from nova_holistic.snapshot.state import SnapshotState

#: The run gives up after this many attempts in a row that move no server.
_MOST_FAILED_ATTEMPTS = 10
#: Seconds after which a plan is made afresh, since the load will have changed.
_PLAN_LIFETIME = 900
#: Seconds to wait at the start for migrations that are already running.
_WAIT_FOR_OTHERS = 300
#: Seconds before a cloud that did not answer is read again.
_RETRY_DELAY = 5

#: Shows a plan and its results as they come, and passes the results on.
Reporter = Callable[[MigrationPlan, Iterator[MoveResult]], Iterator[MoveResult]]


class PlanRunner:
    """Makes a plan's moves, and plans again whenever one of them is not made."""

    def __init__(
        self,
        migrations: Migrations,
        api: Service,
        read: Callable[[], Cloud],
        policy_set: PolicySet,
        options: PlanOptions,
        limits: MigrationLimits,
        history: FailureHistory,
    ) -> None:
        """``api`` is nova-holistic-api."""
        self._migrations = migrations
        self._api = api
        self._read = read
        self._policy_set = policy_set
        self._options = options
        self._limits = limits
        self._history = history
        self._planner = ConfirmingPlanner(migrations.refusal, policy_set, history)
        self._cooling_down = set(options.cooling_down)
        self.results: list[MoveResult] = []
        #: Whether the last plan was carried out in full.
        self.is_complete = False

    def run(self, report: Reporter, is_leader: Callable[[], bool]) -> MigrationPlan:
        """Returns the last plan."""
        self._migrations.await_others(_WAIT_FOR_OTHERS)
        failed_attempts = 0
        while True:
            try:
                cloud = self._read()
            except CloudError:
                failed_attempts += 1
                if not self.results or failed_attempts >= _MOST_FAILED_ATTEMPTS:
                    raise
                time.sleep(_RETRY_DELAY)
                continue
            if not self.results:
                self._history.expire(cloud)
            if (enabled := self._to_disable(cloud)) and is_leader():
                self._migrations.disable(enabled)
                # A server may have been booted there meanwhile.
                cloud = self._read()
            dry_runs = MoveDryRuns(self._api, cloud)
            try:
                plan = self._plan(cloud, dry_runs)
            except CloudError as error:
                # Nova has not said whether it would move some server.
                failed_attempts += 1
                if error.is_denial or failed_attempts >= _MOST_FAILED_ATTEMPTS:
                    raise
                time.sleep(_RETRY_DELAY)
                continue
            results = list(
                report(plan, self._dispatch(plan, cloud, dry_runs, is_leader))
            )
            self._record(plan, results)
            made = sum(not each.error for each in results)
            # A refusal leaves the server unharmed, and must not use up the attempts of
            # the other servers. The run still ends: each is tried only a few times.
            is_harmless = results and all(
                isinstance(each.error, ServerRefused | MoveRejected) for each in results
            )
            if made:
                failed_attempts = 0
            elif not is_harmless:
                failed_attempts += 1
            self.is_complete = made == len(plan.moves)
            gives_up = failed_attempts >= _MOST_FAILED_ATTEMPTS
            if self.is_complete or gives_up or not is_leader():
                return plan

    def _record(self, plan: MigrationPlan, results: Sequence[MoveResult]) -> None:
        self.results += results
        # A server that waits on a spare host still has a move to make.
        last_moves = {move.server.id: move for move in plan.moves}
        for move, error in results:
            server = move.server.id or ""
            if isinstance(error, MoveFailed):
                self._history.record_failure(server, move.destination, str(error))
            elif isinstance(error, ServerRefused):
                self._history.record_refusal(server, str(error))
            has_arrived = not error and last_moves[server] is move
            if has_arrived and self._options.cools_down_after_move:
                self._cooling_down.add(server)

    def _to_disable(self, cloud: Cloud) -> set[str]:
        state = SnapshotState(cloud)
        nodes = [node for each in self._options.drain for node in state.nodes_in(*each)]
        return {node.name for node in nodes if node.enabled}

    def _plan(self, cloud: Cloud, dry_runs: MoveDryRuns) -> MigrationPlan:
        max_moves = self._options.max_moves
        if max_moves is not None:
            max_moves -= sum(not each.error for each in self.results)
        options = dataclasses.replace(
            self._options, max_moves=max_moves, cooling_down=self._cooling_down
        )
        if not (failing := self._history.failing_hosts()):
            return self._planner.plan(cloud, options, dry_runs)
        avoiding = dataclasses.replace(options, excluded_hosts=failing)
        without = self._planner.plan(cloud, avoiding, dry_runs)
        if not without.unmended:
            return without
        # The fault may be the servers' own, so a failing host is still a last resort.
        plan = self._planner.plan(cloud, options, dry_runs)
        return plan if len(plan.unmended) < len(without.unmended) else without

    def _dispatch(
        self,
        plan: MigrationPlan,
        cloud: Cloud,
        dry_runs: MoveDryRuns,
        is_leader: Callable[[], bool],
    ) -> Iterator[MoveResult]:
        # The scheduler enforces a policy's errors but not its warnings. With warnings,
        # a server that is new on the destination therefore calls for a new plan.
        known = {s.id or "" for s in cloud.servers} if self._policy_set.warns else None
        expiry = time.monotonic() + _PLAN_LIFETIME

        def check(move: Move) -> None:
            self._migrations.check(move, known)
            dry_runs.check(move)

        def may_go_on() -> bool:
            return time.monotonic() < expiry and is_leader()

        return dispatch(plan.moves, self._migrations, self._limits, check, may_go_on)
