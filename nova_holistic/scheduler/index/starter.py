"""Telling whether the cloud is large, and keeping the index fresh if so."""

import gc
import math
import threading
import time
from collections.abc import Callable
from typing import Any

from nova import context as nova_context
from oslo_log import log as logging

from nova_holistic.scheduler.compat import database
from nova_holistic.scheduler.concurrency import forever, in_background
from nova_holistic.scheduler.configuration import Configuration

LOG = logging.getLogger(__name__)


def count_nodes(host_manager: Any) -> int:
    """The number of compute nodes in the cells that answer."""
    counts = nova_context.scatter_gather_cells(
        nova_context.get_admin_context(),
        list(host_manager.cells.values()),
        nova_context.CELL_TIMEOUT,
        database.count_nodes,
    )
    return sum(count for count in counts.values() if isinstance(count, int))


class IndexStarter:
    """Once the cloud is large, keeps the index fresh until the worker ends."""

    def __init__(self, hosts: Any, configuration: Callable[[], Configuration]) -> None:
        self._hosts = hosts
        self._configuration = configuration
        self._lock = threading.Lock()
        self._due = math.inf

    def measure(self) -> None:
        """Count the nodes, as a worker starts."""
        try:
            if count_nodes(self._hosts) >= self._configuration().shortlist_threshold:
                self._start()
        finally:
            self._due = time.monotonic() + self._configuration().index_refresh_interval

    def note_request(self) -> None:
        """Count the nodes again from time to time, since a small cloud may grow."""
        with self._lock:
            if not self._hosts.is_large and time.monotonic() >= self._due:
                self._due = math.inf
                in_background(self.measure)

    def _start(self) -> None:
        index = self._hosts.index
        index.sharing.expire()
        index.refresh()
        forever(
            "index", index.refresh, lambda: self._configuration().index_refresh_interval
        )
        # Otherwise each full collection would walk the index, and all of Nova.
        gc.freeze()
        # A decision makes many objects and keeps them, so collect less often.
        gc.set_threshold(10_000)
        LOG.info("Indexed %d compute nodes", len(index.labels.table))
        self._hosts.is_large = True
