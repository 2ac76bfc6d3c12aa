"""Finding the servers whose scheduling has failed, among one cell's action events.

The conductor records an event around each call to the scheduler. It ends the event
with an error when the call is refused or times out, and after its own clean-up.
"""

import datetime
from collections import deque
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa
from nova.db.main import api as cell_db
from nova.db.main import models
from oslo_utils import timeutils

from nova_holistic.model.leaks import BURIAL

#: A new worker reads this many events back, for failures while no worker ran.
LOOK_BACK = 10_000
#: Rows are not committed in the order of their ids, so each is read so many times.
_TIMES_READ = 3
#: An event that stays open for longer than this was left by a conductor that died.
_MAX_EVENT_AGE = datetime.timedelta(days=1)

_EVENTS = models.InstanceActionEvent.__table__
_ACTIONS = models.InstanceAction.__table__
_AROUND_SCHEDULING = (
    BURIAL,
    "cold_migrate",
    "conductor_live_migrate_instance",
    "rebuild_server",
    # The event of an unshelve.
    "schedule_instances",
)


class Cursor:
    """A position in a cell's events. Only new and still open events are read again."""

    def __init__(self) -> None:
        self._last_ids: deque[int] = deque(maxlen=_TIMES_READ)
        self._open: set[int] = set()
        self._reported: set[int] = set()

    def position(self) -> tuple[int | None, set[int]]:
        """The arguments for :func:`read`."""
        return next(iter(self._last_ids), None), self._open

    def advance(
        self, last_id: int, events: Sequence[Any]
    ) -> dict[str, datetime.datetime]:
        """Take what ``read`` gave, and return each new failure's server and time."""
        failed = [each for each in events if each.result]
        new = {
            e.instance_uuid: e.finish_time for e in failed if e.id not in self._reported
        }
        recent = timeutils.utcnow() - _MAX_EVENT_AGE
        self._open = {e.id for e in events if not e.result and e.start_time > recent}
        self._reported = {each.id for each in failed}
        if not self._last_ids:
            self._last_ids.append(last_id - LOOK_BACK)
        self._last_ids.append(last_id)
        return new


@cell_db.pick_context_manager_reader
def read(
    context: Any, after: int | None, open_ids: Collection[int]
) -> tuple[int, Sequence[Any]]:
    """The last id of any event, and the events that have failed or may yet."""
    last_id = context.session.scalar(sa.select(sa.func.max(_EVENTS.c.id))) or 0
    if after is None:
        after = last_id - LOOK_BACK
    columns = _EVENTS.c["id", "result", "start_time", "finish_time"]
    query = (
        sa.select(*columns, _ACTIONS.c.instance_uuid)
        .join_from(_EVENTS, _ACTIONS, _EVENTS.c.action_id == _ACTIONS.c.id)
        .where(
            (_EVENTS.c.id > after) | _EVENTS.c.id.in_(open_ids),
            _EVENTS.c.event.in_(_AROUND_SCHEDULING),
            _EVENTS.c.result.is_(None) | (_EVENTS.c.result == "Error"),
        )
        .order_by(_EVENTS.c.id)
    )
    return last_id, list(context.session.execute(query))
