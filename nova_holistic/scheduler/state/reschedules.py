"""Allowing for servers that Nova may still send to one of their alternates.

When a build or a resize fails, the conductor claims the next alternate without asking
the scheduler. Until it can no longer fail, a server must therefore count on all its
alternates. A decision records them before it claims. Where a build has no record, any
host is possible, and a decision that depends on it has to wait.
"""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

from oslo_config import cfg
from oslo_log import log as logging

from nova_holistic.scheduler.state.locator import ServerLocation
from nova_holistic.scheduler.state.topology import AggregateTopology
from nova_holistic.store import alternates
from nova_holistic.store.database import ERRORS, Database, Row

LOG = logging.getLogger(__name__)


class MustWait(Exception):
    """A rule cannot be checked until one of these servers can no longer move."""

    def __init__(self, servers: Collection[str]) -> None:
        self.servers = frozenset(servers)


def are_enabled() -> bool:
    return bool(cfg.CONF.scheduler.max_attempts > 1)


def with_alternates(
    store: Database, servers: Mapping[str, ServerLocation]
) -> dict[str, ServerLocation]:
    """The same servers, each with the alternates that it has left."""
    found = dict(servers)
    unfinished = [uuid for uuid, server in servers.items() if server.may_be_rescheduled]
    if not (unfinished and are_enabled()):
        return found
    rows: dict[str, list[Row]] | None
    try:
        rows = {uuid: [] for uuid in unfinished}
        for row in alternates.of_servers(store, unfinished):
            rows[row.server].append(row)
    except ERRORS:
        LOG.exception("Cannot read the alternates of %d servers", len(unfinished))
        rows = None
    for uuid in unfinished:
        left = None if rows is None else _left(servers[uuid], rows[uuid])
        found[uuid] = dataclasses.replace(servers[uuid], alternates=left)
    return found


def _left(server: ServerLocation, rows: Sequence[Row]) -> tuple[str, ...] | None:
    lists = [row.hosts for row in rows if row.migration == server.resize]
    if claimed := server.destination if server.resize else server.host:
        # Nova tries the hosts in order, and never goes back.
        lists = [each[each.index(claimed) + 1 :] for each in lists if claimed in each]
    # Every resize with alternates is recorded, so this one has none, or none yet.
    if not lists and not server.resize:
        return None
    return tuple(dict.fromkeys(host for each in lists for host in each))


def unpredictable(servers: Mapping[str, ServerLocation]) -> set[str]:
    """Those that a reschedule could send to any host."""
    return {uuid for uuid, server in servers.items() if server.alternates is None}


def may_leave_domain(
    servers: Mapping[str, ServerLocation],
    levels: Collection[str],
    topology: AggregateTopology,
) -> set[str]:
    """Those that a reschedule could send to another domain, at any of the levels."""

    def may_leave(server: ServerLocation) -> bool:
        if not server.alternates:
            return server.alternates is None
        names = filter(None, (server.destination or server.host, *server.alternates))
        hosts = [topology.host(name) for name in names]
        return any(len({h.domain(level) for h in hosts}) > 1 for level in levels)

    return {uuid for uuid, server in servers.items() if may_leave(server)}
