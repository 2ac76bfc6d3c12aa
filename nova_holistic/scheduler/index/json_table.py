"""What the tables share that keep figures from a JSON column of ``compute_nodes``."""

import abc
import copy
import threading
from collections.abc import Hashable, Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np

Figures = TypeVar("Figures")

#: The key under which a serialised Nova object has its fields.
DATA = "nova_object.data"
#: What parsing raises on text in an unknown format.
_UNREADABLE = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class JsonTable(abc.ABC, Generic[Figures]):
    """Has the rows of the ``NodeTable``. Nothing is known of a row until it is written.

    A reader must hold the lock: a row that is half old and half new may show less
    room than either.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._hashes = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self._hashes)

    def extended(self, size: int) -> Self:
        """A copy with this many rows."""
        with self._lock:
            table = copy.deepcopy(self, {id(self._lock): threading.Lock()})
        table._grow(size - len(self))
        return table

    def write(self, rows: Sequence[int], nodes: Sequence[Any]) -> bool:
        """Store rows of ``compute_nodes``. Returns whether any figure has changed."""
        has_changed = False
        for row, node in zip(rows, nodes, strict=True):
            # Most rows arrive only because their time stamp has changed.
            if (digest := hash(self._source(node))) == self._hashes[row]:
                continue
            try:
                figures = self._parse(node)
            except _UNREADABLE:
                figures = None
            with self._lock:
                has_changed |= self._store(row, figures)
                self._hashes[row] = digest
        return has_changed

    def _grow(self, rows: int) -> None:
        self._hashes = np.pad(self._hashes, (0, rows))

    @abc.abstractmethod
    def _source(self, node: Any) -> tuple[Hashable, ...]:
        """All that the node's figures depend on."""

    @abc.abstractmethod
    def _parse(self, node: Any) -> Figures | None:
        """The node's figures, or None if they are not known."""

    @abc.abstractmethod
    def _store(self, row: int, figures: Figures | None) -> bool:
        """Returns whether they differ from those that the row had."""
