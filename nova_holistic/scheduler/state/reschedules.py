"""Reading which alternates Nova may still send a server to.

A decision records them before it claims. See ``decision.locations`` for their use.
"""

import dataclasses
from collections.abc import Mapping, Sequence

from oslo_config import cfg
from oslo_log import log as logging

from nova_holistic.decision.locations import ServerLocation
from nova_holistic.store import alternates
from nova_holistic.store.database import ERRORS, Database, Row

LOG = logging.getLogger(__name__)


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
