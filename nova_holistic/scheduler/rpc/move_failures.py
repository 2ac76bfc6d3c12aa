"""A server's latest move, if it failed, as Nova has it on record.

A failed move mostly leaves the server as it was. Only the instance action, the
migration and a fault that Nova's API does not show tell of it.
"""

from typing import Any, NamedTuple

from nova import exception, objects
from nova.compute import instance_actions as actions

from nova_holistic.model.leaks import EVACUATION

#: By its action, the types that a move's migration can have.
_MIGRATION_TYPES = {
    actions.LIVE_MIGRATION: ("live-migration",),
    actions.MIGRATE: ("migration",),
    actions.RESIZE: ("resize",),
    actions.EVACUATE: (EVACUATION,),
    actions.UNSHELVE: (),
}
#: After one of these, an earlier failure says nothing about the server's place.
_SUPERSEDING = (*_MIGRATION_TYPES, actions.SHELVE, actions.SHELVE_OFFLOAD)
_BY_OWNERS = (actions.RESIZE, actions.UNSHELVE)
_NO_HOST = exception.NoValidHost(reason="").format_message().strip()


class FailedMove(NamedTuple):
    #: Nova's InstanceAction.
    action: Any
    #: Nova's Migration. An unshelve has none.
    migration: Any
    #: Nova's own words, which may name hosts.
    messages: tuple[str, ...] = ()
    has_reached_a_host: bool = False

    @property
    def is_in_actions(self) -> bool:
        """Whether the owner sees the failure in Nova's list of actions."""
        return bool(self.action.message == "Error")

    @property
    def is_resize(self) -> bool:
        return bool(self.action.action == actions.RESIZE)

    def was_asked_by(self, context: Any) -> bool:
        """By this user, or else by the same project with an owner's action."""
        action = self.action
        return bool(action.user_id == context.user_id) or (
            action.action in _BY_OWNERS and action.project_id == context.project_id
        )

    @property
    def cause(self) -> str:
        """In our own words, so that a tenant may read it."""
        # First, since Nova also reports no valid host once every alternate has failed.
        if self.has_reached_a_host:
            return "A host was chosen, but a check or a step of the move then failed."
        if any(_NO_HOST in each for each in self.messages):
            return "Nova found no valid host."
        return "It failed before any host took part."

    def as_answer(self, with_cause: bool) -> dict[str, Any]:
        return {
            "action": self.action.action,
            "request_id": self.action.request_id,
            "started_at": self.action.start_time.isoformat(),
            "cause": self.cause if with_cause else None,
            "destination": self.migration.dest_compute if self.migration else None,
            "messages": list(self.messages),
        }


def latest(context: Any, server: str) -> list[FailedMove]:
    """One or none. ``context`` is for the server's cell."""
    history = objects.InstanceActionList.get_by_instance_uuid(context, server)
    moves = [each for each in history if each.action in _SUPERSEDING]
    action = max(moves, key=lambda each: each.id, default=None)
    if not action or action.action not in _MIGRATION_TYPES:
        return []
    # No key joins an action to its migration or its fault, so their times must. Some
    # databases keep only whole seconds.
    start = action.start_time.replace(microsecond=0)
    later = [each.start_time for each in history if each.id > action.id]
    migrations = [
        each
        for each in objects.MigrationList.get_by_filters(
            context, {"instance_uuid": server}
        )
        if each.migration_type in _MIGRATION_TYPES[action.action]
        and each.created_at >= start
    ]
    migration = max(migrations, key=lambda each: each.id, default=None)
    move = FailedMove(action, migration)
    # The action of a resize keeps its error when an alternate then takes the server.
    if not (
        migration.status in ("error", "failed") if migration else move.is_in_actions
    ):
        return []
    faults = [
        each
        for each in objects.InstanceFaultList.get_by_instance_uuids(context, [server])
        if each.created_at >= start and all(each.created_at <= t for t in later)
    ]
    events = objects.InstanceActionEventList.get_by_action(context, action.id)
    # The newest fault comes first.
    texts = [*(each.message for each in faults[:1]), *(each.details for each in events)]
    messages = tuple(dict.fromkeys(filter(None, texts)))
    on_hosts = any(each.event.startswith("compute_") for each in events)
    return [FailedMove(action, migration, messages, on_hosts)]
