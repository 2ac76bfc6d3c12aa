"""Whether a server uses its allocation on a node, for the scheduler and the audit.

A verdict holds for an allocation that was read before the server's history, and whose
consumer generation has not changed since. Nova records a move before anything claims
for it, so the history then has every move that the allocation could belong to.
"""

import datetime
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

EVACUATION = "evacuation"
#: The statuses of a migration that has not ended.
UNFINISHED = (
    *("accepted", "queued", "preparing", "running", "pre-migrating", "migrating"),
    *("post-migrating", "finished", "confirming", "reverting"),
)
_SUCCEEDED = ("completed", "confirmed", "done")
_FAILED = ("error", "failed", "cancelled")
#: When a host restarts, it frees its part of the evacuations with these statuses.
_FREED_ON_RESTART = ("accepted", "pre-migrating", "done")

#: Only their events show how far these actions have got. An unshelve has no migration,
#: and an evacuation whose conductor has timed out stays "accepted" for ever.
ACTIONS = ("evacuate", "unshelve")
#: The conductor's event for a boot that it has put in cell0.
BURIAL = "conductor_schedule_and_build_instances"

_REBUILDING = "rebuilding"
#: Prefixes of the task states in which Nova changes a server's host or allocation.
_MOVING_TASKS = ("resize", "migrating", "rebuild", "shelving", "unshelving", "spawning")
#: Twice Nova's default long_rpc_timeout.
_LONGEST_MOVE = datetime.timedelta(hours=1)


class LeakVerdict(NamedTuple):
    is_leak: bool
    #: Why the leak is not certain. Only an operator may free an uncertain leak.
    doubt: str | None = None


IN_USE = LeakVerdict(False)
UNUSED = LeakVerdict(True)


class Migration(NamedTuple):
    uuid: str
    migration_type: str
    status: str
    source_node: str | None
    #: Nova sets this before it puts anything of the server on that node.
    dest_node: str | None
    created_at: datetime.datetime
    updated_at: datetime.datetime | None

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        return cls(*(fields[name] for name in cls._fields))


class Event(NamedTuple):
    """An event of an instance action."""

    name: str
    #: "Success" or "Error"; None until it has ended.
    result: str | None
    traceback: str | None


class Action(NamedTuple):
    """An instance action, such as an evacuation, with its events."""

    started: datetime.datetime
    events: Sequence[Event]

    @property
    def failed_in_scheduling(self) -> bool:
        """The conductor got no host from the scheduler, so it told no host anything."""
        return not self._on_host and any(
            "select_destinations" in (each.traceback or "") for each in self.events
        )

    @property
    def failed_in_conductor(self) -> bool:
        """The conductor failed in some other way, perhaps after it had told a host."""
        return not self._on_host and any(e.result == "Error" for e in self.events)

    @property
    def has_ended(self) -> bool:
        return bool(self._on_host) and all(each.result for each in self._on_host)

    @property
    def _on_host(self) -> list[Event]:
        return [each for each in self.events if each.name.startswith("compute_")]


