"""Planning and migrating in turn. Nova's records are its only state."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Protocol

from nova_holistic.live.service import CloudError
from nova_holistic.offline.atlas import Atlas
from nova_holistic.offline.cloud import Cloud
from nova_holistic.policy.rulebook import Rulebook
from nova_holistic.rebalance.dispatch import Limits, Outcome, dispatch
from nova_holistic.rebalance.migrations import Failure, Migrations
from nova_holistic.rebalance.plan import Plan, Wishes
from nova_holistic.rebalance.planner import plan

#: Plans in a row that may come to nothing.
_MOST_SETBACKS = 10
#: Failures after which a server is left where it is, or a host gets no more.
_MOST_FAILURES = 3
#: Seconds after which a plan is made afresh, since the load will have changed.
_SHELF_LIFE = 900
_PATIENCE_WITH_OTHERS = 300
#: Seconds before a cloud that did not answer is read again.
_RESPITE = 5


class Onlooker(Protocol):
    def __call__(self, plan: Plan, outcomes: Iterator[Outcome]) -> Iterator[Outcome]:
        """Pass the outcomes through."""


class Application:
    def __init__(
        self,
        migrations: Migrations,
        read: Callable[[], Cloud],
        rulebook: Rulebook,
        wishes: Wishes,
        limits: Limits,
    ) -> None:
        self._migrations = migrations
        self._read = read
        self._rulebook = rulebook
        self._wishes = wishes
        self._limits = limits
        self._failures: dict[str, set[str]] = defaultdict(set)
        self._resting = set(wishes.resting)
        self.outcomes: list[Outcome] = []
        #: Whether the last plan was carried out in full.
        self.is_complete = False

    def run(self, onlooker: Onlooker, is_leader: Callable[[], bool]) -> Plan:
        """Returns the last plan."""
        self._migrations.await_others(_PATIENCE_WITH_OTHERS)
        setbacks = 0
        while True:
            try:
                cloud = self._read()
            except CloudError:
                if not self.outcomes or (setbacks := setbacks + 1) >= _MOST_SETBACKS:
                    raise
                time.sleep(_RESPITE)
                continue
            if enabled := self._to_disable(cloud):
                self._migrations.disable(enabled)
                # A server may have been booted there meanwhile.
                cloud = self._read()
            made = self._plan(cloud)
            outcomes = list(onlooker(made, self._dispatch(made, cloud, is_leader)))
            self.outcomes += outcomes
            done = sum(not each.mishap for each in outcomes)
            for move, mishap in outcomes:
                if isinstance(mishap, Failure):
                    self._failures[move.server.id or ""].add(move.destination)
            if self._wishes.rests_after_moving:
                # Not one that is parked on a spare host, with a move still to make.
                lasts = {move.server.id: move for move in made.moves}.values()
                arrived = (m for m, mishap in outcomes if not mishap and m in lasts)
                self._resting.update(move.server.id or "" for move in arrived)
            setbacks = 0 if done else setbacks + 1
            self.is_complete = done == len(made.moves)
            if self.is_complete or setbacks >= _MOST_SETBACKS or not is_leader():
                return made

    def _to_disable(self, cloud: Cloud) -> set[str]:
        atlas = Atlas(cloud)
        nodes = [node for each in self._wishes.drain for node in atlas.nodes_in(*each)]
        return {node.name for node in nodes if node.enabled}

    def _plan(self, cloud: Cloud) -> Plan:
        refusals = [host for hosts in self._failures.values() for host in hosts]
        for node in cloud.hosts:
            node.enabled &= refusals.count(node.name) < _MOST_FAILURES
        for server in cloud.servers:
            if len(self._failures.get(server.id or "", ())) >= _MOST_FAILURES:
                server.immovable = "failing to migrate"
        most = self._wishes.max_moves
        if most is not None:
            most -= sum(not each.mishap for each in self.outcomes)
        wishes = dataclasses.replace(
            self._wishes, max_moves=most, barred=self._failures, resting=self._resting
        )
        return plan(cloud, self._rulebook, wishes)

    def _dispatch(
        self, made: Plan, cloud: Cloud, is_leader: Callable[[], bool]
    ) -> Iterator[Outcome]:
        # Only a warning is not the scheduler's to uphold.
        known = {s.id or "" for s in cloud.servers} if self._rulebook.warns else None
        expiry = time.monotonic() + _SHELF_LIFE
        return dispatch(
            made.moves,
            self._migrations,
            self._limits,
            known,
            lambda: time.monotonic() < expiry and is_leader(),
        )
