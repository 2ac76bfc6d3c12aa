"""Where servers were when Nova decided, from Nova's own tables on SQLite."""

import datetime
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from nova.db.main import models
from sqlalchemy import orm

from nova_holistic.decision.locations import ServerLocation, ServerState
from nova_holistic.decision.request import Operation
from nova_holistic.scheduler.shadow.findings import Dropped
from nova_holistic.scheduler.shadow.history import History
from nova_holistic.scheduler.shadow.observation import Observation

CELL = SimpleNamespace(uuid="cell", is_cell0=lambda: False)
OTHER_CELL = SimpleNamespace(uuid="other", is_cell0=lambda: False)


def at(second):
    """Nova decides from 10.2 to 10.4. A whole second is a stamp as MySQL keeps it."""
    return datetime.datetime(2026, 1, 1) + datetime.timedelta(seconds=second)


class Cell:
    """Stands in for the locator too. The request is for the server "own"."""

    def __init__(self):
        self.session = orm.Session(sa.create_engine("sqlite://"))
        self.is_down, self.unmapped, self.elsewhere = False, set(), set()
        for model in (models.Instance, models.Migration, models.InstanceAction):
            model.__table__.create(self.session.connection())

    def _add(self, model, second, **row):
        self.session.execute(
            model.__table__.insert(), {"created_at": at(second), **row}
        )

    def boot(self, server, second, **row):
        self._add(models.Instance, second, uuid=server, **row)

    def move(self, server, second, source, kind="live-migration"):
        row = {"source_compute": source, "migration_type": kind}
        self._add(models.Migration, second, instance_uuid=server, **row)

    def act(self, server, second, action, request_id="req-other"):
        row = {"action": action, "request_id": request_id}
        self._add(models.InstanceAction, second, instance_uuid=server, **row)

    def cells_of(self, servers):
        mapped = set(servers) - self.unmapped
        return {s: OTHER_CELL if s in self.elsewhere else CELL for s in mapped}

    def ask(self, cells, read, *args):
        rows = read.__wrapped__(self, *args)
        return {} if self.is_down else {cell.uuid: rows for cell in cells}

    def history(self, is_boot=True, is_placed=True):
        context = SimpleNamespace(request_id="req-own")
        seen = Observation(context, ["own"], is_boot, False, at(10.2), at(10.4))
        seen.selections = ["a selection"] if is_placed else []
        return History(self, seen, CELL if is_placed else None)


@pytest.fixture
def cell():
    return Cell()


def hosts_then(history, named=(), **hosts_now):
    now = {
        server: ServerLocation(
            ServerState.PLACED if host else ServerState.GONE, "p", host
        )
        for server, host in hosts_now.items()
    }
    return {server: each.host for server, each in history.rewind(now, named).items()}


def test_of_racing_boots_only_those_that_were_placed_earlier_count(cell):
    cell.boot("earlier", 10)
    cell.boot("own", 9)
    cell.boot("later", 8)
    now = {"earlier": "a", "later": "b", "claimed": "c", "own": "d"}

    found = hosts_then(cell.history(), **now)

    assert found == {"earlier": "a", "later": None, "claimed": None, "own": None}
    assert hosts_then(cell.history(), named={"later"}, later="b") == {"later": "b"}


def test_rows_give_the_order_before_the_conductor_has_mapped_them(cell):
    for server in ("earlier", "own", "later"):
        cell.boot(server, 10)
        cell.unmapped.add(server)
    history = cell.history()

    found = hosts_then(history, earlier="a", later="b")

    assert (found, history.is_too_soon) == ({"earlier": "a", "later": None}, False)


@pytest.mark.parametrize(
    ("other", "is_too_soon"), [("old", False), ("new", True), ("claimed", True)]
)
def test_a_race_is_not_judged_until_the_conductor_has_made_a_row(
    cell, other, is_too_soon
):
    cell.boot("old", 10)
    cell.boot("new", 11)
    history = cell.history()

    hosts_then(history, own="a", **{other: "b"})

    assert history.is_too_soon is is_too_soon


def test_a_row_that_is_made_while_the_shadow_reads_gives_the_order(cell):
    history = cell.history()
    cell.boot("own", 10)
    cell.boot("later", 10)

    assert hosts_then(history, later="a") == {"later": None}


def test_boots_in_two_cells_within_a_second_are_in_the_order_of_their_ids(cell):
    for server in ("z", "own", "a"):
        cell.boot(server, 10)
    cell.elsewhere = {"a", "z"}

    assert hosts_then(cell.history(), a="x", z="y") == {"a": "x", "z": None}


def test_a_refusal_is_judged_without_servers_that_were_created_after_it(cell):
    cell.boot("earlier", 10)
    cell.boot("later", 11)

    found = hosts_then(cell.history(is_placed=False), earlier="a", later="b")

    assert found == {"earlier": "a", "later": None}


@pytest.mark.parametrize(
    ("deleted", "host", "doubt"),
    [
        (9, None, None),
        (10.1, None, None),
        (10, "a", Dropped.RACE),
        (10.3, "a", Dropped.RACE),
        (11, "a", None),
    ],
)
def test_a_server_that_was_deleted_since_still_counts(cell, deleted, host, doubt):
    cell.boot("other", 1, host="a", deleted=1, deleted_at=at(deleted))
    history = cell.history(is_placed=False)

    assert (hosts_then(history, other=None)["other"], history.doubt) == (host, doubt)


def test_servers_that_moved_since_count_on_their_sources(cell):
    for server in ("own", "earlier", "later"):
        cell.boot(server, 1)
    cell.move("own", 2, "long ago")
    cell.move("earlier", 10, "x", "evacuation")
    cell.move("own", 10, "y", "evacuation")
    cell.move("later", 10, "z", "evacuation")
    cell.move("later", 11, "c")
    cell.move("own", 12, "b")
    history = cell.history(is_boot=False)

    found = hosts_then(history, earlier="a", own="d", later="e")

    assert found == {"earlier": "a", "own": "y", "later": "z"}
    assert history.operation is Operation.EVACUATION


def test_a_shelved_server_has_no_host_to_leave(cell):
    cell.boot("own", 1)
    cell.boot("other", 1)
    cell.move("own", 2, "long ago", "evacuation")
    cell.act("own", 10, "unshelve", "req-own")
    cell.act("other", 11, "unshelve")
    history = cell.history(is_boot=False)

    assert (history.operation, history.source) == (Operation.MOVE, None)
    assert hosts_then(history, other="a") == {"other": None}


def test_a_cell_that_is_down_gives_no_all_clear(cell):
    cell.is_down = True

    assert cell.history().doubt is Dropped.ERROR
