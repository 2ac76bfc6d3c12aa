"""What Nova's record of actions says of a request that is in hand."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from nova import exception, objects
from nova.compute import instance_actions

from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state.locator import ServerLocator

ABANDONED = "The conductor has stopped waiting for it."

_MOVES = (
    instance_actions.EVACUATE,
    instance_actions.LIVE_MIGRATION,
    instance_actions.MIGRATE,
    instance_actions.RESIZE,
    instance_actions.UNSHELVE,
)


class LatestMove(NamedTuple):
    action: int | None
    #: The consumer that holds the source's allocation during a migration.
    migration: str | None


def abandoned(
    locator: ServerLocator, requests: Sequence[NovaRequest]
) -> list[NovaRequest]:
    """The requests whose conductor has stopped waiting. It would free no claim."""
    by_server = {each.servers[0]: each for each in requests}
    if requests[0].is_boot:
        return [by_server[server] for server in locator.booted(by_server)]
    return [
        by_server[server]
        for server, cell in locator.cells_of(by_server).items()
        if cell.is_cell0() or locator.read(cell, _has_ended, server)
    ]


def latest_move(locator: ServerLocator, server: str) -> LatestMove | None:
    """None if the server's cell cannot be read."""
    cell = locator.cells_of([server]).get(server)
    move: LatestMove | None = cell and locator.read(cell, _latest_move, server)
    return move


def _has_ended(context: Any, server: str) -> bool:
    try:
        objects.Instance.get_by_uuid(context, server, expected_attrs=[])
    except exception.InstanceNotFound:
        return True
    action = objects.InstanceAction.get_by_request_id(
        context, server, context.request_id
    )
    if action is None:
        return False
    # A conductor keeps an event open while it works. A boot that the broker delivers
    # twice looks like a move the second time, and has none.
    return all(
        event.finish_time or event.event.startswith("compute_")
        for event in objects.InstanceActionEventList.get_by_action(context, action.id)
    )


def _latest_move(context: Any, server: str) -> LatestMove:
    actions = objects.InstanceActionList.get_by_instance_uuid(context, server)
    migrations = objects.MigrationList.get_by_filters(
        context, {"instance_uuid": server}
    )
    migration = max(migrations, key=lambda each: each.id, default=None)
    return LatestMove(
        max((each.id for each in actions if each.action in _MOVES), default=None),
        migration.uuid if migration else None,
    )
