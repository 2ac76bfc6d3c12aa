"""The writes that idle compute services make: heartbeats and resource updates."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from benchmarks.bulk import background
from benchmarks.bulk.control import BulkSandbox
from benchmarks.bulk.rows import Rows

_TICK_SECONDS = 0.1
#: An update that is later than this is left out. Catching up would make a burst.
_MOST_DELAY_SECONDS = 1


class _Update(NamedTuple):
    table: str
    condition: str
    changes: str
    #: The seconds between two updates of a row.
    interval: int


_UPDATES = (
    # The default of [DEFAULT] report_interval.
    _Update(
        "services",
        "topic = 'compute'",
        "report_count = report_count + 1, last_seen_up = UTC_TIMESTAMP()",
        10,
    ),
    # The resource tracker runs once a minute, and saves its row if anything differs.
    # The free disk that libvirt measures can differ each time, so this is the most.
    _Update(
        "compute_nodes",
        "deleted = 0",
        "disk_available_least = free_disk_gb - FLOOR(RAND() * 4)",
        60,
    ),
)


class Rotation:
    """Goes through some ids, evenly and again in each interval."""

    def __init__(self, ids: Sequence[int], interval: float) -> None:
        self._ids = ids
        self._rate = len(ids) / interval
        self._position = 0
        #: How many have been taken, and how many should have been.
        self.taken = self.due = 0

    def take(self, elapsed: float) -> list[Sequence[int]]:
        """Return the ids that have fallen due, in runs of neighbours."""
        oldest = int((elapsed - _MOST_DELAY_SECONDS) * self._rate)
        due = int(elapsed * self._rate)
        left, self.due = due - max(self.due, oldest), due
        self.taken += left
        runs = []
        while left:
            runs.append(run := self._ids[self._position : self._position + left])
            self._position = (self._position + len(run)) % len(self._ids)
            left -= len(run)
        return runs


@contextlib.contextmanager
def arriving(sandbox: BulkSandbox) -> Iterator[Callable[[], float]]:
    """Update the loaded hosts during the block.

    Give a function that returns the share of the real rate that has been reached.
    """
    with background.running(__name__, sandbox) as share:
        # Its first report shows that it has started.
        share()
        yield share


def _main() -> None:
    rows = Rows(background.given_sandbox())
    rotations = {}
    for cell in rows.cells:
        for update in _UPDATES:
            table, where = f"nova_{cell}.{update.table}", f"WHERE {update.condition}"
            ids = [
                i for (i,) in rows.run(f"SELECT id FROM {table} {where} ORDER BY id")
            ]
            statement = (
                f"UPDATE {table} SET {update.changes}, updated_at = UTC_TIMESTAMP() "
                f"{where} AND id BETWEEN %s AND %s"
            )
            rotations[statement] = Rotation(ids, update.interval)

    def answer() -> None:
        for _ in background.asks():
            due = sum(each.due for each in rotations.values())
            taken = sum(each.taken for each in rotations.values())
            background.report(min(1, taken / due) if due else 1)

    # The writes are on the main thread, so that an error ends the process.
    answering = threading.Thread(target=answer, daemon=True)
    answering.start()
    started = time.monotonic()
    while answering.is_alive():
        for statement, rotation in rotations.items():
            for run in rotation.take(time.monotonic() - started):
                rows.run(statement, run[0], run[-1])
        time.sleep(_TICK_SECONDS)


if __name__ == "__main__":
    _main()
