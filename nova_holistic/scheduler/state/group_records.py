"""What the store has on server groups: their rules, and their members' partitions."""

import contextlib
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from nova import context as nova_context
from oslo_log import log as logging

from nova_holistic.decision.ports import Conflict, HostFull, StoreUnavailable
from nova_holistic.model import stored_rules
from nova_holistic.model.groups import Group
from nova_holistic.model.rules import Rule
from nova_holistic.scheduler.compat import database
from nova_holistic.store import group_rules, partitions
from nova_holistic.store.database import ERRORS, Database

LOG = logging.getLogger(__name__)

#: How many ids go into one query.
_BATCH = 1000


def rules(store: Database, group: str, levels: Sequence[str]) -> tuple[Rule, ...]:
    with _needing_the_store():
        stored = group_rules.of_group(store, group)
    if not stored:
        return ()
    parsed = stored_rules.parse(stored, levels)
    for error in parsed.errors:
        LOG.warning("Skipping a stored rule of the group %s: %s", group, error)
    return parsed.rules


def recorded_partitions(store: Database, group: str) -> dict[str, str]:
    with _needing_the_store():
        return partitions.of_group(store, group)


def record_partitions(store: Database, group: str, new: Mapping[str, str]) -> None:
    """Raises Conflict if another worker has just recorded one of these servers."""
    with _needing_the_store():
        if not partitions.add(store, group, new):
            raise Conflict("Another worker has recorded a member's partition")


@contextlib.contextmanager
def recording(
    store: Database, key: str, group: Group, placed: Collection[str]
) -> Iterator[None]:
    """Record partitions for a claim in the block. Who sees the claim then sees them."""
    names = group.to_record(placed)
    if names:
        record_partitions(store, key, names)
    try:
        yield
    except HostFull:
        # Nothing was claimed, so the new servers may yet go to a partition with room.
        if new := [server for server in names if not group.unrecorded[server]]:
            with contextlib.suppress(*ERRORS):
                partitions.remove(store, key, new)
        raise


def purge(store: Database) -> None:
    """Remove the rows of deleted groups and of archived servers.

    Nova tells no scheduler of either. A server that is only soft-deleted can come
    back, so its partition stays for as long as its mapping does.
    """
    context = nova_context.get_admin_context()
    # The store is read first. A row that is there by then had its group or server.
    with_rules = group_rules.of_all_groups(store)
    members = partitions.of_all_groups(store)
    gone = _missing(context, database.existing_groups, {*with_rules, *members})
    for batch in _batches(gone & with_rules.keys()):
        group_rules.remove(store, batch)
    servers = {server for each in members.values() for server in each}
    archived = _missing(context, database.existing_servers, servers)
    for group, its in members.items():
        for batch in _batches(its if group in gone else archived.intersection(its)):
            partitions.remove(store, group, batch)


def _missing(
    context: Any, existing: Callable[[Any, Collection[str]], set[str]], ids: set[str]
) -> set[str]:
    return ids.difference(*(existing(context, batch) for batch in _batches(ids)))


def _batches(ids: Iterable[str]) -> Iterator[list[str]]:
    remaining = iter(ids)
    while batch := list(itertools.islice(remaining, _BATCH)):
        yield batch


@contextlib.contextmanager
def _needing_the_store() -> Iterator[None]:
    try:
        yield
    except ERRORS as error:
        raise StoreUnavailable(repr(error)) from error
