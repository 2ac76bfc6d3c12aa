"""Planning and migrating in turn. Nova's records are its only state."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Protocol

from nova_holistic.live.service import CloudError
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance.dispatch import MigrationLimits, MoveResult, dispatch
from nova_holistic.rebalance.failures import Setbacks
from nova_holistic.rebalance.migrations import Failure, Migrations, Refusal, Rejection
from nova_holistic.rebalance.plan import MigrationPlan, PlanOptions
from nova_holistic.rebalance.vetting import VettedPlanner
from nova_holistic.snapshot.cloud import Cloud
from nova_holistic.snapshot.state import SnapshotState

#: Plans in a row that may come to nothing.
_MOST_IN_VAIN = 10
#: Seconds after which a plan is made afresh, since the load will have changed.
_SHELF_LIFE = 900
_PATIENCE_WITH_OTHERS = 300
#: Seconds before a cloud that did not answer is read again.
_RESPITE = 5


class Onlooker(Protocol):
    def __call__(
        self, plan: MigrationPlan, outcomes: Iterator[MoveResult]
    ) -> Iterator[MoveResult]:
        """Pass the outcomes through."""


class Application:
    def __init__(
        self,
        migrations: Migrations,
        read: Callable[[], Cloud],
        policy_set: PolicySet,
        wishes: PlanOptions,
        limits: MigrationLimits,
        setbacks: Setbacks,
    ) -> None:
        self._migrations = migrations
        self._read = read
        self._policy_set = policy_set
        self._wishes = wishes
        self._limits = limits
        self._setbacks = setbacks
        self._planner = VettedPlanner(migrations.refusal, policy_set, setbacks)
        self._resting = set(wishes.cooling_down)
        self.outcomes: list[MoveResult] = []
        #: Whether the last plan was carried out in full.
        self.is_complete = False

    def run(self, onlooker: Onlooker, is_leader: Callable[[], bool]) -> MigrationPlan:
        """Returns the last plan."""
        self._migrations.await_others(_PATIENCE_WITH_OTHERS)
        in_vain = 0
        while True:
            try:
                cloud = self._read()
            except CloudError:
                if not self.outcomes or (in_vain := in_vain + 1) >= _MOST_IN_VAIN:
                    raise
                time.sleep(_RESPITE)
                continue
            if not self.outcomes:
                self._setbacks.expire(cloud)
            if (enabled := self._to_disable(cloud)) and is_leader():
                self._migrations.disable(enabled)
                # A server may have been booted there meanwhile.
                cloud = self._read()
            try:
                made = self._plan(cloud)
            except CloudError as error:
                # Nova has not said whether it would move some server.
                if error.is_denial or (in_vain := in_vain + 1) >= _MOST_IN_VAIN:
                    raise
                time.sleep(_RESPITE)
                continue
            outcomes = list(onlooker(made, self._dispatch(made, cloud, is_leader)))
            self.outcomes += outcomes
            done = sum(not each.error for each in outcomes)
            for move, error in outcomes:
                server = move.server.id or ""
                if isinstance(error, Failure):
                    self._setbacks.failed(server, move.destination, str(error))
                elif isinstance(error, Refusal):
                    self._setbacks.refused(server, str(error))
            if self._wishes.cools_down_after_move:
                # Not one that is parked on a spare host, with a move still to make.
                lasts = {move.server.id: move for move in made.moves}.values()
                arrived = (m for m, error in outcomes if not error and m in lasts)
                self._resting.update(move.server.id or "" for move in arrived)
            # Servers that Nova turns away unharmed must not use up the others' turns.
            # That ends, since each is tried only a few times.
            is_harmless = outcomes and all(
                isinstance(each.error, Refusal | Rejection) for each in outcomes
            )
            in_vain = 0 if done else in_vain + (not is_harmless)
            self.is_complete = done == len(made.moves)
            if self.is_complete or in_vain >= _MOST_IN_VAIN or not is_leader():
                return made

    def _to_disable(self, cloud: Cloud) -> set[str]:
        state = SnapshotState(cloud)
        nodes = [node for each in self._wishes.drain for node in state.nodes_in(*each)]
        return {node.name for node in nodes if node.enabled}

    def _plan(self, cloud: Cloud) -> MigrationPlan:
        most = self._wishes.max_moves
        if most is not None:
            most -= sum(not each.error for each in self.outcomes)
        wishes = dataclasses.replace(
            self._wishes, max_moves=most, cooling_down=self._resting
        )
        # The fault may be the servers' own, so a suspect host is still a last resort.
        if suspects := self._setbacks.suspects():
            wary = self._planner.plan(
                cloud, dataclasses.replace(wishes, excluded_hosts=suspects)
            )
            if not wary.unmended:
                return wary
            made = self._planner.plan(cloud, wishes)
            return made if len(made.unmended) < len(wary.unmended) else wary
        return self._planner.plan(cloud, wishes)

    def _dispatch(
        self, made: MigrationPlan, cloud: Cloud, is_leader: Callable[[], bool]
    ) -> Iterator[MoveResult]:
        # Only a warning is not the scheduler's to uphold.
        known = {s.id or "" for s in cloud.servers} if self._policy_set.warns else None
        expiry = time.monotonic() + _SHELF_LIFE
        return dispatch(
            made.moves,
            self._migrations,
            self._limits,
            known,
            lambda: time.monotonic() < expiry and is_leader(),
        )
