"""What commit de50d5a wrote, on a sandbox, for two patterns.

``holistic.sql`` is a dump of its holistic.sqlite, ``allocations.json`` has the holds as
Placement showed them, and ``shown.json`` has the patterns as its API showed them.
"""

import contextlib
import itertools
import json
import multiprocessing
import os
import signal
import sqlite3
from pathlib import Path

import sqlalchemy as sa

from nova_holistic.store.tables import METADATA

RELEASED = Path(__file__).with_name("released")
ALLOCATIONS = json.loads((RELEASED / "allocations.json").read_text())
SHOWN = json.loads((RELEASED / "shown.json").read_text())
OLD_TABLES = ("patterns", "holds", "members")

_FORKING = multiprocessing.get_context("fork")


def old_file(path, project=None, only=None):
    """Make the file again, for another project, or with only one of its patterns."""
    with contextlib.closing(sqlite3.connect(path)) as file, file:
        file.executescript((RELEASED / "holistic.sql").read_text())
        file.execute("UPDATE patterns SET project = coalesce(?, project)", [project])
        for table in OLD_TABLES if only else ():
            column = "id" if table == "patterns" else "pattern"
            file.execute(f"DELETE FROM {table} WHERE {column} != ?", [only["id"]])
    return path


def restore_holds(cloud):
    """The sandbox gives its providers the same UUIDs each time."""
    for hold, claim in ALLOCATIONS.items():
        body = {key: claim[key] for key in ("allocations", "project_id", "user_id")}
        cloud.admin.placement.put(
            f"/allocations/{hold}", json=body, microversion="1.27"
        )


@contextlib.contextmanager
def connected(url):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        yield connection


def table_names(url):
    with connected(url) as connection:
        return set(sa.inspect(connection).get_table_names())


def contents(url, prefix="holistic_"):
    """Every row of the tables that revision 1 had."""
    found = {}
    with connected(url) as connection:
        for name in OLD_TABLES:
            table = METADATA.tables[f"holistic_{name}"]
            table = table.to_metadata(sa.MetaData(), name=prefix + name)
            query = table.select().order_by(*table.primary_key)
            found[name] = connection.execute(query).all()
    return found


def is_killed_at(step, work):
    """In a process that dies before this statement, of those that change something."""
    steps = itertools.count()

    def count(connection, cursor, statement, *_):
        is_change = statement.split()[0] in ("CREATE", "ALTER", "DROP", "INSERT")
        if is_change and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    def run():
        sa.event.listen(sa.Engine, "before_cursor_execute", count)
        work()

    process = _FORKING.Process(target=run)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def at_once(*works):
    """Each in a process of its own. All must succeed."""
    start = _FORKING.Barrier(len(works))
    processes = [
        _FORKING.Process(target=lambda work=work: (start.wait(), work()))
        for work in works
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * len(works)