@dataclass(frozen=True)
class History:
    """Nova's records of one server. Times are in UTC, and lists are oldest first."""

    now: datetime.datetime
    #: Deleted, or in cell0. Nova will never start it.
    is_gone: bool = False
    vm_state: str | None = None
    task_state: str | None = None
    node: str | None = None
    migrations: Sequence[Migration] = ()
    #: Of the kinds in ``ACTIONS``.
    actions: Sequence[Action] = ()

    def verdict(self, node: str, held: Collection[str]) -> LeakVerdict:
        """Whether the server's allocation on ``node`` is a leak.

        ``held`` names every node on which the server has an allocation.
        """
        if self.is_gone:
            return UNUSED
        if node == self.node or is_evacuated_from(node, self.migrations):
            return IN_USE
        if self.is_moving:
            if self._is_stuck and not any(node == m.dest_node for m in self._running):
                return LeakVerdict(True, "A move of the server began long ago.")
            return IN_USE
        if self._last_started and not self._last_started.has_ended:
            return LeakVerdict(
                True, "A move of the server failed, at an unknown point."
            )
        if node in self._nodes_of_failed_moves:
            return LeakVerdict(True, "A failed move may have left the guest there.")
        if not self._has_own_allocation(held):
            return LeakVerdict(
                True, "The server has no allocation on a host of its own."
            )
        return UNUSED

    def verdict_on_migration(
        self, migration: Migration, node: str, held: Collection[str]
    ) -> LeakVerdict:
        """Whether a migration's allocation on ``node`` is a leak.

        ``held`` names the nodes on which the server itself has an allocation.
        """
        if self.is_gone:
            return UNUSED
        # Nova gives a migration its last status before it frees the allocation.
        if migration.status in UNFINISHED or self.is_moving:
            return IN_USE
        if node == self.node and node not in held:
            return IN_USE
        return LeakVerdict(True, "It belongs to a migration that has ended.")

    @property
    def not_rolled_back(self) -> Migration | None:
        """The last migration, if it failed before it had a destination.

        The conductor should have given that one's allocation back to the server.
        """
        last = self.migrations[-1] if self.migrations else None
        if not last or last.migration_type == EVACUATION or self.is_moving:
            return None
        has_failed = last.status == "error" and not last.dest_node
        return last if has_failed else None

    @property
    def is_moving(self) -> bool:
        """Whether Nova may be about to use a claim that its records do not show yet."""
        if self.vm_state in ("building", "resized") or self._running:
            return True
        action = self._last_started
        if action and not (action.has_ended or action.failed_in_conductor):
            return True
        if self.task_state == _REBUILDING and self.actions:
            # The conductor leaves this state behind when its call times out.
            return not self.actions[-1].failed_in_scheduling
        return (self.task_state or "").startswith(_MOVING_TASKS)

    @property
    def _running(self) -> list[Migration]:
        return [
            each
            for each in self.migrations
            if each.status in UNFINISHED and each.migration_type != EVACUATION
        ]

    @property
    def _last_started(self) -> Action | None:
        """The last action that got past scheduling.

        A later one may have failed there, after an operator reset the server's state.
        """
        started = [each for each in self.actions if not each.failed_in_scheduling]
        return started[-1] if started else None

    @property
    def _is_stuck(self) -> bool:
        starts = [each.created_at for each in self._running]
        if self._last_started and not self._last_started.has_ended:
            starts.append(self._last_started.started)
        return bool(starts) and self.now - max(starts) > _LONGEST_MOVE

    @property
    def _nodes_of_failed_moves(self) -> set[str | None]:
        nodes: set[str | None] = set()
        for each in self.migrations:
            if each.status in _SUCCEEDED and each.dest_node:
                nodes.clear()
            elif each.status in _FAILED and each.dest_node:
                nodes |= {each.source_node, each.dest_node}
        return nodes

    def _has_own_allocation(self, held: Collection[str]) -> bool:
        """Whether the server has an allocation on the node that Nova records.

        If it has none, the allocation in question may be its real one.
        """
        if self.node is None:
            return self.vm_state == "shelved_offloaded"
        # A host that restarts frees its part even of an evacuation that never began.
        return self.node in held or any(
            each.status == "completed"
            for each in _evacuations_from(self.node, self.migrations[-1:])
        )


def is_evacuated_from(node: str, migrations: Sequence[Migration]) -> bool:
    """Whether the node still has the guest of a server that was evacuated from it.

    Such a node frees the allocation itself when it restarts.
    """
    evacuations = _evacuations_from(node, migrations)
    restarts = [e.updated_at for e in evacuations if e.status == "completed"]
    return any(
        # A restart completes only one of a server's evacuations.
        each.status in _FREED_ON_RESTART
        and not any(at and at > each.created_at for at in restarts)
        for each in evacuations
    )


def _evacuations_from(node: str, migrations: Sequence[Migration]) -> list[Migration]:
    return [
        each
        for each in migrations
        if each.migration_type == EVACUATION and each.source_node == node
    ]
