"""A connection to a bulk sandbox's MariaDB."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pymysql
import sqlalchemy as sa

from nova_holistic.sandbox.full.control import FullSandbox

Row = Mapping[str, Any]


@dataclass(frozen=True)
class _Variable:
    name: str


class Connection:
    """For one thread. A table with no database's name is in the first cell."""

    def __init__(self, sandbox: FullSandbox) -> None:
        url = sa.make_url(sandbox.database_url("nova_cell1"))
        self._connection = pymysql.connect(
            host=url.host,
            port=url.port,
            user=url.username,
            password=url.password,
            database=url.database,
            autocommit=True,
            conv=pymysql.converters.conversions | {_Variable: lambda v, _: v.name},
        )
        self._variables: dict[str, _Variable] = {}
        self.run("SET foreign_key_checks = 0")

    def close(self) -> None:
        self._connection.close()

    def run(self, statement: str, *values: Any) -> Sequence[Any]:
        with self._connection.cursor() as cursor:
            cursor.execute(statement, values or None)
            return list(cursor.fetchall())

    def insert(self, table: str, rows: Iterable[Row], verb: str = "INSERT") -> None:
        if not (rows := list(rows)):
            return
        columns = ", ".join(f"`{column}`" for column in rows[0])
        places = ", ".join(["%s"] * len(rows[0]))
        with self._connection.cursor() as cursor:
            cursor.executemany(
                f"{verb} INTO {table} ({columns}) VALUES ({places})",
                [tuple(row.values()) for row in rows],
            )

    def sent_once(self, text: str | None) -> _Variable | None:
        """Keep a long text in the server, and return a value that stands for it."""
        if text is None:
            return None
        if text not in self._variables:
            self._variables[text] = _Variable(f"@text{len(self._variables)}")
            self.run("SET %s = %s", self._variables[text], text)
        return self._variables[text]

    @contextlib.contextmanager
    def staged(self, table: str, columns: str, rows: Iterable[Row]) -> Iterator[None]:
        """Make a table for the block. Other connections can read it."""
        self.run(f"CREATE TABLE {table} ({columns})")
        try:
            self.insert(table, rows)
            yield
        finally:
            self.run(f"DROP TABLE {table}")

    def next_id(self, table: str) -> int:
        return int(self.run(f"SELECT COALESCE(MAX(id), 0) + 1 FROM {table}")[0][0])

    def counter(self, name: str) -> int:
        """One of the server's counts of its work, such as ``Rows_read``."""
        return int(self.run("SHOW GLOBAL STATUS LIKE %s", name)[0][1])
