"""Telling whether the cloud is large, and giving the host manager an index if so."""

import gc
import threading
from collections.abc import Callable, Mapping
from typing import Any

from nova import context as nova_context
from oslo_log import log as logging

from nova_holistic.scheduler.compat import database
from nova_holistic.scheduler.concurrency import forever
from nova_holistic.scheduler.configuration import Configuration
from nova_holistic.scheduler.index.host_index import HostIndex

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
    """Starts the index once the cloud is large. It then runs until the worker ends."""

    def __init__(
        self, manager: Any, configuration: Callable[[], Configuration]
    ) -> None:
        self._manager = manager
        self._configuration = configuration
        self._lock = threading.Lock()

    def measure(self) -> None:
        """Count the nodes, as a worker starts."""
        self._start_if_large(count_nodes(self._manager.host_manager))

    def notice(self, summaries: Mapping[str, Any]) -> None:
        """Learn from Placement's answer to a request that the cloud has grown."""
        roots = sum(not each.get("parent_provider_uuid") for each in summaries.values())
        if roots >= self._configuration().shortlist_threshold:
            self._start_if_large(roots)

    def _start_if_large(self, nodes: int) -> None:
        hosts = self._manager.host_manager
        with self._lock:
            is_large = nodes >= self._configuration().shortlist_threshold
            if is_large and not hosts.index:
                index = HostIndex(
                    hosts,
                    lambda: self._manager.placement_client,
                    self._manager.servicegroup_api,
                )
                index.refresh()
                forever(
                    "index",
                    index.refresh,
                    lambda: self._configuration().index_refresh_interval,
                )
                # Otherwise each full collection would walk the index, and all of Nova.
                gc.freeze()
                # A decision makes many objects and keeps them, so collect less often.
                gc.set_threshold(10_000)
                LOG.info("Indexed %d compute nodes", len(index.labels.table))
                hosts.index = index
