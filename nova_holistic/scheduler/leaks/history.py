"""Reading a server's history from Nova's databases."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa
from nova import exception, objects
from nova.db.main import api as cell_db
from nova.db.main import models
from oslo_utils import timeutils

from nova_holistic.model.leaks import ACTIONS, Action, Event, History, Migration
from nova_holistic.scheduler.state.locator import ServerLocator


class HistoryUnreadable(Exception):
    """The server's cell does not answer, or Nova's records contradict each other."""


def read(locator: ServerLocator, context: Any, server: str) -> History:
    cell = locator.cells_of([server]).get(server)
    if cell is None:
        if _has_build_request(context, server):
            return History(timeutils.utcnow(), vm_state="building")
        # Nova gives a server its cell before it deletes the build request.
        cell = locator.cells_of([server]).get(server)
    if cell is None or cell.is_cell0():
        return History(timeutils.utcnow(), is_gone=True)
    history: History | None = locator.read(cell, _read_cell, server)
    if history is None:
        raise HistoryUnreadable(
            f"Cannot read the server {server} from the cell {cell.name}"
        )
    return history


def confirm_gone(
    locator: ServerLocator,
    cells: Collection[Any],
    server: str,
    providers: Collection[str],
) -> None:
    """Raise unless the cells confirm that the server does not exist.

    A conductor that dies, or gets a boot twice, can leave a wrong mapping behind.
    """
    answers = locator.ask(cells, _has_server_and_node, server, list(providers)).values()
    if any(has_server for has_server, _ in answers):
        raise HistoryUnreadable(
            f"The server {server} is in a cell that it is not mapped to"
        )
    if len(answers) < len(cells) and not any(has_node for _, has_node in answers):
        raise HistoryUnreadable(
            f"The cell that {server} has a claim in does not answer"
        )


@cell_db.pick_context_manager_reader
def _has_server_and_node(
    context: Any, server: str, providers: list[str]
) -> tuple[bool, bool]:
    """Whether the cell has the server, and whether it has one of the nodes."""

    def has(model: Any, uuids: list[str]) -> bool:
        query = sa.select(model.id).where(model.uuid.in_(uuids), model.deleted == 0)
        return context.session.scalar(query) is not None

    return has(models.Instance, [server]), has(models.ComputeNode, providers)


def _has_build_request(context: Any, server: str) -> bool:
    try:
        objects.BuildRequest.get_by_instance_uuid(context, server)
    except exception.BuildRequestNotFound:
        return False
    return True


@cell_db.pick_context_manager_reader
def _read_cell(context: Any, server: str) -> History | None:
    def rows(model: Any, *conditions: Any) -> list[Any]:
        query = sa.select(model.__table__).where(*conditions).order_by(model.id)
        return list(context.session.execute(query).mappings())

    def events(action: Any) -> list[Event]:
        found = rows(event, event.action_id == action["id"])
        return [Event(e["event"], e["result"], e["traceback"]) for e in found]

    move, action = models.Migration, models.InstanceAction
    event = models.InstanceActionEvent
    # Nova deletes a server's migrations with the server, but not their allocations.
    moves = rows(move, move.instance_uuid == server)
    actions = [
        Action(each["start_time"], events(each))
        for each in rows(
            action, action.instance_uuid == server, action.action.in_(ACTIONS)
        )
    ]
    # Read the instance last: a move that ends between the reads has updated it.
    found = rows(models.Instance, models.Instance.uuid == server)
    # A hidden instance is the copy that a cross-cell resize has made, or left behind.
    if not found or (instance := found[0])["hidden"]:
        return None
    return History(
        timeutils.utcnow(),
        bool(instance["deleted"]),
        instance["vm_state"],
        instance["task_state"],
        instance["node"],
        [Migration.of(m) for m in moves if instance["deleted"] or not m["deleted"]],
        actions,
    )
